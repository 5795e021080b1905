//! Looks at a body of unknown format, to count its calls and to spot one that was sent by mistake.
//!
//! Read leniently, most such mistakes would look like a turn with no calls.

use serde_json::Value;

use super::located::{Path, field};
use crate::text::excerpt;
use crate::{Format, TurnError};

const CALL_TYPES: [&str; 4] = ["tool_use", "function_call", "custom_tool_call", "apply_patch_call"];

pub(super) fn check_body(format: Format, body: &Value) -> Result<(), TurnError> {
    let has = |key: &str| !field(body, key).is_null();
    // A failed Responses turn has both an error and an output.
    if has("error") && !["output", "choices", "role", "type"].into_iter().any(has)
        || field(body, "type") == "error"
    {
        let message = [&body["error"]["message"], field(body, "error"), field(body, "message")].into_iter();
        let message = message.filter_map(Value::as_str).next().unwrap_or_default();
        return Err(TurnError::VendorError { message: excerpt(message) });
    }
    // Calls have an `input` too, but they also have a `type`.
    if let Some(key) =
        ["messages", "input"].into_iter().find(|key| has(key) && !has("type") && !has("output"))
    {
        return Err(TurnError::Request { path: format!("$.{key}") });
    }
    match body {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| check_format(format, item, Path::default().at(index))),
        _ => check_format(format, body, Path::default()),
    }
}

/// Fails if `value` has a mark that only another format leaves.
pub(super) fn check_format(expected: Format, value: &Value, path: Path<'_>) -> Result<(), TurnError> {
    match format_of(value) {
        Some(found) if found != expected => {
            Err(TurnError::WrongFormat { path: path.to_string(), expected, found })
        }
        _ => Ok(()),
    }
}

/// The format that `value` shows. It is `None` for a message of plain text, which all three formats write alike.
fn format_of(value: &Value) -> Option<Format> {
    let has = |key: &str| !field(value, key).is_null();
    let has_chat_calls = field(value, "tool_calls").as_array().is_some_and(|calls| !calls.is_empty());
    if has_chat_calls || has("choices") || has("function_call") || has("finish_reason") {
        Some(Format::OpenAiChat)
    } else if field(value, "output").is_array() || field(value, "object") == "response" {
        Some(Format::OpenAiResponses)
    } else if has("stop_reason") && !has("tool_calls") {
        Some(Format::Anthropic)
    } else {
        format_of_type(value).or_else(|| field(value, "content").as_array()?.iter().find_map(format_of_type))
    }
}

fn format_of_type(part: &Value) -> Option<Format> {
    match field(part, "type").as_str()? {
        "tool_use" | "server_tool_use" => Some(Format::Anthropic),
        "function_call" | "custom_tool_call" | "apply_patch_call" | "output_text" => {
            Some(Format::OpenAiResponses)
        }
        _ => None,
    }
}

/// How many calls `body` holds, in whichever format, and whether or not they could be answered.
pub fn count_calls(body: &Value) -> usize {
    let items =
        [body, field(body, "content"), field(body, "output")].into_iter().flat_map(list).chain([body]);
    let typed =
        items.filter(|item| field(item, "type").as_str().is_some_and(|name| CALL_TYPES.contains(&name)));
    let messages = list(field(body, "choices"))
        .iter()
        .chain([body])
        .map(|choice| field(choice, "message"))
        .chain([body]);
    typed.count() + messages.map(|message| list(field(message, "tool_calls")).len()).sum::<usize>()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
