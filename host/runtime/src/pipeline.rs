//! One call, from a name and an input to a sealed result.

use std::borrow::Borrow;
use std::pin::pin;
use std::time::{Duration, Instant};

use serde_json::Value;
use toolcell_policy::{Caller, ToolSearch, nearest};
use toolcell_sandbox::{Call, Rejection, Slot, contract};
use toolcell_wire::Format;
use tracing::Instrument;

use crate::approval::Refusal;
use crate::audit::Entry;
use crate::catalog::Tool;
use crate::receipt::Receipt;
use crate::roster::Barred;
use crate::runtime::Runtime;
use crate::schema::{Fault, Reading};
use crate::seal::{ErrorCode, Sealer, ToolResult};
use crate::unrun::Asked;
use crate::visible::visible_line;

pub(crate) const UNRECORDED: &str =
    "The host cannot keep its record of this call, so it did not run. Try again later.";

/// How a call's input is read.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CallOptions {
    /// The model was given the strict tool list in this format. For a tool that is strict there, a
    /// slip is an error and is not corrected.
    pub strict: Option<Format>,
}

impl CallOptions {
    /// The defaults, with `strict` as given.
    pub fn strict(strict: Option<Format>) -> Self {
        Self { strict }
    }
}

/// What sets one call apart, beside its input.
#[derive(Default)]
pub(crate) struct Particulars {
    pub(crate) is_strict: bool,
    pub(crate) parameters: Option<Value>,
    pub(crate) model: Option<String>,
    pub(crate) transcript: Option<String>,
    pub(crate) prior_usage: Vec<contract::Counter>,
}

/// No tool has that name, or the caller may not use it: the two look the same.
#[derive(Clone, Debug, thiserror::Error)]
#[error("There is no tool named `{name}`. {advice}")]
pub struct UnknownTool {
    name: String,
    advice: String,
}

