//! The validate step: corrects slips in the input, and checks it against the tool's schema.

use std::borrow::Borrow;

use serde_json::Value;

use super::InFlight;
use crate::catalog::search;
use crate::error::{ErrorCode, ToolError};
use crate::schema::{Fault, Reading};

/// Returns the input as the JSON text that the tool will get.
pub(super) async fn validate(call: &mut InFlight<'_>, input: Value) -> Result<String, ToolError> {
    let (definition, tool) = (call.callee.definition(), call.callee.tool());
    let reading = if call.context.is_strict { Reading::Strict } else { Reading::Forgiving };
    let heavy_work = tool.map_or(search::heavy_work(call.catalog), |tool| &tool.plugin.heavy_work);
    let (input, faults) = definition.input.read(input, reading, heavy_work).await;
    let input = serde_json::to_string(&{ input }).unwrap_or_default();
    call.record.set_input(&input);
    // The parameters were checked when the tool was offered, but the plugin may have been reloaded since.
    if let Some((tool, parameters)) = tool.zip(call.context.parameters.as_ref())
        && let Err(reason) = Box::pin(tool.fit_parameters(parameters)).await
    {
        call.record.set_error_without_input("The tool has changed, and the `parameters` no longer fit it.");
        let advice =
            format!("The tool has changed since this conversation began, and {reason} Tell the user.");
        return Err(ErrorCode::InvalidInput.with(advice));
    }
    if !faults.is_empty() {
        call.record.set_error_without_input(&misfit_without_values(&definition.name, &faults));
        return Err(ErrorCode::InvalidInput.with(misfit(&definition.name, &faults)));
    }
    Ok(input)
}

/// What to tell a model whose input has `faults`.
fn misfit(tool: &str, faults: &[impl Borrow<str>]) -> String {
    format!("The input does not fit `{tool}`:\n- {}\nCorrect it and call again.", faults.join("\n- "))
}

pub(super) fn misfit_without_values(tool: &str, faults: &[Fault]) -> String {
    misfit(tool, &faults.iter().map(Fault::without_value).collect::<Vec<_>>())
}
