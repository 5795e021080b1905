//! JSON from other servers.

use serde::de::DeserializeOwned;

const ESCAPE_BYTES: usize = r"\ud83d".len();

/// Parses a body as [`Response::json`](super::Response::json) does.
///
/// Half a surrogate pair, which a server in JavaScript writes when it cuts a string, becomes `U+FFFD`.
pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> serde_json::Result<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Lone surrogates are searched for only after parsing has failed, so a valid body pays nothing.
    serde_json::from_slice(body).or_else(|_| serde_json::from_slice(&without_lone_surrogates(body)))
}

fn without_lone_surrogates(body: &[u8]) -> Vec<u8> {
    let unit_at = |at: usize| {
        let digits = body.get(at..at + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (body.to_vec(), 0);
    while let Some(found) = body.get(at..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\')) {
        at += found;
        at += match (unit_at(at), unit_at(at + ESCAPE_BYTES)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 2 * ESCAPE_BYTES,
            (Some(0xD800..0xE000), _) => {
                mended[at..at + ESCAPE_BYTES].copy_from_slice(br"\ufffd");
                ESCAPE_BYTES
            }
            _ => 2,
        };
    }
    mended
}
