//! The entrance to the pipeline, and the order in which calls that came together run.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::Semaphore;
use toolcell_policy::{Caller, ToolSearch};
use toolcell_wire::{Call, Halt};

use super::conversation::{Conversation, Offer, check_command};
use super::record::{MAX_CALLS, Origin, Waiting};
use super::resolve::{self, Target};
use super::run_call;
use crate::call::{CallContext, ErrorCode, Receipt, ToolError, new_call_id};
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::seal::ToolResult;

/// The most calls of one plugin that a batch runs at once, so that it does not crowd out other clients.
const MAX_AT_ONCE: usize = 16;
/// No API takes a request with more images and PDFs than this, so a batch does not hold more in memory.
const MAX_MEDIA_BYTES: usize = 24 << 20;

/// The calls that a door received together: one call, or all the calls of a model's turn.
///
/// Each call gets an audit record, whether the batch is run, refused or dropped.
#[must_use]
pub struct Batch<'a> {
    origin: Origin<'a>,
    calls: Vec<Call>,
}

/// How a batch is run.
#[derive(Default)]
pub struct RunOptions<'a> {
    /// If set, no call is run, and each is told why.
    pub halt: Option<Halt>,
    /// Leaves out the calls of tools that the caller does not have here, since they are for its own tools.
    pub skip_unknown: bool,
    /// Says whether the model was given the strict schema of the named tool. An offer says so for itself.
    pub is_strict: Option<&'a IsStrict<'a>>,
    /// Writes the conversation as the contract's `transcript`. It is called only for a plugin that is granted that.
    pub transcript: Option<&'a (dyn Fn() -> Option<String> + Sync)>,
    /// For a turn in the gateway.
    pub conversation: Option<Conversation<'a>>,
}

type IsStrict<'a> = dyn Fn(&Arc<Catalog>, &str) -> bool + Sync + 'a;

impl<'a> Batch<'a> {
    /// With `offers`, the calls name those, and a call of any other name is not run.
    pub fn new(
        engine: &'a Engine,
        caller: &'a Caller,
        offers: Option<&'a [Offer]>,
        calls: Vec<Call>,
    ) -> Self {
        Self { origin: Origin { engine, caller, offers }, calls }
    }

    /// How many calls it has.
    pub fn count(&self) -> usize {
        self.calls.len()
    }

    /// Records the calls as answered with `error`, and not run.
    pub fn refuse(mut self, error: &ToolError) {
        self.origin.record_all(&std::mem::take(&mut self.calls), Some(error));
    }

    /// Writes one record for the `count` calls of a request that was refused before they could be read.
    pub fn refuse_unread(engine: &Engine, caller: &Caller, count: usize, error: &ToolError) {
        Origin { engine, caller, offers: None }.record_count(count, Some(error));
    }

    /// Runs the calls, and returns them with a result for each. Dropping the future ends them all.
    ///
    /// A `toolcell_call` comes back as the call that it carried. The inputs come back only in a conversation.
    pub async fn run(mut self, options: RunOptions<'_>) -> (Vec<Call>, Vec<ToolResult>) {
        let Origin { engine, caller, offers } = self.origin;
        let is_loaded = |catalog: &Catalog| {
            offers.is_none() && self.calls.iter().all(|call| resolve::is_loaded(catalog, caller, call))
        };
        let catalog = &engine.catalog_with(is_loaded).await;
        if options.skip_unknown {
            let is_known = |name: &str| catalog.is_for_search(name) || catalog.tool(caller, name).is_some();
            self.calls.retain(|call| call.toolset.is_none() && is_known(&call.name));
        }
        if offers.is_none_or(|offers| offers.iter().any(|offer| offer.name == ToolSearch::CALL)) {
            for call in self.calls.iter_mut().filter(|call| resolve::is_wrapper(catalog, call)) {
                Box::pin(resolve::unwrap(catalog, call)).await;
            }
        }
        // From here on, each call is recorded by itself.
        let mut calls = std::mem::take(&mut self.calls);
        let run = Run {
            origin: self.origin,
            catalog,
            options,
            shares: HashMap::new(),
            serial: HashMap::new(),
            slots: Semaphore::new(engine.scheduler.concurrency),
            media_bytes: AtomicUsize::new(0),
        };
        let results = run.all(&mut calls).await;
        (calls, results)
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.origin.record_all(&self.calls, None);
    }
}

/// What the calls of a running batch share.
///
/// A call waits for the others of its batch on these semaphores. In the host's queues it would time out.
struct Run<'a, 'options> {
    origin: Origin<'a>,
    catalog: &'a Arc<Catalog>,
    options: RunOptions<'options>,
    /// By plugin. It stays empty for a batch of one call.
    shares: HashMap<&'a str, Semaphore>,
    /// By offer, for those whose calls must run one at a time.
    serial: HashMap<&'a str, Semaphore>,
    slots: Semaphore,
    media_bytes: AtomicUsize,
}

/// A call that waits to run, or its error and id if it has been refused and recorded.
type Planned<'a> = Result<(Target<'a>, Option<&'a Offer>, Waiting<'a>), (ToolError, Arc<str>)>;

