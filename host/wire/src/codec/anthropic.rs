//! Calls in an Anthropic message. A whole response is a message with more fields.

use super::{Call, CallKind, Calls, Halt, Located, TurnError, arguments};

pub(super) fn read(body: Located<'_>, calls: &mut Calls) -> Result<Option<Halt>, TurnError> {
    let mut message = body.into_object()?;
    message.require_assistant()?;
    if !message.value["content"].is_string() {
        for mut block in message.objects("content")? {
            if block.required_text("type")? == "tool_use" {
                let call = Call {
                    id: calls.claim_id(&block, "id")?,
                    name: block.required_text("name")?.to_owned(),
                    toolset: block.optional_text("toolset_name")?,
                    input: arguments::from_value(block.take("input")),
                    kind: CallKind::Function,
                    caller: None,
                };
                calls.in_order.push(call);
            }
        }
    }
    Ok(match message.text("stop_reason") {
        Some("max_tokens" | "model_context_window_exceeded") => Some(Halt::CutOff),
        Some("refusal" | "schema_enforcement_failed") => Some(Halt::Refused),
        _ => None,
    })
}
