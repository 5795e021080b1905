//! What the journal keeps behind each reply.
//!
//! Records are JSON, and stay in the database across upgrades: add only fields that have a default, or see `versions`.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use toolcell_engine::ErrorCode;
use toolcell_policy::Marks;
use toolcell_runtime::answer_unrun;
use toolcell_store::{Guard, Token};
use toolcell_wire::{Entry, Format, OutputBudget, Reply, Turn};

use super::Position;
use crate::digest::{Key, KeyHasher};
use crate::failure::{Failure, Result};
use crate::versions::Version;

const INTERRUPTED: &str = "The call was interrupted and its result is lost. It may or may not have taken effect. \
    Check before you repeat anything that changes something.";

/// The rounds behind one reply, as the upstream saw them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReplyRecord {
    pub(crate) version: Version,
    /// Where it was read from, unless that was an earlier release's key.
    #[serde(skip)]
    pub(crate) key: Option<Key>,
    /// The name of the upstream that wrote it. None in a record of version 1.
    pub(crate) upstream: Option<String>,
    /// What the upstream had been sent before `entries`.
    pub(crate) start: Position,
    pub(crate) showed_thinking: bool,
    /// The entries that stand for the reply. A record under a response id has only those that the upstream lacks.
    pub(crate) entries: Vec<Entry>,
    /// Each id that the client was given for a call, with the model's own, where the two differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) renamed_calls: Vec<(String, String)>,
    pub(crate) deferred: Option<Deferred>,
    /// The key of the host's tools as they were offered.
    pub(crate) offering: Key,
    pub(crate) room: OutputBudget,
    /// The last round's response id, if both the client and the upstream spoke Responses.
    pub(crate) upstream_id: Option<String>,
    /// Whether the upstream said that it keeps that response.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_kept_upstream: bool,
    /// For a stored response, the key of its own record and those of the last few before it. See `chain`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) chain: Vec<Key>,
    pub(crate) conversation: Option<String>,
    /// Which of the conversation's states its programs use, once one has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) branch: Option<String>,
    /// A copy of the conversation's marks, for any other conversation that the record is restored in.
    /// None in an earlier release's record.
    pub(crate) marks: Option<Marks>,
    /// Under a response id, the newest of what the user wrote, since the client will not send that again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) user_words: Vec<String>,
}

impl ReplyRecord {
    /// Whether it has more than one turn of the model.
    pub(super) fn hides(&self) -> bool {
        self.deferred.is_some() || self.entries.len() > Entry::reply_length(&self.entries)
    }
}

pub(crate) fn response_key(id: &str) -> Key {
    KeyHasher::of("response").with(id).key()
}

/// By a call's id, why the client's tool cannot be given its input.
pub(crate) type Faults = HashMap<String, String>;

/// The host's calls in a turn that had calls for the client too. They wait for the client's results.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Deferred {
    /// The entry under this key is null while the calls wait, and then their [`DeferredResults`].
    pub(crate) key: Key,
    pub(crate) reply: Reply,
    pub(crate) call_ids: Vec<String>,
    #[serde(default, skip_serializing_if = "Faults::is_empty")]
    pub(crate) faults: Faults,
    /// False in the first release's records, whose `key` has no entry at all while the calls wait.
    #[serde(default)]
    pub(crate) is_marked: bool,
    /// Whether it was read from a record of an earlier release, which had no journal for each user.
    #[serde(skip)]
    pub(crate) is_before_users: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeferredResults {
    pub(crate) version: Version,
    pub(crate) answers: Vec<Entry>,
    pub(crate) room: OutputBudget,
    /// Set while the calls run. The answers then say that the calls were interrupted.
    pub(crate) runner: Option<Token>,
    /// The conversation's marks once it had the answers. None in an earlier release's entry.
    pub(crate) marks: Option<Marks>,
}

impl Deferred {
    /// Whether the calls have yet to start, given what the journal has under `key`. If their entry has been
    /// evicted, they may have run, and so must not run now.
    pub(crate) fn is_waiting<T>(&self, stored: &Option<Option<T>>) -> bool {
        stored.as_ref().map_or(!self.is_marked, Option::is_none)
    }

    pub(crate) fn still_waiting(&self) -> Guard {
        (self.key.clone(), self.is_marked.then(|| b"null".to_vec()))
    }

    pub(crate) fn calls(&self) -> Result<Turn> {
        hosts_turn(&self.reply, &self.call_ids, &self.faults)
    }

    /// What the model is told if the calls have no results.
    pub(crate) fn interrupted(&self, room: OutputBudget) -> Result<DeferredResults> {
        let answers = interrupted_answers(self.reply.format(), &self.calls()?);
        Ok(DeferredResults { version: Version, answers, room, runner: None, marks: Some(Marks::NONE) })
    }
}

/// The calls of `reply` that have one of `ids`, for the host to answer.
pub(crate) fn hosts_turn(reply: &Reply, ids: &[String], faults: &Faults) -> Result<Turn> {
    let mut turn = reply.turn(ids).map_err(Failure::malformed)?;
    for call in &mut turn.calls {
        if let Some(fault) = faults.get(&call.id) {
            call.input = Err(fault.clone());
        }
    }
    Ok(turn)
}

pub(crate) fn interrupted_answers(format: Format, turn: &Turn) -> Vec<Entry> {
    Entry::all_in(format, &answer_unrun(format, &turn.calls, &ErrorCode::Timeout.with(INTERRUPTED)))
}
