//! The history that goes upstream: the client's, with the hidden rounds put back from the journal.

pub(crate) mod cache_marks;
mod client;
pub(crate) mod exposure;
mod identify;
pub(crate) mod index;
mod position;
pub(crate) mod recall;
pub(crate) mod record;
pub(crate) mod references;
pub(crate) mod restore;
pub(crate) mod seen;
pub(crate) mod transcript;
pub(crate) mod user_words;

use serde_json::{Value, json};
use toolcell_policy::Upstream;
use toolcell_wire::OutputBudget;

pub(crate) use self::client::ApiClient;
use self::exposure::Exposure;
pub(crate) use self::position::Position;
use self::position::PrefixHash;
use self::user_words::UserTexts;
use crate::api::dialect::Dialect;
use crate::api::entry::{blocks_mut, last_thinking};
use crate::json::{Loose, fields};

/// Where an entry comes from.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Client,
    /// It is part of a reply, as the client sent that back.
    Model,
    /// The host made or restored it.
    Host,
}

pub(crate) struct History {
    dialect: &'static dyn Dialect,
    /// `prefix` and `user_texts` read these only when they must, so nothing but `push` may change them.
    pub(crate) entries: Vec<Value>,
    /// What is left of the budget for tool output.
    pub(crate) room: OutputBudget,
    pub(crate) exposure: Exposure,
    prefix: PrefixHash,
    user_texts: UserTexts,
    ends_with_ours: bool,
    /// A request's search results must all have citations, or none may.
    cites: bool,
}

impl History {
    /// `body` must have its final `tools`.
    pub(crate) fn new(dialect: &'static dyn Dialect, upstream: &Upstream, body: &Value, cites: bool) -> Self {
        Self {
            dialect,
            entries: Vec::new(),
            room: OutputBudget::default(),
            exposure: Exposure::default(),
            prefix: PrefixHash::new(upstream, body, cites),
            user_texts: UserTexts::default(),
            ends_with_ours: false,
            cites,
        }
    }

    /// The position to store with `round`, which comes next.
    pub(crate) fn position_of_round(&mut self, round: &[Value]) -> Position {
        last_thinking(round).map(|_| self.prefix.end_of(&self.entries)).unwrap_or_default()
    }

    /// Notes that what follows is this request's reply.
    pub(crate) fn start_reply(&mut self) {
        self.prefix.start_reply(&self.entries);
    }

    /// The position to store with all the rounds of this request's `reply`.
    pub(crate) fn position_of_reply(&mut self, reply: &[Value]) -> Position {
        last_thinking(reply).map(|_| self.prefix.reply_start(&self.entries).clone()).unwrap_or_default()
    }

    /// Whether thinking that was made at `position` is valid here.
    pub(crate) fn is_at(&mut self, position: &Position) -> bool {
        self.prefix.end_of(&self.entries).continues(position)
    }

    /// What the end user wrote, oldest first. `later` are entries of the client's that have yet to be appended.
    pub(crate) fn user_texts<'a>(&'a self, later: &'a [Value]) -> Vec<&'a str> {
        self.user_texts.all(&self.entries, later)
    }

    /// Appends entries that the client wrote.
    pub(crate) fn push_theirs(&mut self, entries: Vec<Value>) {
        entries.into_iter().for_each(|entry| self.push(entry, Author::Client));
    }

    /// Appends a reply as the client sent it back.
    fn push_reply(&mut self, entries: Vec<Value>) {
        entries.into_iter().for_each(|entry| self.push(entry, Author::Model));
    }

    /// Appends entries that the host made or restored.
    pub(crate) fn push_ours(&mut self, entries: Vec<Value>) {
        entries.into_iter().for_each(|entry| self.push(entry, Author::Host));
    }

    fn push(&mut self, mut entry: Value, author: Author) {
        let is_ours = author == Author::Host;
        if is_ours && self.cites {
            let results =
                entry.list_mut("content").into_iter().flatten().filter_map(|block| block.list_mut("content"));
            for part in results.flatten().filter(|part| part["type"] == "search_result") {
                part.set("citations", json!({"enabled": true}));
            }
        }
        let is_seam = std::mem::replace(&mut self.ends_with_ours, is_ours) || is_ours;
        if is_seam && self.entries.last().is_some_and(|last| self.dialect.must_merge(last, &entry)) {
            return self.merge(entry, author);
        }
        if author == Author::Client {
            self.user_texts.note(self.entries.len());
        }
        self.entries.push(entry);
    }

    fn merge(&mut self, mut entry: Value, author: Author) {
        self.prefix.add_merged(&self.entries, &entry);
        // Afterwards, nothing would tell the user's words from the host's.
        self.user_texts.copy(&self.entries, (author == Author::Client).then_some(&entry));
        let Some(last) = self.entries.last_mut() else { return };
        if let (Some(blocks), Some(more)) = (blocks_mut(last), blocks_mut(&mut entry)) {
            blocks.append(more);
        }
        last.set_all(fields(&entry).filter(|(key, _)| *key != "content"));
    }
}
