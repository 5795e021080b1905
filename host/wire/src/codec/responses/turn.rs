//! A turn's calls, and their results.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::answer::ResultPart;
use crate::codec::anthropic::turn as anthropic;
use crate::codec::content::StringOrParts;
use crate::codec::{ArrangedAnswer, Base64, Located, PDF, TurnCalls, arguments, recognise};
use crate::json::Tree;
use crate::turn::CallKind;
use crate::{Call, Format, Halt, TurnError};

/// Reads a response, its `output` array, or one item of that.
pub(in crate::codec) fn read(
    body: Located<'_, '_>,
    calls: &mut TurnCalls,
) -> Result<Option<Halt>, TurnError> {
    if matches!(body.value, Tree::Array(_)) {
        return read_bare_items(body.into_objects()?, calls);
    }
    let mut body = body.into_object()?;
    if body.has("type") || body.has("role") {
        // An unknown type is accepted inside a list. On its own, it is more likely a stream event than an item.
        let is_item = |kind: &str| matches!(kind, "message" | "reasoning") || kind.contains("_call");
        if body.text("type").is_some_and(|kind| kind.contains('.') || !is_item(kind)) {
            return Err(body.malformed_at("type", "the type of an output item, such as \"function_call\""));
        }
        return read_bare_items(vec![body], calls);
    }
    let reason = body.value.get("incomplete_details").and_then(|details| details.string("reason"));
    let halt = match body.text("status") {
        Some("incomplete") if reason == Some("content_filter") => Some(Halt::Refused),
        Some("incomplete" | "failed" | "cancelled" | "in_progress" | "queued") => Some(Halt::CutOff),
        _ => None,
    };
    Ok(halt.or(read_items(body.objects("output")?, calls)?))
}

/// With no response around them, only the items can show whether they are the model's finished output.
fn read_bare_items(items: Vec<Located<'_, '_>>, calls: &mut TurnCalls) -> Result<Option<Halt>, TurnError> {
    let is_answer = |item: &&Located<'_, '_>| {
        matches!(item.text("type"), Some("function_call_output" | "custom_tool_call_output"))
    };
    if let Some(answer) = items.iter().find(is_answer) {
        return Err(TurnError::Request { path: answer.path.to_string() });
    }
    let is_unfinished = items
        .iter()
        .any(|item| item.text("type") == Some("function_call") && item.text("status") == Some("in_progress"));
    Ok(read_items(items, calls)?.or(is_unfinished.then_some(Halt::CutOff)))
}

fn read_items(items: Vec<Located<'_, '_>>, calls: &mut TurnCalls) -> Result<Option<Halt>, TurnError> {
    let mut halt = None;
    for item in items {
        recognise::check_format(Format::OpenAiResponses, item.value, item.path)?;
        if item.text("status") == Some("incomplete") {
            halt = halt.or(Some(Halt::CutOff));
        }
        let kind =
            if item.has("role") && !item.has("type") { "message" } else { item.required_text("type")? };
        let kind = match kind {
            "function_call" => CallKind::Function,
            "custom_tool_call" => CallKind::Custom,
            "apply_patch_call" => CallKind::ApplyPatch,
            "message" => {
                item.require_assistant()?;
                let parts = item.value.array("content").unwrap_or_default();
                if parts.iter().any(|part| part.string("type") == Some("refusal")) {
                    halt = Some(Halt::Refused);
                }
                continue;
            }
            _ => continue,
        };
        let call = read_call(item, kind, calls)?;
        calls.in_order.push(call);
    }
    Ok(halt)
}

fn read_call(mut item: Located<'_, '_>, kind: CallKind, calls: &mut TurnCalls) -> Result<Call, TurnError> {
    let id = calls.claim_id(&mut item, "call_id")?;
    let namespace = item.optional_text("namespace")?;
    let (toolset, input) = match kind {
        CallKind::Function => (namespace, arguments::from_encoded(item.take("arguments"))),
        CallKind::Custom => (namespace.or_else(|| Some("custom".to_owned())), arguments::free_text()),
        CallKind::ApplyPatch => {
            (Some("apply_patch".to_owned()), arguments::from_value(item.take("operation")))
        }
    };
    let name = if kind == CallKind::ApplyPatch { "apply_patch".to_owned() } else { item.take_text("name")? };
    Ok(Call { id, name, toolset, input, kind, caller: Some(item.take("caller")).filter(Value::is_object) })
}

#[derive(Serialize)]
pub(in crate::codec) struct Output<'a> {
    r#type: &'static str,
    call_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caller: Option<&'a Value>,
    output: StringOrParts<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type")]
pub(in crate::codec) enum Part<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: DataUrl<'a> },
    #[serde(rename = "input_file")]
    File { filename: &'static str, file_data: DataUrl<'a> },
    #[serde(untagged)]
    OfAnthropic(anthropic::Part<'a>),
}

/// A media type and a file.
pub(in crate::codec) struct DataUrl<'a>(&'static str, &'a [u8]);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("data:{};base64,{}", self.0, Base64(self.1)))
    }
}

pub(in crate::codec) fn answer<'a>(answer: &'a ArrangedAnswer<'_>) -> Output<'a> {
    let Call { id, kind, caller, .. } = answer.call;
    let (r#type, status) = match kind {
        CallKind::Function => ("function_call_output", None),
        CallKind::Custom => ("custom_tool_call_output", None),
        CallKind::ApplyPatch => {
            ("apply_patch_call_output", Some(if answer.is_error { "failed" } else { "completed" }))
        }
    };
    Output { r#type, call_id: id, status, caller: caller.as_ref(), output: answer.content.string_or_parts() }
}

pub(in crate::codec) fn part<'a>(part: &'a ResultPart<'_>) -> Part<'a> {
    match part {
        ResultPart::Text(text) => Part::Text { text },
        ResultPart::Image(media_type, data) => Part::Image { image_url: DataUrl(media_type.as_str(), data) },
        // The API picks its parser by the file name, so the guest does not choose it.
        ResultPart::Pdf { data, .. } => {
            Part::File { filename: "document.pdf", file_data: DataUrl(PDF, data) }
        }
        // The layout makes these only for Anthropic.
        ResultPart::SearchResult { .. } => Part::OfAnthropic(anthropic::part(part)),
    }
}
