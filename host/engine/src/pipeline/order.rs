//! The order in which the calls of one batch run, and the limits that they share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::Semaphore;
use toolcell_wire::Call;

use super::record::{MAX_CALLS, Submission, Waiting};
use super::request::{Offer, RequestLimits, Uncounted, check_command};
use super::resolve::{Callee, check_origin, resolve};
use super::{RunOptions, run_call};
use crate::call::{CallContext, Receipt};
use crate::catalog::Catalog;
use crate::conversation::Group;
use crate::error::{ErrorCode, ToolError};
use crate::seal::{Progress, ToolResult};

/// The most calls of one plugin that a batch runs at once, so that it does not crowd out other clients.
pub(super) const MAX_AT_ONCE: usize = 16;
/// A nested call's result never reaches a model, so it may be this large whatever its plugin's `output`.
const NESTED_OUTPUT_BYTES: usize = 4 << 20;
/// No API takes a request with more images and PDFs than this, so a batch does not hold more in memory.
const MAX_MEDIA_BYTES: usize = 24 << 20;

/// What the calls of one running batch share.
///
/// A call waits for the others of its batch on these semaphores. In the host's queues it would time out.
pub(super) struct RunningBatch<'a> {
    submission: Submission<'a>,
    catalog: &'a Arc<Catalog>,
    options: &'a RunOptions<'a>,
    /// Each plugin's share of this batch's calls at once. It stays empty for a batch of one call.
    shares: HashMap<&'a str, Semaphore>,
    /// One permit for each offer whose calls must run one at a time.
    serial: HashMap<&'a str, Semaphore>,
    slots: Semaphore,
    media_bytes: AtomicUsize,
}

enum Planned<'a> {
    Run {
        callee: Callee<'a>,
        offer: Option<&'a Offer>,
        waiting: Waiting<'a>,
    },
    /// The call is on record already. It is boxed because most calls are not refused.
    Refused(Box<ToolResult>),
}

impl<'a> RunningBatch<'a> {
    pub(super) fn new(
        submission: Submission<'a>,
        catalog: &'a Arc<Catalog>,
        options: &'a RunOptions<'a>,
    ) -> Self {
        let (shares, serial, media_bytes) = Default::default();
        let slots = Semaphore::new(submission.engine.scheduler.concurrency);
        Self { submission, catalog, options, shares, serial, slots, media_bytes }
    }

    /// Read-only calls run side by side. Any other waits for all before it, and all after it wait for it, so
    /// that a turn can write a file and then read it.
    pub(super) async fn run_all(mut self, calls: &'a mut [Call]) -> Vec<ToolResult> {
        let count = calls.len();
        if count == 1 {
            let planned = self.plan(0, 1, &mut calls[0]);
            return vec![self.run_one(planned, None).await];
        }
        let planned: Vec<_> =
            calls.iter_mut().enumerate().map(|(at, call)| self.plan(at, count, call)).collect();
        let (mut results, mut side_by_side) = (Vec::with_capacity(count), Vec::new());
        let mut group = Group::new();
        for call in planned {
            if matches!(call, Planned::Run { callee, .. } if callee.tool().is_some_and(|it| !it.may_overlap()))
            {
                results.extend(join_all(std::mem::take(&mut side_by_side)).await);
                results.push(self.run_one(call, None).await);
                group = Group::new();
            } else {
                side_by_side.push(self.run_one(call, Some(group)));
            }
        }
        results.extend(join_all(side_by_side).await);
        results
    }

    /// Resolves the call at `index` of `count`. A call that will not run is recorded here.
    fn plan(&mut self, index: usize, count: usize, call: &'a mut Call) -> Planned<'a> {
        let (submission, catalog) = (self.submission, &**self.catalog);
        let refuse = |progress, error| {
            if index == MAX_CALLS {
                submission.record_count(count - index, Some(&error));
            }
            let id = (index < MAX_CALLS).then(|| submission.record(catalog, call, Some(&error)));
            Planned::Refused(Box::new(not_started(progress, error, id.unwrap_or_default())))
        };
        if let Err(error) = self.check_limits(index, call) {
            return refuse(Progress::NotStarted, error);
        }
        let (callee, offer) = match resolve(catalog, submission, call) {
            Ok(resolved) => resolved,
            Err(error) => {
                let request = self.options.request.as_ref().filter(|_| submission.nesting.is_none());
                let advice =
                    request.zip(submission.offers).and_then(|(it, offers)| it.unresolved(offers, call));
                return refuse(Progress::UnknownTool, advice.unwrap_or(error));
            }
        };
        if let Some(Err(error)) = callee.tool().map(|tool| check_origin(submission.parent(), call, tool)) {
            return refuse(Progress::NotStarted, error);
        }
        // This includes a `toolcell_call` that could not be unwrapped.
        if let Err(reason) = &call.input {
            return refuse(Progress::NotStarted, ErrorCode::InvalidInput.with(reason));
        }
        if let Some(tool) = callee.tool().filter(|_| count > 1) {
            let share = tool.plugin.admission.most_of_one_caller().min(MAX_AT_ONCE);
            self.shares.entry(&tool.plugin.name).or_insert_with(|| Semaphore::new(share));
            if let Some(offer) = offer.filter(|offer| offer.is_serial(tool)) {
                self.serial.insert(&offer.name, Semaphore::new(1));
            }
        }
        Planned::Run { callee, offer, waiting: Waiting { submission, catalog, call: Some(call) } }
    }

    fn check_limits(&self, index: usize, call: &Call) -> Result<(), ToolError> {
        let parent = self.submission.parent();
        let is_past_limit = |request: &RequestLimits<'_>| {
            parent.map_or(index, |_| request.calls_made.fetch_add(1, Relaxed)) >= request.max_calls
        };
        if self.options.request.as_ref().is_some_and(is_past_limit) {
            parent.inspect(|parent| parent.context.effects.record_call_limit());
            return Err(ErrorCode::RateLimited.with(RequestLimits::LIMIT_REACHED));
        }
        check_command(self.submission.offers.unwrap_or_default(), call)?;
        match self.options.halt {
            Some(halt) => Err(ErrorCode::InvalidInput.with(halt.advice())),
            None if index >= MAX_CALLS => Err(ErrorCode::Overloaded
                .with(format!("Only the first {MAX_CALLS} calls of a turn are run. Make this one again."))),
            None => Ok(()),
        }
    }

