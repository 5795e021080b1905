//! A call's span. It holds the host's account of the call, and nothing of its input or output.

use tracing::Span;
use tracing::field::Empty;

use super::CallRecord;
use crate::conversation::ConversationId;

pub(crate) fn open(call: &CallRecord) -> Span {
    // A span is named after its tool, and an unknown tool's name is the client's text.
    if !call.is_of_known_tool() {
        return Span::none();
    }
    tracing::info_span!(
        "call",
        otel.name = format_args!("execute_tool {}", call.tool),
        otel.status_code = Empty,
        error.type = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = call.tool,
        gen_ai.tool.type = "function",
        gen_ai.tool.call.id = &*call.receipt.call_id,
        gen_ai.conversation.id = call.conversation.as_ref().map(ConversationId::as_str),
        toolcell.plugin = &*call.receipt.plugin,
        toolcell.digest = &*call.receipt.digest,
        toolcell.caller = call.caller,
        toolcell.outcome = Empty,
        toolcell.fuel = Empty,
        toolcell.peak_memory = Empty,
        toolcell.refusals = Empty,
    )
}

pub(crate) fn close(span: &Span, call: &CallRecord) {
    if span.is_disabled() {
        return;
    }
    span.record("toolcell.outcome", call.outcome);
    // OTLP's integers are signed.
    span.record("toolcell.fuel", call.receipt.fuel_used as i64);
    span.record("toolcell.peak_memory", call.receipt.peak_memory as i64);
    span.record("toolcell.refusals", call.receipt.refusals.len() as i64);
    if !matches!(call.outcome, "ok" | "cancelled" | "deferred") {
        span.record("otel.status_code", "error");
        span.record("error.type", call.outcome);
    }
}
