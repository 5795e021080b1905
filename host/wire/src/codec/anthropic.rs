//! Anthropic's Messages API.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::located::field;
use super::{Located, PDF, TurnCalls, arguments, object};
use crate::answer::ResultPart;
use crate::text::non_blank;
use crate::turn::CallKind;
use crate::{Answer, Call, Definition, Format, Halt, OutputBudget, TurnError};

/// Reads a message. A whole response is a message with more fields.
pub(super) fn read(body: Located<'_>, calls: &mut TurnCalls) -> Result<Option<Halt>, TurnError> {
    let mut message = body.into_object()?;
    message.require_assistant()?;
    if !field(message.value, "content").is_string() {
        for mut block in message.objects("content")? {
            if block.required_text("type")? == "tool_use" {
                let call = Call {
                    id: calls.claim_id(&mut block, "id")?,
                    name: block.take_text("name")?,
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

pub(super) fn answer(answer: &Answer<'_>, room: &mut OutputBudget) -> Value {
    let parts = answer.parts(Format::Anthropic, answer.is_error, room);
    object([
        ("type", "tool_result".into()),
        ("tool_use_id", answer.call.id.as_str().into()),
        ("toolset_name", answer.call.toolset.as_deref().into()),
        ("is_error", answer.is_error.then_some(true).into()),
        ("content", parts.into_iter().map(part).collect()),
    ])
}

pub(super) fn part(part: ResultPart<'_>) -> Value {
    let text_block = |text: String| object([("type", "text".into()), ("text", text.into())]);
    let file = |kind: &str, media_type: &str, data, title: Option<&str>| {
        let data = BASE64_STANDARD.encode::<&[u8]>(data).into();
        let source = object([("type", "base64".into()), ("media_type", media_type.into()), ("data", data)]);
        object([("type", kind.into()), ("source", source), ("title", title.into())])
    };
    match part {
        ResultPart::Text(text) => text_block(text),
        ResultPart::Image(media_type, data) => file("image", media_type.as_str(), data, None),
        ResultPart::Pdf { title, data } => file("document", PDF, data, title),
        ResultPart::SearchResult { source, title, passages } => object([
            ("type", "search_result".into()),
            ("source", source.into()),
            ("title", title.into()),
            ("content", passages.into_iter().map(text_block).collect()),
        ]),
    }
}

pub(super) fn tool(tool: &Definition<'_>, schema: Value, examples: Vec<Value>, is_strict: bool) -> Value {
    object([
        ("name", tool.name.into()),
        ("description", non_blank(tool.description).into()),
        ("input_schema", schema),
        ("input_examples", (!examples.is_empty()).then_some(examples).into()),
        ("strict", is_strict.then_some(true).into()),
    ])
}
