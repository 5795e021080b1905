//! The only way from what a guest returned to a result.
//!
//! [`ToolResult`]'s fields are private to this module, so no door can build one around it.

mod advice;
mod content;
mod media;
mod result;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use toolcell_policy::Limits;
use toolcell_sandbox::contract::{Content, Counter, Failure, FailureKind, Output};
use toolcell_sandbox::{Run, Slot, Stop};
use toolcell_wire::Fence;

use self::advice::{denial, explain_stop};
use self::content::Page;
pub(crate) use self::media::MediaCheck;
pub use self::result::{ErrorCode, ToolError, ToolResult};
use crate::catalog::Tool;
use crate::receipt::Receipt;
use crate::schema::Reading;
use crate::visible::{make_visible, visible_line};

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
                let (code, advice) = explain_stop(stop, self.tool, &receipt);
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
        let mut structured = if text.as_ref().is_some_and(|text| text.len() as u64 > self.limits().output) {
            page.note("The structured output is over the output limit, and was left out.".to_owned());
            None
        } else {
            match self.check_structured(text.as_deref()).await {
                Ok(structured) => structured,
                Err(reason) => {
                    let (tool, call) = (self.tool.name(), &*receipt.call_id);
                    tracing::warn!(tool, call, "its structured output {}", visible_line(&reason));
                    let (code, advice) = explain_stop(Stop::InvalidOutput, self.tool, &receipt);
                    return ToolResult::refused(code, advice, receipt);
                }
            }
        };
        page.note_escapes(structured.as_mut().is_some_and(make_visible));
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
        let value =
            toolcell_wire::parse_json(text.as_bytes()).map_err(|error| format!("is unreadable: {error}"))?;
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
            _ if hit_memory_limit => explain_stop(Stop::OutOfMemory, self.tool, &receipt),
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
