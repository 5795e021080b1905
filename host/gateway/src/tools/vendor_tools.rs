//! Where the host's tools and the vendors' own stand in for each other.

use std::collections::HashSet;

use serde_json::{Value, json};
use toolcell_engine::{Catalog, Offer, Tool};
use toolcell_policy::Caller;
use toolcell_runtime::Runtime;
use toolcell_wire::Format;

use super::offering::{check_fields, selected};
use crate::failure::{Failure, Result};
use crate::json::{Loose, fields};

const CHARACTERS_PER_TOKEN: u64 = 4;

/// Replaces each selector that has the `native` engine with the upstream's own tool. Says whether there was one.
pub(crate) fn swap_native(format: Format, tools: &mut [Value]) -> Result<bool> {
    let mut has_swapped = false;
    for (at, entry) in
        tools.iter_mut().enumerate().filter(|(_, entry)| entry["parameters"]["engine"] == "native")
    {
        if let Some(name @ ("web_search" | "web_fetch")) = selected(&entry["type"]) {
            let tool = check_fields(entry).and_then(|()| native(format, name, entry));
            *entry = tool.map_err(|reason| Failure::invalid(format!("tools[{at}]: {reason}")))?;
            has_swapped = true;
        }
    }
    Ok(has_swapped)
}

fn native(format: Format, name: &str, selector: &Value) -> Result<Value, String> {
    let mut tool = match (format, name) {
        (Format::Anthropic, "web_search") => json!({"type": "web_search_20250305", "name": name}),
        (Format::Anthropic, _) => json!({"type": "web_fetch_20260209", "name": name}),
        (Format::OpenAiResponses, "web_search") => json!({"type": "web_search"}),
        (_, "web_search") => {
            return Err(no_native(format, name, "exa, parallel, firecrawl, tinyfish or searxng"));
        }
        _ => return Err(no_native(format, name, "direct, exa, parallel or firecrawl")),
    };
    let (parameters, is_anthropic) = (&selector["parameters"], format == Format::Anthropic);
    for (key, value) in fields(parameters).filter(|(key, value)| *key != "engine" && !value.is_null()) {
        let wrong = |expected| format!("`{key}` must be {expected}.");
        let is_names = value.as_array().is_some_and(|names| names.iter().all(Value::is_string));
        let count =
            || value.as_u64().filter(|count| *count > 0).ok_or_else(|| wrong("a whole number above 0"));
        match (name, key.as_str()) {
            (_, "allowed_domains" | "blocked_domains" | "excluded_domains") if !is_names => {
                return Err(wrong("a list of domains"));
            }
            (_, "allowed_domains" | "blocked_domains" | "excluded_domains") if value.items().is_empty() => {}
            (_, "allowed_domains") if is_anthropic => tool.set(key, value.clone()),
            (_, "allowed_domains") => tool.set("filters", json!({key: value})),
            ("web_fetch", "blocked_domains") | ("web_search", "excluded_domains") if is_anthropic => {
                tool.set("blocked_domains", value.clone());
            }
            ("web_search", "search_context_size") if !is_anthropic => match value.text() {
                "low" | "medium" | "high" => tool.set(key, value.clone()),
                _ => return Err(wrong("low, medium or high")),
            },
            (_, "max_uses") if is_anthropic => tool.set(key, count()?),
            ("web_fetch", "max_chars") => {
                tool.set("max_content_tokens", count()?.div_ceil(CHARACTERS_PER_TOKEN))
            }
            ("web_fetch", "max_content_tokens") if parameters["max_chars"].is_null() => {
                tool.set(key, count()?)
            }
            ("web_fetch", "max_content_tokens") => {}
            _ => {
                return Err(format!(
                    "the native `{name}` of {format} cannot keep to `{key:.64}`. Leave it out, or choose another engine."
                ));
            }
        }
    }
    if tool["allowed_domains"].is_array() && tool["blocked_domains"].is_array() {
        return Err(format!("the native `{name}` takes `allowed_domains` or a list to block, and not both."));
    }
    tool.set_all(
        fields(selector).filter(|(key, _)| is_anthropic && !matches!(key.as_str(), "type" | "parameters")),
    );
    Ok(tool)
}

fn no_native(format: Format, name: &str, engines: &str) -> String {
    format!("{format} has no native `{name}`. Set `engine` to auto, {engines}.")
}

/// Offers for those of Anthropic's own tools, such as `text_editor_20250728`, that the operator lets the host answer.
pub(crate) async fn answered(
    format: Format,
    runtime: &Runtime,
    caller: &Caller,
    tools: &[Value],
) -> Result<Vec<Offer>> {
    if format != Format::Anthropic || !tools.iter().any(|tool| undated_kind(tool).is_some()) {
        return Ok(Vec::new());
    }
    let (catalog, mut offers, mut kinds) = (runtime.whole_catalog().await, Vec::new(), HashSet::new());
    for (at, entry) in tools.iter().enumerate() {
        let (Some(kind), Some(name)) = (undated_kind(entry), entry["name"].as_str()) else { continue };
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
fn settings_for(tool: &Tool, definition: &Value) -> Value {
    let settings = fields(definition)
        .filter(|(key, _)| !matches!(key.as_str(), "type" | "name") && tool.has_parameter(key));
    Value::Object(settings.map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// A tool's `type` without its date, for the two kinds that a plugin can answer. A plugin is never a shell or a screen.
fn undated_kind(tool: &Value) -> Option<&str> {
    let (kind, _date) = tool["type"].text().rsplit_once('_')?;
    matches!(kind, "text_editor" | "memory").then_some(kind)
}
