//! A request's tools, and its `tool_choice`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::codec::codec;
use crate::form::Choice;
use crate::json::{Draft, Json, Loose, Node};
use crate::{Format, StrictBudget, make_strict};

/// One member of a request's `tools`, in any API.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ToolEntry(Json);

impl ToolEntry {
    /// Any JSON will do.
    pub fn new(json: Json) -> Self {
        Self(json)
    }

    /// It as it came.
    pub fn json(&self) -> Node<'_> {
        self.0.node()
    }

    /// Its `type`, which may be empty.
    pub fn kind(&self) -> &str {
        self.json().field("type").text()
    }

    /// The name that the model calls. Responses names its own tools by their type alone.
    pub fn own_name(&self) -> Option<&str> {
        let holders = [self.json(), self.json().field("function"), self.json().field("custom")];
        holders.into_iter().find_map(|holder| holder.field("name").as_str())
    }

    /// The name that it goes by.
    pub fn name(&self) -> &str {
        self.own_name().unwrap_or(self.kind())
    }

    /// Whether the model's input must follow its schema.
    pub fn is_strict(&self) -> bool {
        self.json().field("strict") == true || self.json().field("function").field("strict") == true
    }

    /// Whether the model gets it only once it has searched for it.
    pub fn is_deferred(&self) -> bool {
        self.json().field("defer_loading") == true
    }

    /// It with one more field.
    #[must_use]
    pub fn with(&self, key: &str, value: Node<'_>) -> Self {
        Self(Draft::from(self.json()).with(key, value).into())
    }

    /// Makes a function strict, if that fits the budget and changes nothing in the input that the client gets.
    pub fn make_strict(&mut self, format: Format, budget: &mut StrictBudget) {
        let mut tool = self.json().to_value();
        make_strict(format, &mut tool, budget);
        self.0 = Json::from(&tool);
    }

    /// What a request's budget for strict schemas has left beside `tools` and its output format.
    pub fn strict_budget_left(tools: &[Self], output_format: Option<Node<'_>>) -> StrictBudget {
        let strict =
            Vec::from_iter(tools.iter().filter(|tool| tool.is_strict()).map(|tool| tool.json().to_value()));
        StrictBudget::left_by(&strict, output_format.map(Node::to_value).as_ref())
    }
}

/// A request's `tool_choice`, which may be unset.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolChoice {
    format: Format,
    json: Value,
}

/// What a `tool_choice` forces the model to call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Forced {
    /// Any tool will do.
    Any,
    /// The tool of this name.
    Tool(String),
}

impl ToolChoice {
    pub(crate) fn new(format: Format, json: Value) -> Self {
        Self { format, json }
    }

    pub(crate) fn json(&self) -> &Value {
        &self.json
    }

    /// Lets `resolve` replace each word that could name a tool with the tool that it stands for.
    pub fn resolve<'a, E>(
        &mut self,
        resolve: impl Fn(&str) -> Result<Option<&'a ToolEntry>, E>,
    ) -> Result<(), E> {
        let format = self.format;
        let resolve_one = |choice: &mut Value| {
            let words = [&*choice, &choice["type"], &choice["name"], &choice["function"]["name"]];
            let found =
                words.into_iter().filter_map(Value::as_str).find_map(|word| resolve(word).transpose());
            let Some(tool) = found.transpose()? else { return Ok(()) };
            let is_serial = choice["disable_parallel_tool_use"] == true;
            *choice = match tool.own_name() {
                None if format == Format::OpenAiResponses => json!({"type": tool.kind()}),
                _ => codec(format).write_choice(&Choice::Named("", tool.name()), is_serial),
            };
            Ok(())
        };
        resolve_one(&mut self.json)?;
        let allowed = allowed_tools(&mut self.json).and_then(|allowed| allowed.list_mut("tools"));
        allowed.into_iter().flatten().try_for_each(resolve_one)
    }

    /// Whether the model may call no tool.
    pub fn forbids_calls(&self) -> bool {
        self.json == "none" || self.json["type"] == "none"
    }

    /// None if the model is free to answer without a call.
    pub fn forced(&self) -> Option<Forced> {
        let choice = Some(&self.json).filter(|_| *self != self.relaxed())?;
        if *choice == "required" || choice["type"] == "any" || choice["type"] == "allowed_tools" {
            return Some(Forced::Any);
        }
        Some(Forced::Tool(ToolEntry(choice.into()).name().to_owned()))
    }

    /// It without any force.
    #[must_use]
    pub fn relaxed(&self) -> Self {
        let mut choice = self.json.clone();
        if self.format == Format::Anthropic {
            if matches!(choice["type"].text(), "any" | "tool") {
                choice.set("type", "auto");
                choice.remove("name");
            }
        } else if let Some(allowed) = allowed_tools(&mut choice) {
            allowed.set("mode", "auto");
        } else if choice == "required" || choice.is_object() {
            choice = "auto".into();
        }
        Self { json: choice, ..*self }
    }

    /// The choice that forbids calls.
    #[must_use]
    pub fn forbidding(&self) -> Self {
        Self { json: codec(self.format).write_choice(&Choice::None, false), ..*self }
    }

    /// No choice at all.
    #[must_use]
    pub fn unset(&self) -> Self {
        Self { json: Value::Null, ..*self }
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
