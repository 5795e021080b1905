//! The approve step: holds a call until a person has decided.

use std::sync::Arc;

use tokio::time::Instant;

use super::InFlight;
use super::admit::admit;
use crate::approvals::Question;
use crate::call::ToolError;
use crate::catalog::Tool;
use crate::scheduling::{CallerDenied, Slot};

/// Asks the latest catalog too, since a call can wait for minutes. Fails if that no longer serves the tool.
pub(super) fn is_needed(call: &InFlight<'_>, tool: &Tool) -> Result<bool, ToolError> {
    let catalog = call.engine.catalog();
    let latest = catalog.tools.get(tool.name()).ok_or(CallerDenied::Revoked)?;
    Ok(latest.definition.needs_approval || tool.definition.needs_approval)
}

/// The approval is spent last, once the call is admitted and nothing else can keep it from running.
pub(super) async fn approve_and_admit(
    call: &mut InFlight<'_>,
    tool: &Tool,
    input: &str,
) -> Result<Slot, ToolError> {
    let (approvals, settings) = (&call.engine.approvals, call.catalog.config.approvals);
    let (context, deadline) = (&Arc::clone(&call.context), Instant::now() + settings.timeout);
    let question = Question { context, tool, input, deadline, keep: settings.keep };
    loop {
        let approval = approvals.ask(&question, &mut call.record).await?;
        // The caller or the tool may have left the config during the wait.
        call.engine.callers.check_call(&context.caller, Some(tool.name()), false)?;
        is_needed(call, tool)?;
        let slot = admit(call, tool).await?;
        let spent = approvals.spend(&approval).await;
        if spent == Ok(true) {
            return Ok(slot);
        }
        tool.plugin.admission.withdraw(slot);
        spent?;
    }
}
