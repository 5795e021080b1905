//! The approve step: holds a call until a person has decided.

use std::sync::Arc;

use super::InFlight;
use super::admit::admit;
use crate::approvals::{Answer, Question, advice_on_undecided};
use crate::catalog::Tool;
use crate::error::{ErrorCode, ToolError};
use crate::scheduling::{CallerDenied, Slot};

/// Gives None if the call needs approval, by the config as it is before and after any wait for a slot.
pub(super) async fn admit_unless_needed(
    call: &mut InFlight<'_>,
    tool: &Tool,
    input: &str,
) -> Result<Option<Slot>, ToolError> {
    if is_needed(call, tool)? {
        return Ok(None);
    }
    let (slot, has_waited) = admit(call, tool, input).await?;
    if has_waited && is_needed(call, tool)? {
        tool.plugin.admission.withdraw(slot);
        return Ok(None);
    }
    Ok(Some(slot))
}

/// Asks the latest catalog too, since a call can wait for minutes. Fails if that no longer serves the tool.
fn is_needed(call: &InFlight<'_>, tool: &Tool) -> Result<bool, ToolError> {
    if call.engine.is_serving(call.catalog) {
        return Ok(tool.definition.needs_approval);
    }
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
    let (approvals, settings) = (&call.engine.oversight.approvals, call.catalog.config.approvals);
    let context = &Arc::clone(&call.context);
    let mut wait = context.begin_wait(settings.timeout);
    let question = Question {
        requester: &context.requester,
        plugin: &tool.plugin.name,
        tool: tool.name(),
        digest: &tool.plugin.digest,
        parameters: context.parameters.as_ref(),
        input,
        held: None,
        deadline: wait.deadline,
        keep: settings.keep,
    };
    call.engine.oversight.conversations.refresh(&context.requester).await;
    loop {
        let asking = approvals.ask(&question, |id| call.record.set_approval(id));
        let approval = match wait.until(asking).await? {
            Answer::Approved(id) => id,
            Answer::Refused(note) => {
                let advice =
                    format!("A person refused this call, so it did not run. Do not repeat it.{note}");
                return Err(ErrorCode::Denied.with(advice));
            }
            Answer::Undecided(id) => {
                let advice = advice_on_undecided(&id, settings.keep);
                let advice = format!("This call needs a person's approval, and has not run. {advice}");
                return Err(ErrorCode::ApprovalRequired.with(advice));
            }
        };
        // The caller or the tool may have left the config during the wait.
        call.engine.oversight.callers.check_call(&context.requester.caller, Some(tool.name()), false)?;
        let (slot, _) = admit(call, tool, input).await?;
        is_needed(call, tool)?;
        let spent = approvals.spend(&approval).await;
        if spent == Ok(true) {
            return Ok(slot);
        }
        tool.plugin.admission.withdraw(slot);
        spent?;
    }
}
