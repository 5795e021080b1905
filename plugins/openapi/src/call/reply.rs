//! Makes a result of a successful response.

use encoding_rs::{Encoding, UTF_8};
use serde::de::IgnoredAny;
use toolcell_bridging::shorten;
use toolcell_sdk::http::Response;
use toolcell_sdk::{Content, Error, Output, Result};

use crate::media;
use crate::transport::{is_read, read_body};

const MAX_BYTES: usize = 16 << 20;
/// The host fails a call whose structured result it cannot read, so deeper JSON is given as text.
const MAX_JSON_DEPTH: usize = 100;
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// What a response without a body can still tell.
const TELLING_HEADERS: [&str; 5] = ["location", "content-type", "content-length", "etag", "last-modified"];

pub(super) fn read(
    mut response: Response,
    method: &str,
    next_page: Option<String>,
    is_read_by_code: bool,
) -> Result<Output> {
    let status = response.status();
    let lost = |problem: &str| {
        let effect = if is_read(method) { "" } else { " The request was carried out, so do not repeat it." };
        Error::new(format!("The service answered with status {status}, but {problem}{effect}"))
    };
    let (body, is_whole) = read_body(&mut response, MAX_BYTES)
        .map_err(|error| lost(&format!("its answer was lost. {error}")))?;
    if !is_whole {
        return Err(lost("its answer is over 16 MiB. Ask for a smaller part."));
    }
    let declared = response.header("content-type").unwrap_or_default();
    let media_type = media::essence(declared);
    // The note comes first, since the host cuts a long result at its end.
    let output = next_page.map_or(Output::new(), Output::text);
    let content = match &*media_type {
        _ if body.trim_ascii().is_empty() => Content::text(without_body(&response, method)),
        "application/pdf" => Content::document(media_type, body, ""),
        image if IMAGES.contains(&image) => Content::image(media_type, body),
        _ => match decode(body, declared) {
            Ok(text) => {
                match compact_json(&text).filter(|_| media_type.is_empty() || media::is_json(declared)) {
                    // The host shows a model the structured result only if there is no other content.
                    Some(json) if output.content().is_empty() || is_read_by_code => {
                        return Ok(output.with_structured(json));
                    }
                    Some(json) => return Ok(output.with(Content::text(&json)).with_structured(json)),
                    None => Content::text(text),
                }
            }
            Err(bytes) => Content::text(format!(
                "The service answered with status {status} and {bytes} bytes of {}, which cannot be shown.",
                shorten(if media_type.is_empty() { "binary data" } else { &media_type }, 100)
            )),
        },
    };
    Ok(output.with(content))
}

fn without_body(response: &Response, method: &str) -> String {
    let mut text =
        format!("The request succeeded with status {}, and the answer has no body.", response.status());
    for name in TELLING_HEADERS.into_iter().filter(|name| method == "HEAD" || *name == "location") {
        text.extend(response.header(name).map(|value| format!("\n{name}: {}", shorten(value, 1000))));
    }
    text
}

/// The body as text, or its length if it is binary.
fn decode(body: Vec<u8>, media_type: &str) -> Result<String, usize> {
    let encoding = media::charset(media_type).and_then(|label| Encoding::for_label(label.as_bytes()));
    let (text, _, is_malformed) = encoding.unwrap_or(UTF_8).decode(&body);
    let is_text = media::is_text(media_type) || media::is_json(media_type);
    if is_text || !(is_malformed || text.contains('\0')) { Ok(text.into_owned()) } else { Err(body.len()) }
}

/// The JSON without the spaces between its tokens, which count against the host's limit. None if it is not JSON.
fn compact_json(text: &str) -> Option<String> {
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let (mut compact, mut depth) = (Vec::with_capacity(text.len()), 0);
    let (mut is_in_string, mut is_escaped) = (false, false);
    for byte in text.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'[' | b'{' if depth == MAX_JSON_DEPTH => return None,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ if byte.is_ascii_whitespace() => continue,
            _ => {}
        }
        compact.push(byte);
    }
    // The host's parser takes such a key for an instruction, and refuses it.
    String::from_utf8(compact).ok().filter(|json| !json.contains("\"$serde_json::private::"))
}
