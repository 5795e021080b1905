//! The pipeline that every call goes through.
//!
//! ```text
//! resolve → authorize → validate → approve → admit → run → seal → mark → record
//! ```
//!
//! [`Batch`] is the entrance. Its calls are resolved together, and started in the order that `order` decides.
//! [`InFlight::steps`] then takes each through the other steps.

mod admit;
mod approve;
mod batch;
mod flow;
mod order;
mod record;
mod request;
mod resolve;
mod validate;

use std::pin::pin;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;
use toolcell_policy::{AccessKind, Marks, UserWords};
use tracing::Instrument;

pub use self::batch::{Batch, RunOptions};
pub use self::request::{Counters, Offer, RequestLimits};
use self::resolve::Callee;
use crate::audit::OpenRecord;
use crate::call::CallContext;
use crate::catalog::search::search;
use crate::catalog::{Catalog, Tool};
use crate::engine::Engine;
use crate::error::ToolError;
use crate::scheduling::CallerDenied;
use crate::seal::{Sealer, ToolResult};

/// One call that has found its tool. Dropping it ends the call, which is then recorded as cancelled.
struct InFlight<'a> {
    engine: &'a Engine,
    /// The catalog in which the call was resolved. There may be a later one by now.
    catalog: &'a Catalog,
    callee: Callee<'a>,
    context: Arc<CallContext>,
    user_words: Option<&'a Arc<UserWords>>,
    record: OpenRecord<'a>,
}

/// Takes a resolved call to its result and its record.
///
/// The future is kilobytes large. Boxed here, it is compiled once, and not copied into each future that awaits it.
fn run_call<'a>(
    engine: &'a Engine,
    catalog: &'a Catalog,
    callee: Callee<'a>,
    context: Arc<CallContext>,
    user_words: Option<&'a Arc<UserWords>>,
    input: Value,
) -> BoxFuture<'a, ToolResult> {
    Box::pin(async move {
        let (name, receipt) = (&*callee.definition().name, || callee.blank_receipt(Arc::clone(&context.id)));
        let Some(record) = engine.recorder.open(catalog.config.audit, &context.requester, name, receipt())
        else {
            let mut result = ToolResult::refused(record::audit_unavailable());
            result.receipt = receipt();
            return result;
        };
        let span = record.span.clone();
        let mut call = InFlight { engine, catalog, callee, context, user_words, record };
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
            return Ok(ToolResult::found(
                Box::pin(search(self.catalog, &self.context.requester.caller, &input)).await,
            ));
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
        self.record.start_running(&slot, context, runner.access());
        context.deadline.resume();
        let outcome = runner.run(&tool.definition.own_name, input, context, &slot).await;

        let sealer = Sealer {
            tool,
            media_check: &self.engine.media_check,
            slot: &slot,
            receipt: self.record.receipt(),
        };
        let result = sealer.seal(outcome, &context.effects).await;
        let stopped = context.stopped_by_flow();
        if flow::has_news(self, tool) {
            Box::pin(flow::mark(self, tool, &result)).await?;
        }
        stopped.map_or(Ok(result), Err)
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
