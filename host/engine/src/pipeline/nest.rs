//! Runs the calls that a running tool makes, each through the whole pipeline.
//!
//! They are polled beside their parent, on the task of its door. So they borrow its request, and end when it does.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::{AbortHandle, Abortable};
use futures::stream::FuturesUnordered;
use serde_json::Value;
use toolcell_wire::Call;

use super::order::{MAX_AT_ONCE, RunningBatch};
use super::parent::Parent;
use super::record::{Nesting, Submission};
use super::resolve::exposed_name;
use crate::audit::OpenRecord;
use crate::call::NestedCalls;
use crate::call::nested::{MAX_PARSED_BYTES, Queued, Ticket};
use crate::catalog::{Catalog, Plugin};
use crate::error::ToolError;
use crate::seal::{Progress, ToolResult};

/// What decides whether a call may start beside others.
struct Claim {
    /// None unless the name is a tool's.
    plugin: Option<Arc<Plugin>>,
    must_be_alone: bool,
    input_bytes: usize,
}

/// Dropping it records the calls that never had their turn.
struct Nest<'a> {
    parent: &'a Parent<'a>,
    calls: &'a NestedCalls,
    running: HashMap<Ticket, (Claim, AbortHandle)>,
}

/// Serves `calls` until it is dropped. `record` is the parent's.
pub(super) async fn serve(
    parent: &Parent<'_>,
    calls: &NestedCalls,
    record: &mut OpenRecord<'_>,
) -> Infallible {
    let (engine, mut nest) = (parent.submission.engine, Nest { parent, calls, running: HashMap::new() });
    let (mut running, mut is_first) = (FuturesUnordered::new(), true);
    calls.for_pipeline.notified().await;
    engine.whole_catalog().await;
    loop {
        // This loop awaits nothing else while calls run, since one of them may be next in line for the database.
        if is_first && !calls.mailbox.lock().queued.is_empty() {
            is_first = false;
            // A failure is left to the calls with effects, which cannot be recorded either.
            record.write_ahead().await;
        }
        let catalog = engine.catalog();
        nest.read_mail(&catalog);
        while !is_first && let Some((queued, claim)) = nest.next_to_start(&catalog) {
            let (ticket, (abort, registration)) = (queued.ticket, AbortHandle::new_pair());
            nest.running.insert(ticket, (claim, abort));
            let call =
                Abortable::new(run(parent, Arc::clone(&catalog), Unrun::new(parent, queued)), registration);
            running.push(async move { (ticket, call.await) });
        }
        drop(catalog);
        tokio::select! {
            biased;
            Some((ticket, ended)) = running.next() => nest.end(ticket, ended.ok()),
            () = calls.for_pipeline.notified() => {}
        }
    }
}

