//! Turns an MCP tool's result into the host's. What the host cannot carry becomes a note in its place.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;
use serde_json::value::RawValue;
use toolcell_bridging::shorten;
use toolcell_sdk::{Content, Error, Output, Result};

use crate::failure::Failure;
use crate::json::{self, Field};

/// The host takes 1000 parts. This leaves room for notes.
const MAX_PARTS: usize = 990;
const MAX_LABEL_BYTES: usize = 2048;
/// Parsed JSON takes many times its size. A model is shown no more than this by default anyway.
const MAX_COMPARED_BYTES: usize = 256 << 10;
const MAX_TYPE_BYTES: usize = 100;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// `notes` go last, whether the call succeeded or not.
pub(crate) fn convert(
    result: Result<Box<RawValue>>,
    has_schema: bool,
    is_read_by_code: bool,
    notes: Vec<String>,
) -> Result<Output> {
    let notes = notes.into_iter().map(|text| note(&text));
    let result = match result {
        Ok(result) => result,
        Err(error) if notes.len() == 0 => return Err(error),
        Err(error) => return Err(failure([Content::text(error.message())].into_iter().chain(notes))),
    };
    let [content, structured, is_error] =
        json::fields(Some(&result), ["content", "structuredContent", "isError"]);
    let blocks = json::items(content, MAX_PARTS);
    if !result.get().starts_with('{') || (content.is_some() && blocks.is_none()) {
        return Err(Failure::broken("answered with something that is not a tool's result").for_model());
    }
    let (blocks, others) = blocks.unwrap_or_default();

    let (mut parts, mut first_text) = (Vec::new(), None);
    for block in blocks {
        let [kind, text] = json::fields(Some(block), ["type", "text"]).map(json::text);
        match (kind.as_deref().unwrap_or_default(), text) {
            ("text", Some(text)) => {
                first_text = first_text.or(Some(parts.len()));
                parts.push(Content::Text(text));
            }
            (kind, _) => parts.push(other_part(kind, block)),
        }
    }
    if others > 0 {
        parts.push(note(&format!("{others} more parts were left out.")));
    }
    let is_error = json::read(is_error).unwrap_or(false);
    let mut structured = structured.map(|json| json.get().to_owned());
    if first_text.is_some() && !is_read_by_code {
        let unsaid = structured.clone().filter(|json| !says(&parts, json));
        parts.extend(unsaid.map(Content::Text));
    }
    parts.extend(notes);
    // Once there is any part, the host no longer shows the structured result to the model.
    if first_text.is_none() && (is_error || !parts.is_empty()) {
        parts.splice(0..0, structured.clone().map(Content::Text));
    }
    if is_error {
        return Err(failure(parts));
    }
    if has_schema && structured.is_none() {
        // Some servers declare a schema, and send the value only as text. The host checks either against it.
        structured = match first_text.map(|at| &parts[at]) {
            Some(Content::Text(text)) => {
                json::parse(text.clone().into_bytes()).map(|json| json.get().to_owned())
            }
            _ => Some("null".to_owned()),
        };
    }
    let output = parts.into_iter().fold(Output::new(), Output::with);
    Ok(structured.into_iter().fold(output, Output::with_structured))
}

