//! What is known of one call, in memory and as the store takes it.

use std::time::SystemTime;

use tokio::sync::oneshot;
use toolcell_policy::{Marks, User};
use toolcell_store::{Record, StoredMarks};

use crate::call::Receipt;
use crate::conversation::ConversationId;

/// Roughly what a record, and each request, place or refusal in it, holds of the host's memory.
const ITEM_BYTES: usize = 640;

/// A call that has ended.
#[derive(Debug)]
pub struct CallRecord {
    /// When it began.
    pub time: SystemTime,
    /// Empty for the local caller.
    pub caller: String,
    /// The person behind the caller, if one was named.
    pub user: Option<User>,
    /// None in a record that only counts calls.
    pub conversation: Option<ConversationId>,
    /// The conversation's marks after the call.
    pub marks: Marks,
    /// The tool's exposed name. This is the client's own text unless [`CallRecord::is_of_known_tool`].
    pub tool: String,
    /// `ok`, an error code, or `cancelled` if its client went away.
    pub outcome: &'static str,
    /// What it used, did and was refused.
    pub receipt: Receipt,
    pub(super) input_digest: Option<[u8; 32]>,
    pub(super) input: Option<String>,
    pub(super) approval: Option<String>,
    pub(super) error: Option<String>,
    /// Its place in the store, if it was recorded before it ran.
    pub(super) id: Option<i64>,
    /// Receives `id` when the write of the call's start has finished.
    pub(super) awaited_id: Option<oneshot::Receiver<(i64, StoredMarks)>>,
}

impl CallRecord {
    /// It counts as `cancelled` until it is given an outcome.
    pub(super) fn new(caller: &str, tool: &str, receipt: Receipt) -> Self {
        Self {
            time: SystemTime::now(),
            caller: caller.to_owned(),
            user: None,
            conversation: None,
            marks: Marks::NONE,
            tool: tool.to_owned(),
            outcome: "cancelled",
            receipt,
            input_digest: None,
            input: None,
            approval: None,
            error: None,
            id: None,
            awaited_id: None,
        }
    }

    /// Whether the host has a tool of its name.
    pub fn is_of_known_tool(&self) -> bool {
        !self.receipt.plugin.is_empty()
    }

    /// Waits for the write of the call's start, if there is one, so that the call's end updates that row.
    ///
    /// Returns the marks that the store had for the call's conversation then.
    pub(super) async fn settle_id(&mut self) -> Option<StoredMarks> {
        let (id, marks) = self.awaited_id.as_mut()?.await.ok().unzip();
        (self.id, self.awaited_id) = (id, None);
        marks
    }

    pub(super) fn weight(&self) -> usize {
        let Receipt { requests, reads, writes, holds, refusals, calls, .. } = &self.receipt;
        let items =
            1 + requests.len() + reads.len() + writes.len() + holds.len() + refusals.len() + calls.len();
        let texts = [&self.input, &self.error].into_iter().flatten().chain([&self.tool]);
        items * ITEM_BYTES
            + self.user.as_ref().map_or(0, |user| user.as_str().len())
            + texts.map(String::len).sum::<usize>()
    }

    /// What the store keeps before the call runs.
    pub(super) fn to_started(&self) -> Record {
        Record {
            caller: self.caller.clone(),
            tool: self.tool.clone(),
            outcome: "started".to_owned(),
            input: self.input.clone(),
            error: self.error.clone(),
            ..self.converted_fields()
        }
    }

    /// What the store keeps once the call has ended.
    pub(super) fn into_ended(self) -> Record {
        let (converted, mut json) = (self.converted_fields(), Vec::with_capacity(512));
        let written = serde_json::to_writer(&mut json, &self.receipt);
        let receipt = written.ok().and_then(|()| String::from_utf8(json).ok());
        let Self { caller, tool, outcome, input, error, .. } = self;
        Record { caller, tool, outcome: outcome.to_owned(), receipt, input, error, ..converted }
    }

    /// The fields that a start and an end both have, and that neither can take over as they are.
    fn converted_fields(&self) -> Record {
        let since_1970 = self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Record {
            id: self.id,
            time: since_1970.as_millis() as i64,
            call_id: String::from(&*self.receipt.call_id),
            parent_id: self.receipt.parent_id.as_deref().map(str::to_owned),
            user: self.user.as_ref().map(|user| user.as_str().to_owned()),
            conversation: self.conversation.as_ref().map(|id| id.as_str().to_owned()),
            is_untrusted: self.marks.untrusted,
            is_private: self.marks.private,
            plugin: String::from(&*self.receipt.plugin),
            digest: String::from(&*self.receipt.digest),
            input_digest: self.input_digest.map_or_else(String::new, |digest| {
                let mut digits = [0; 64];
                _ = hex::encode_to_slice(digest, &mut digits);
                ["sha256:", str::from_utf8(&digits).unwrap_or_default()].concat()
            }),
            approval: self
                .approval
                .as_ref()
                .or_else(|| self.receipt.holds.iter().rev().find_map(|hold| hold.approval.as_ref()))
                .cloned(),
            ..Record::default()
        }
    }
}
