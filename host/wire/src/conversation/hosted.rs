//! The vendors' own tools for the web, in terms of the parameters that the host's tools of those names take.

use serde_json::{Value, json};

use super::ToolEntry;
use crate::Format;
use crate::json::{Loose, fields};

const CHARACTERS_PER_TOKEN: u64 = 4;

impl ToolEntry {
    /// The vendor's own `web_search` or `web_fetch`. The error says which of `parameters` it cannot keep to.
    pub fn for_the_web(format: Format, name: &str, parameters: &Value) -> Result<Self, String> {
        web_tool(format, name, parameters).map(|tool| Self::new((&tool).into()))
    }

    /// The reverse of [`ToolEntry::for_the_web`]: the name and the parameters, if this is such a tool.
    pub fn as_web_tool(&self) -> Option<(&'static str, Value)> {
        let name = ["web_search", "web_fetch"].into_iter().find(|name| self.kind().starts_with(name))?;
        let (tool, mut parameters) = (self.json(), json!({}));
        let blocked = if name == "web_search" { "excluded_domains" } else { "blocked_domains" };
        let limits = [
            ("allowed_domains", tool.field("allowed_domains")),
            ("allowed_domains", tool.field("filters").field("allowed_domains")),
            (blocked, tool.field("blocked_domains")),
            (blocked, tool.field("filters").field("blocked_domains")),
            ("max_uses", tool.field("max_uses")),
        ];
        for (key, limit) in
            limits.into_iter().filter(|(_, it)| it.items().next().is_some() || it.as_number().is_some())
        {
            parameters.set(key, limit.to_value());
        }
        // Codex asks for only the vendor's cache by default, and the host has none.
        (tool.field("external_web_access") != false).then_some((name, parameters))
    }
}

fn web_tool(format: Format, name: &str, parameters: &Value) -> Result<Value, String> {
    let mut tool = match (format, name) {
        (Format::Anthropic, "web_search") => json!({"type": "web_search_20250305", "name": name}),
        // This version may also be called from code by default, which some models refuse.
        (Format::Anthropic, _) => {
            json!({"type": "web_fetch_20260209", "name": name, "allowed_callers": ["direct"]})
        }
        (Format::OpenAiResponses, "web_search") => json!({"type": "web_search"}),
        (_, "web_search") => {
            return Err(no_native(format, name, "exa, parallel, firecrawl, tinyfish or searxng"));
        }
        _ => return Err(no_native(format, name, "direct, exa, parallel or firecrawl")),
    };
    let is_anthropic = format == Format::Anthropic;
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
    Ok(tool)
}

fn no_native(format: Format, name: &str, engines: &str) -> String {
    format!("{format} has no native `{name}`. Set `engine` to auto, {engines}.")
}
