//! Reads the entries of a history: messages, or Responses items.
//!
//! No type name means different things in two formats, so one reading serves all three.

use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::json::Loose;

/// A call for a client or the host to answer. The vendor's own tools make no such calls.
pub(crate) struct CallRef<'a> {
    pub(crate) id: &'a str,
    /// None unless it calls a plain function tool, as every tool of the host is.
    pub(crate) function: Option<&'a str>,
    /// The input as an object, or as a string of JSON.
    pub(crate) input: &'a Value,
}

/// Reads an Anthropic block, a member of Chat's `tool_calls`, or a Responses item.
pub(crate) fn as_call(part: &Value) -> Option<CallRef<'_>> {
    let name_unless =
        |group: &str| part.field("name").as_str().filter(|_| part.field(group).text().is_empty());
    let (id, function, input) = match part.field("type").text() {
        "tool_use" => ("id", name_unless("toolset_name"), part.field("input")),
        "function_call" => ("call_id", name_unless("namespace"), part.field("arguments")),
        "mcp_approval_request" => ("id", None, &Value::Null),
        "custom" => ("id", None, part.field("custom").field("input")),
        kind if kind.ends_with("_call") && part.field("call_id").is_string() => {
            ("call_id", None, part.field("input"))
        }
        _ if part.field("function").is_object() => {
            ("id", part.field("function").field("name").as_str(), part.field("function").field("arguments"))
        }
        _ => return None,
    };
    Some(CallRef { id: part.field(id).text(), function, input })
}

/// Each entry itself, its blocks, and its Chat calls.
fn parts(entries: &[Value]) -> impl DoubleEndedIterator<Item = &Value> {
    entries.iter().flat_map(|entry| {
        std::iter::once(entry).chain(entry.field("content").items()).chain(entry.field("tool_calls").items())
    })
}

/// Each entry's blocks. A block that holds others, as a tool's result does, comes after them.
pub(crate) fn nested_blocks(entries: &[Value]) -> impl Iterator<Item = &Value> {
    let blocks = entries.iter().flat_map(|entry| entry.field("content").items());
    blocks.flat_map(|block| block.field("content").items().iter().chain([block]))
}

pub(crate) fn calls(entries: &[Value]) -> impl Iterator<Item = CallRef<'_>> {
    parts(entries).filter_map(as_call)
}

pub(crate) fn is_thinking(part: &Value) -> bool {
    matches!(part.field("type").text(), "thinking" | "redacted_thinking" | "reasoning")
}

pub(crate) fn last_thinking(entries: &[Value]) -> Option<&Value> {
    parts(entries).rfind(|part| is_thinking(part))
}

pub(crate) fn is_text(block: &Value) -> bool {
    matches!(block.field("type").text(), "text" | "input_text" | "output_text")
}

pub(crate) fn texts(entries: &[Value]) -> impl Iterator<Item = &str> {
    entries.iter().filter(|entry| !is_thinking(entry)).flat_map(|entry| {
        let blocks = entry.field("content").items().iter().filter(|block| is_text(block));
        entry.field("content").as_str().into_iter().chain(blocks.map(|block| block.field("text").text()))
    })
}

pub(crate) fn is_instruction(entry: &Value) -> bool {
    matches!(entry.field("role").text(), "system" | "developer")
}

/// The answers to a turn's calls are one message in Anthropic's format, and a list in OpenAI's.
pub(crate) fn as_entries(answers: Value) -> Vec<Value> {
    match answers {
        Value::Array(entries) => entries,
        message => vec![message],
    }
}

/// Takes a list out of a request. A missing one is empty.
pub(crate) fn take_list(body: &mut Value, key: &str) -> Result<Vec<Value>> {
    match body.remove(key) {
        Value::Array(list) => Ok(list),
        Value::Null => Ok(Vec::new()),
        _ => Err(Failure::invalid(format!("`{key}` must be a list."))),
    }
}

/// The entry's blocks, with a string turned into one.
pub(crate) fn blocks_mut(entry: &mut Value) -> Option<&mut Vec<Value>> {
    let content = entry.get_mut("content")?;
    if content.is_string() {
        *content = json!([{"type": "text", "text": content.take()}]);
    }
    content.as_array_mut()
}

/// Adds the calls in `from` that have one of `ids` to the reply `shown`, which has calls of its own.
pub(crate) fn add_calls(shown: &mut Vec<Value>, from: Vec<Value>, ids: &[String]) {
    let is_wanted = |part: &Value| as_call(part).is_some_and(|call| ids.iter().any(|id| id == call.id));
    for mut entry in from {
        if is_wanted(&entry) {
            // An item's id ties it to the reasoning before it.
            entry.remove("id");
            shown.push(entry);
            continue;
        }
        for key in ["content", "tool_calls"] {
            let calls: Vec<_> = entry[key].items().iter().filter(|part| is_wanted(part)).cloned().collect();
            if let Some(last) = shown.last_mut().filter(|_| !calls.is_empty()) {
                last.grow(key, &calls.into());
            }
        }
    }
}

/// A model's arguments may be cut off or malformed, and servers refuse to be sent those again.
pub(crate) fn mend_arguments(holder: &mut Value) {
    let is_object =
        |text: &str| toolcell_wire::parse_exact(text.as_bytes()).is_ok_and(|input| input.is_object());
    match &holder["arguments"] {
        Value::String(text) if is_object(text) => {}
        input @ Value::Object(_) => holder.set("arguments", input.to_string()),
        _ => holder.set("arguments", "{}"),
    }
}