    async fn run_one(&self, planned: Planned<'_>, group: Option<Group>) -> ToolResult {
        let (callee, offer, waiting) = match planned {
            Planned::Run { callee, offer, waiting } => (callee, offer, waiting),
            Planned::Refused(result) => return *result,
        };
        let serial = offer.and_then(|offer| self.serial.get(&*offer.name));
        let share = callee.tool().and_then(|tool| self.shares.get(&*tool.plugin.name));
        let mut permits = Vec::new();
        for semaphore in [serial, share, share.map(|_| &self.slots)].into_iter().flatten() {
            permits.push(semaphore.acquire().await);
        }

        let (call, request) = (waiting.take(), self.options.request.as_ref());
        // A search is quick and changes nothing, so it is still answered after the deadline.
        if callee.tool().is_some() && request.is_some_and(|it| Instant::now() >= it.deadline) {
            let error = ErrorCode::Timeout.with(RequestLimits::LIMIT_REACHED);
            let id = self.submission.record(self.catalog, call, Some(&error));
            return not_started(Progress::NotStarted, error, id);
        }
        let mut input = match &mut call.input {
            Ok(input) if request.is_some() && self.submission.nesting.is_none() => input.clone(),
            Ok(input) => input.take(),
            Err(_) => Value::Null,
        };
        if let (Some(Offer { command: Some(_), .. }), Value::Object(fields)) = (offer, &mut input) {
            fields.shift_remove("command");
        }
        let mut context = self.context(callee, offer, group);
        context.is_read_by_code |= call.is_by_program();
        let limited = offer.filter(|offer| callee.tool().is_some_and(|tool| offer.is_serial(tool)));
        let uncounted = request.zip(limited).map(|(request, offer)| Uncounted { request, offer });
        let mut result =
            run_call(self.submission, self.options, self.catalog, callee, context.into(), input).await;
        std::mem::forget(uncounted);
        if let (Some(request), Some(tool), Some(offer)) = (request, callee.tool(), offer) {
            request.count(tool, offer, &result);
        }
        if self.media_bytes.fetch_add(result.media_bytes(), Relaxed) > MAX_MEDIA_BYTES {
            result.drop_media();
        }
        result
    }

    fn context(&self, callee: Callee<'_>, offer: Option<&Offer>, group: Option<Group>) -> CallContext {
        let timeout = callee.tool().map_or(Duration::ZERO, |tool| tool.plugin.runner.limits().timeout);
        let mut context = CallContext::new(
            self.submission.next_call_id(),
            callee.definition().name.as_str().into(),
            self.submission.requester.clone(),
            timeout,
        );
        let (Some(tool), options) = (callee.tool(), self.options) else { return context };
        // Saving state marks the conversation before the call ends. That must not hold the call's own later
        // requests, so it is a group of one. The results of nested calls could mislead it, so they still count.
        let access = tool.plugin.runner.access();
        let saves_alone = access.has_conversation_state() && !access.can_call();
        context.group = group.or_else(|| saves_alone.then(Group::new));
        context.parameters = offer.and_then(|offer| offer.parameters.clone());
        context.is_strict = match offer {
            Some(offer) => offer.is_strict,
            None => options.is_strict.is_some_and(|is_strict| is_strict(self.catalog, tool.name())),
        };
        context.max_output = tool.plugin.runner.limits().output as usize;
        if let Some(parent) = self.submission.parent() {
            context.parent = Some(Arc::clone(parent.context));
            context.max_output = context.max_output.max(NESTED_OUTPUT_BYTES);
            // No strict schema constrains what a program passes.
            (context.is_read_by_code, context.is_strict) = (true, false);
        }
        if access.has_transcript() {
            context.transcript = options.transcript.and_then(|write| write()).into();
        }
        if let Some(request) = &options.request {
            context.model = Some(request.model.to_owned());
            context.start_by = Some(request.deadline);
            context.prior_usage = offer.map(|offer| request.usage_of(offer)).unwrap_or_default();
        }
        context
    }
}

/// The result has the host's receipt, since the record's own would show that a forbidden tool exists.
fn not_started(progress: Progress, error: ToolError, call_id: Arc<str>) -> ToolResult {
    let mut result = ToolResult::refused(error);
    (result.receipt, result.progress) = (Receipt::of_host(call_id), progress);
    result
}
