//! One call, from a name and an input to a sealed result.

use std::time::Instant;

use serde_json::Value;
use toolcell_policy::{Caller, ToolSearch, nearest};
use toolcell_sandbox::{Call, contract};
use toolcell_wire::Format;

use crate::catalog::Tool;
use crate::receipt::Receipt;
use crate::runtime::Runtime;
use crate::schema::Reading;
use crate::seal::{ErrorCode, Sealer, ToolResult};
use crate::visible::visible_line;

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
        let advice = match nearest(&name, self.tools(caller).map(Tool::name)).filter(|guess| *guess != name) {
            Some(guess) => format!("Did you mean `{guess}`?"),
            None if self.host.tool_search.is_some() => format!("Find one with `{}`.", ToolSearch::SEARCH),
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
        let started = Instant::now();
        let mut result = self.validate_run_seal(caller, tool, input, particulars).await;
        result.set_duration(started.elapsed());
        let receipt = result.receipt();
        let (tool, call, caller) = (tool.name(), &*receipt.call_id, caller.name());
        let (fuel, memory, duration) = (receipt.fuel_used, receipt.peak_memory, receipt.duration);
        match result.error() {
            None => tracing::debug!(tool, call, caller, fuel, memory, ?duration, "call succeeded"),
            Some(error) => {
                tracing::info!(tool, call, caller, fuel, memory, ?duration, "call failed: {}", error.code)
            }
        }
        result
    }

    async fn validate_run_seal(
        &self,
        caller: &Caller,
        tool: &Tool,
        input: Value,
        particulars: Particulars,
    ) -> ToolResult {
        let plugin = &tool.plugin;
        let receipt = Receipt::blank(plugin.name.clone(), plugin.sandboxed.component().digest().clone());
        let Particulars { is_strict, parameters, model, transcript, prior_usage } = particulars;
        // Checked when they were offered, but perhaps against an earlier version of the plugin.
        if let Some(parameters) = &parameters
            && let Err(reason) = Box::pin(tool.fit_parameters(parameters)).await
        {
            let advice =
                format!("The tool has changed since this conversation began, and {reason} Tell the user.");
            return ToolResult::refused(ErrorCode::InvalidInput, advice, receipt);
        }
        let reading = if is_strict { Reading::Strict } else { Reading::Forgiving };
        let input = match tool.definition.input.check(input, reading, &plugin.heavy_work).await {
            Ok(input) => input,
            Err(faults) => {
                return ToolResult::refused(ErrorCode::InvalidInput, misfit(tool.name(), &faults), receipt);
            }
        };
        let admitted = if tool.definition.is_exclusive {
            Box::pin(plugin.sandboxed.admit_exclusively()).await
        } else {
            plugin.sandboxed.admit().await
        };
        let mut slot = match admitted {
            Ok(slot) => slot,
            Err(rejection) => return ToolResult::rejected(rejection, receipt),
        };
        let call = Call {
            tool: tool.definition.own_name.clone(),
            input: input.to_string(),
            context: contract::Context {
                parameters: parameters.map(|parameters| parameters.to_string()),
                model,
                transcript,
                prior_usage,
                ..context(&receipt.call_id)
            },
            caller: caller.name().to_owned(),
        };
        drop(input);
        let run = plugin.sandboxed.call(&mut slot, call).await;
        // Still in the slot, so that admission also bounds the output that waits to be checked.
        Sealer { tool, media_check: &self.host.media_check, slot: &mut slot }.seal(run, receipt).await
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
