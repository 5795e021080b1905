//! The record of a call that is under way.

use std::borrow::Cow;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use toolcell_policy::{Access, AuditSettings};
use toolcell_sandbox::Slot;
use toolcell_store::Record;

use super::{CallRecord, Recorder};
use crate::call_span;
use crate::receipt::Receipt;
use crate::seal::ErrorCode;
use crate::visible::visible_line;

const MAX_INPUT_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 500;
/// A shorter setting is no credential, and would be found in ordinary words.
const MIN_HIDDEN_BYTES: usize = 8;

/// Dropping it hands the record in, so that a cancelled call has one too.
pub(crate) struct Entry<'a> {
    recorder: &'a Recorder,
    settings: AuditSettings,
    pub(crate) span: tracing::Span,
    record: Option<CallRecord>,
    /// From when the call starts to run. Its slot has the trail of what it does.
    running: Option<(Slot, &'a Access)>,
}

impl<'a> Entry<'a> {
    pub(super) fn new(recorder: &'a Recorder, settings: AuditSettings, record: CallRecord) -> Self {
        Self { recorder, settings, span: call_span::open(&record), record: Some(record), running: None }
    }

    fn record(&mut self) -> &mut CallRecord {
        self.record.as_mut().expect("it is taken only on drop")
    }

    pub(crate) fn set_input(&mut self, input: &str) {
        let is_kept = self.settings.input && input.len() <= MAX_INPUT_BYTES;
        self.record().input_digest = Some(Sha256::digest(input).into());
        self.record().input = is_kept.then(|| input.to_owned());
    }

    /// Unless input is kept, `message` stands for the error that the call is about to get, which quotes its input.
    pub(crate) fn set_error_without_input(&mut self, message: &str) {
        if self.settings.errors && !self.settings.input {
            self.record().error = Some(cut_line(message, MAX_ERROR_BYTES));
        }
    }

    /// Makes this the one record of `count` calls that did not run. `error` is None if their client left.
    pub(crate) fn close_as_count(mut self, count: usize, error: Option<(ErrorCode, &str)>) {
        let why = error.filter(|_| self.settings.errors).map_or("", |(_, message)| message);
        let text = format!("Calls that did not run, and have no record of their own: {count}. {why}");
        self.record().error = Some(cut_line(text.trim_end(), MAX_ERROR_BYTES));
        if let Some((code, _)) = error {
            self.record().outcome = code.as_str();
        }
    }

    pub(crate) fn set_approval(&mut self, id: &str) {
        self.record().approval = Some(id.to_owned());
    }

    /// Gives whether the record is on disk.
    pub(crate) async fn write_ahead(&mut self) -> bool {
        if self.record().id.is_none() {
            let record = Record { outcome: "started".to_owned(), receipt: None, ..self.record().for_store() };
            let (done, id) = oneshot::channel();
            self.record().awaited_id = Some(id);
            _ = self.recorder.starts.send((record, done)).await;
            self.record().settle_id().await;
        }
        self.record().id.is_some()
    }

    /// Keeps the slot in which the call is about to run with `access`.
    pub(crate) fn run_in(&mut self, slot: Slot, access: &'a Access) -> &mut Slot {
        &mut self.running.insert((slot, access)).0
    }

    /// `error` is None if the call succeeded.
    pub(crate) fn close(mut self, error: Option<(ErrorCode, &str)>, receipt: &Receipt) {
        let access = self.running.take().map(|(_, access)| access);
        if let Some((_, message)) = error.filter(|_| self.settings.errors) {
            self.record().error.get_or_insert_with(|| excerpt(message, access));
        }
        self.record().outcome = error.map_or("ok", |(code, _)| code.as_str());
        self.record().receipt.take_usage_from(receipt);
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let (Some(mut record), batches) = (self.record.take(), &self.recorder.batches) else { return };
        let Some((slot, _)) = self.running.take() else { return batches.hand_in(record, &self.span) };
        let (batches, span) = (Arc::clone(batches), self.span.clone());
        slot.abandon(move |usage| {
            record.receipt.set_usage(usage);
            batches.hand_in(record, &span);
        });
    }
}

/// The start of an error's message, on one line.
fn excerpt(message: &str, access: Option<&Access>) -> String {
    let mut message = Cow::Borrowed(message);
    // A guest never has a secret, but it can repeat a key that it was given as a setting.
    let settings = access.into_iter().flat_map(|access| access.env().chain(access.config()));
    for (name, value) in settings.filter(|(_, value)| value.len() >= MIN_HIDDEN_BYTES) {
        if message.contains(value) {
            message = message.replace(value, &format!("[{name}]")).into();
        }
    }
    cut_line(&message, MAX_ERROR_BYTES)
}

/// The first `bytes` of anybody's text, on a line that is safe to print.
pub(crate) fn cut_line(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    visible_line(start) + if start.len() < text.len() { "…" } else { "" }
}
