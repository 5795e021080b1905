//! Where in a history some thinking was made. Its signature is bound to that place.
//!
//! Only thinking needs a position, so a history without any is never hashed here.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use toolcell_wire::{Entry, Part, Request};

use crate::digest::{Key, KeyHasher};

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
    /// The client's request and the upstream's, until what comes before the entries is in the hash.
    preamble: Option<Box<(Request, Request)>>,
    thinking: Option<Key>,
    /// How many entries are in the hash.
    hashed: usize,
    /// How many entries come before the reply, until the hash has got that far.
    before_reply: Option<usize>,
    reply_start: Position,
}

impl PrefixHash {
    pub(super) fn new(upstream: &str, client: &Request, sent: &Request, cites: bool) -> Self {
        let mut digest = KeyHasher::of("prefix").with(upstream);
        digest.flag(cites);
        let preamble = Some(Box::new((client.clone(), sent.clone())));
        Self {
            digest,
            preamble,
            thinking: None,
            hashed: 0,
            before_reply: None,
            reply_start: Position::default(),
        }
    }

    pub(super) fn end_of(&mut self, entries: &[Entry]) -> Position {
        if let Some((client, sent)) = self.preamble.take().map(|requests| *requests) {
            self.digest.content(client.preamble().system);
            self.digest.content(client.preamble().instructions);
            let tools = sent.tools().unwrap_or_default();
            tools.iter().filter(|tool| !tool.is_deferred()).for_each(|tool| self.digest.value(tool.json()));
        }
        self.reply_start(entries);
        entries[self.hashed..].iter().for_each(|entry| self.add(entry));
        self.hashed = entries.len();
        Position { prefix: self.digest.key(), thinking: self.thinking.clone() }
    }

    /// Notes that the reply starts after `entries`.
    pub(super) fn start_reply(&mut self, entries: &[Entry]) {
        self.before_reply = Some(entries.len());
    }

    pub(super) fn reply_start(&mut self, entries: &[Entry]) -> &Position {
        if let Some(count) = self.before_reply.take() {
            self.reply_start = self.end_of(&entries[..count]);
        }
        &self.reply_start
    }

    fn add(&mut self, entry: &Entry) {
        let parts = if entry.has_signed_thinking() { entry.parts() } else { Vec::new() };
        let signed = Vec::from_iter(
            parts.iter().filter_map(|it| if let Part::Thinking(it) = it { it.signed } else { None }),
        );
        if let Some(last) = signed.last() {
            let mut digest = KeyHasher::of("thinking");
            digest.value(*last);
            self.thinking = Some(digest.key());
        }
        let places: HashSet<_> = signed.iter().map(|thinking| thinking.raw().as_ptr()).collect();
        if !places.contains(&entry.json().raw().as_ptr()) {
            self.digest.entry_without(entry.json(), |block| places.contains(&block.raw().as_ptr()));
        }
    }
}

#[test]
fn a_position_is_the_same_however_late_it_is_asked_for() {
    let format = toolcell_wire::Format::Anthropic;
    let (entries, request) = (
        ["one", "two", "three"].map(|text| Entry::user(format, text)),
        Request::new(format, Default::default()),
    );
    let new = || PrefixHash::new("upstream", &request, &request, false);
    let mut at_once = new();
    let expected = [2, 3].map(|count| at_once.end_of(&entries[..count]));

    let mut late = new();
    late.start_reply(&entries[..2]);
    let end = late.end_of(&entries);
    assert_eq!([late.reply_start(&entries).clone(), end], expected);
    assert_ne!(expected[0], expected[1]);
}
