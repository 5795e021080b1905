//! The records of calls that were asked for and never reached their tool.

use std::borrow::{Borrow, Cow};
use std::sync::Arc;

use serde_json::Value;
use toolcell_policy::Caller;
use toolcell_wire::Call;

use crate::audit::cut_line;
use crate::conversation::Offer;
use crate::live::Live;
use crate::receipt::Receipt;
use crate::runtime::Runtime;
use crate::seal::ErrorCode;
use crate::turn::MAX_CALLS_PER_TURN;

const MAX_NAME_BYTES: usize = 128;
const FORBIDDEN: &str = "The caller may not use this tool.";

/// The error that a call was answered with, or None if its client left.
type Answer<'a> = Option<(ErrorCode, &'a str)>;

impl Runtime {
    /// Records a call whose input could not be read.
    pub fn record_unreadable(&self, caller: &Caller, name: &str, message: &str) {
        self.record_unrun(caller, name, &Value::Null, Some((ErrorCode::InvalidInput, message)));
    }

    /// Records `calls` as answered with this error, and not run. `offers` say which tools their names stand for.
    pub fn record_unrun_calls(
        &self,
        caller: &Caller,
        offers: &[Offer],
        calls: &[Call],
        code: ErrorCode,
        advice: &str,
    ) {
        self.record_each(caller, offers, calls, Some((code, advice)));
    }

    /// Gives one record to the `count` calls of a request that was refused whole.
    pub fn record_refused(&self, caller: &Caller, count: usize, code: ErrorCode, message: &str) {
        self.record_count(caller, count, Some((code, message)));
    }

    pub(crate) fn record_count(&self, caller: &Caller, count: usize, answer: Answer<'_>) {
        if count > 0
            && let Some(entry) =
                self.host.recorder.open(self.config.audit, caller, "", &Receipt::of_no_tool())
        {
            entry.close_as_count(count, answer);
        }
    }

    /// Those past the limit of a turn are only counted.
    pub(crate) fn record_each(&self, caller: &Caller, offers: &[Offer], calls: &[Call], answer: Answer<'_>) {
        for call in calls.iter().take(MAX_CALLS_PER_TURN) {
            let offer = offers.iter().find(|offer| offer.takes(call));
            let name = offer.map_or_else(|| full_name(call), |offer| Cow::Borrowed(&offer.tool));
            self.record_unrun(caller, &name, call.input.as_ref().unwrap_or(&Value::Null), answer);
        }
        self.record_count(caller, calls.len().saturating_sub(MAX_CALLS_PER_TURN), answer);
    }

    /// `input` is null if it could not be read. Gives the call's id.
    pub(crate) fn record_unrun(
        &self,
        caller: &Caller,
        name: &str,
        input: &Value,
        answer: Answer<'_>,
    ) -> String {
        // The operator may know of a tool that the caller may not.
        let (receipt, answer) = match self.catalog.tools.get(name) {
            Some(tool) if caller.may_use(name) => (tool.plugin.blank_receipt(), answer),
            Some(tool) => (tool.plugin.blank_receipt(), Some((ErrorCode::Denied, FORBIDDEN))),
            None if self.is_for_search(name) => (Receipt::of_host(), answer),
            None => (Receipt::of_no_tool(), answer),
        };
        let name = cut_line(name, MAX_NAME_BYTES);
        if let Some(mut entry) = self.host.recorder.open(self.config.audit, caller, &name, &receipt) {
            if !input.is_null() {
                entry.set_input(&input.to_string());
            }
            if answer.is_some() {
                entry.close(answer, &receipt);
            }
        }
        receipt.call_id
    }
}

/// With its toolset, if it has one.
pub(crate) fn full_name(call: &Call) -> Cow<'_, str> {
    call.toolset
        .as_ref()
        .map_or(Cow::Borrowed(&call.name), |toolset| format!("{toolset}.{}", call.name).into())
}

/// A call that waits to enter the pipeline. Dropping it records the call as cancelled.
pub(crate) struct Asked<'a, Input: Borrow<Value> = Value> {
    runtime: &'a Runtime,
    caller: &'a Caller,
    name: &'a str,
    input: Option<Input>,
}

impl<'a, Input: Borrow<Value>> Asked<'a, Input> {
    pub(crate) fn new(runtime: &'a Runtime, caller: &'a Caller, name: &'a str, input: Input) -> Self {
        Self { runtime, caller, name, input: Some(input) }
    }

    /// Gives the input. From here on, recording the call is the taker's job.
    pub(crate) fn hand_over(mut self) -> Input {
        self.input.take().expect("it is taken only once, with the value")
    }

    pub(crate) fn refuse(self, code: ErrorCode, advice: &str) {
        let Self { runtime, caller, name, .. } = self;
        runtime.record_unrun(caller, name, self.hand_over().borrow(), Some((code, advice)));
    }
}

impl<Input: Borrow<Value>> Drop for Asked<'_, Input> {
    fn drop(&mut self) {
        if let Some(input) = &self.input {
            self.runtime.record_unrun(self.caller, self.name, input.borrow(), None);
        }
    }
}

/// The calls of a turn that has not been given to a [`Runtime`] yet. Dropping it records each as cancelled.
#[must_use]
pub struct Unstarted<'a> {
    live: &'a Live,
    caller: Caller,
    offers: &'a [Offer],
    calls: &'a [Call],
}

impl Unstarted<'_> {
    /// For just before the turn is executed, which records its calls from then on.
    pub fn hand_over(mut self) {
        self.calls = &[];
    }

    /// Records them as answered with this error, and not run.
    pub fn refuse(self, code: ErrorCode, advice: &str) {
        self.live.now().record_unrun_calls(&self.caller, self.offers, self.calls, code, advice);
        self.hand_over();
    }
}

impl Drop for Unstarted<'_> {
    fn drop(&mut self) {
        if !self.calls.is_empty() {
            self.live.now().record_each(&self.caller, self.offers, self.calls, None);
        }
    }
}

impl Live {
    /// Guards `calls` during any wait before they are executed.
    pub fn unstarted<'a>(&'a self, caller: &Caller, offers: &'a [Offer], calls: &'a [Call]) -> Unstarted<'a> {
        Unstarted { live: self, caller: caller.clone(), offers, calls }
    }

    /// Waits, as [`Live::when`] does, for the tool of a call. If the client leaves meanwhile, that is recorded.
    pub async fn ready_for(&self, caller: &Caller, name: &str, input: &Value) -> Arc<Runtime> {
        let now = self.now();
        if now.is_complete() {
            return now;
        }
        let asked = Asked::new(&now, caller, name, input);
        let ready = self.when(|runtime| runtime.is_ready_for(caller, name, input)).await;
        asked.hand_over();
        ready
    }

    /// Like [`Live::ready_for`], for all the calls of a turn.
    pub async fn ready_for_turn(&self, caller: &Caller, calls: &[Call]) -> Arc<Runtime> {
        let now = self.now();
        if now.is_complete() {
            return now;
        }
        let has_all = |runtime: &Runtime| {
            let mut readable = calls.iter().filter_map(|call| Some((&call.name, call.input.as_ref().ok()?)));
            readable.all(|(name, input)| runtime.is_ready_for(caller, name, input))
        };
        let unstarted = self.unstarted(caller, &[], calls);
        let ready = self.when(has_all).await;
        unstarted.hand_over();
        ready
    }
}
