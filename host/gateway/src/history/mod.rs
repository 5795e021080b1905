//! The history that goes upstream: the client's, with the hidden rounds put back from the journal.

pub(crate) mod chain;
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

use toolcell_wire::{Entry, Format, OutputBudget, Request, Role, Target};

pub(crate) use self::client::ApiClient;
use self::exposure::Exposure;
pub(crate) use self::position::Position;
use self::position::PrefixHash;

pub(crate) struct History {
    /// `prefix` reads these only when it must, so they may only be appended to.
    entries: Vec<Entry>,
    /// What is left of the budget for tool output.
    pub(crate) room: OutputBudget,
    pub(crate) exposure: Exposure,
    /// The upstream's name, and the API that it is asked in.
    upstream: (String, Format),
    prefix: PrefixHash,
    /// What the user wrote before the entries, as a stored response has kept it.
    earlier_words: Vec<String>,
    /// The places of the entries that the client wrote. The host's own instructions have the user's role too.
    clients_places: Vec<usize>,
    /// A request's search results must all have citations, or none may.
    cites: bool,
}

impl History {
    /// `sent` must have its final `tools`.
    pub(crate) fn new(target: Target<'_>, client: &Request, sent: &Request, cites: bool) -> Self {
        Self {
            entries: Vec::new(),
            room: OutputBudget::default(),
            exposure: Exposure::default(),
            upstream: (target.name.to_owned(), target.format),
            prefix: PrefixHash::new(target.name, client, sent, cites),
            earlier_words: Vec::new(),
            clients_places: Vec::new(),
            cites,
        }
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The position to store with `round`, which comes next.
    pub(crate) fn position_of_round(&mut self, round: &[Entry]) -> Position {
        if has_signed_thinking(round) { self.prefix.end_of(&self.entries) } else { Position::default() }
    }

    /// Notes that what follows is this request's reply.
    pub(crate) fn start_reply(&mut self) {
        self.prefix.start_reply(&self.entries);
    }

    /// The position to store with all the rounds of this request's `reply`.
    pub(crate) fn position_of_reply(&mut self, reply: &[Entry]) -> Position {
        if has_signed_thinking(reply) {
            self.prefix.reply_start(&self.entries).clone()
        } else {
            Position::default()
        }
    }

    /// Stored `entries` as they may go upstream here, and whether they have lost their thinking.
    ///
    /// They were made at `position`, by the upstream `issuer` if that is known.
    pub(crate) fn admit(
        &mut self,
        mut entries: Vec<Entry>,
        position: &Position,
        issuer: Option<&str>,
    ) -> (Vec<Entry>, bool) {
        let is_lost = has_signed_thinking(&entries) && {
            let is_own = |entry: &Entry| !entry.has_signed_thinking() || entry.format() == self.upstream.1;
            !entries.iter().all(is_own) || !self.prefix.end_of(&self.entries).continues(position)
        };
        if is_lost {
            entries = Entry::without_thinking(entries);
        }
        if issuer.is_some_and(|issuer| issuer != self.upstream.0) {
            entries = entries.into_iter().map(Entry::by_another_upstream).collect();
        }
        (entries, is_lost)
    }

    /// What the end user wrote, oldest first. `later` are entries of the client's that have yet to be appended.
    pub(crate) fn user_texts<'a>(&'a self, later: &'a [Entry]) -> Vec<&'a str> {
        let entries = self.clients_places.iter().map(|place| &self.entries[*place]).chain(later);
        self.earlier_words
            .iter()
            .map(String::as_str)
            .chain(entries.flat_map(user_words::written_in))
            .collect()
    }

    /// Whether the host may put words of its own at the end.
    pub(crate) fn allows_text(&self) -> bool {
        self.entries
            .iter()
            .rfind(|entry| entry.role() == Role::Assistant)
            .is_none_or(Entry::allows_text_after)
    }

    /// Appends entries that the client wrote.
    pub(crate) fn push_theirs(&mut self, entries: Vec<Entry>) {
        self.clients_places.extend(self.entries.len()..self.entries.len() + entries.len());
        self.entries.extend(entries);
    }

    /// Appends entries that the host made or restored.
    pub(crate) fn push_ours(&mut self, entries: Vec<Entry>) {
        let entries = entries.into_iter().map(Entry::by_host);
        self.entries.extend(entries.map(|entry| if self.cites { entry.citing() } else { entry }));
    }
}

pub(crate) fn has_signed_thinking(entries: &[Entry]) -> bool {
    entries.iter().any(Entry::has_signed_thinking)
}
