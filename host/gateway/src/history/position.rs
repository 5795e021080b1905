//! Where in a history some thinking was made. Its signature is bound to that place.
//!
//! Only thinking needs a position, so a history without any is never hashed here.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_policy::Upstream;

use crate::api::entry::{is_thinking, last_thinking};
use crate::digest::{Key, KeyHasher};
use crate::json::Loose;

/// A point in a history. The default is in no history, and is stored with entries that have no thinking.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// The hash of everything before the point, except thinking.
    prefix: Key,
    /// The hash of the last thinking before the point.
    thinking: Option<Key>,
}

impl Position {
    /// Whether thinking that was made at `other` is valid here. The oldest thinking may be left out, but
    /// none from the middle.
    pub(super) fn continues(&self, other: &Self) -> bool {
        self.prefix == other.prefix && (self.thinking.is_none() || self.thinking == other.thinking)
    }
}

/// Hashes a history's entries, each once, when a position is asked for.
pub(super) struct PrefixHash {
    digest: KeyHasher,
    thinking: Option<Key>,
    /// How many entries are in the hash.
    hashed: usize,
    /// How many entries come before the reply, until the hash has got that far.
    before_reply: Option<usize>,
    reply_start: Position,
}

impl PrefixHash {
    pub(super) fn new(upstream: &Upstream, body: &Value, cites: bool) -> Self {
        let mut digest = KeyHasher::of("prefix").with(&upstream.name);
        digest.value(&cites.into());
        digest.content(&body["system"]);
        digest.content(&body["instructions"]);
        let loaded = body["tools"].items().iter().filter(|tool| tool["defer_loading"] != true);
        loaded.for_each(|tool| digest.value(tool));
        Self::after(digest)
    }

    fn after(digest: KeyHasher) -> Self {
        Self { digest, thinking: None, hashed: 0, before_reply: None, reply_start: Position::default() }
    }

    pub(super) fn end_of(&mut self, entries: &[Value]) -> Position {
        self.catch_up(entries);
        self.position()
    }

    /// Notes that the reply starts after `entries`.
    pub(super) fn start_reply(&mut self, entries: &[Value]) {
        self.before_reply = Some(entries.len());
    }

    pub(super) fn reply_start(&mut self, entries: &[Value]) -> &Position {
        if let Some(count) = self.before_reply.take() {
            self.reply_start = self.end_of(&entries[..count]);
        }
        &self.reply_start
    }

    /// Adds an entry that is about to become part of the last of `entries`. The two count as they are now.
    pub(super) fn add_merged(&mut self, entries: &[Value], entry: &Value) {
        self.catch_up(entries);
        self.add(entry);
    }

    fn catch_up(&mut self, entries: &[Value]) {
        self.reply_start(entries);
        entries[self.hashed..].iter().for_each(|entry| self.add(entry));
        self.hashed = entries.len();
    }

    fn position(&self) -> Position {
        Position { prefix: self.digest.key(), thinking: self.thinking.clone() }
    }

    fn add(&mut self, entry: &Value) {
        if let Some(thinking) = last_thinking(std::slice::from_ref(entry)) {
            let mut digest = KeyHasher::of("thinking");
            digest.value(thinking);
            self.thinking = Some(digest.key());
        }
        if is_thinking(entry) {
            return;
        }
        self.digest.object_without(entry, &["content"]);
        match entry.field("content") {
            Value::Array(blocks) => {
                blocks.iter().filter(|block| !is_thinking(block)).for_each(|block| self.digest.block(block));
            }
            other => self.digest.value(other),
        }
    }
}

#[test]
fn a_position_is_the_same_however_late_it_is_asked_for() {
    let entries = ["one", "two", "three", "four"].map(|text| serde_json::json!({"content": text}));
    let new = || PrefixHash::after(KeyHasher::of("test"));
    let mut at_once = new();
    let expected = [2, 4].map(|count| at_once.end_of(&entries[..count]));

    let mut late = new();
    late.start_reply(&entries[..2]);
    let end = late.end_of(&entries);
    assert_eq!([late.reply_start(&entries).clone(), end], expected);

    let mut merging = new();
    merging.start_reply(&entries[..2]);
    merging.add_merged(&entries[..2], &entries[2]);
    let merged = [entries[0].clone(), "two and three".into(), entries[3].clone()];
    assert_eq!([merging.reply_start(&merged).clone(), merging.end_of(&merged)], expected);
}