/// Whether the text of `parts` holds the `structured` result, as the protocol recommends. It may be only a summary.
fn says(parts: &[Content], structured: &str) -> bool {
    let texts =
        parts.iter().filter_map(|part| if let Content::Text(text) = part { Some(text) } else { None });
    if structured.len() > MAX_COMPARED_BYTES {
        return texts.map(String::len).sum::<usize>() > structured.len() / 2;
    }
    let Ok(value) = serde_json::from_str::<Value>(structured) else { return false };
    let is = |text: &String, value: &Value| {
        value == text
            || text.len() <= 4 * MAX_COMPARED_BYTES
                && serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    let is_said = |value: &Value| texts.clone().any(|text| is(text, value));
    // The Python SDK wraps any value that is no object, and gives a list as one part for each item.
    let wrapped = value.get("result").filter(|_| value.as_object().is_some_and(|fields| fields.len() == 1));
    let is_listed = |items: &Vec<Value>| {
        items.len() == texts.clone().count() && texts.clone().zip(items).all(|(text, item)| is(text, item))
    };
    is_said(&value) || wrapped.is_some_and(|it| is_said(it) || it.as_array().is_some_and(is_listed))
}

fn failure(parts: impl IntoIterator<Item = Content>) -> Error {
    let text = |part| match part {
        Content::Text(text) => text,
        _ => "[An image or a file was left out, because an error can hold only text.]".to_owned(),
    };
    Error::new(parts.into_iter().map(text).collect::<Vec<_>>().join("\n"))
}

fn other_part(kind: &str, block: &RawValue) -> Content {
    let [data, media_type, resource] = json::fields(Some(block), ["data", "mimeType", "resource"]);
    match kind {
        "image" => media("An image", "", media_type, data),
        "audio" => media("Audio", "", media_type, data),
        "resource_link" => link(block),
        "resource" => {
            let [uri, media_type, text, blob] = json::fields(resource, ["uri", "mimeType", "text", "blob"]);
            let uri = label(uri);
            match json::text(text) {
                Some(text) => titled_text(&uri, &text),
                None => media(&format!("The resource {uri}"), &uri, media_type, blob),
            }
        }
        "" | "text" => note("A malformed part was left out."),
        kind => {
            note(&format!("A part of the unknown kind {:?} was left out.", shorten(kind, MAX_TYPE_BYTES)))
        }
    }
}

/// The resource is not fetched: a model can hand its URI to another of the server's tools.
fn link(block: &RawValue) -> Content {
    let [uri, title, name, media_type, description] =
        json::fields(Some(block), ["uri", "title", "name", "mimeType", "description"]);
    let details = [title.or(name), media_type, description].map(label);
    let details = details.iter().filter(|detail| !detail.is_empty());
    note(&details.fold(format!("Link to the resource {}", label(uri)), |all, it| format!("{all} | {it}")))
}

fn media(noun: &str, uri: &str, media_type: Field<'_>, data: Field<'_>) -> Content {
    let decode = |text: String| {
        let mut digits = text.into_bytes();
        digits.retain(|byte| !byte.is_ascii_whitespace());
        BASE64.decode(digits).ok()
    };
    let Some(data) = json::text(data).and_then(decode) else {
        return note(&format!("{noun} was left out, because its data is not base64."));
    };
    let media_type = shorten(&label(media_type), MAX_TYPE_BYTES).to_ascii_lowercase();
    let media_type = media_type.split(';').next().unwrap_or_default().trim();
    let is_text = media_type.is_empty()
        || media_type.starts_with("text/")
        || ["json", "xml", "yaml"].iter().any(|ending| media_type.ends_with(ending));
    match (media_type, str::from_utf8(&data)) {
        ("image/png" | "image/jpeg" | "image/gif" | "image/webp", _) => Content::image(media_type, data),
        ("image/jpg", _) => Content::image("image/jpeg", data),
        ("application/pdf", _) => Content::document(media_type, data, uri),
        (_, Ok(text)) if is_text => titled_text(uri, text),
        _ => {
            let media_type = if media_type.is_empty() { "no stated type" } else { media_type };
            note(&format!(
                "{noun} ({media_type}, {} bytes) was left out, because it cannot be shown.",
                data.len()
            ))
        }
    }
}

fn titled_text(uri: &str, text: &str) -> Content {
    Content::text(if uri.is_empty() { text.to_owned() } else { format!("[The resource {uri}]\n{text}") })
}

fn label(json: Field<'_>) -> String {
    shorten(&json::text(json).unwrap_or_default(), MAX_LABEL_BYTES)
}

fn note(text: &str) -> Content {
    Content::text(format!("[{text}]"))
}
