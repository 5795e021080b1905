//! Anthropic Messages.

use http::StatusCode;
use serde_json::{Value, json};
use toolcell_wire::Format;

use super::{Dialect, Hidden, prepend};
use crate::entry::is_thinking;
use crate::failure::Failure;
use crate::json::Loose;

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn format(&self) -> Format {
        Format::Anthropic
    }

    fn path(&self) -> &'static str {
        "/v1/messages"
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn check_request(&self, body: &Value) -> Result<(), Failure> {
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
            let Some(blocks) = message.list_mut("content") else { return message["content"] != "" };
            blocks.retain(|block| !is_thinking(block) && !is_blank_text(block));
            !blocks.is_empty()
        });
        entries
    }

    fn must_merge(&self, earlier: &Value, later: &Value) -> bool {
        earlier["role"] == "user" && later["role"] == "user"
    }

    // While one of the vendor's own calls waits, the next message may hold only results.
    fn allows_text_after(&self, history: &[Value]) -> bool {
        let last = history.iter().rfind(|message| message["role"] == "assistant");
        let blocks = last.map_or(&[][..], |message| message["content"].items());
        let is_answered = |call: &Value| blocks.iter().any(|block| block["tool_use_id"] == call["id"]);
        blocks.iter().filter(|block| block["type"] == "server_tool_use").all(is_answered)
    }

    fn accept(&self, reply: &mut Value) -> Result<(), Failure> {
        if reply["content"].is_array() { Ok(()) } else { Err(Failure::malformed("it has no `content` list")) }
    }

    fn entries(&self, reply: &Value) -> Vec<Value> {
        let mut blocks: Vec<_> =
            reply["content"].items().iter().filter(|block| !is_blank_text(block)).cloned().collect();
        // A reply that was cut off may end in thinking, which a message may not.
        while blocks.pop_if(|block| is_thinking(block)).is_some() {}
        for block in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            if !block["input"].is_object() {
                block.set("input", json!({}));
            }
        }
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
            blocks.retain(|block| !hidden.hides(block) && !is_blank_text(block));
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

fn is_blank_text(block: &Value) -> bool {
    block["type"] == "text" && block["text"].text().trim().is_empty()
}
