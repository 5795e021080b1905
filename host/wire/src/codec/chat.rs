//! Calls in a Chat completion, one of its choices, or a message.

use super::{Call, CallKind, Calls, Halt, Located, TurnError, arguments, recognise};
use crate::Format;

pub(super) fn read(body: Located<'_>, calls: &mut Calls) -> Result<Option<Halt>, TurnError> {
    let mut body = body.into_object()?;
    if body.has("choices") {
        let no_choice = body.malformed_at("choices", "one choice");
        match body.objects("choices")?.as_mut_slice() {
            [] => Err(no_choice),
            [choice] => read_choice(choice, calls),
            several => Err(TurnError::SeveralChoices { count: several.len() }),
        }
    } else if body.has("message") {
        read_choice(&mut body, calls)
    } else {
        read_message(body, calls)
    }
}

fn read_choice(choice: &mut Located<'_>, calls: &mut Calls) -> Result<Option<Halt>, TurnError> {
    let refusal = read_message(choice.object("message")?, calls)?;
    // Compatible servers mix up `stop` and `tool_calls`, so neither says whether there are calls.
    Ok(match choice.text("finish_reason") {
        Some("length") => refusal.or(Some(Halt::CutOff)),
        Some("content_filter") => Some(Halt::Refused),
        _ => refusal,
    })
}

fn read_message(mut message: Located<'_>, calls: &mut Calls) -> Result<Option<Halt>, TurnError> {
    message.require_assistant()?;
    recognise::check_format(Format::OpenAiChat, message.value, &message.path)?;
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

fn read_call(mut entry: Located<'_>, calls: &mut Calls) -> Result<Call, TurnError> {
    let id = calls.claim_id(&entry, "id")?;
    if entry.text("type") == Some("custom") {
        let name = entry.object("custom")?.required_text("name")?.to_owned();
        let toolset = Some("custom".to_owned());
        return Ok(Call {
            id,
            name,
            toolset,
            input: arguments::free_text(),
            kind: CallKind::Custom,
            caller: None,
        });
    }
    let mut function = entry.object("function")?;
    Ok(Call {
        id,
        name: function.required_text("name")?.to_owned(),
        toolset: None,
        input: arguments::from_encoded(function.take("arguments")),
        kind: CallKind::Function,
        caller: None,
    })
}
