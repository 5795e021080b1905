//! Keeps a client's `cache_control` markers working on a history that it cannot see.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::api::entry::{blocks_mut, is_thinking, nested_blocks};
use crate::json::{self, Loose};

const KEY: &str = "cache_control";
const MAX_MARKERS: usize = 4;

fn markers(entries: &[Value]) -> impl Iterator<Item = &Value> {
    nested_blocks(entries).map(|block| block.field(KEY)).filter(|marker| !marker.is_null())
}

/// Marks the end of `restored` if the client marked the reply that it replaces.
pub(crate) fn carry_over(shown: &[Value], restored: &mut [Value]) {
    let Some(marker) = markers(shown).last() else { return };
    let entries = restored.iter_mut().rev().filter(|entry| entry["content"] != "");
    let mut blocks = entries.filter_map(blocks_mut).flat_map(|blocks| blocks.iter_mut().rev());
    if let Some(block) = blocks.find(|block| !is_thinking(block)) {
        block.set(KEY, marker.clone());
    }
}

/// Whether the client caches its messages by hand, and has left a marker unused.
pub(crate) fn has_spare(body: &Value) -> bool {
    let in_messages = markers(body["messages"].items()).count();
    let others = body["system"].items().iter().chain(body["tools"].items());
    let others = others.filter(|part| !part[KEY].is_null()).count();
    body[KEY].is_null() && in_messages > 0 && in_messages + others < MAX_MARKERS
}

/// Writes `body` with a marker on its last block.
///
/// A marker looks back only 20 blocks, so the client's next one could not reach over hidden rounds.
pub(crate) fn write_marking_end(body: &mut Value) -> Bytes {
    fn last_block(body: &mut Value) -> Option<&mut Value> {
        body.list_mut("messages")?.last_mut()?.list_mut("content")?.last_mut()
    }
    let Some(block) = last_block(body).filter(|block| block["type"] == "tool_result" && block[KEY].is_null())
    else {
        return json::to_bytes(body);
    };
    block.set(KEY, json!({"type": "ephemeral"}));
    let written = json::to_bytes(body);
    last_block(body).map(|block| block.remove(KEY));
    written
}