/// Why a call does not get to run.
enum Obstacle {
    Refused(Refusal),
    Rejected(Rejection),
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Runtime {
    /// Calls a tool. Once it is found, every failure is a result. Dropping the future ends the call.
    pub async fn call(
        &self,
        caller: &Caller,
        name: &str,
        input: Value,
        options: CallOptions,
    ) -> Result<ToolResult, UnknownTool> {
        if self.is_for_search(name) {
            return Ok(Box::pin(self.call_through_search(caller, name, input)).await);
        }
        let Some(tool) = self.tool(caller, name) else {
            let unknown = self.unknown(caller, name);
            self.record_unrun(caller, name, &input, Some((ErrorCode::InvalidInput, &unknown.to_string())));
            return Err(unknown);
        };
        Ok(self.call_tool(caller, tool, input, self.particulars(caller, tool, options)).await)
    }

    /// A name inside `toolcell_call` is part of its input, so an unknown one is a result.
    async fn call_through_search(&self, caller: &Caller, name: &str, input: Value) -> ToolResult {
        let refuse = |name: &str, input: &Value, advice: String| {
            let call_id = self.record_unrun(caller, name, input, Some((ErrorCode::InvalidInput, &advice)));
            // Not the record's own receipt, which would show that a forbidden tool exists.
            ToolResult::refused(ErrorCode::InvalidInput, advice, Receipt { call_id, ..Receipt::of_host() })
        };
        let unwrapped = if name == ToolSearch::CALL {
            let asked = Asked::new(self, caller, name, Value::Null);
            let unwrapped = self.unwrap_input(input).await;
            asked.hand_over();
            unwrapped
        } else {
            Ok((name.to_owned(), input))
        };
        match unwrapped {
            Err(advice) => refuse(name, &Value::Null, advice),
            Ok((name, input)) if name == ToolSearch::SEARCH => self.search(caller, input).await,
            Ok((name, input)) => match self.tool(caller, &name) {
                Some(tool) => self.call_tool(caller, tool, input, Particulars::default()).await,
                None => refuse(&name, &input, self.unknown(caller, &name).to_string()),
            },
        }
    }

    pub(crate) fn particulars(&self, caller: &Caller, tool: &Tool, options: CallOptions) -> Particulars {
        let is_strict = options.strict.is_some_and(|format| self.is_strict(caller, tool, format));
        Particulars { is_strict, ..Particulars::default() }
    }

    pub(crate) fn unknown(&self, caller: &Caller, name: &str) -> UnknownTool {
        let name = visible_line(&name[..name.floor_char_boundary(128)]);
        let by_own_name = self.tools(caller).find(|tool| tool.definition.own_name == name).map(Tool::name);
        let guess = by_own_name.or_else(|| nearest(&name, self.tools(caller).map(Tool::name)));
        let advice = match guess.filter(|guess| *guess != name) {
            Some(guess) => format!("Did you mean `{guess}`?"),
            None if self.config.tool_search.is_some() => format!("Find one with `{}`.", ToolSearch::SEARCH),
            None => "Use one of the tools that are listed.".to_owned(),
        };
        UnknownTool { name, advice }
    }

    pub(crate) async fn call_tool(
        &self,
        caller: &Caller,
        tool: &Tool,
        input: Value,
        particulars: Particulars,
    ) -> ToolResult {
        let (started, receipt) = (Instant::now(), tool.plugin.blank_receipt());
        let Some(mut entry) = self.host.recorder.open(self.config.audit, caller, tool.name(), &receipt)
        else {
            return ToolResult::refused(ErrorCode::Overloaded, UNRECORDED.to_owned(), receipt);
        };
        let span = entry.span.clone();
        let mut result = {
            let steps = pin!(async {
                let call = match self.clear(caller, tool, input, particulars, &mut entry, &receipt).await {
                    Ok(call) => call,
                    Err((code, advice)) => return ToolResult::refused(code, advice, receipt),
                };
                let (plugin, media_check) = (&tool.plugin.sandboxed, &self.host.media_check);
                let slot = match self.approve_and_admit(caller, tool, &call, &mut entry).await {
                    Ok(slot) => entry.run_in(slot, plugin.access()),
                    Err(Obstacle::Refused((code, advice))) => {
                        return ToolResult::refused(code, advice, receipt);
                    }
                    Err(Obstacle::Rejected(rejection)) => return ToolResult::rejected(rejection, receipt),
                };
                let run = plugin.call(slot, call).await;
                // Still in the slot, so that admission also bounds the output that waits to be checked.
                Sealer { tool, media_check, slot }.seal(run, receipt).await
            });
            steps.instrument(span).await
        };
        finish(caller, tool.name(), started.elapsed(), &mut result, entry);
        result
    }

    /// Authorizes and validates.
    async fn clear(
        &self,
        caller: &Caller,
        tool: &Tool,
        input: Value,
        particulars: Particulars,
        entry: &mut Entry<'_>,
        receipt: &Receipt,
    ) -> Result<Call, Refusal> {
        let Particulars { is_strict, parameters, model, transcript, prior_usage } = particulars;
        if let Err(barred) = self.host.roster.check_call(caller, Some(tool.name()), true) {
            entry.set_input(&input.to_string());
            return Err(explain(barred));
        }
        let reading = if is_strict { Reading::Strict } else { Reading::Forgiving };
        let (input, faults) = tool.definition.input.read(input, reading, &tool.plugin.heavy_work).await;
        let input = serde_json::to_string(&{ input }).unwrap_or_default();
        entry.set_input(&input);
        // Checked when they were offered, but perhaps against an earlier version of the plugin.
        if let Some(parameters) = &parameters
            && let Err(reason) = Box::pin(tool.fit_parameters(parameters)).await
        {
            entry.set_error_without_input("The tool has changed, and the `parameters` no longer fit it.");
            let advice =
                format!("The tool has changed since this conversation began, and {reason} Tell the user.");
            return Err((ErrorCode::InvalidInput, advice));
        }
        if !faults.is_empty() {
            return Err(refuse_misfit(tool.name(), &faults, entry));
        }
        let parameters = parameters.map(|parameters| parameters.to_string());
        Ok(Call {
            tool: tool.definition.own_name.clone(),
            input,
            context: contract::Context {
                parameters,
                model,
                transcript,
                prior_usage,
                ..context(&receipt.call_id)
            },
            caller: caller.name().to_owned(),
        })
    }

    /// An approval is spent last, when nothing else can keep the call from running.
    async fn approve_and_admit(
        &self,
        caller: &Caller,
        tool: &Tool,
        call: &Call,
        entry: &mut Entry<'_>,
    ) -> Result<Slot, Obstacle> {
        let approval_needed = || self.approval_needed(tool).ok_or_else(|| explain(Barred::Revoked));
        if !approval_needed()? {
            return admit(tool, entry).await;
        }
        let deadline = tokio::time::Instant::now() + self.config.approvals.timeout;
        Box::pin(async {
            loop {
                let approval = self.await_approval(caller, tool, call, deadline, entry).await?;
                self.host.roster.check_call(caller, Some(tool.name()), false).map_err(explain)?;
                approval_needed()?;
                let slot = admit(tool, entry).await?;
                let spent = self.spend_approval(&approval).await;
                if spent == Ok(true) {
                    return Ok(slot);
                }
                tool.plugin.sandboxed.withdraw(slot);
                spent?;
            }
        })
        .await
    }
}

/// Takes a slot, and puts a call with side effects on record.
async fn admit(tool: &Tool, entry: &mut Entry<'_>) -> Result<Slot, Obstacle> {
    let plugin = &tool.plugin.sandboxed;
    let admitted = if tool.definition.is_exclusive {
        Box::pin(plugin.admit_exclusively()).await
    } else {
        plugin.admit().await
    };
    let slot = admitted.map_err(Obstacle::Rejected)?;
    // Read-only is only the plugin's word, so its grants count too.
    let has_effects = !tool.is_read_only() || plugin.access().can_change_things();
    if has_effects && !Box::pin(entry.write_ahead()).await {
        return Err((ErrorCode::Overloaded, UNRECORDED.to_owned()).into());
    }
    Ok(slot)
}

/// Logs the call, and hands in its record.
pub(crate) fn finish(
    caller: &Caller,
    tool: &str,
    duration: Duration,
    result: &mut ToolResult,
    entry: Entry<'_>,
) {
    let _span = entry.span.clone().entered();
    result.set_duration(duration);
    let receipt = result.receipt();
    let (call, caller, fuel, memory) =
        (&*receipt.call_id, caller.name(), receipt.fuel_used, receipt.peak_memory);
    match result.error() {
        None => tracing::debug!(tool, call, caller, fuel, memory, ?duration, "call succeeded"),
        Some(error) => {
            tracing::info!(tool, call, caller, fuel, memory, ?duration, "call failed: {}", error.code)
        }
    }
    entry.close(result.error().map(|error| (error.code, &*error.message)), receipt);
}

pub(crate) fn explain(barred: Barred) -> Refusal {
    match barred {
        Barred::Revoked => (
            ErrorCode::Denied,
            "The right to this tool has been revoked, so it did not run. Tell the user.".to_owned(),
        ),
        Barred::OverRate(wait) => (
            ErrorCode::RateLimited,
            format!(
                "You are over your rate of tool calls, so this one did not run. Try again in {} s.",
                wait.as_secs() + 1
            ),
        ),
    }
}

pub(crate) fn context(call_id: &str) -> contract::Context {
    contract::Context {
        call_id: call_id.to_owned(),
        parameters: None,
        transcript: None,
        model: None,
        prior_usage: Vec::new(),
        extensions: Vec::new(),
    }
}

/// What to tell a model whose input has `faults`.
fn misfit(tool: &str, faults: &[impl Borrow<str>]) -> String {
    format!("The input does not fit `{tool}`:\n- {}\nCorrect it and call again.", faults.join("\n- "))
}

pub(crate) fn misfit_without_values(tool: &str, faults: &[Fault]) -> String {
    misfit(tool, &faults.iter().map(Fault::without_value).collect::<Vec<_>>())
}

/// The model is told the values that came. The record has them only if it keeps input.
pub(crate) fn refuse_misfit(tool: &str, faults: &[Fault], entry: &mut Entry<'_>) -> Refusal {
    entry.set_error_without_input(&misfit_without_values(tool, faults));
    (ErrorCode::InvalidInput, misfit(tool, faults))
}
