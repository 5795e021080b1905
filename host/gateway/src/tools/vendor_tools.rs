//! Where the host's tools and the vendors' own stand in for each other.

use std::collections::HashSet;

use serde_json::Value;
use toolcell_engine::{Catalog, Offer, Tool};
use toolcell_policy::Caller;
use toolcell_runtime::Runtime;
use toolcell_wire::{Format, ToolEntry, Translation};

use super::selector::Selector;
use crate::failure::{Failure, Result};

/// Replaces each selector that has the `native` engine with the upstream's own tool. Says whether there was one.
pub(crate) fn swap_native(format: Format, tools: &mut [ToolEntry]) -> Result<bool> {
    let mut has_swapped = false;
    for (at, entry) in tools.iter_mut().enumerate() {
        let Some(selector) = Selector::of(entry).filter(|selector| selector.is_native()) else { continue };
        let tool = selector
            .check()
            .and_then(|()| ToolEntry::for_the_web(format, selector.name, &selector.parameters().to_value()));
        let tool = tool.map_err(|reason| Failure::invalid(format!("tools[{at}]: {reason}")))?;
        *entry = if format == Format::Anthropic { selector.copy_into_native(tool) } else { tool };
        has_swapped = true;
    }
    Ok(has_swapped)
}

/// Selectors for the host's own tools in place of the `hosted` ones of the client's vendor, which the upstream lacks.
///
/// Any other is noted as dropped.
pub(crate) async fn stand_ins(
    hosted: &[ToolEntry],
    runtime: &Runtime,
    caller: &Caller,
    translation: &mut Translation<'_>,
) -> Vec<ToolEntry> {
    let (mut selectors, mut names) = (Vec::new(), HashSet::new());
    for tool in hosted {
        match tool.as_web_tool() {
            Some((name, parameters)) if runtime.whole_catalog().await.tool(caller, name).is_some() => {
                selectors.extend(names.insert(name).then(|| Selector::entry(name, &parameters)));
            }
            _ => translation.drop_hint(&format!("tools.{}", tool.kind())),
        }
    }
    selectors
}

/// Offers for those of Anthropic's own tools, such as `text_editor_20250728`, that the operator lets the host answer.
pub(crate) async fn answered(
    format: Format,
    runtime: &Runtime,
    caller: &Caller,
    tools: &[ToolEntry],
) -> Result<Vec<Offer>> {
    if format != Format::Anthropic || !tools.iter().any(|tool| undated_kind(tool).is_some()) {
        return Ok(Vec::new());
    }
    let (catalog, mut offers, mut kinds) = (runtime.whole_catalog().await, Vec::new(), HashSet::new());
    for (at, entry) in tools.iter().enumerate() {
        let (Some(kind), Some(name)) = (undated_kind(entry), entry.own_name()) else { continue };
        if !kinds.insert(kind) {
            continue;
        }
        for (tool, answer) in answering(&catalog, caller, kind) {
            let parameters = tool.check_parameters(&settings_for(tool, entry)).await;
            offers.push(Offer {
                name: name.to_owned(),
                tool: tool.name().to_owned(),
                command: answer.split_once('.').map(|(_, command)| command.to_owned()),
                parameters: parameters
                    .map_err(|reason| Failure::invalid(format!("tools[{at}]: {reason}")))?,
                is_strict: false,
            });
        }
    }
    Ok(offers)
}

/// The tools that answer a kind's commands. All are of one plugin, so that the commands see the same files.
fn answering<'a>(catalog: &'a Catalog, caller: &'a Caller, kind: &str) -> Vec<(&'a Tool, &'a String)> {
    let answers = catalog
        .tools(caller)
        .filter(|tool| tool.is_direct())
        .flat_map(|tool| tool.definition.answers.iter().map(move |answer| (tool, answer)));
    let mut answers: Vec<_> = answers.filter(|(_, answer)| answer.split('.').next() == Some(kind)).collect();
    let first = answers.first().map(|(tool, _)| &tool.plugin.name);
    answers.retain(|(tool, _)| Some(&tool.plugin.name) == first);
    answers
}

/// The fields of a definition, such as `max_characters`, that `tool` takes as parameters.
fn settings_for(tool: &Tool, definition: &ToolEntry) -> Value {
    let settings = definition
        .json()
        .fields()
        .filter(|(key, _)| !matches!(*key, "type" | "name") && tool.has_parameter(key));
    settings.map(|(key, value)| (key, value.to_value())).collect()
}

/// A tool's `type` without its date, for the two kinds that a plugin can answer. A plugin is never a shell or a screen.
fn undated_kind(tool: &ToolEntry) -> Option<&str> {
    let (kind, _date) = tool.kind().rsplit_once('_')?;
    matches!(kind, "text_editor" | "memory").then_some(kind)
}
