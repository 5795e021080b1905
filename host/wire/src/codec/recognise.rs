//! Spots bodies that were sent by mistake. Read leniently, most would look like a turn with no calls.

use serde_json::Value;

use super::TurnError;
use crate::Format;
use crate::text::excerpt;

pub(super) fn check_body(format: Format, body: &Value) -> Result<(), TurnError> {
    let has = |key: &str| !body[key].is_null();
    // A failed Responses turn has both an error and an output.
    if has("error") && !["output", "choices", "role", "type"].into_iter().any(has) || body["type"] == "error"
    {
        let message = [&body["error"]["message"], &body["error"], &body["message"]].into_iter();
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
            .try_for_each(|(index, item)| check_format(format, item, &format!("$[{index}]"))),
        _ => check_format(format, body, "$"),
    }
}

/// Fails if `value` has a mark that only another format leaves.
pub(super) fn check_format(expected: Format, value: &Value, path: &str) -> Result<(), TurnError> {
    match format_of(value) {
        Some(found) if found != expected => {
            Err(TurnError::WrongFormat { path: path.to_owned(), expected, found })
        }
        _ => Ok(()),
    }
}

/// `None` for a message of plain text, which all three formats write alike.
fn format_of(value: &Value) -> Option<Format> {
    let has = |key: &str| !value[key].is_null();
    let has_chat_calls = value["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty());
    if has_chat_calls || has("choices") || has("function_call") || has("finish_reason") {
        Some(Format::OpenAiChat)
    } else if value["output"].is_array() || value["object"] == "response" {
        Some(Format::OpenAiResponses)
    } else if has("stop_reason") && !has("tool_calls") {
        Some(Format::Anthropic)
    } else {
        format_of_type(value).or_else(|| value["content"].as_array()?.iter().find_map(format_of_type))
    }
}

fn format_of_type(part: &Value) -> Option<Format> {
    match part["type"].as_str()? {
        "tool_use" | "server_tool_use" => Some(Format::Anthropic),
        "function_call" | "custom_tool_call" | "apply_patch_call" | "output_text" => {
            Some(Format::OpenAiResponses)
        }
        _ => None,
    }
}
