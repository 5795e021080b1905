//! The only way from what a guest returned to a result.
//!
//! The content of a [`ToolResult`] is private to this module, so no door can put a guest's output in one unchecked.

mod advice;
mod content;
mod media;
mod result;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use toolcell_policy::format_size;
use toolcell_wire::Fence;

pub(crate) use self::advice::account_of_calls;
use self::advice::{denial, explain_stop};
use self::content::ContentBuilder;
pub use self::media::DecoderLoader;
pub(crate) use self::media::MediaCheck;
pub use self::result::{Progress, ToolResult};
use crate::call::{CallContext, EarlyOutput, Receipt};
use crate::catalog::Tool;
use crate::error::{ErrorCode, ToolError};
use crate::runner::output::{Content, Failure, FailureKind, Output};
use crate::runner::{Outcome, Stop};
use crate::scheduling::Slot;
use crate::schema::Reading;
use crate::text::{escape_hidden_in, escape_line};

const MAX_COUNTERS: usize = 32;
/// The time allowed for decoding all of one result's media.
const MEDIA_TIME: Duration = Duration::from_secs(30);

pub(crate) struct Sealer<'a> {
    pub(crate) tool: &'a Tool,
    pub(crate) context: &'a CallContext,
    pub(crate) media_check: &'a MediaCheck,
    /// The call keeps its slot until it is sealed, so that admission also bounds the output that waits to be checked.
    pub(crate) slot: &'a Slot,
    pub(crate) receipt: &'a mut Receipt,
}

impl Sealer<'_> {
    pub(crate) async fn seal(mut self, outcome: Outcome) -> ToolResult {
        self.context.effects.copy_to(self.receipt);
        let early = std::mem::take(&mut *self.context.early_output.lock());
        let mut result = match (outcome, self.context.stopped_by_flow()) {
            (outcome, Some(error)) => {
                let usage = outcome.map(|it| it.map_or_else(|failure| failure.usage, |output| output.usage));
                self.receipt.usage = counters(usage.unwrap_or_default());
                self.failed(&early, "", |_| error)
            }
            (Ok(Ok(output)), None) => self.seal_output(output, early).await,
            (Ok(Err(failure)), None) => self.seal_failure(failure, &early),
            (Err(stop), None) => self.failed(&early, "", |_| explain_stop(stop, self.tool, self.receipt)),
        };
        result.notes.extend(account_of_calls(&self.receipt.calls, result.error.is_some()));
        result.has_output_schema = self.tool.definition.output.is_some();
        if !self.tool.plugin.trust_output {
            result.fence = Some(Fence::new(self.tool.name(), rand::random()));
        }
        result
    }

    async fn seal_output(&mut self, output: Output, early: EarlyOutput) -> ToolResult {
        let Output { mut content, structured: text, usage } = output;
        self.receipt.usage = counters(usage);
        let CallContext { max_output, is_read_by_code, .. } = *self.context;
        let mut builder = ContentBuilder::new(self.tool.plugin.runner.limits(), max_output, is_read_by_code);
        let is_structured_too_large = text.as_ref().is_some_and(|text| text.len() > max_output);
        let mut structured = if is_structured_too_large {
            builder.note("The structured output is over the output limit, and was left out.".to_owned());
            None
        } else {
            match self.check_structured(text.as_deref()).await {
                Ok(structured) => structured,
                Err(reason) => {
                    let (tool, call) = (self.tool.name(), &*self.receipt.call_id);
                    tracing::warn!(tool, call, "its structured output {}", escape_line(&reason));
                    return ToolResult::refused(explain_stop(Stop::InvalidOutput, self.tool, self.receipt));
                }
            }
        };
        builder.note_escapes(!is_read_by_code && structured.as_mut().is_some_and(escape_hidden_in));
        if content.is_empty() {
            content.extend(structured.as_ref().map(Value::to_string).or(text).map(Content::Text));
        }
        if !early.text.is_empty() {
            builder.add_text(&early.text);
        }
        builder.missing_bytes += early.dropped_bytes;
        let mut media_time = MEDIA_TIME;
        for part in content {
            if let Some(media) = builder.add(part) {
                let checked = self.media_check.check(media, &self.tool.plugin, self.slot, &mut media_time);
                // Boxed, so that a call without media does not carry room for it.
                let checked = Box::pin(checked).await;
                builder.add_checked(checked);
            }
        }
        // A model reads the note that says what was cut. Code would take the part for the whole.
        if is_read_by_code && (is_structured_too_large || builder.missing_bytes > 0) {
            return ToolResult::refused(ErrorCode::InvalidOutput.with(format!(
                "The tool ran, but its result is over the {} that a program can take. Ask for a smaller part.",
                format_size(max_output as u64)
            )));
        }
        let (blocks, notes) = builder.finish();
        ToolResult { blocks, notes, structured, ..ToolResult::default() }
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

    fn seal_failure(&mut self, failure: Failure, early: &EarlyOutput) -> ToolResult {
        self.receipt.usage = counters(failure.usage);
        let effects = &self.context.effects;
        // What the host saw outranks the kind of failure that the guest reports.
        let error = |has_message: bool| match (
            denial(self.receipt, failure.kind == FailureKind::Denied),
            failure.kind,
        ) {
            _ if effects.hit_call_limit() => explain_stop(Stop::CallFlood, self.tool, self.receipt),
            (Some(advice), _) => ErrorCode::Denied.with(advice),
            _ if effects.hit_memory_limit() => explain_stop(Stop::OutOfMemory, self.tool, self.receipt),
            (_, FailureKind::InvalidInput) => {
                ErrorCode::InvalidInput.with("Correct the input and call again.")
            }
            (_, FailureKind::Denied) => ErrorCode::Denied.with("The same call will be refused again."),
            _ if has_message => ErrorCode::ToolError.with("The tool reported this failure."),
            _ => ErrorCode::ToolError.with("The tool failed without saying why. Try another approach."),
        };
        self.failed(early, &failure.message, error)
    }

    /// `error` is told whether the guest's `message` says anything.
    fn failed(
        &self,
        early: &EarlyOutput,
        message: &str,
        error: impl FnOnce(bool) -> ToolError,
    ) -> ToolResult {
        let limits = self.tool.plugin.runner.limits();
        let mut builder = ContentBuilder::new(limits, limits.output as usize, false);
        let message = builder.add_failure(early, message);
        let mut result = ToolResult::refused(error(message.is_some()));
        if let Some((error, message)) = result.error.as_mut().zip(message) {
            error.message = message;
        }
        let (blocks, cut_notes) = builder.finish();
        result.blocks = blocks;
        result.notes.extend(cut_notes);
        result
    }
}

fn counters(counters: Vec<(String, u32)>) -> BTreeMap<String, u64> {
    let is_name = |name: &str| {
        (1..=64).contains(&name.len()) && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    };
    let mut sums = BTreeMap::new();
    for (name, amount) in counters.into_iter().take(MAX_COUNTERS).filter(|(name, _)| is_name(name)) {
        *sums.entry(name).or_default() += u64::from(amount);
    }
    sums
}
