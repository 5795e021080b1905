//! `tool_choice`, round by round.

use std::collections::HashMap;

use toolcell_engine::Offer;
use toolcell_wire::{Forced, ToolChoice, ToolEntry};

use super::selector::selected;
use crate::failure::{Failure, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RoundKind {
    First,
    /// A forced choice is relaxed, or the model could never answer.
    Later,
    /// A limit is reached, and the model must answer.
    Last,
}

/// `choice` with each selector replaced by the tool that it selects. `tools` are those that go upstream.
pub(super) fn resolve(mut choice: ToolChoice, tools: &[ToolEntry], offers: &[Offer]) -> Result<ToolChoice> {
    // A tool that only programs may call is offered, but the model does not have it.
    let listed: HashMap<_, _> = tools.iter().map(|tool| (tool.name(), tool)).collect();
    choice.resolve(|word| {
        let Some(wanted) = selected(word) else { return Ok(None) };
        let mut offered = offers.iter().filter(|offer| offer.tool == wanted);
        let found = listed.get(wanted).or_else(|| offered.find_map(|offer| listed.get(offer.name.as_str())));
        found.map(|tool| Some(*tool)).ok_or_else(|| {
            Failure::invalid(format!(
                "`tool_choice` names `{wanted:.64}`, which is not one of this request's tools. Select it in `tools`."
            ))
        })
    })?;
    Ok(choice)
}

pub(crate) fn in_round(choice: &ToolChoice, round: RoundKind) -> ToolChoice {
    match round {
        RoundKind::First => choice.clone(),
        RoundKind::Later => choice.relaxed(),
        RoundKind::Last => choice.forbidding(),
    }
}

/// The words that stand in for a forced choice.
pub(super) fn instruction(forced: &Forced) -> String {
    let tool = match forced {
        Forced::Any => "one of your tools".to_owned(),
        Forced::Tool(name) => format!("the `{name}` tool"),
    };
    format!("Respond by calling {tool}. Do not answer in text first.")
}
