//! A turn's calls, their results, and a tool's definition.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::answer::ResultPart;
use crate::codec::{ArrangedAnswer, Base64, Content, Located, PDF, TurnCalls, arguments, object};
use crate::text::non_blank;
use crate::turn::CallKind;
use crate::{Call, Definition, Halt, TurnError};

/// Reads a message. A whole response is a message with more fields.
pub(in crate::codec) fn read(
    body: Located<'_, '_>,
    calls: &mut TurnCalls,
) -> Result<Option<Halt>, TurnError> {
    let mut message = body.into_object()?;
    message.require_assistant()?;
    if message.value.string("content").is_none() {
        for mut block in message.objects("content")? {
            if block.required_text("type")? == "tool_use" {
                let call = Call {
                    id: calls.claim_id(&mut block, "id")?,
                    name: block.take_text("name")?,
                    toolset: block.optional_text("toolset_name")?,
                    input: arguments::from_value(block.take("input")),
                    kind: CallKind::Function,
                    caller: Some(block.take("caller")).filter(Value::is_object),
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

#[derive(Serialize)]
pub(in crate::codec) struct Message<'a> {
    role: &'static str,
    #[serde(serialize_with = "tool_results")]
    content: &'a [ArrangedAnswer<'a>],
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "tool_result")]
struct ToolResult<'a> {
    tool_use_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    toolset_name: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
    content: &'a Content<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(in crate::codec) enum Part<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<&'a str>,
    },
    SearchResult {
        source: &'a str,
        title: &'a str,
        content: Vec<Part<'a>>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
pub(in crate::codec) struct Source<'a> {
    media_type: &'static str,
    data: Base64<'a>,
}

pub(in crate::codec) fn message<'a>(answers: &'a [ArrangedAnswer<'a>]) -> Message<'a> {
    Message { role: "user", content: answers }
}

fn tool_results<S: Serializer>(answers: &[ArrangedAnswer<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(answers.iter().map(|ArrangedAnswer { call, is_error, content }| ToolResult {
        tool_use_id: &call.id,
        toolset_name: call.toolset.as_deref(),
        is_error: *is_error,
        content,
    }))
}

pub(in crate::codec) fn part<'a>(part: &'a ResultPart<'_>) -> Part<'a> {
    let source = |media_type, data| Source { media_type, data: Base64(data) };
    match part {
        ResultPart::Text(text) => Part::Text { text },
        ResultPart::Image(media_type, data) => Part::Image { source: source(media_type.as_str(), data) },
        ResultPart::Pdf { title, data } => Part::Document { source: source(PDF, data), title: *title },
        ResultPart::SearchResult { source, title, passages } => {
            let content = passages.iter().map(|text| Part::Text { text }).collect();
            Part::SearchResult { source, title, content }
        }
    }
}

pub(in crate::codec) fn tool(
    tool: &Definition<'_>,
    schema: Value,
    examples: Vec<Value>,
    is_strict: bool,
) -> Value {
    object([
        ("name", tool.name.into()),
        ("description", non_blank(tool.description).into()),
        ("input_schema", schema),
        ("input_examples", (!examples.is_empty()).then_some(examples).into()),
        ("strict", is_strict.then_some(true).into()),
    ])
}
