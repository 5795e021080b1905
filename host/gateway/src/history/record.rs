//! What the journal keeps behind each reply.
//!
//! Records are JSON, and stay in the database across upgrades: add only fields that have a default.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_engine::ErrorCode;
use toolcell_policy::Marks;
use toolcell_runtime::answer_unrun;
use toolcell_store::{Claim, Guard, Token};
use toolcell_wire::{Format, OutputBudget, Turn, read_turn};

use super::Position;
use crate::api::dialect::Dialect;
use crate::api::entry::as_entries;
use crate::digest::{Key, KeyHasher};
use crate::failure::{Failure, Result};

const INTERRUPTED: &str = "The call was interrupted and its result is lost. It may or may not have taken effect. \
    Check before you repeat anything that changes something.";

/// The rounds behind one reply, as the upstream saw them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReplyRecord {
    /// What the upstream had been sent before `entries`.
    #[serde(rename = "mark")]
    pub(crate) start: Position,
    pub(crate) showed_thinking: bool,
    /// The entries that stand for the reply. A record under a response id has only those that the upstream lacks.
    #[serde(rename = "turns")]
    pub(crate) entries: Vec<Value>,
    pub(crate) deferred: Option<Deferred>,
    /// The key of the host's tools as they were offered.
    pub(crate) offering: Key,
    pub(crate) room: OutputBudget,
    /// The last round's response id.
    pub(crate) upstream_id: Option<String>,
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
    pub(super) fn hides(&self, dialect: &dyn Dialect) -> bool {
        self.deferred.is_some() || self.entries.len() > dialect.reply_length(&self.entries)
    }
}

pub(crate) fn response_key(id: &str) -> Key {
    KeyHasher::of("response").with(id).key()
}

/// The host's calls in a turn that had calls for the client too. They wait for the client's results.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Deferred {
    /// The entry under this key is null while the calls wait, and then their [`DeferredResults`].
    #[serde(rename = "outcome")]
    pub(crate) key: Key,
    pub(crate) reply: Value,
    pub(crate) call_ids: Vec<String>,
    /// False in the first release's records, whose `key` has no entry at all while the calls wait.
    #[serde(default)]
    pub(crate) is_marked: bool,
    /// Whether it was read from a record of an earlier release, which had no journal for each user.
    #[serde(skip)]
    pub(crate) is_before_users: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeferredResults {
    pub(crate) answers: Vec<Value>,
    pub(crate) room: OutputBudget,
    /// Set while the calls run. The answers then say that the calls were interrupted.
    pub(crate) runner: Option<Token>,
    /// The conversation's marks once it had the answers. None in an earlier release's entry.
    pub(crate) marks: Option<Marks>,
}

impl Claim for DeferredResults {
    fn holder(&self) -> Option<Token> {
        self.runner
    }
}

impl Deferred {
    /// Whether the calls have yet to start, given what the journal has under `key`. If their entry has been
    /// evicted, they may have run, and so must not run now.
    pub(crate) fn is_waiting(&self, stored: &Option<Option<DeferredResults>>) -> bool {
        stored.as_ref().map_or(!self.is_marked, Option::is_none)
    }

    pub(crate) fn still_waiting(&self) -> Guard {
        (self.key.clone(), self.is_marked.then(|| b"null".to_vec()))
    }

    pub(crate) fn calls(&self, format: Format) -> Result<Turn> {
        let mut turn = read_turn(format, self.reply.clone()).map_err(Failure::malformed)?;
        turn.calls.retain(|call| self.call_ids.contains(&call.id));
        Ok(turn)
    }

    /// What the model is told if the calls have no results.
    pub(crate) fn interrupted(&self, format: Format, room: OutputBudget) -> Result<DeferredResults> {
        let answers = interrupted_answers(format, &self.calls(format)?);
        Ok(DeferredResults { answers, room, runner: None, marks: Some(Marks::NONE) })
    }
}

pub(crate) fn interrupted_answers(format: Format, turn: &Turn) -> Vec<Value> {
    as_entries(answer_unrun(format, &turn.calls, &ErrorCode::Timeout.with(INTERRUPTED)))
}
