//! The record of a call that is under way.

use std::sync::Arc;
use std::time::Instant;

use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use toolcell_policy::{Access, AuditSettings};

use super::{CallRecord, Recorder, span};
use crate::call::{CallContext, Receipt};
use crate::conversation::Conversation;
use crate::error::ToolError;
use crate::scheduling::Slot;
use crate::text::{cut_line, hide_settings};

const MAX_INPUT_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 500;

/// Dropping it queues the record, so that a cancelled call has one too.
pub(crate) struct OpenRecord<'a> {
    recorder: &'a Recorder,
    settings: AuditSettings,
    opened: Instant,
    pub(crate) span: tracing::Span,
    record: Option<CallRecord>,
    conversation: Arc<Conversation>,
    running: Option<(Slot, Arc<CallContext>, &'a Access)>,
}

impl<'a> OpenRecord<'a> {
    pub(super) fn new(
        recorder: &'a Recorder,
        settings: AuditSettings,
        record: CallRecord,
        conversation: Arc<Conversation>,
    ) -> Self {
        let (opened, span) = (Instant::now(), span::open(&record));
        Self { recorder, settings, opened, span, record: Some(record), conversation, running: None }
    }

    fn record(&mut self) -> &mut CallRecord {
        self.record.as_mut().expect("it is taken only on drop")
    }

    pub(crate) fn receipt(&mut self) -> &mut Receipt {
        &mut self.record().receipt
    }

    pub(crate) fn set_input(&mut self, input: &str) {
        let is_kept = self.settings.input && input.len() <= MAX_INPUT_BYTES;
        self.record().input_digest = Some(Sha256::digest(input).into());
        self.record().input = is_kept.then(|| input.to_owned());
    }

    /// If the audit does not keep input, records `message` in place of the coming error, which quotes the input.
    pub(crate) fn set_error_without_input(&mut self, message: &str) {
        if self.settings.errors && !self.settings.input {
            self.record().error = Some(cut_line(message, MAX_ERROR_BYTES));
        }
    }

    pub(crate) fn set_approval(&mut self, id: &str) {
        self.record().approval = Some(id.to_owned());
    }

    /// Stores the record with the outcome `started`, and returns whether it is on disk.
    ///
    /// The same round trip brings the conversation's marks, so that the flow rules need no read of their own.
    pub(crate) async fn write_ahead(&mut self) -> bool {
        if self.conversation.is_provisional {
            return false;
        }
        if self.record().id.is_none() {
            self.record().marks = self.conversation.marks();
            let record = self.record().to_started();
            let (done, id) = oneshot::channel();
            self.record().awaited_id = Some(id);
            _ = self.recorder.starts.queue.send((record, done)).await;
            if let Some(marks) = self.record().settle_id().await {
                self.conversation.absorb(marks);
            }
        }
        self.record().id.is_some()
    }

    /// From now on, the record of a cancelled call waits until `slot` is free, and then takes the call's effects.
    pub(crate) fn start_running(&mut self, slot: &Slot, context: &Arc<CallContext>, access: &'a Access) {
        self.running = Some((slot.clone(), Arc::clone(context), access));
    }

    /// Ends the record, and returns the final receipt. `error` is None if the call succeeded.
    pub(crate) fn close(mut self, error: Option<&ToolError>) -> Receipt {
        let access = self.running.take().map(|(.., access)| access);
        if let Some(error) = error.filter(|_| self.settings.errors) {
            self.record()
                .error
                .get_or_insert_with(|| cut_line(&hide_settings(&error.message, access), MAX_ERROR_BYTES));
        }
        self.record().outcome = error.map_or("ok", |error| error.code.as_str());
        self.receipt().duration = self.opened.elapsed();
        self.receipt().clone()
    }

    /// Makes this the one record of `count` calls that did not run. `error` is None if their client left.
    pub(crate) fn close_as_count(mut self, count: usize, error: Option<&ToolError>) {
        let why = error.filter(|_| self.settings.errors).map_or("", |error| &error.message);
        let text = format!("Calls that did not run, and have no record of their own: {count}. {why}");
        self.record().error = Some(cut_line(text.trim_end(), MAX_ERROR_BYTES));
        if let Some(error) = error {
            self.record().outcome = error.code.as_str();
        }
    }
}

impl Drop for OpenRecord<'_> {
    fn drop(&mut self) {
        let (Some(mut record), batches) = (self.record.take(), &self.recorder.batches) else { return };
        record.marks = self.conversation.marks();
        let Some((slot, context, _)) = self.running.take() else { return batches.end(record, &self.span) };
        // A cancelled instance on a thread of its own runs on until the next tick.
        let (batches, span) = (Arc::clone(batches), self.span.clone());
        slot.on_release(move || {
            context.effects.copy_to(&mut record.receipt);
            record.marks = context.requester.conversation.marks();
            batches.end(record, &span);
        });
    }
}
