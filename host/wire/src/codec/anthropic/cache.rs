//! Where `cache_control` markers go. A request may have four, and each looks back 20 blocks for a cached prefix.

use super::history::{blocks_mut, is_thinking, nested_blocks};
use crate::json::{Draft, Node, draft};

const KEY: &str = "cache_control";
const MAX_MARKERS: usize = 4;

fn marker() -> Draft<'static> {
    draft! {"type": "ephemeral"}
}

pub(crate) fn markers(entry: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    nested_blocks(entry).filter_map(|block| block.field(KEY).non_null())
}

/// Marks the last block that can take a marker. False if there is none.
pub(crate) fn mark_end<'a>(message: &mut Draft<'a>, marker: impl Into<Draft<'a>>) -> bool {
    let is_markable = |block: &&mut Draft<'_>| {
        let kind = block.text_at("type");
        !is_thinking(kind) && (kind != "text" || !block.text_at("text").is_empty())
    };
    let block = blocks_mut(message).and_then(|blocks| blocks.iter_mut().rfind(is_markable));
    block.map(|block| block.set(KEY, marker)).is_some()
}

/// Marks a request whose client has no markers: its preamble, where the last request ended, and its own end.
pub(super) fn mark_prefixes<'a>(body: &mut Draft<'a>, messages: &mut [Draft<'a>]) {
    for key in ["system", "tools"] {
        if let Some(last) = body.list_mut(key).last_mut() {
            last.set(KEY, marker());
            break;
        }
    }
    let from_user = messages.iter_mut().rev().filter(|message| message.text_at("role") == "user");
    from_user.take(2).for_each(|message| _ = mark_end(message, marker()));
}

/// Marks the last result if the client caches its messages by hand, and has left a marker unused.
///
/// Its next marker could not reach back over hidden rounds.
pub(crate) fn mark_results(body: &mut Draft<'_>, in_messages: usize) {
    let is_marked = |part: &mut Draft<'_>| {
        part.field_mut(KEY).is_some_and(|marker| !matches!(marker, Draft::Kept(node) if node.is_null()))
    };
    let mut count = |key| {
        let list = body.field_mut(key).and_then(Draft::items_mut);
        list.map_or(0, |list| list.iter_mut().map(is_marked).filter(|is_marked| *is_marked).count())
    };
    if in_messages == 0 || in_messages + count("system") + count("tools") >= MAX_MARKERS || is_marked(body) {
        return;
    }
    let last = body.list_mut("messages").last_mut();
    if let Some(block) = last.and_then(|last| last.list_mut("content").last_mut())
        && block.text_at("type") == "tool_result"
        && !is_marked(block)
    {
        block.set(KEY, marker());
    }
}
