//! Looks at a body of unknown format, to count its calls and to spot one that was sent by mistake.
//!
//! Read leniently, most such mistakes would look like a turn with no calls.

use serde_json::Value;

use super::located::Path;
use crate::json::Tree;
use crate::text::excerpt;
use crate::{Format, TurnError};

const CALL_TYPES: [&str; 4] = ["tool_use", "function_call", "custom_tool_call", "apply_patch_call"];

pub(super) fn check_body(format: Format, body: &Tree<'_>) -> Result<(), TurnError> {
    let has = |key: &str| body.has(key);
    // A failed Responses turn has both an error and an output.
    if has("error") && !["output", "choices", "role", "type"].into_iter().any(has)
        || body.string("type") == Some("error")
    {
        let nested = body.get("error").and_then(|error| error.string("message"));
        let message = nested.or(body.string("error")).or(body.string("message")).unwrap_or_default();
        return Err(TurnError::VendorError { message: excerpt(message) });
    }
    // Calls have an `input` too, but they also have a `type`.
    if let Some(key) =
        ["messages", "input"].into_iter().find(|key| has(key) && !has("type") && !has("output"))
    {
        return Err(TurnError::Request { path: format!("$.{key}") });
    }
    match body {
        Tree::Array(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| check_format(format, item, Path::default().at(index))),
        _ => check_format(format, body, Path::default()),
    }
}

/// Fails if `value` has a mark that only another format leaves.
pub(super) fn check_format(expected: Format, value: &Tree<'_>, path: Path<'_>) -> Result<(), TurnError> {
    match format_of(value) {
        Some(found) if found != expected => {
            Err(TurnError::WrongFormat { path: path.to_string(), expected, found })
        }
        _ => Ok(()),
    }
}

/// The format that `value` shows. It is `None` for a message of plain text, which all three formats write alike.
fn format_of(value: &Tree<'_>) -> Option<Format> {
    let has = |key: &str| value.has(key);
    let has_chat_calls = value.array("tool_calls").is_some_and(|calls| !calls.is_empty());
    if has_chat_calls || has("choices") || has("function_call") || has("finish_reason") {
        Some(Format::OpenAiChat)
    } else if value.array("output").is_some() || value.string("object") == Some("response") {
        Some(Format::OpenAiResponses)
    } else if has("stop_reason") && !has("tool_calls") {
        Some(Format::Anthropic)
    } else {
        format_of_type(value).or_else(|| value.array("content")?.iter().find_map(format_of_type))
    }
}

fn format_of_type(part: &Tree<'_>) -> Option<Format> {
    match part.string("type")? {
        "tool_use" | "server_tool_use" => Some(Format::Anthropic),
        "function_call" | "custom_tool_call" | "apply_patch_call" | "output_text" => {
            Some(Format::OpenAiResponses)
        }
        _ => None,
    }
}

/// How many calls `body` holds, in whichever format, and whether or not they could be answered.
pub fn count_calls(body: &Value) -> usize {
    let items = [body, &body["content"], &body["output"]].into_iter().flat_map(list).chain([body]);
    let typed = items.filter(|item| item["type"].as_str().is_some_and(|name| CALL_TYPES.contains(&name)));
    let messages = list(&body["choices"]).iter().chain([body]).map(|choice| &choice["message"]).chain([body]);
    typed.count() + messages.map(|message| list(&message["tool_calls"]).len()).sum::<usize>()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
