//! The pipeline that every call goes through.
//!
//! ```text
//! resolve → authorize → validate → approve → admit → run → seal → record
//! ```
//!
//! [`Batch`] is the entrance. Its calls are resolved together, and started in the order that `order` decides.
//! [`InFlight::steps`] then takes each through the other steps.

mod admit;
mod approve;
mod batch;
mod order;
mod record;
mod request;
mod resolve;
mod validate;

use std::pin::pin;
use std::sync::Arc;

use serde_json::Value;
use tracing::Instrument;

pub use self::batch::{Batch, RunOptions};
pub use self::request::{Counters, Offer, RequestLimits};
use self::resolve::Callee;
use crate::audit::OpenRecord;
use crate::call::{CallContext, ToolError};
use crate::catalog::search::search;
use crate::catalog::{Catalog, Tool};
use crate::engine::Engine;
use crate::scheduling::CallerDenied;
use crate::seal::{Sealer, ToolResult};

/// One call that has found its tool. Dropping it ends the call, which is then recorded as cancelled.
struct InFlight<'a> {
    engine: &'a Engine,
    /// The catalog in which the call was resolved. There may be a later one by now.
    catalog: &'a Catalog,
    callee: Callee<'a>,
    context: Arc<CallContext>,
    record: OpenRecord<'a>,
}

/// Takes a resolved call to its result and its record.
async fn run_call(
    engine: &Engine,
    catalog: &Catalog,
    callee: Callee<'_>,
    context: Arc<CallContext>,
    input: Value,
) -> ToolResult {
    let (name, receipt) = (&*callee.definition().name, || callee.blank_receipt(Arc::clone(&context.id)));
    let Some(record) = engine.recorder.open(catalog.config.audit, &context.caller, name, receipt()) else {
        let mut result = ToolResult::refused(record::audit_unavailable());
        result.receipt = receipt();
        return result;
    };
    let span = record.span.clone();
    let mut call = InFlight { engine, catalog, callee, context, record };
    let result = pin!(call.steps(input)).instrument(span).await;
    record::close(call, result.unwrap_or_else(ToolResult::refused))
}

impl InFlight<'_> {
    /// A step refuses the call by returning an error, which becomes the call's result.
    async fn steps(&mut self, input: Value) -> Result<ToolResult, ToolError> {
        self.authorize().inspect_err(|_| self.record.set_input(&input.to_string()))?;
        let input = validate::validate(self, input).await?;
        // The host answers a search itself, so there is no guest to approve, admit or seal.
        let Callee::Tool(tool) = self.callee else {
            return Ok(ToolResult::found(Box::pin(search(self.catalog, &self.context.caller, &input)).await));
        };
        let slot = if approve::is_needed(self, tool)? {
            Box::pin(approve::approve_and_admit(self, tool, &input)).await?
        } else {
            admit::admit(self, tool).await?
        };

        let (runner, context) = (&tool.plugin.runner, &self.context);
        self.record.start_running(&slot, context, runner.access());
        context.deadline.resume();
        let outcome = runner.run(&tool.definition.own_name, input, context, &slot).await;

        let sealer = Sealer {
            tool,
            media_check: &self.engine.media_check,
            slot: &slot,
            receipt: self.record.receipt(),
        };
        Ok(sealer.seal(outcome, &context.effects).await)
    }

    /// Checks the caller's key and rights by the latest config, and counts the call against its `rate`.
    fn authorize(&self) -> Result<(), CallerDenied> {
        self.engine.callers.check_call(&self.context.caller, self.callee.tool().map(Tool::name), true)
    }
}