impl<'a> Run<'a, '_> {
    /// Read-only calls run side by side. Any other waits for all before it, and all after it wait for it, so
    /// that a turn can write a file and then read it.
    async fn all(mut self, calls: &'a mut [Call]) -> Vec<ToolResult> {
        let count = calls.len();
        let planned: Vec<_> =
            calls.iter_mut().enumerate().map(|(at, call)| self.plan(at, count, call)).collect();
        let (mut results, mut side_by_side) = (Vec::with_capacity(count), Vec::new());
        for call in planned {
            if count == 1 || call.as_ref().is_ok_and(|(target, ..)| !target.definition().hints.is_read_only) {
                results.extend(join_all(std::mem::take(&mut side_by_side)).await);
                results.push(self.one(call).await);
            } else {
                side_by_side.push(self.one(call));
            }
        }
        results.extend(join_all(side_by_side).await);
        results
    }

    /// Resolves the call at `index` of `count`. A call that will not run is recorded here.
    fn plan(&mut self, index: usize, count: usize, call: &'a mut Call) -> Planned<'a> {
        let origin = self.origin;
        let resolved = self.check_limits(index, call);
        let resolved =
            resolved.and_then(|()| resolve::resolve(self.catalog, origin.caller, origin.offers, call));
        let (target, offer) = resolved.map_err(|error| {
            if index == MAX_CALLS {
                origin.record_count(count - index, Some(&error));
            }
            let id = (index < MAX_CALLS).then(|| origin.record(call, Some(&error)));
            (error, id.unwrap_or_default())
        })?;
        if let Some(tool) = target.tool().filter(|_| count > 1) {
            let share = tool.plugin.admission.concurrency().min(MAX_AT_ONCE);
            self.shares.entry(&tool.plugin.name).or_insert_with(|| Semaphore::new(share));
            if let Some(offer) = offer.filter(|offer| offer.is_serial(tool)) {
                self.serial.insert(&offer.name, Semaphore::new(1));
            }
        }
        Ok((target, offer, Waiting(origin, Some(call))))
    }

    fn check_limits(&self, index: usize, call: &Call) -> Result<(), ToolError> {
        if self.options.conversation.as_ref().is_some_and(|conversation| index >= conversation.max_calls) {
            return Err(ErrorCode::RateLimited.with(Conversation::LIMIT_REACHED));
        }
        check_command(self.origin.offers.unwrap_or_default(), call)?;
        match self.options.halt {
            Some(halt) => Err(ErrorCode::InvalidInput.with(halt.advice())),
            None if index >= MAX_CALLS => Err(ErrorCode::Overloaded
                .with(format!("Only the first {MAX_CALLS} calls of a turn are run. Make this one again."))),
            None => Ok(()),
        }
    }

    async fn one(&self, planned: Planned<'_>) -> ToolResult {
        let (target, offer, waiting) = match planned {
            Ok(planned) => planned,
            Err((error, id)) => return unresolved(error, id),
        };
        let serial = offer.and_then(|offer| self.serial.get(&*offer.name));
        let share = target.tool().and_then(|tool| self.shares.get(&*tool.plugin.name));
        let mut permits = Vec::new();
        for semaphore in [serial, share, share.map(|_| &self.slots)].into_iter().flatten() {
            permits.push(semaphore.acquire().await);
        }

        let (call, conversation) = (waiting.take(), self.options.conversation.as_ref());
        let offered = conversation.zip(target.tool().zip(offer));
        if offered.is_some_and(|(conversation, _)| Instant::now() >= conversation.deadline) {
            let error = ErrorCode::Timeout.with(Conversation::LIMIT_REACHED);
            let id = self.origin.record(call, Some(&error));
            return unresolved(error, id);
        }
        let input = call
            .input
            .as_mut()
            .map(|input| if conversation.is_some() { input.clone() } else { input.take() });
        let mut input = input.unwrap_or_default();
        if let (Some(Offer { command: Some(_), .. }), Value::Object(fields)) = (offer, &mut input) {
            fields.shift_remove("command");
        }
        let mut result =
            run_call(self.origin.engine, self.catalog, target, self.context(target, offer), input).await;
        offered.inspect(|(conversation, (tool, offer))| conversation.count(tool, offer, &result));
        if self.media_bytes.fetch_add(result.media_bytes(), Relaxed) > MAX_MEDIA_BYTES {
            result.drop_media();
        }
        result
    }

    fn context(&self, target: Target<'_>, offer: Option<&Offer>) -> CallContext {
        let timeout = target.tool().map_or(Duration::ZERO, |tool| tool.plugin.runner.limits().timeout);
        let mut context = CallContext::new(new_call_id(), self.origin.caller.clone(), timeout);
        match (target.tool(), offer) {
            (Some(tool), Some(offer)) => {
                (context.is_strict, context.parameters) = (offer.is_strict, offer.parameters.clone());
                self.options
                    .conversation
                    .iter()
                    .for_each(|conversation| conversation.fill(&mut context, offer));
                let transcript =
                    self.options.transcript.filter(|_| tool.plugin.runner.access().has_transcript());
                context.transcript = transcript.and_then(|write| write());
            }
            (Some(tool), None) => {
                context.is_strict =
                    self.options.is_strict.is_some_and(|is_strict| is_strict(self.catalog, tool.name()));
            }
            (None, _) => {}
        }
        context
    }
}

/// The result has the host's receipt, since the record's own would show that a forbidden tool exists.
fn unresolved(error: ToolError, call_id: Arc<str>) -> ToolResult {
    let mut result = ToolResult::refused(error);
    (result.receipt, result.is_unresolved) = (Receipt::of_host(call_id), true);
    result
}
