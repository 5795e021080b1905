//! What a call has used and done, kept for its receipt.

use std::sync::Arc;

use parking_lot::Mutex;
use toolcell_policy::{AccessKind, Marks, Refusal, Target};

use super::nested::Ticket;
use super::places::{Exposure, Places};
use super::{Hold, HoldOutcome, MadeCall, Receipt};
use crate::budgets::ModelTokens;
use crate::text::escape_line;

const MAX_REFUSALS: usize = 32;
const MAX_HOLDS: usize = 32;
const MAX_REQUESTS: usize = 1000;
const MAX_URL_BYTES: usize = 300;

/// One outbound request that was allowed.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct HttpRequest {
    /// The method, in upper case.
    pub method: String,
    /// The URL, without its query.
    pub url: String,
    /// The response's status, or None if none came.
    pub status: Option<u16>,
}

/// A bounded log, which the runner and every stream or task that works for the call write to.
#[derive(Default)]
pub struct EffectLog(Mutex<Effects>);

#[derive(Default)]
struct Effects {
    refusals: Vec<Refusal>,
    requests: Vec<HttpRequest>,
    reads: Places,
    writes: Places,
    exposure: Exposure,
    holds: Vec<Hold>,
    /// By ticket. The `calls` limit bounds them.
    calls: Vec<MadeCall>,
    hit_call_limit: bool,
    http_bytes: u64,
    model_tokens: ModelTokens,
    fuel: u64,
    peak_memory: u64,
    hit_memory_limit: bool,
}

impl EffectLog {
    /// Logs an access that was refused, unless it repeats an earlier one.
    pub fn refuse(&self, refusal: Refusal) {
        let refusals = &mut self.0.lock().refusals;
        let is_repeat =
            |earlier: &Refusal| earlier.target == refusal.target && earlier.reason == refusal.reason;
        if refusals.len() < MAX_REFUSALS && !refusals.iter().any(is_repeat) {
            refusals.push(refusal);
        }
    }

