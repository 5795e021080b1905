//! Where a running tool leaves calls to other tools, and collects their outcomes. The pipeline runs them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use toolcell_policy::{Access, Limits};
use toolcell_wire::{Block, check_json_size};

use super::person::HeldUp;
use super::{CallContext, new_call_id};
use crate::error::{ErrorCode, ToolError};
use crate::scheduling::Admission;

const MAX_INPUT_BYTES: usize = 4 << 20;
const MAX_INPUT_VALUES: usize = 100_000;
/// Calls that run side by side have no more input than this, since parsed JSON is far larger than its text.
pub(crate) const MAX_PARSED_BYTES: usize = 256 << 10;
/// What one byte of JSON can become once it is parsed.
const PARSED_EXPANSION: usize = 140;
/// The audit keeps any input up to the first size, and larger ones until those of one root call reach the second.
const SMALL_INPUT_BYTES: usize = 4 << 10;
const MAX_AUDITED_BYTES: usize = 1 << 20;
/// The most bytes of the inputs of calls that have not finished.
const MAX_WAITING_BYTES: usize = 32 << 20;
const MAX_NAME_BYTES: usize = 128;
/// A tool that goes on after this many refusals for its limit is stopped.
const MAX_REFUSED_STARTS: u64 = 1000;

/// Names one nested call among those of its parent. They count up from zero.
pub(crate) type Ticket = u32;

/// What a nested call gives to its parent.
pub type NestedOutcome = Result<NestedOutput, ToolError>;

/// The result of a nested call that succeeded, with nothing cut, escaped or fenced.
pub struct NestedOutput {
    /// All of its text.
    pub text: String,
    /// Its structured output, as JSON.
    pub structured: Option<String>,
    /// Its images and PDFs.
    pub media: Vec<Block>,
    /// What the host adds.
    pub notes: Vec<String>,
}

/// Why a nested call was not even started.
pub enum NotStarted {
    /// The tool is told, and may go on.
    Refused(ToolError),
    /// The tool keeps calling past its limit, and must be stopped.
    Flooding,
}

/// A call that waits for its turn.
pub(crate) struct Queued {
    pub(crate) ticket: Ticket,
    pub(crate) id: Arc<str>,
    pub(crate) name: String,
    pub(crate) input: String,
}

/// What nested calls need to know of their parent's plugin.
pub(crate) struct ParentPlugin {
    pub(crate) limits: Limits,
    pub(crate) admission: Arc<Admission>,
    /// Whether its code is a stranger's, and so could be an attacker's.
    pub(crate) is_stranger: bool,
}

/// The calls of one parent.
pub struct NestedCalls {
    pub(super) plugin: ParentPlugin,
    /// It counts down for the calls that nested calls make, too.
    calls_left: AtomicU64,
    refused_starts: AtomicU64,
    audited_bytes: AtomicUsize,
    /// The known URLs that its calls have fetched.
    pub(super) known_fetches: AtomicUsize,
    pub(super) held_up: HeldUp,
    pub(crate) mailbox: Mutex<Mailbox>,
    pub(crate) for_pipeline: Notify,
    for_tool: Notify,
}

#[derive(Default)]
pub(crate) struct Mailbox {
    pub(crate) queued: VecDeque<Queued>,
    pub(crate) cancelled: Vec<Ticket>,
    pub(crate) wants_names: Option<oneshot::Sender<Vec<String>>>,
    /// The outcomes that the tool has not collected.
    pub(crate) finished: Vec<(Ticket, NestedOutcome)>,
    /// The size of the input of each call that is queued or running.
    unfinished: HashMap<Ticket, usize>,
    input_bytes: usize,
    next_ticket: Ticket,
}

impl Mailbox {
    /// Returns false if the call has finished or been cancelled before.
    fn close(&mut self, ticket: Ticket) -> bool {
        self.unfinished.remove(&ticket).map(|bytes| self.input_bytes -= bytes).is_some()
    }
}

impl NestedCalls {
    pub(crate) fn new(plugin: ParentPlugin) -> Self {
        let (refused_starts, audited_bytes, known_fetches, held_up) = Default::default();
        let (mailbox, for_pipeline, for_tool) = Default::default();
        let calls_left = plugin.limits.calls.into();
        Self {
            plugin,
            calls_left,
            refused_starts,
            audited_bytes,
            known_fetches,
            held_up,
            mailbox,
            for_pipeline,
            for_tool,
        }
    }

    /// The tools that the parent may call.
    pub async fn names(&self) -> Vec<String> {
        let (sender, names) = oneshot::channel();
        self.mailbox.lock().wants_names = Some(sender);
        self.for_pipeline.notify_one();
        names.await.unwrap_or_default()
    }

