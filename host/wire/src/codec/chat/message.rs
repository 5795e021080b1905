//! An assistant message, and how the fragments of one add up.

use serde_json::{Value, json};

use crate::json::{Loose, fields};

/// The fields in which servers put reasoning. Some put the same text in both.
pub(super) const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];
/// A fragment of these is more text, even if it equals the one before.
const PROSE: [&str; 9] = [
    "content",
    "reasoning_content",
    "reasoning",
    "refusal",
    "text",
    "thinking",
    "summary",
    "data",
    "transcript",
];

pub(super) fn is_empty(message: &Value) -> bool {
    let has_none = |key: &str| {
        let value = &message[key];
        !value.is_object() && value.items().is_empty() && value.text().is_empty()
    };
    ["content", "tool_calls", "refusal", "audio", "function_call"].into_iter().all(has_none)
}

/// The words of a string, a part, or a list of parts.
pub(super) fn words(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().map(words).collect(),
        Value::Object(part) => part.get("text").or(part.get("thinking")).map(words).unwrap_or_default(),
        other => other.text().to_owned(),
    }
}

/// Adds the fields of `more` to `whole`, as if the two had come as one.
pub(super) fn merge(whole: &mut Value, more: &Value) {
    let as_parts = |text: &Value| json!([{"type": "text", "text": text}]);
    for (key, more) in fields(more).filter(|(_, more)| !more.is_null()) {
        let is_prose = PROSE.contains(&key.as_str());
        let Some(so_far) = whole.get_mut(key).filter(|so_far| !so_far.is_null() && **so_far != "") else {
            whole.set(key, more.clone());
            continue;
        };
        // Mistral sends `content` now as a list of parts, and now as a string.
        if is_prose && so_far.is_string() && more.is_array() {
            *so_far = as_parts(so_far);
        }
        match (so_far, more) {
            (_, Value::String(text)) if text.is_empty() => {}
            (Value::Array(parts), Value::String(_)) if is_prose => extend(parts, &as_parts(more)),
            (Value::Array(parts), Value::Array(_)) => extend(parts, more),
            (Value::String(so_far), Value::String(more)) if is_prose || so_far != more => {
                so_far.push_str(more)
            }
            (so_far @ Value::Object(_), Value::Object(_)) => merge(so_far, more),
            (so_far, _) => *so_far = more.clone(),
        }
    }
}

/// Appends `more`, but for members that go on with the last: a text, or the same entry of `reasoning_details`.
fn extend(parts: &mut Vec<Value>, more: &Value) {
    for part in more.items() {
        let goes_on = |last: &&mut Value| {
            let is_same = |key: &str| last[key].is_null() || part[key].is_null() || last[key] == part[key];
            let kind = part["type"].text();
            let is_fragment = matches!(kind, "text" | "thinking") || kind.starts_with("reasoning.");
            // A signature ends its entry.
            let has_ended = !last["signature"].text().is_empty() && !words(part).is_empty();
            is_fragment && last["type"] == kind && is_same("index") && is_same("id") && !has_ended
        };
        match parts.last_mut().filter(goes_on) {
            Some(last) => merge(last, part),
            None => parts.push(part.clone()),
        }
    }
}
