//! The admit step: takes a slot, waits for a backlog on the cores, and puts a call with side effects on record before it runs.

use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::InFlight;
use super::record::audit_unavailable;
use crate::catalog::Tool;
use crate::error::ToolError;
use crate::scheduling::{Slot, overloaded};

/// A tool with a short timeout may still wait this long for the others that change its directories.
const MIN_WAIT_FOR_DIRECTORIES: Duration = Duration::from_secs(10);

/// Also returns whether the call had to wait, in which case the config may have changed.
pub(super) async fn admit(
    call: &mut InFlight<'_>,
    tool: &Tool,
    input: &str,
) -> Result<(Slot, bool), ToolError> {
    let (admission, context, runner) = (&tool.plugin.admission, &call.context, &tool.plugin.runner);
    admission.count_against_rate()?;
    // The runner has one copy of the input, and the flow rules or the audit may have another.
    let input_bytes = 2 * input.len() + context.transcript.lock().as_ref().map_or(0, String::len);
    let within_request = |wait: Duration| match context.start_by {
        Some(start_by) => wait.min(start_by.saturating_duration_since(Instant::now())),
        None => wait,
    };
    // The waits for a slot and for the cores share one limit.
    let (caller, mut give_up_at) = (context.requester.caller.name(), None);
    let mut patience = || {
        let now = Instant::now();
        *give_up_at.get_or_insert(now + within_request(runner.limits().max_wait())) - now
    };
    let parent = call.submission.parent().map(|parent| parent.slot);
    let (slot, mut has_waited) = admission.take_slot(caller, input_bytes, parent, &mut patience).await?;
    // The rare waits are boxed, so that the future of an ordinary call has no room for them.
    if let Some(claim) = runner.claim_if_backlogged(caller) {
        Box::pin(timeout(patience(), claim.first_turn())).await.map_err(|_| overloaded())?;
        has_waited = true;
    }
    if tool.definition.is_exclusive {
        let patience = within_request(runner.limits().max_wait().max(MIN_WAIT_FOR_DIRECTORIES));
        Box::pin(slot.lock(runner.directory_locks(context), patience)).await?;
        has_waited = true;
    }
    if has_waited {
        call.engine.oversight.callers.check_call(&context.requester.caller, Some(tool.name()), false)?;
    }
    // A tool whose only effects are its calls goes on record when it makes the first.
    if tool.has_own_effects() && !Box::pin(call.record.write_ahead()).await {
        return Err(audit_unavailable());
    }
    Ok((slot, has_waited))
}
