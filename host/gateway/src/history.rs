//! The history that goes upstream, and what a thinking signature made after it would be bound to.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolcell_policy::Upstream;

use crate::dialect::Dialect;
use crate::digest::{Digest, Key};
use crate::entry::{blocks_mut, is_thinking, last_thinking};
use crate::json::{Loose, fields};

/// A point in a history.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Everything before it but thinking.
    prefix: Key,
    /// The last thinking before it.
    thinking: Option<Key>,
}

pub(crate) struct History {
    dialect: &'static dyn Dialect,
    pub(crate) entries: Vec<Value>,
    digest: Digest,
    thinking: Option<Key>,
    ends_with_ours: bool,
    /// A request's search results must all have citations, or none may.
    cites: bool,
}

impl History {
    /// `body` has its final `tools`.
    pub(crate) fn new(dialect: &'static dyn Dialect, upstream: &Upstream, body: &Value, cites: bool) -> Self {
        let mut digest = Digest::of("prefix").with(&upstream.name);
        digest.value(&cites.into());
        digest.content(&body["system"]);
        digest.content(&body["instructions"]);
        body["tools"]
            .items()
            .iter()
            .filter(|tool| tool["defer_loading"] != true)
            .for_each(|tool| digest.value(tool));
        Self { dialect, entries: Vec::new(), digest, thinking: None, ends_with_ours: false, cites }
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { prefix: self.digest.key(), thinking: self.thinking.clone() }
    }

    /// Whether thinking that was made at `mark` is valid here. The oldest thinking may be left out, but
    /// none from the middle.
    pub(crate) fn is_at(&self, mark: &Mark) -> bool {
        mark.prefix == self.digest.key() && (self.thinking.is_none() || self.thinking == mark.thinking)
    }

    /// Entries as the client sent them.
    pub(crate) fn push_theirs(&mut self, entries: Vec<Value>) {
        entries.into_iter().for_each(|entry| self.push(entry, false));
    }

    /// Entries that the host made or restored.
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
                for (key, value) in fields(&entry).filter(|(key, _)| *key != "content") {
                    last.set(key, value.clone());
                }
            }
            None => self.entries.push(entry),
        }
    }

    fn hash(&mut self, entry: &Value) {
        if let Some(thinking) = last_thinking(std::slice::from_ref(entry)) {
            let mut digest = Digest::of("thinking");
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

/// Whether the client's own search results have citations.
pub(crate) fn wants_citations(entries: &[Value]) -> bool {
    let blocks = entries.iter().flat_map(|entry| entry["content"].items());
    let mut parts = blocks.flat_map(|block| block["content"].items().iter().chain([block]));
    parts.any(|part| part["type"] == "search_result" && part["citations"]["enabled"] == true)
}
