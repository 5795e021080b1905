//! OpenAI's Responses API.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Located, PDF, TurnCalls, anthropic, arguments, object, recognise, string_or_parts};
use crate::answer::ResultPart;
use crate::turn::CallKind;
use crate::{Answer, Call, Format, Halt, OutputBudget, TurnError};

/// Reads a response, its `output` array, or one item of that.
pub(super) fn read(body: Located<'_>, calls: &mut TurnCalls) -> Result<Option<Halt>, TurnError> {
    if body.value.is_array() {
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
    let halt = match body.text("status") {
        Some("incomplete") if body.value["incomplete_details"]["reason"] == "content_filter" => {
            Some(Halt::Refused)
        }
        Some("incomplete" | "failed" | "cancelled" | "in_progress" | "queued") => Some(Halt::CutOff),
        _ => None,
    };
    Ok(halt.or(read_items(body.objects("output")?, calls)?))
}

/// With no response around them, only the items can show whether they are the model's finished output.
fn read_bare_items(items: Vec<Located<'_>>, calls: &mut TurnCalls) -> Result<Option<Halt>, TurnError> {
    let is_answer = |item: &&Located<'_>| {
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

fn read_items(items: Vec<Located<'_>>, calls: &mut TurnCalls) -> Result<Option<Halt>, TurnError> {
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
                let content = item.value["content"].as_array();
                if content.is_some_and(|parts| parts.iter().any(|part| part["type"] == "refusal")) {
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

fn read_call(mut item: Located<'_>, kind: CallKind, calls: &mut TurnCalls) -> Result<Call, TurnError> {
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

pub(super) fn answer(answer: &Answer<'_>, room: &mut OutputBudget) -> Value {
    let Call { id, kind, caller, .. } = answer.call;
    let parts = answer.parts(Format::OpenAiResponses, *kind == CallKind::ApplyPatch, room);
    let (item_type, status) = match kind {
        CallKind::Function => ("function_call_output", None),
        CallKind::Custom => ("custom_tool_call_output", None),
        CallKind::ApplyPatch => {
            ("apply_patch_call_output", Some(if answer.is_error { "failed" } else { "completed" }))
        }
    };
    object([
        ("type", item_type.into()),
        ("call_id", id.as_str().into()),
        ("status", status.into()),
        ("caller", caller.clone().into()),
        ("output", string_or_parts(parts, part)),
    ])
}

pub(super) fn part(part: ResultPart<'_>) -> Value {
    match part {
        ResultPart::Text(text) => object([("type", "input_text".into()), ("text", text.into())]),
        ResultPart::Image(media_type, data) => {
            object([("type", "input_image".into()), ("image_url", data_url(media_type.as_str(), data))])
        }
        // The API picks its parser by the file name, so the guest does not choose it.
        ResultPart::Pdf { data, .. } => object([
            ("type", "input_file".into()),
            ("filename", "document.pdf".into()),
            ("file_data", data_url(PDF, data)),
        ]),
        // The layout makes these only for Anthropic.
        ResultPart::SearchResult { .. } => anthropic::part(part),
    }
}

fn data_url(media_type: &str, data: &[u8]) -> Value {
    let mut url = format!("data:{media_type};base64,");
    BASE64_STANDARD.encode_string(data, &mut url);
    url.into()
}
