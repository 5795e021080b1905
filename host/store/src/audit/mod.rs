//! The record of every call.

pub(crate) mod index;
pub(crate) mod search;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::conversations::conversation_key;
use crate::{Result, StoredMarks};

/// The bytes that a record counts for, beside its texts.
const RECORD_OVERHEAD: usize = 64;

pub(crate) const CALLERS: &str = "SELECT caller FROM audit_shares WHERE size > 0";

/// One call.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Record {
    /// Its place in the store, which rises with each record. None until it has one.
    pub id: Option<i64>,
    /// When the call began, in milliseconds since 1970.
    pub time: i64,
    /// The call's id, as in its receipt.
    pub call_id: String,
    /// The `call_id` of the call that made this one. None if a client made it.
    pub parent_id: Option<String>,
    /// Empty for the local caller.
    pub caller: String,
    /// The user that the call was for.
    pub user: Option<String>,
    /// The id of the call's conversation.
    pub conversation: Option<String>,
    /// Whether the conversation had the mark `untrusted` after the call.
    #[serde(default)]
    pub is_untrusted: bool,
    /// Whether the conversation had the mark `private` after the call.
    #[serde(default)]
    pub is_private: bool,
    /// The plugin's key in the config. Empty if there was no such tool.
    pub plugin: String,
    /// The digest of the plugin's component.
    pub digest: String,
    /// The tool's exposed name, or the name that the client gave if there was no such tool.
    pub tool: String,
    /// `ok`, an error code, `cancelled`, or `started` if its end is not known.
    pub outcome: String,
    /// `sha256:` and the hash of the input. Empty if that could not be read.
    pub input_digest: String,
    /// The id of the approval that it asked for.
    pub approval: Option<String>,
    /// The receipt as JSON. None until the call has ended.
    pub receipt: Option<String>,
    /// The input as JSON, if the operator keeps inputs.
    pub input: Option<String>,
    /// Why it failed, if the operator keeps that.
    pub error: Option<String>,
}

/// Which records to find. A field that is None matches all.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "each is as in `Record`")]
pub struct Filter {
    pub call_id: Option<String>,
    pub caller: Option<String>,
    pub user: Option<String>,
    pub conversation: Option<String>,
    pub plugin: Option<String>,
    pub tool: Option<String>,
    pub outcome: Option<String>,
    /// Only records from this time on.
    pub since: Option<i64>,
    /// Only records before this time.
    pub until: Option<i64>,
    /// Only calls that failed or were cancelled.
    pub is_error: bool,
    /// Only calls that were refused some access.
    pub has_refusals: bool,
    /// Whether the records come without their input, which may be large.
    pub leaves_out_input: bool,
}

impl Filter {
    /// What it wants in each of [`index::TEXTS`].
    fn texts(&self) -> [Option<&str>; index::TEXTS.len()] {
        let Self { call_id, caller, user, conversation, plugin, tool, outcome, .. } = self;
        [call_id, caller, user, conversation, plugin, tool, outcome].map(Option::as_deref)
    }

    fn matches_all(&self) -> bool {
        self.texts().iter().all(Option::is_none)
            && self.since.or(self.until).is_none()
            && !(self.is_error || self.has_refusals)
    }
}

/// Where to start reading, and in which direction. The id itself is left out.
#[derive(Clone, Copy, Debug)]
pub enum Cursor {
    /// Oldest first. `After(0)` is from the start.
    After(i64),
    /// Newest first. `Before(i64::MAX)` is from the end.
    Before(i64),
}

impl Cursor {
    /// The lowest and highest id that can be read from this cursor.
    fn range(self) -> [i64; 2] {
        match self {
            Self::After(id) => [id.saturating_add(1), i64::MAX],
            Self::Before(id) => [0, id.saturating_sub(1)],
        }
    }

    /// Gives the next `step` ids of a range, and the rest of that range.
    fn split(self, [first, last]: [i64; 2], step: i64) -> ([i64; 2], [i64; 2]) {
        match self {
            Self::After(_) => ([first, last.min(first + step - 1)], [first + step, last]),
            Self::Before(_) => ([first.max(last - step + 1), last], [first, last - step]),
        }
    }
}

/// A database's audit.
#[async_trait]
pub trait Audit: Send + Sync {
    /// Adds the records, all or none, and gives their ids. A record that already has an id completes the stored one.
    ///
    /// The records survive a killed process, and with `is_durable` a power cut too.
    async fn append(&self, records: Arc<[Record]>, is_durable: bool) -> Result<Vec<i64>>;

    /// A durable [append](Audit::append) of records that have no id yet. The same round trip also gives the marks of
    /// each record's conversation.
    async fn start(&self, records: Arc<[Record]>) -> Result<Vec<(i64, StoredMarks)>>;

    /// The next `limit` records that match. Fewer means that there are no more.
    async fn records(&self, filter: &Filter, from: Cursor, limit: usize) -> Result<Vec<Record>>;

    /// Removes the oldest records until none is older than `keep`, and each caller's take at most `size` bytes.
    async fn prune(&self, keep: Duration, size: u64) -> Result<()>;

    /// Brings the index up to date. A search finds the same records without it, but reads every row.
    async fn index_records(&self) -> Result<()>;

    /// The callers that have records.
    async fn recorded_callers(&self) -> Result<Vec<String>>;
}

impl Record {
    /// Whether it is among those that [`Filter::is_error`] finds.
    pub fn is_error(&self) -> bool {
        !matches!(&*self.outcome, "ok" | "started" | "deferred")
    }

    /// What the record counts for against the limit on the audit's size.
    pub fn size(&self) -> usize {
        let texts = [&self.call_id, &self.caller, &self.plugin, &self.digest, &self.tool, &self.input_digest];
        let Self { parent_id, user, conversation, approval, receipt, input, error, .. } = self;
        let others = [parent_id, user, conversation, approval, receipt, input, error];
        RECORD_OVERHEAD
            + texts.into_iter().chain(others.into_iter().flatten()).map(String::len).sum::<usize>()
    }
}

/// The id of each of `records`: its own, or else the next of `added`.
pub(crate) fn ids_in_order(records: &[Record], added: Vec<i64>) -> Vec<i64> {
    let mut added = added.into_iter();
    records.iter().filter_map(|record| record.id.or_else(|| added.next())).collect()
}

/// The conversations of some records. Records that are written together often share one, which is then read once.
pub(crate) struct DistinctConversations {
    /// What each is stored under.
    pub(crate) keys: Vec<String>,
    /// For each record, the place of its conversation in `keys`.
    places: Vec<Option<usize>>,
}

impl DistinctConversations {
    pub(crate) fn of(records: &[Record]) -> Self {
        let (mut keys, mut seen) = (Vec::new(), HashMap::new());
        let places = records.iter().map(|Record { caller, conversation, .. }| {
            let id = conversation.as_ref()?;
            Some(*seen.entry((caller, id)).or_insert_with(|| {
                keys.push(conversation_key(caller, id));
                keys.len() - 1
            }))
        });
        Self { places: places.collect(), keys }
    }

    /// Pairs each record's id with its conversation's marks. `marks` has one entry for each of `keys`.
    pub(crate) fn with_marks(&self, ids: Vec<i64>, marks: &[StoredMarks]) -> Vec<(i64, StoredMarks)> {
        let marks = self.places.iter().map(|place| place.map(|at| marks[at].clone()).unwrap_or_default());
        ids.into_iter().zip(marks).collect()
    }
}
