//! Counts the calls in a body that may be no valid turn.

use serde_json::Value;

const CALL_TYPES: [&str; 4] = ["tool_use", "function_call", "custom_tool_call", "apply_patch_call"];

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
