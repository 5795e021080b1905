//! `tool_choice`, round by round.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use toolcell_engine::Offer;
use toolcell_wire::Format;

use super::offering::{name_of, selected};
use crate::failure::{Failure, Result};
use crate::json::Loose;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RoundKind {
    First,
    /// A forced choice is relaxed, or the model could never answer.
    Later,
    /// A limit is reached, and the model must answer.
    Last,
}

pub(crate) struct ToolChoice {
    format: Format,
    first: Value,
    later: Value,
}

/// What a forced choice demands.
pub(crate) struct Demand {
    /// None if any tool will do.
    tool: Option<String>,
}

impl ToolChoice {
    /// `tools` are those that go upstream.
    pub(crate) fn read(format: Format, mut first: Value, tools: &[Value], offers: &[Offer]) -> Result<Self> {
        // Responses names its own tools by their type.
        let is_vendors = |tool: &Value| format == Format::OpenAiResponses && tool["name"].is_null();
        // A tool that only programs may call is offered, but the model does not have it.
        let listed: HashSet<_> = tools.iter().map(name_of).collect();
        let shown = offers.iter().filter(|offer| listed.contains(offer.name.as_str()));
        let mut names: HashMap<_, _> =
            shown.rev().map(|offer| (offer.tool.as_str(), (offer.name.as_str(), false))).collect();
        names.extend(tools.iter().map(|tool| (name_of(tool), (name_of(tool), is_vendors(tool)))));
        let resolve = |choice: &mut Value| {
            let places = [&*choice, &choice["type"], &choice["name"], &choice["function"]["name"]];
            let Some(wanted) = places.into_iter().find_map(selected) else { return Ok(()) };
            let (name, is_vendors) = *names.get(wanted).ok_or_else(|| {
                Failure::invalid(format!(
                    "`tool_choice` names `{wanted:.64}`, which is not one of this request's tools. Select it in `tools`."
                ))
            })?;
            let mut named = if is_vendors { json!({"type": name}) } else { named(format, name) };
            if let Some(one_at_a_time) = choice.get("disable_parallel_tool_use") {
                named.set("disable_parallel_tool_use", one_at_a_time.clone());
            }
            *choice = named;
            Ok::<_, Failure>(())
        };
        resolve(&mut first)?;
        if let Some(allowed) = allowed_tools(&mut first).and_then(|allowed| allowed.list_mut("tools")) {
            allowed.iter_mut().try_for_each(resolve)?;
        }
        Ok(Self { format, later: relaxed(format, first.clone()), first })
    }

    pub(crate) fn forbids_calls(&self) -> bool {
        self.first == "none" || self.first["type"] == "none"
    }

    /// Leaves the choice to the model from the first round on, and gives what was forced.
    pub(crate) fn stop_forcing(&mut self) -> Option<Demand> {
        let forced = std::mem::replace(&mut self.first, self.later.clone());
        if forced == self.later {
            return None;
        }
        let is_any = forced == "required" || forced["type"] == "any" || forced["type"] == "allowed_tools";
        Some(Demand { tool: (!is_any).then(|| name_of(&forced).to_owned()) })
    }

    /// The round's `tool_choice`, or null if it should have none.
    pub(crate) fn in_round(&self, round: RoundKind) -> Value {
        match round {
            RoundKind::First => self.first.clone(),
            RoundKind::Later => self.later.clone(),
            RoundKind::Last if self.format == Format::Anthropic => json!({"type": "none"}),
            RoundKind::Last => "none".into(),
        }
    }
}

impl Demand {
    pub(crate) fn instruction(&self) -> String {
        let tool = self.tool.as_ref().map_or("one of your tools".into(), |name| format!("the `{name}` tool"));
        format!("Respond by calling {tool}. Do not answer in text first.")
    }

    pub(crate) fn covers(&self, tool: &Value) -> bool {
        self.tool.as_ref().is_none_or(|name| name_of(tool) == name)
    }
}

fn named(format: Format, name: &str) -> Value {
    match format {
        Format::Anthropic => json!({"type": "tool", "name": name}),
        Format::OpenAiChat => json!({"type": "function", "function": {"name": name}}),
        Format::OpenAiResponses => json!({"type": "function", "name": name}),
    }
}

/// The object that holds `mode` and `tools`, which Chat nests and Responses does not.
fn allowed_tools(choice: &mut Value) -> Option<&mut Value> {
    match (choice["type"] == "allowed_tools", choice["allowed_tools"].is_object()) {
        (true, true) => choice.get_mut("allowed_tools"),
        (true, false) => Some(choice),
        _ => None,
    }
}

fn relaxed(format: Format, mut choice: Value) -> Value {
    if format == Format::Anthropic {
        if matches!(choice["type"].text(), "any" | "tool") {
            choice.set("type", "auto");
            choice.remove("name");
        }
    } else if let Some(allowed) = allowed_tools(&mut choice) {
        allowed.set("mode", "auto");
    } else if choice == "required" || choice.is_object() {
        choice = "auto".into();
    }
    choice
}