    /// Takes the outcomes that are ready. If there are none, waits up to `timeout`, or with None while any call is unfinished.
    pub async fn wait(&self, timeout: Option<Duration>) -> Vec<(Ticket, NestedOutcome)> {
        let is_ready = || {
            let mailbox = self.mailbox.lock();
            !mailbox.finished.is_empty() || timeout.is_none() && mailbox.unfinished.is_empty()
        };
        let ready = async {
            while !is_ready() {
                self.for_tool.notified().await;
            }
        };
        if timeout != Some(Duration::ZERO) {
            _ = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), ready).await;
        }
        let finished = std::mem::take(&mut self.mailbox.lock().finished);
        if !finished.is_empty() {
            self.for_pipeline.notify_one();
        }
        finished
    }

    /// Ends a call. Its outcome is never given.
    pub fn cancel(&self, ticket: Ticket) {
        let mailbox = &mut *self.mailbox.lock();
        mailbox.finished.retain(|(finished, _)| *finished != ticket);
        if mailbox.close(ticket) {
            mailbox.cancelled.push(ticket);
            // The input no longer counts against the bound, so it must not stay until the pipeline gets to it.
            let place = mailbox.queued.binary_search_by_key(&ticket, |queued| queued.ticket);
            place.into_iter().for_each(|at| mailbox.queued[at].input = String::new());
        }
        self.for_pipeline.notify_one();
    }

    /// What the host holds of inputs and of outcomes that have not been collected.
    pub fn held_bytes(&self) -> usize {
        let mailbox = self.mailbox.lock();
        let outputs = mailbox.finished.iter().filter_map(|(_, outcome)| outcome.as_ref().ok());
        let parsed = PARSED_EXPANSION * mailbox.input_bytes.min(MAX_PARSED_BYTES);
        mailbox.input_bytes + parsed + outputs.map(NestedOutput::bytes).sum::<usize>()
    }

    pub(crate) fn finish(&self, ticket: Ticket, outcome: NestedOutcome) {
        let mut mailbox = self.mailbox.lock();
        if mailbox.close(ticket) {
            mailbox.finished.push((ticket, outcome));
            self.for_tool.notify_one();
        }
    }
}

impl NestedOutput {
    fn bytes(&self) -> usize {
        let media: usize = self.media.iter().filter_map(Block::file).map(<[u8]>::len).sum();
        self.text.len() + self.structured.as_ref().map_or(0, String::len) + media
    }
}

impl CallContext {
    /// The calls that it makes. None unless it may call some tool.
    pub fn nested(&self) -> Option<&NestedCalls> {
        self.nested.get().map(|calls| &**calls)
    }

    /// Queues a call of `name`. `access` is the plugin's.
    pub fn start_nested(
        &self,
        access: &Access,
        mut name: String,
        input: String,
    ) -> Result<Ticket, NotStarted> {
        let refused = |code: ErrorCode, advice: &str| Err(NotStarted::Refused(code.with(advice)));
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        name.shrink_to_fit();
        let Some(calls) = self.nested() else {
            self.effects.refuse(access.refuse_call(&name));
            return refused(ErrorCode::Denied, "The operator has not let this tool call others.");
        };
        if input.len() > MAX_INPUT_BYTES {
            return refused(ErrorCode::InvalidInput, "The input is over 4 MiB. Send less in one call.");
        }
        if let Err(error) = check_json_size(input.as_bytes(), MAX_INPUT_VALUES) {
            return refused(ErrorCode::InvalidInput, &format!("The input cannot be read: {error}."));
        }
        if calls.mailbox.lock().input_bytes + input.len() > MAX_WAITING_BYTES {
            let advice = "The unfinished calls have 32 MiB of input. Wait for some before you start more.";
            return refused(ErrorCode::Overloaded, advice);
        }
        for (spender, calls_of_spender) in self.lineage().filter_map(|call| Some((call, call.nested()?))) {
            if calls_of_spender.calls_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
                continue;
            }
            spender.effects.refuse(Access::refuse_more_calls(&calls_of_spender.plugin.limits));
            self.effects.record_call_limit();
            if calls.refused_starts.fetch_add(1, SeqCst) >= MAX_REFUSED_STARTS {
                return Err(NotStarted::Flooding);
            }
            let limit = calls_of_spender.plugin.limits.calls;
            return refused(ErrorCode::RateLimited, &format!("The limit of {limit} calls is reached."));
        }
        let (id, mut mailbox) = (new_call_id(), calls.mailbox.lock());
        let ticket = mailbox.next_ticket;
        self.effects.record_nested(&id, &name);
        (mailbox.next_ticket, mailbox.input_bytes) = (ticket + 1, mailbox.input_bytes + input.len());
        mailbox.unfinished.insert(ticket, input.len());
        mailbox.queued.push_back(Queued { ticket, id, name, input });
        calls.for_pipeline.notify_one();
        Ok(ticket)
    }

    /// This call, its parent, and so on up to the one that came through a door.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |call| call.parent.as_deref())
    }

    /// The calls of each of its parents, nearest first.
    pub(super) fn parents_calls(&self) -> impl Iterator<Item = &NestedCalls> {
        self.lineage().skip(1).filter_map(Self::nested)
    }

    /// Whether the audit may keep an input of so many `bytes` for one of its calls.
    ///
    /// A small program can make large inputs, and could otherwise push its caller's older records out.
    pub(crate) fn take_audit_room(&self, bytes: usize) -> bool {
        let Some(root) = self.lineage().filter_map(Self::nested).last() else { return true };
        let add = |used: usize| Some(used + bytes).filter(|total| *total <= MAX_AUDITED_BYTES);
        bytes <= SMALL_INPUT_BYTES || root.audited_bytes.fetch_update(SeqCst, SeqCst, add).is_ok()
    }
}
