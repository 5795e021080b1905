//! A turn's calls, and their results.

use serde::Serialize;

use crate::codec::content::StringOrParts;
use crate::codec::{ArrangedAnswer, Located, TurnCalls, arguments, recognise};
use crate::turn::CallKind;
use crate::{Call, Format, Halt, TurnError};

/// Reads a completion, one of its choices, or a message.
pub(in crate::codec) fn read(
    body: Located<'_, '_>,
    calls: &mut TurnCalls,
) -> Result<Option<Halt>, TurnError> {
    let mut body = body.into_object()?;
    if body.has("choices") {
        let mut choices = body.objects("choices")?;
        match choices.as_mut_slice() {
            [] => Err(body.malformed_at("choices", "one choice")),
            [choice] => read_choice(choice, calls),
            several => Err(TurnError::SeveralChoices { count: several.len() }),
        }
    } else if body.has("message") {
        read_choice(&mut body, calls)
    } else {
        read_message(body, calls)
    }
}

fn read_choice(choice: &mut Located<'_, '_>, calls: &mut TurnCalls) -> Result<Option<Halt>, TurnError> {
    let refusal = read_message(choice.object("message")?, calls)?;
    // Compatible servers mix up `stop` and `tool_calls`, so neither says whether there are calls.
    Ok(match choice.text("finish_reason") {
        Some("length") => refusal.or(Some(Halt::CutOff)),
        Some("content_filter") => Some(Halt::Refused),
        _ => refusal,
    })
}

fn read_message(mut message: Located<'_, '_>, calls: &mut TurnCalls) -> Result<Option<Halt>, TurnError> {
    message.require_assistant()?;
    recognise::check_format(Format::OpenAiChat, message.value, message.path)?;
    if message.has("tool_calls") {
        for entry in message.objects("tool_calls")? {
            let call = read_call(entry, calls)?;
            calls.in_order.push(call);
        }
    }
    if calls.in_order.is_empty() && message.has("function_call") {
        return Err(TurnError::LegacyFunctionCall { path: message.path_to("function_call") });
    }
    Ok(message.text("refusal").map(|_| Halt::Refused))
}

fn read_call(mut entry: Located<'_, '_>, calls: &mut TurnCalls) -> Result<Call, TurnError> {
    let id = calls.claim_id(&mut entry, "id")?;
    let is_custom = entry.text("type") == Some("custom");
    let mut called = entry.object(if is_custom { "custom" } else { "function" })?;
    let (kind, toolset, input) = if is_custom {
        (CallKind::Custom, Some("custom".to_owned()), arguments::free_text())
    } else {
        (CallKind::Function, None, arguments::from_encoded(called.take("arguments")))
    };
    Ok(Call { id, name: called.take_text("name")?, toolset, input, kind, caller: None })
}

#[derive(Serialize)]
pub(in crate::codec) struct ToolMessage<'a> {
    role: &'static str,
    tool_call_id: &'a str,
    content: StringOrParts<'a>,
}

pub(in crate::codec) fn answer<'a>(answer: &'a ArrangedAnswer<'_>) -> ToolMessage<'a> {
    ToolMessage { role: "tool", tool_call_id: &answer.call.id, content: answer.content.string_or_parts() }
}
