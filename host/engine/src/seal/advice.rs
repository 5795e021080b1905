//! What the model is told of a call that the host stopped, or refused an access.

use toolcell_policy::{AccessKind, Limits, format_duration, format_size};

use crate::call::{MadeCall, Receipt};
use crate::catalog::Tool;
use crate::error::{ErrorCode, ToolError};
use crate::runner::Stop;
use crate::text::escape_hidden;

/// Advice on the last access that was refused. It names no target, which is the guest's text and would be outside the fence.
///
/// Libraries probe for settings that they can do without, so a refused setting counts only if the guest reports a denial.
pub(super) fn denial(receipt: &Receipt, guest_says_so: bool) -> Option<String> {
    let refusal =
        receipt.refusals.iter().rfind(|refusal| guest_says_so || refusal.access != AccessKind::Config)?;
    let reason = escape_hidden(&refusal.reason);
    Some(format!(
        "The host refused the tool an access: {reason}. The same call will fail again; try another approach, or ask \
         the user to have the operator allow it."
    ))
}

pub(super) fn explain_stop(stop: Stop, tool: &Tool, receipt: &Receipt) -> ToolError {
    let (code, mut advice) = cause(stop, tool.plugin.runner.limits(), receipt);
    // The calls that a tool made are listed apart.
    if stop != Stop::GrantUnavailable && tool.has_own_effects() {
        advice += " It may already have had its effect: check before you repeat the call.";
    }
    code.with(advice)
}

/// Says what became of the calls that a tool made, if it failed or left some undone, so that none is repeated blindly.
pub(crate) fn account_of_calls(calls: &[MadeCall], has_failed: bool) -> Option<String> {
    let is_undone = |call: &MadeCall| matches!(call.outcome, "cancelled" | "approval_required");
    if calls.is_empty() || !has_failed && !calls.iter().any(is_undone) {
        return None;
    }
    // Until a call has found its tool, its name is the guest's text, which must not stand outside the fence.
    let told = |call: &MadeCall| match (call.is_of_tool, call.outcome) {
        (false, _) => "not run".to_owned(),
        (true, "cancelled") if !call.has_run => format!("{} not run", call.tool),
        (true, "cancelled") => format!("{} was cut off, and may have had its effect", call.tool),
        (true, outcome) => format!("{} {outcome}", call.tool),
    };
    let (told, mut last): (Vec<_>, _) = (calls.iter().map(told).collect(), 0);
    let runs = told.chunk_by(|one, next| one == next).map(|run| {
        last += run.len();
        let first = if run.len() > 1 { format!("{}-", last + 1 - run.len()) } else { String::new() };
        format!("{first}{last} {}", run[0])
    });
    Some(format!("Its calls to other tools, in order: {}.", runs.collect::<Vec<_>>().join("; ")))
}

fn cause(stop: Stop, limits: &Limits, receipt: &Receipt) -> (ErrorCode, String) {
    const ASK_FOR_LESS: &str = "Ask for less, or split the task.";
    match (stop, denial(receipt, false)) {
        (Stop::OutOfFuel, _) => {
            (ErrorCode::OutOfFuel, format!("The tool used up its computing budget and was stopped. {ASK_FOR_LESS}"))
        }
        (Stop::OutOfMemory, _) => (
            ErrorCode::OutOfMemory,
            format!("The tool needed more than its {} of memory. {ASK_FOR_LESS}", format_size(limits.memory)),
        ),
        (Stop::Timeout, _) => (
            ErrorCode::Timeout,
            format!("The tool did not finish in {} and was stopped. {ASK_FOR_LESS}", format_duration(limits.timeout)),
        ),
        (Stop::Crashed, Some(advice)) => (ErrorCode::Denied, advice),
        (Stop::Crashed, None) => (
            ErrorCode::Crashed,
            "The tool crashed. The same input will probably crash it again; change the input or use another tool.".to_owned(),
        ),
        (Stop::StackOverflow, _) => (
            ErrorCode::Crashed,
            "The tool recursed too deeply, and crashed. Give it something less deeply nested.".to_owned(),
        ),
        (Stop::InvalidOutput, _) => (
            ErrorCode::InvalidOutput,
            "The tool ran, but what it returned is malformed, too large or not what it promised. Use another tool, or \
             tell the user."
                .to_owned(),
        ),
        (Stop::OutputFlood, _) => (
            ErrorCode::InvalidOutput,
            format!("The tool kept writing far past its {} of output, and was stopped. Have it say less.", format_size(limits.output)),
        ),
        (Stop::CallFlood, _) => (
            ErrorCode::RateLimited,
            "The tool tried to make more calls to other tools than it may. Do with fewer.".to_owned(),
        ),
        (Stop::HostFull, _) => (
            ErrorCode::Overloaded,
            "The host was too busy to give the tool the memory or the open files that it needed, and stopped it. Try \
             again in a moment."
                .to_owned(),
        ),
        (Stop::Revoked, _) => (
            ErrorCode::Denied,
            "The operator revoked an access that the tool had, so it was stopped.".to_owned(),
        ),
        (Stop::GrantUnavailable, _) => (
            ErrorCode::Denied,
            "A directory that the tool was granted cannot be opened, so it did not run. Tell the user.".to_owned(),
        ),
    }
}
