//! The pipeline that every call goes through.
//!
//! ```text
//! resolve → authorize → validate → approve → admit → run → seal → mark → record
//! ```
//!
//! [`Batch`] is the entrance. Its calls are resolved together, and started in the order that `order` decides.
//! [`InFlight::steps`] then takes each through the other steps. The calls that a running tool makes enter through `nest`.

mod admit;
mod approve;
mod batch;
mod flow;
mod nest;
mod order;
mod parent;
mod record;
mod request;
mod resolve;
mod validate;

use std::pin::pin;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;
use toolcell_policy::{AccessKind, Marks};
use tracing::Instrument;

pub use self::batch::{Batch, RunOptions};
use self::parent::Parent;
use self::record::{Nesting, Submission};
pub use self::request::{Counters, Offer, RequestLimits};
use self::resolve::Callee;
use crate::audit::OpenRecord;
use crate::call::nested::ParentPlugin;
use crate::call::{CallContext, ConversationState, NestedCalls, Receipt};
use crate::catalog::search::{search, search_for_program};
use crate::catalog::{Catalog, Tool};
use crate::engine::Engine;
use crate::error::ToolError;
use crate::runner::Outcome;
use crate::scheduling::{CallerDenied, Slot};
use crate::seal::{Sealer, ToolResult};

/// One call that has found its tool. Dropping it ends the call, which is then recorded as cancelled.
struct InFlight<'a> {
    engine: &'a Engine,
    /// The catalog in which the call was resolved. There may be a later one by now.
    catalog: &'a Catalog,
    callee: Callee<'a>,
    context: Arc<CallContext>,
    submission: Submission<'a>,
    options: &'a RunOptions<'a>,
    record: OpenRecord<'a>,
}

/// Takes a resolved call to its result and its record.
///
/// The future is kilobytes large. Boxed here, it is compiled once, and not copied into each future that awaits it.
fn run_call<'a>(
    submission: Submission<'a>,
    options: &'a RunOptions<'a>,
    catalog: &'a Catalog,
    callee: Callee<'a>,
    context: Arc<CallContext>,
    input: Value,
) -> BoxFuture<'a, ToolResult> {
    Box::pin(async move {
        let (engine, name) = (submission.engine, &*callee.definition().name);
        let receipt =
            || Receipt { parent_id: submission.parent_id(), ..callee.blank_receipt(Arc::clone(&context.id)) };
        let Some(record) =
            engine.recorder.open(submission.audit_settings(catalog), &context.requester, name, receipt())
        else {
            let mut result = ToolResult::refused(record::audit_unavailable());
            result.receipt = receipt();
            return result;
        };
        let span = record.span.clone();
        let mut call = InFlight { engine, catalog, callee, context, submission, options, record };
        let result = pin!(call.steps(input)).instrument(span).await;
        record::close(call, result.unwrap_or_else(ToolResult::refused))
    })
}

impl InFlight<'_> {
    /// A step refuses the call by returning an error, which becomes the call's result.
    async fn steps(&mut self, input: Value) -> Result<ToolResult, ToolError> {
        self.authorize().inspect_err(|_| self.record.set_input(&input.to_string()))?;
        let input = validate::validate(self, input).await?;
        // The host answers a search itself, so there is no guest to approve, admit or seal.
        let Callee::Tool(tool) = self.callee else {
            return Ok(ToolResult::found(Box::pin(self.search(&input)).await));
        };
        let unapproved = approve::admit_unless_needed(self, tool, &input).await?;
        let needs_approval = unapproved.is_none();
        let slot = match unapproved {
            Some(slot) => slot,
            None => Box::pin(approve::approve_and_admit(self, tool, &input)).await?,
        };

        let (runner, context) = (&tool.plugin.runner, &self.context);
        if runner.access().can_change_things() {
            Box::pin(flow::set_gate(self, tool, &input, needs_approval)).await;
        }
        if runner.access().has_transcript() && context.transcript.lock().is_some() {
            context.note_read(AccessKind::Transcript, "the conversation", Marks::PRIVATE);
        }
        if runner.access().has_conversation_state() {
            self.set_state(tool);
        }
        self.record.start_running(&slot, context, runner.access());
        if let Some(Nesting { parent, ticket, .. }) = self.submission.nesting {
            parent.context.effects.update_nested(ticket, |call| call.has_run = true);
        }
        context.deadline.resume();
        let outcome = match runner.access().can_call() {
            true => Box::pin(self.run_as_parent(tool, input, &slot)).await,
            false => runner.run(&tool.definition.own_name, input, context, &slot).await,
        };

        let context = &self.context;
        let sealer = Sealer {
            tool,
            context,
            media_check: &self.engine.media_check,
            slot: &slot,
            receipt: self.record.receipt(),
        };
        let result = sealer.seal(outcome).await;
        if let Some(aftermath) = result.error().and_then(|_| context.if_refused.lock().take()) {
            aftermath.await;
        }
        if flow::has_news(self, tool) {
            Box::pin(flow::mark(self, tool, &result)).await?;
        }
        Ok(result)
    }

    fn set_state(&self, tool: &Tool) {
        let (store, conversations) =
            (self.engine.store().clone(), self.engine.oversight.conversations.clone());
        let (config, requester) = (&self.catalog.config, &self.context.requester);
        let branch = self.options.request.as_ref().map_or("", |request| request.branch);
        let state =
            ConversationState::new(store, conversations, config, requester, &tool.plugin.name, branch);
        _ = self.context.state.set(Box::new(state));
    }

    /// Runs the tool, and beside it the calls that it makes. Those that are unfinished when it ends are cancelled.
    async fn run_as_parent(&mut self, tool: &Tool, input: String, slot: &Slot) -> Outcome {
        let (runner, context) = (&tool.plugin.runner, &self.context);
        let plugin = ParentPlugin {
            limits: runner.limits().clone(),
            admission: Arc::clone(&tool.plugin.admission),
            is_stranger: tool.plugin.marks_of_output().untrusted,
        };
        let calls = context.nested.get_or_init(|| Box::new(NestedCalls::new(plugin)));
        let parent = Parent { submission: self.submission, options: self.options, tool, context, slot };
        // The nest is polled first, so that it exists to record whatever the tool leaves in its queue.
        tokio::select! {
            biased;
            never = nest::serve(&parent, calls, &mut self.record) => match never {},
            outcome = runner.run(&tool.definition.own_name, input, context, slot) => outcome,
        }
    }

    async fn search(&self, input: &str) -> (String, Vec<String>) {
        let caller = &self.context.requester.caller;
        match self.submission.parent() {
            Some(parent) => {
                search_for_program(self.catalog, caller, input, |tool| parent.name_of(tool)).await
            }
            None => search(self.catalog, caller, input).await,
        }
    }

    /// Checks the caller's key and rights by the latest config, and counts the call against its `rate`.
    fn authorize(&self) -> Result<(), CallerDenied> {
        self.engine.oversight.callers.check_call(
            &self.context.requester.caller,
            self.callee.tool().map(Tool::name),
            true,
        )
    }
}