impl Nest<'_> {
    fn read_mail(&mut self, catalog: &Catalog) {
        let mut mailbox = self.calls.mailbox.lock();
        let (wants_names, mut unrun) = (mailbox.wants_names.take(), Vec::new());
        for ticket in std::mem::take(&mut mailbox.cancelled) {
            match mailbox.queued.binary_search_by_key(&ticket, |queued| queued.ticket) {
                Ok(at) => unrun.extend(mailbox.queued.remove(at).map(|it| Unrun::new(self.parent, it))),
                Err(_) => self.running.get(&ticket).into_iter().for_each(|(_, abort)| abort.abort()),
            }
        }
        drop(mailbox);
        wants_names.map(|sender| sender.send(self.parent.names(catalog)));
    }

    /// Calls start in the order in which they were asked for. One that is not read-only runs with no other beside it.
    fn next_to_start(&self, catalog: &Catalog) -> Option<(Queued, Claim)> {
        let mut mailbox = self.calls.mailbox.lock();
        let next = mailbox.queued.front().filter(|next| !mailbox.cancelled.contains(&next.ticket))?;
        let claim = self.claim_of(catalog, next);
        let claims = || self.running.values().map(|(claim, _)| claim);
        let has_share = |plugin: &Arc<Plugin>| {
            let of_plugin = claims().filter(|it| it.plugin.as_ref().is_some_and(|it| it.name == plugin.name));
            of_plugin.count() < plugin.admission.most_of_one_caller()
        };
        let fits_beside_others = || {
            claims().chain([&claim]).all(|claim| !claim.must_be_alone)
                && claims().chain([&claim]).map(|claim| claim.input_bytes).sum::<usize>() <= MAX_PARSED_BYTES
                && claim.plugin.as_ref().is_none_or(has_share)
        };
        // An outcome keeps its place until it is collected, which bounds what a tool that never waits can pile up.
        let has_place = self.running.len() + mailbox.finished.len() < MAX_AT_ONCE;
        let may_start = has_place && (self.running.is_empty() || fits_beside_others());
        mailbox.queued.pop_front_if(|_| may_start).map(|queued| (queued, claim))
    }

    fn claim_of(&self, catalog: &Catalog, queued: &Queued) -> Claim {
        let (offers, call) = (self.parent.offers(), Call::new(&queued.name, Value::Null));
        let (name, offer) = exposed_name(offers, &call);
        let tool = catalog.tools.get(&*name);
        // With a `command`, the input chooses among several tools, and it has not been parsed yet.
        let is_ordered = |tool| offer.is_some_and(|offer| offer.command.is_some() || offer.is_serial(tool));
        Claim {
            plugin: tool.map(|tool| Arc::clone(&tool.plugin)),
            must_be_alone: tool
                .is_some_and(|it| !it.may_overlap() || it.definition.is_exclusive || is_ordered(it)),
            input_bytes: queued.input.len(),
        }
    }

    /// `result` is None if the call was cancelled.
    fn end(&mut self, ticket: Ticket, result: Option<ToolResult>) {
        self.running.remove(&ticket);
        let Some(result) = result else { return };
        self.parent.context.effects.update_nested(ticket, |call| {
            call.outcome = result.error().map_or("ok", |error| error.code.as_str());
            call.is_of_tool &= result.progress() == Progress::Started;
        });
        self.calls.finish(ticket, result.into_nested());
    }
}

impl Drop for Nest<'_> {
    fn drop(&mut self) {
        let queued = std::mem::take(&mut self.calls.mailbox.lock().queued);
        queued.into_iter().for_each(|queued| drop(Unrun::new(self.parent, queued)));
    }
}

/// A call that has not reached its batch. Dropping it records the call as cancelled.
struct Unrun<'a> {
    parent: &'a Parent<'a>,
    queued: Option<Queued>,
}

impl<'a> Unrun<'a> {
    fn new(parent: &'a Parent<'a>, queued: Queued) -> Self {
        Self { parent, queued: Some(queued) }
    }

    fn take(mut self) -> Queued {
        self.queued.take().expect("it is taken only once, with the value")
    }

    fn record(parent: &Parent<'_>, queued: &Queued, error: Option<&ToolError>) {
        let submission = submission(parent, queued, false);
        submission.record(&submission.engine.catalog(), &Call::new(&queued.name, Value::Null), error);
    }
}

impl Drop for Unrun<'_> {
    fn drop(&mut self) {
        self.queued.iter().for_each(|queued| Self::record(self.parent, queued, None));
    }
}

fn submission<'a>(parent: &'a Parent<'a>, queued: &'a Queued, may_keep_input: bool) -> Submission<'a> {
    let nesting = Some(Nesting { parent, call_id: &queued.id, ticket: queued.ticket, may_keep_input });
    Submission { offers: parent.offers(), nesting, ..parent.submission }
}

async fn run(parent: &Parent<'_>, catalog: Arc<Catalog>, unrun: Unrun<'_>) -> ToolResult {
    // The input may hold what the parent has read, or a stranger's own words, so their marks must count for this call.
    let (conversations, is_enforced) =
        (&parent.submission.engine.oversight.conversations, catalog.config.flow.is_enforced());
    let marked =
        parent.context.store_marks(conversations, parent.tool.plugin.marks_of_output(), is_enforced).await;
    let mut queued = unrun.take();
    if let Err(error) = marked {
        Unrun::record(parent, &queued, Some(&error));
        return ToolResult::refused(error);
    }
    let input = std::mem::take(&mut queued.input);
    let submission = submission(parent, &queued, parent.context.take_audit_room(input.len()));
    let mut calls = [Call::from_json(&queued.name, input)];
    let is_tool = super::resolve::resolve(&catalog, submission, &calls[0]).is_ok();
    parent.context.effects.update_nested(queued.ticket, |call| call.is_of_tool = is_tool);
    RunningBatch::new(submission, &catalog, parent.options).run_all(&mut calls).await.remove(0)
}
