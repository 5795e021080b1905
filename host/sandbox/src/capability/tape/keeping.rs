//! Keeps recordings in the journal, under their call's owner. So they are bounded, expire, and go when a user is erased.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolcell_engine::CallContext;
use toolcell_policy::{Access, Config, Record};
use toolcell_store::{Journal, Namespace, NamespaceKind, Owner, ScopedJournal, WriteBatch};

use super::recording::CaseDraft;
use super::{NO_REPLY, Recording, Tape};
use crate::capability::PluginState;

/// What one caller's recordings may take together. The oldest make room.
const QUOTA: u64 = 256 << 20;

/// Records a plugin's calls, and reads them back.
pub struct Recorder {
    journal: Arc<dyn Journal>,
    keep: Duration,
    which: Record,
}

impl Recorder {
    /// Keeps `which` calls in `journal`.
    pub fn new(journal: Arc<dyn Journal>, config: &Config, which: Record) -> Self {
        Self { journal, keep: config.gateway.journal_keep, which }
    }

    fn of(&self, owner: Owner) -> ScopedJournal {
        let namespace = Namespace { kind: NamespaceKind::Recordings, owner, quota: QUOTA, keep: self.keep };
        ScopedJournal { store: Arc::clone(&self.journal), namespace }
    }

    pub(crate) fn begin(plugin: &PluginState, call: &CallContext, tool: &str, input: &str) -> Arc<Tape> {
        Tape::recording(CaseDraft::new(&plugin.access, &plugin.limits, call, tool, input))
    }

    /// Stores the recording of a call whose guest has ended. One that cannot be stored does not fail its call.
    pub(crate) async fn keep(
        &self,
        tape: Arc<Tape>,
        plugin: Arc<PluginState>,
        call: &CallContext,
        is_failure: bool,
    ) {
        let (journal, id) = (self.of(call.requester.owner()), Arc::clone(&call.id));
        let storing = async move {
            let Some(stored) = Self::finish(&tape, &plugin.access) else { return };
            let mut batch = WriteBatch::default();
            batch.put(&*id, &stored);
            if let Err(error) = journal.write(batch).await {
                tracing::warn!(call = &*id, "cannot store the recording: {error}");
            }
        };
        if is_failure || self.which == Record::All {
            storing.await;
        } else {
            *call.if_refused.lock() = Some(Box::pin(storing));
        }
    }

    fn finish(tape: &Tape, access: &Access) -> Option<Value> {
        let state = std::mem::take(&mut *tape.state.lock());
        let ending = state.ending?;
        let Some(mut draft) = state.draft else { return Some(json!({"loss": state.loss})) };
        draft.case.seed = hex::encode(tape.seed);
        // Requests that overlap reach their mocks in any order.
        draft.case.in_order = (draft.case.http.len() > 1).then_some(false);
        // A guest that stops reading a body leaves it unfinished too, and a later version may read on.
        for mock in
            draft.case.http.iter_mut().filter(|mock| mock.status.is_some() && ending.outcome != "timeout")
        {
            mock.error.take_if(|error| *error == NO_REPLY);
        }
        let mut recording =
            Recording { case: draft.case.into_keys(), ending, hidden: Vec::new(), events: draft.events };
        recording.take_out_settings(access);
        Some(json!(recording))
    }

    /// None if the call has no recording. The error says why it cannot be used.
    pub async fn read(&self, owner: Owner, call_id: &str) -> Result<Option<Recording>, String> {
        let stored = self.of(owner).read_one::<Value>(call_id).await.map_err(|error| error.to_string())?;
        let Some(stored) = stored else { return Ok(None) };
        match stored["loss"].as_str() {
            Some(why) => Err(format!("the call was not recorded, because {why}")),
            None => {
                serde_json::from_value(stored).map_err(|error| format!("the recording is damaged: {error}"))
            }
        }
    }
}