    /// The refusals so far, with the holds that did not pass. Their targets are the guest's text, unescaped.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.0.lock().all_refusals()
    }

    /// The holds so far. Their targets are the guest's text, unescaped.
    pub fn holds(&self) -> Vec<Hold> {
        self.0.lock().holds.clone()
    }

    pub(super) fn record_read(&self, access: AccessKind, target: &str) {
        self.0.lock().reads.add(access, target);
    }

    /// Returns the marks that the call's earlier reads raise.
    pub(super) fn record_exposure(&self, marks: Marks, what: &str, is_vague: bool) -> Marks {
        let exposure = &mut self.0.lock().exposure;
        let earlier = exposure.marks;
        exposure.add(marks, what, is_vague);
        earlier
    }

    /// The marks that the call's reads raise.
    pub(super) fn marks(&self) -> Marks {
        self.0.lock().exposure.marks
    }

    /// Logs a call to another tool, which counts as cancelled until it has an outcome.
    pub(super) fn record_nested(&self, id: &Arc<str>, name: &str) {
        let (call_id, tool) = (Arc::clone(id), escape_line(name));
        self.0.lock().calls.push(MadeCall {
            call_id,
            tool,
            outcome: "cancelled",
            is_of_tool: false,
            has_run: false,
        });
    }

    pub(crate) fn update_nested(&self, ticket: Ticket, change: impl FnOnce(&mut MadeCall)) {
        self.0.lock().calls.get_mut(ticket as usize).map(change);
    }

    /// Notes that a call to another tool was refused because there have been too many.
    pub(crate) fn record_call_limit(&self) {
        self.0.lock().hit_call_limit = true;
    }

    pub(crate) fn hit_call_limit(&self) -> bool {
        self.0.lock().hit_call_limit
    }

    pub(super) fn reads_behind(&self, mark: Marks) -> Vec<String> {
        self.0.lock().exposure.reads_behind(mark)
    }

    /// Logs writes to files or storage before they begin, so that the record of a cancelled call has them.
    ///
    /// Returns a function that takes them back, for when they turn out to have changed nothing.
    pub fn record_writes(&self, access: AccessKind, targets: &[String]) -> impl FnOnce() + Send + use<'_> {
        let writes = &mut self.0.lock().writes;
        let (listed, more) = (writes.listed.len(), writes.more);
        targets.iter().for_each(|target| writes.add(access, target));
        move || {
            let writes = &mut self.0.lock().writes;
            writes.listed.truncate(listed);
            writes.more = more;
        }
    }

    /// Returns the index for [`EffectLog::update_hold`].
    pub(super) fn record_hold(&self, refusal: Refusal, outcome: HoldOutcome) -> usize {
        let holds = &mut self.0.lock().holds;
        let (index, hold) = (holds.len(), Hold { refusal, outcome, approval: None });
        if index < MAX_HOLDS && !holds.contains(&hold) {
            holds.push(hold);
        }
        index
    }

    pub(super) fn update_hold(&self, index: usize, change: impl FnOnce(&mut Hold)) {
        self.0.lock().holds.get_mut(index).map(change);
    }

    /// Logs an outbound request, and returns the index for [`EffectLog::record_status`].
    pub fn record_request(&self, target: &Target) -> usize {
        let requests = &mut self.0.lock().requests;
        let index = requests.len();
        if index < MAX_REQUESTS {
            let mut url = target.url();
            url.truncate(url.floor_char_boundary(MAX_URL_BYTES));
            requests.push(HttpRequest { method: target.method().to_owned(), url, status: None });
        }
        index
    }

    /// Adds the response's status to a request that was logged.
    pub fn record_status(&self, index: usize, status: u16) {
        if let Some(request) = self.0.lock().requests.get_mut(index) {
            request.status = Some(status);
        }
    }

    /// Counts HTTP body bytes, and returns the call's total.
    pub fn count_http_bytes(&self, bytes: usize) -> u64 {
        let total = &mut self.0.lock().http_bytes;
        *total += bytes as u64;
        *total
    }

    /// Logs what a request to a model spent.
    pub fn record_model_tokens(&self, tokens: ModelTokens) {
        self.0.lock().model_tokens.add(tokens);
    }

    /// Logs what the instance used, as it ends.
    pub fn record_usage(&self, fuel: u64, peak_memory: u64, hit_memory_limit: bool) {
        let mut effects = self.0.lock();
        (effects.fuel, effects.peak_memory, effects.hit_memory_limit) = (fuel, peak_memory, hit_memory_limit);
    }

    pub(crate) fn hit_memory_limit(&self) -> bool {
        self.0.lock().hit_memory_limit
    }

    pub(crate) fn copy_to(&self, receipt: &mut Receipt) {
        let effects = self.0.lock();
        (receipt.fuel_used, receipt.peak_memory) = (effects.fuel, effects.peak_memory);
        if effects.is_empty() {
            return;
        }
        (receipt.requests, receipt.refusals) = (effects.requests.clone(), effects.all_refusals());
        (receipt.reads, receipt.more_reads) = (effects.reads.listed.clone(), effects.reads.more);
        (receipt.writes, receipt.more_writes) = (effects.writes.listed.clone(), effects.writes.more);
        (receipt.marks, receipt.holds) = (effects.exposure.marks, effects.holds.clone());
        receipt.model_tokens = effects.model_tokens;
        receipt.calls.clone_from(&effects.calls);
        for refusal in
            receipt.refusals.iter_mut().chain(receipt.holds.iter_mut().map(|hold| &mut hold.refusal))
        {
            refusal.target = escape_line(&refusal.target);
        }
    }
}

impl Effects {
    fn is_empty(&self) -> bool {
        let Self { refusals, requests, reads, writes, holds, exposure, calls, .. } = self;
        refusals.len() + requests.len() + reads.listed.len() + writes.listed.len() + holds.len() == 0
            && calls.is_empty()
            && exposure.marks.is_empty()
    }

    fn all_refusals(&self) -> Vec<Refusal> {
        let stopped = self.holds.iter().filter(|hold| !hold.outcome.has_passed());
        self.refusals.iter().chain(stopped.map(|hold| &hold.refusal)).cloned().collect()
    }
}
