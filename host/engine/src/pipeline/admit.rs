//! The admit step: takes a slot, and puts a call with side effects on record before it runs.

use super::InFlight;
use super::record::audit_unavailable;
use crate::catalog::Tool;
use crate::error::ToolError;
use crate::scheduling::Slot;

pub(super) async fn admit(call: &mut InFlight<'_>, tool: &Tool) -> Result<Slot, ToolError> {
    let slot = tool.plugin.admission.admit().await?;
    // The rare waits are boxed, so that the future of an ordinary call has no room for them.
    if tool.definition.is_exclusive {
        Box::pin(slot.lock(tool.plugin.runner.directory_locks(&call.context))).await?;
    }
    if tool.has_effects() && !Box::pin(call.record.write_ahead()).await {
        return Err(audit_unavailable());
    }
    Ok(slot)
}
