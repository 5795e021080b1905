//! The JSON of each part of a result.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::layout::Part;
use super::with;
use crate::Format;

const PDF: &str = "application/pdf";

pub(super) fn parts(format: Format, parts: Vec<Part<'_>>) -> Vec<Value> {
    parts.into_iter().map(|one| part(format, one)).collect()
}

/// Plain text as a string, which every compatible server understands.
pub(super) fn string_or_parts(format: Format, mut content: Vec<Part<'_>>) -> Value {
    match content.as_mut_slice() {
        [Part::Text(text)] => std::mem::take(text).into(),
        _ => parts(format, content).into(),
    }
}

fn part(format: Format, part: Part<'_>) -> Value {
    let is_responses = format == Format::OpenAiResponses;
    match part {
        Part::Text(text) if is_responses => with(json!({"type": "input_text"}), "text", text.into()),
        Part::Text(text) => text_block(text),
        Part::Image(media_type, data) if is_responses => {
            with(json!({"type": "input_image"}), "image_url", data_url(media_type.as_str(), data))
        }
        Part::Image(media_type, data) => {
            with(json!({"type": "image"}), "source", source(media_type.as_str(), data))
        }
        // The API picks its parser by the file name, so the guest does not choose it.
        Part::Pdf { data, .. } if is_responses => {
            with(json!({"type": "input_file", "filename": "document.pdf"}), "file_data", data_url(PDF, data))
        }
        Part::Pdf { title, data } => {
            let document = with(json!({"type": "document"}), "source", source(PDF, data));
            match title {
                Some(title) => with(document, "title", title.into()),
                None => document,
            }
        }
        Part::SearchResult { source, title, passages } => {
            let result = json!({"type": "search_result", "source": source, "title": title});
            with(result, "content", passages.into_iter().map(text_block).collect())
        }
    }
}

fn text_block(text: String) -> Value {
    with(json!({"type": "text"}), "text", text.into())
}

fn source(media_type: &str, data: &[u8]) -> Value {
    with(json!({"type": "base64", "media_type": media_type}), "data", STANDARD.encode(data).into())
}

fn data_url(media_type: &str, data: &[u8]) -> Value {
    let mut url = format!("data:{media_type};base64,");
    STANDARD.encode_string(data, &mut url);
    url.into()
}
