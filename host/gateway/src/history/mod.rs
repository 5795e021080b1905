//! The history that goes upstream: the client's, with the hidden rounds put back from the journal.

pub(crate) mod cache_marks;
mod client;
pub(crate) mod exposure;
mod identify;
pub(crate) mod index;
pub(crate) mod recall;
pub(crate) mod record;
pub(crate) mod references;
pub(crate) mod restore;
pub(crate) mod seen;
pub(crate) mod transcript;
pub(crate) mod user_words;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolcell_policy::Upstream;
use toolcell_wire::OutputBudget;

pub(crate) use self::client::ApiClient;
use self::exposure::Exposure;
use crate::api::dialect::Dialect;
use crate::api::entry::{blocks_mut, is_thinking, last_thinking};
use crate::digest::{Key, KeyHasher};
use crate::json::{Loose, fields};

/// A point in a history, as a thinking signature that is made there is bound to it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Position {
    /// The hash of everything before the point, except thinking.
    prefix: Key,
    /// The hash of the last thinking before the point.
    thinking: Option<Key>,
}

pub(crate) struct History {
    dialect: &'static dyn Dialect,
    pub(crate) entries: Vec<Value>,
    /// What is left of the budget for tool output.
    pub(crate) room: OutputBudget,
    pub(crate) exposure: Exposure,
    digest: KeyHasher,
    thinking: Option<Key>,
    ends_with_ours: bool,
    /// A request's search results must all have citations, or none may.
    cites: bool,
}

impl History {
    /// `body` must have its final `tools`.
    pub(crate) fn new(dialect: &'static dyn Dialect, upstream: &Upstream, body: &Value, cites: bool) -> Self {
        let mut digest = KeyHasher::of("prefix").with(&upstream.name);
        digest.value(&cites.into());
        digest.content(&body["system"]);
        digest.content(&body["instructions"]);
        let loaded = body["tools"].items().iter().filter(|tool| tool["defer_loading"] != true);
        loaded.for_each(|tool| digest.value(tool));
        let (entries, room, exposure) = (Vec::new(), OutputBudget::default(), Exposure::default());
        Self { dialect, entries, room, exposure, digest, thinking: None, ends_with_ours: false, cites }
    }

    pub(crate) fn position(&self) -> Position {
        Position { prefix: self.digest.key(), thinking: self.thinking.clone() }
    }

    /// Whether thinking that was made at `position` is valid here. The oldest thinking may be left out, but
    /// none from the middle.
    pub(crate) fn is_at(&self, position: &Position) -> bool {
        position.prefix == self.digest.key()
            && (self.thinking.is_none() || self.thinking == position.thinking)
    }

    /// Appends entries as the client sent them.
    pub(crate) fn push_theirs(&mut self, entries: Vec<Value>) {
        entries.into_iter().for_each(|entry| self.push(entry, false));
    }

    /// Appends entries that the host made or restored.
    pub(crate) fn push_ours(&mut self, entries: Vec<Value>) {
        entries.into_iter().for_each(|entry| self.push(entry, true));
    }

    fn push(&mut self, mut entry: Value, is_ours: bool) {
        if is_ours && self.cites {
            let results =
                entry.list_mut("content").into_iter().flatten().filter_map(|block| block.list_mut("content"));
            for part in results.flatten().filter(|part| part["type"] == "search_result") {
                part.set("citations", json!({"enabled": true}));
            }
        }
        self.hash(&entry);
        let is_seam = std::mem::replace(&mut self.ends_with_ours, is_ours) || is_ours;
        match self.entries.last_mut().filter(|last| is_seam && self.dialect.must_merge(last, &entry)) {
            Some(last) => {
                let more = blocks_mut(&mut entry).map(std::mem::take).unwrap_or_default();
                blocks_mut(last).into_iter().for_each(|blocks| blocks.extend_from_slice(&more));
                last.set_all(fields(&entry).filter(|(key, _)| *key != "content"));
            }
            None => self.entries.push(entry),
        }
    }

    fn hash(&mut self, entry: &Value) {
        if let Some(thinking) = last_thinking(std::slice::from_ref(entry)) {
            let mut digest = KeyHasher::of("thinking");
            digest.value(thinking);
            self.thinking = Some(digest.key());
        }
        if is_thinking(entry) {
            return;
        }
        self.digest.object_without(entry, &["content"]);
        match &entry["content"] {
            Value::Array(blocks) => {
                blocks.iter().filter(|block| !is_thinking(block)).for_each(|block| self.digest.block(block));
            }
            other => self.digest.value(other),
        }
    }
}
