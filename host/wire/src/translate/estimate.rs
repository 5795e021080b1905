//! A count of tokens for an upstream that has no route for it.

use crate::json::{Json, Node};

/// What Claude takes for an image of the largest size that it does not scale down.
const PER_IMAGE: usize = 1600;
/// Prose has about four bytes to a token, and code and JSON about three.
const BYTES_IN_TWO_TOKENS: usize = 7;
/// A PDF is mostly not text.
const PDF_BYTES_PER_TOKEN: usize = 40;

/// About how many tokens the request `body` is, in any API. Files count as files and not as their Base64.
pub fn estimate_tokens(body: &[u8]) -> u64 {
    estimate_text_tokens(Json::parse(body).map_or(body.len(), |json| weight(json.node())))
}

/// About how many tokens so many `bytes` of text are.
pub fn estimate_text_tokens(bytes: usize) -> u64 {
    (2 * bytes).div_ceil(BYTES_IN_TWO_TOKENS) as u64
}

/// As many bytes of text as have the tokens of `value`.
fn weight(value: Node<'_>) -> usize {
    let tokens = match value.field("type").text() {
        "image" | "image_url" | "input_image" => PER_IMAGE,
        "document" | "file" | "input_file" if value.field("source").field("type") != "text" => {
            PER_IMAGE.max(value.raw().len() / PDF_BYTES_PER_TOKEN)
        }
        _ if value.is_object() => return value.fields().map(|(key, value)| key.len() + weight(value)).sum(),
        _ if value.is_array() => return value.items().map(weight).sum(),
        _ => return value.as_str().unwrap_or(value.raw()).len(),
    };
    tokens * BYTES_IN_TWO_TOKENS / 2
}
