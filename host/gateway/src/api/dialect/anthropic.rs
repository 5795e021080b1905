//! Anthropic Messages.

use std::collections::HashSet;

use http::StatusCode;
use serde_json::{Value, json};
use toolcell_wire::{Format, parse_json};

use super::{Dialect, Hidden, check_parts, prepend};
use crate::api::entry::is_thinking;
use crate::failure::{Failure, Result};
use crate::json::Loose;

pub(super) struct AnthropicDialect;

impl Dialect for AnthropicDialect {
    fn format(&self) -> Format {
        Format::Anthropic
    }

    fn check_request(&self, body: &Value) -> Result<()> {
        if body["thread"].is_null() {
            return Ok(());
        }
        // On this code, and no other, the SDK's tool runner falls back to sending whole histories.
        let message = "This host keeps no threads. Send the whole history, without `thread`.";
        Err(Failure::new(StatusCode::BAD_REQUEST, "thread_unsupported_request", message))
    }

    fn output_format<'a>(&self, body: &'a Value) -> Option<&'a Value> {
        [&body["output_config"]["format"], &body["output_format"]]
            .into_iter()
            .find(|format| format.is_object())
    }

    fn without_thinking(&self, mut entries: Vec<Value>) -> Vec<Value> {
        entries.retain_mut(|message| {
            let Some(blocks) = message.list_mut("content") else { return message.field("content") != "" };
            blocks.retain(|block| !is_thinking(block));
            fold_blank_text(blocks);
            !blocks.is_empty()
        });
        entries
    }

    fn must_merge(&self, earlier: &Value, later: &Value) -> bool {
        earlier.field("role") == "user" && later.field("role") == "user"
    }

    // While one of the vendor's own calls waits, the next message may hold only results.
    fn allows_text_after(&self, history: &[Value]) -> bool {
        let last = history.iter().rfind(|message| message["role"] == "assistant");
        let blocks = last.map_or(&[][..], |message| message["content"].items());
        let answered: HashSet<_> = blocks.iter().map(|block| block["tool_use_id"].text()).collect();
        blocks
            .iter()
            .filter(|block| block["type"] == "server_tool_use")
            .all(|call| answered.contains(call["id"].text()))
    }

    fn accept(&self, reply: &mut Value) -> Result<()> {
        check_parts(
            reply["content"].as_array().ok_or_else(|| Failure::malformed("it has no `content` list"))?.len(),
        )
    }

    fn entries(&self, reply: &Value) -> Vec<Value> {
        let mut blocks = reply["content"].items().to_vec();
        fold_blank_text(&mut blocks);
        // A reply that was cut off may end in thinking, which a message may not.
        while blocks.pop_if(|block| is_thinking(block)).is_some() {}
        blocks.iter_mut().for_each(mend_input);
        if blocks.is_empty() {
            return Vec::new();
        }
        let mut message = json!({"role": "assistant"});
        message.set("content", blocks);
        vec![message]
    }

    fn as_seen(&self, reply: &Value) -> Vec<Value> {
        vec![json!({"role": "assistant", "content": reply["content"]})]
    }

    fn is_paused(&self, reply: &Value) -> bool {
        reply["stop_reason"] == "pause_turn"
    }

    // Code that the vendor runs waits for its results in this container.
    fn follow(&self, reply: &Value, body: &mut Value) {
        let Some(id) = reply["container"]["id"].as_str() else { return };
        match body.get_mut("container").filter(|container| container.is_object()) {
            Some(container) => container.set("id", id),
            None => body.set("container", id),
        }
    }

    fn hide(&self, reply: &mut Value, hidden: Hidden<'_>) {
        if let Some(blocks) = reply.list_mut("content") {
            blocks.retain(|block| !hidden.hides(block) && (block["type"] != "text" || block["text"] != ""));
            blocks.iter_mut().for_each(mend_input);
        }
    }

    fn join(&self, earlier: Value, later: &mut Value) {
        prepend("content", earlier, later);
    }

    fn say(&self, reply: &mut Value, text: &str) {
        reply.grow("content", &json!([{"type": "text", "text": text}]));
    }

    fn end_turn(&self, reply: &mut Value) {
        if reply["stop_reason"] == "tool_use" {
            reply.set("stop_reason", "end_turn");
        }
    }
}

/// Input that was unclear or cut off has been kept as a string. The API and its clients take only an object.
fn mend_input(block: &mut Value) {
    if block["type"].text().ends_with("tool_use") && !block["input"].is_object() {
        let input = parse_json(block["input"].text().as_bytes()).ok().filter(Value::is_object);
        block.set("input", input.unwrap_or_else(|| json!({})));
    }
}

/// The API refuses a blank text block, but one between cited passages is the space between two words.
fn fold_blank_text(blocks: &mut Vec<Value>) {
    let is_blank =
        |block: &Value| block.field("type") == "text" && block.field("text").text().trim().is_empty();
    if !blocks.iter().any(is_blank) {
        return;
    }
    for block in std::mem::take(blocks) {
        if !is_blank(&block) {
            blocks.push(block);
        } else if let Some(before) = blocks.last_mut().filter(|before| before.field("type") == "text") {
            before.grow("text", block.field("text"));
        }
    }
}
