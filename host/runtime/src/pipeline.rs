//! One call, from a name and an input to a sealed result.

use std::pin::pin;
use std::time::{Duration, Instant};

use serde_json::Value;
use toolcell_policy::{Caller, ToolSearch, nearest};
use toolcell_sandbox::{Call, contract};
use toolcell_wire::Format;
use tracing::Instrument;

use crate::approval::Refusal;
use crate::audit::Entry;
use crate::catalog::Tool;
use crate::receipt::Receipt;
use crate::roster::Barred;
use crate::runtime::Runtime;
use crate::schema::Reading;
use crate::seal::{ErrorCode, Sealer, ToolResult};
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
        let tool = self.tool(caller, name).ok_or_else(|| self.unknown(caller, name))?;
        Ok(self.call_tool(caller, tool, input, self.particulars(caller, tool, options)).await)
    }

    /// A name inside `toolcell_call` is part of its input, so an unknown one is a result.
    async fn call_through_search(&self, caller: &Caller, name: &str, input: Value) -> ToolResult {
        let refuse = |advice| ToolResult::refused(ErrorCode::InvalidInput, advice, Receipt::of_host());
        let unwrapped = if name == ToolSearch::CALL {
            self.unwrap_input(input).await
        } else {
            Ok((name.to_owned(), input))
        };
        match unwrapped {
            Err(advice) => refuse(advice),
            Ok((name, input)) if name == ToolSearch::SEARCH => self.search(caller, input).await,
            Ok((name, input)) => match self.tool(caller, &name) {
                Some(tool) => self.call_tool(caller, tool, input, Particulars::default()).await,
                None => refuse(self.unknown(caller, &name).to_string()),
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
        let (started, plugin) = (Instant::now(), &tool.plugin);
        let receipt = Receipt::blank(plugin.name.clone(), plugin.sandboxed.component().digest().clone());
        let Some(mut entry) = self.host.recorder.open(caller, tool.name(), &receipt) else {
            return ToolResult::refused(ErrorCode::Overloaded, UNRECORDED.to_owned(), receipt);
        };
        let span = entry.span.clone();
        let mut result = {
            let steps = pin!(async {
                match self.clear(caller, tool, input, particulars, &mut entry, &receipt).await {
                    Ok(call) => self.run_and_seal(tool, call, &mut entry, receipt).await,
                    Err((code, advice)) => ToolResult::refused(code, advice, receipt),
                }
            });
            steps.instrument(span).await
        };
        finish(caller, tool.name(), started.elapsed(), &mut result, entry);
        result
    }

    /// Authorizes, validates and approves.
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
        let (roster, keeps_input) = (&self.host.roster, self.config.audit.input);
        if let Err(barred) = roster.check_call(caller, Some(tool.name()), true) {
            // Kept, these inputs would let a caller fill the audit whatever its rate.
            entry.set_input(&input.to_string(), false);
            return Err(explain(barred));
        }
        let reading = if is_strict { Reading::Strict } else { Reading::Forgiving };
        let (input, faults) = tool.definition.input.read(input, reading, &tool.plugin.heavy_work).await;
        let input = serde_json::to_string(&{ input }).unwrap_or_default();
        entry.set_input(&input, keeps_input);
        // Checked when they were offered, but perhaps against an earlier version of the plugin.
        if let Some(parameters) = &parameters
            && let Err(reason) = Box::pin(tool.fit_parameters(parameters)).await
        {
            let advice =
                format!("The tool has changed since this conversation began, and {reason} Tell the user.");
            return Err((ErrorCode::InvalidInput, advice));
        }
        if !faults.is_empty() {
            return Err((ErrorCode::InvalidInput, misfit(tool.name(), &faults)));
        }
        let parameters = parameters.map(|parameters| parameters.to_string());
        let approval_needed = || self.approval_needed(tool).ok_or_else(|| explain(Barred::Revoked));
        if approval_needed()? {
            Box::pin(self.await_approval(caller, tool, (&input, parameters.as_deref()), entry)).await?;
            roster.check_call(caller, Some(tool.name()), false).map_err(explain)?;
            approval_needed()?;
        }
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

    async fn run_and_seal(
        &self,
        tool: &Tool,
        call: Call,
        entry: &mut Entry<'_>,
        receipt: Receipt,
    ) -> ToolResult {
        let plugin = &tool.plugin.sandboxed;
        let admitted = if tool.definition.is_exclusive {
            Box::pin(plugin.admit_exclusively()).await
        } else {
            plugin.admit().await
        };
        let mut slot = match admitted {
            Ok(slot) => slot,
            Err(rejection) => return ToolResult::rejected(rejection, receipt),
        };
        // Read-only is only the plugin's word, so its grants count too.
        let has_effects = !tool.is_read_only() || plugin.access().can_change_things();
        if has_effects && !Box::pin(entry.write_ahead()).await {
            return ToolResult::refused(ErrorCode::Overloaded, UNRECORDED.to_owned(), receipt);
        }
        let run = plugin.call(&mut slot, call).await;
        // Still in the slot, so that admission also bounds the output that waits to be checked.
        Sealer { tool, media_check: &self.host.media_check, slot: &mut slot }.seal(run, receipt).await
    }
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
    entry.close(result.error().map_or("ok", |error| error.code.as_str()), receipt);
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
pub(crate) fn misfit(tool: &str, faults: &[String]) -> String {
    format!("The input does not fit `{tool}`:\n- {}\nCorrect it and call again.", faults.join("\n- "))
}
