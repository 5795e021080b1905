//! The only way from what a guest returned to a result.
//!
//! [`ToolResult`]'s fields are private to this module, so no door can build one around it.

mod content;
mod media;
mod result;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use toolcell_policy::{AccessKind, Limits, format_duration, format_size};
use toolcell_sandbox::contract::{Content, Counter, Failure, FailureKind, Output};
use toolcell_sandbox::{Run, Slot, Stop};
use toolcell_wire::Fence;

use self::content::Page;
pub(crate) use self::media::MediaCheck;
pub use self::result::{ErrorCode, ToolError, ToolResult};
use crate::catalog::Tool;
use crate::receipt::Receipt;
use crate::schema::Reading;
use crate::visible::{make_visible, visible, visible_line};

const MAX_COUNTERS: usize = 32;
/// For decoding all of one result's media.
const MEDIA_TIME: Duration = Duration::from_secs(30);

pub(crate) struct Sealer<'a> {
    pub(crate) tool: &'a Tool,
    pub(crate) media_check: &'a MediaCheck,
    pub(crate) slot: &'a mut Slot,
}

impl Sealer<'_> {
    pub(crate) async fn seal(
        mut self,
        run: Run<Result<Output, Failure>>,
        mut receipt: Receipt,
    ) -> ToolResult {
        let Run { outcome, usage } = run;
        (receipt.fuel_used, receipt.peak_memory) = (usage.fuel, usage.peak_memory);
        (receipt.requests, receipt.refusals) = (usage.requests, usage.refusals);
        for refusal in &mut receipt.refusals {
            refusal.target = visible_line(&refusal.target);
        }
        let mut result = match outcome {
            Ok(Ok(output)) => self.seal_output(output, receipt).await,
            Ok(Err(failure)) => self.seal_failure(failure, usage.hit_memory_limit, receipt),
            Err(stop) => {
                let (code, advice) = explain_stop(stop, self.limits(), &receipt);
                ToolResult::refused(code, advice, receipt)
            }
        };
        if !self.tool.plugin.trust_output {
            result.fence = Some(Fence::new(self.tool.name(), rand::random()));
        }
        result
    }

    fn limits(&self) -> &Limits {
        self.tool.plugin.sandboxed.limits()
    }

    async fn seal_output(&mut self, output: Output, mut receipt: Receipt) -> ToolResult {
        receipt.usage = counters(output.usage);
        let Output { mut content, structured: text, .. } = output;
        let mut page = Page::new(self.limits());
        let structured = if text.as_ref().is_some_and(|text| text.len() as u64 > self.limits().output) {
            page.note("The structured output is over the output limit, and was left out.".to_owned());
            None
        } else {
            match self.check_structured(text.as_deref()).await {
                Ok(structured) => structured,
                Err(reason) => {
                    let (tool, call) = (self.tool.name(), &*receipt.call_id);
                    tracing::warn!(tool, call, "its structured output {}", visible_line(&reason));
                    let (code, advice) = explain_stop(Stop::InvalidOutput, self.limits(), &receipt);
                    return ToolResult::refused(code, advice, receipt);
                }
            }
        };
        if content.is_empty() {
            content.extend(structured.as_ref().map(Value::to_string).or(text).map(Content::Text));
        }
        let mut media_time = MEDIA_TIME;
        for part in content {
            if let Some(media) = page.add(part) {
                let checked = self.media_check.check(media, &self.tool.plugin, self.slot, &mut media_time);
                // Boxed, so that a call without media does not carry room for it.
                let checked = Box::pin(checked).await;
                page.add_checked(checked);
            }
        }
        let (blocks, notes) = page.finish();
        ToolResult { blocks, notes, structured, error: None, fence: None, receipt }
    }

    async fn check_structured(&self, text: Option<&str>) -> Result<Option<Value>, String> {
        let schema = self.tool.definition.output.as_ref();
        let Some(text) = text else {
            return schema.map_or(Ok(None), |_| Err("is missing, though it has an output schema".to_owned()));
        };
        let mut value =
            toolcell_wire::parse_json(text.as_bytes()).map_err(|error| format!("is unreadable: {error}"))?;
        make_visible(&mut value);
        let Some(schema) = schema else { return Ok(Some(value)) };
        let checked = schema.check(value, Reading::Exact, &self.tool.plugin.heavy_work).await;
        checked.map(Some).map_err(|faults| format!("does not fit its schema: {}", faults.join("; ")))
    }

    fn seal_failure(&self, failure: Failure, hit_memory_limit: bool, mut receipt: Receipt) -> ToolResult {
        receipt.usage = counters(failure.usage);
        let mut page = Page::new(self.limits());
        page.add_text(&failure.message);
        let (blocks, cut_notes) = page.finish();
        // The host's own evidence outranks what the guest makes of it.
        let (code, advice) = match (denial(&receipt, failure.kind == FailureKind::Denied), failure.kind) {
            (Some(advice), _) => (ErrorCode::Denied, advice),
            _ if hit_memory_limit => explain_stop(Stop::OutOfMemory, self.limits(), &receipt),
            (_, FailureKind::InvalidInput) => {
                (ErrorCode::InvalidInput, "Correct the input and call again.".into())
            }
            (_, FailureKind::Denied) => (ErrorCode::Denied, "The same call will be refused again.".into()),
            _ if blocks.is_empty() => {
                (ErrorCode::ToolError, "The tool failed without saying why. Try another approach.".into())
            }
            _ => (ErrorCode::ToolError, "The tool reported this failure.".into()),
        };
        let mut result = ToolResult::refused(code, advice, receipt);
        result.set_guest_message(blocks, cut_notes);
        result
    }
}

/// Names no target: that is the guest's text, and a note stands outside the fence.
///
/// Libraries probe for settings that they can do without, so a refused one counts only if the guest says so.
fn denial(receipt: &Receipt, guest_says_so: bool) -> Option<String> {
    let refusal =
        receipt.refusals.iter().rfind(|refusal| guest_says_so || refusal.access != AccessKind::Config)?;
    let reason = visible(&refusal.reason);
    Some(format!(
        "The host refused the tool an access: {reason}. The same call will fail again; try another approach, or ask \
         the user to have the operator allow it."
    ))
}

fn explain_stop(stop: Stop, limits: &Limits, receipt: &Receipt) -> (ErrorCode, String) {
    const ASK_FOR_LESS: &str = "It may have done part of its work. Ask for less, or split the task.";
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
            "The tool crashed, perhaps after doing part of its work. The same input will probably crash it again; \
             change the input or use another tool."
                .to_owned(),
        ),
        (Stop::InvalidOutput, _) => (
            ErrorCode::InvalidOutput,
            "The tool ran, but what it returned is malformed, too large or not what it promised. Use another tool, or \
             tell the user."
                .to_owned(),
        ),
        (Stop::Revoked, _) => (
            ErrorCode::Denied,
            "The operator revoked an access that the tool had, so it was stopped, perhaps after part of its work.".to_owned(),
        ),
        (Stop::GrantUnavailable, _) => (
            ErrorCode::Denied,
            "A directory that the tool was granted cannot be opened, so it did not run. Tell the user.".to_owned(),
        ),
    }
}

fn counters(counters: Vec<Counter>) -> BTreeMap<String, u64> {
    let is_name = |name: &str| {
        (1..=64).contains(&name.len()) && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    };
    let mut sums = BTreeMap::new();
    for counter in counters.into_iter().take(MAX_COUNTERS).filter(|counter| is_name(&counter.name)) {
        *sums.entry(counter.name).or_default() += u64::from(counter.amount);
    }
    sums
}
