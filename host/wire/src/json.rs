//! Reads JSON from clients, models and guests, within limits that keep it small in memory.

use serde_json::Value;

const MAX_DEPTH: usize = 100;

/// A parsed value is about 70 bytes however short its text, so size alone does not bound memory.
const MAX_VALUES: usize = 1_000_000;

/// Why some text could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// The parser's messages give a position and do not quote the input.
    #[error("{0}")]
    Malformed(#[from] serde_json::Error),
    /// More than 100 levels.
    #[error("it is nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
    /// More than this many values: a million, unless the caller chose.
    #[error("it holds more than {0} values")]
    TooManyValues(usize),
}

/// Parses `text`, which may start with a byte-order mark.
pub fn parse_json(text: &[u8]) -> Result<Value, JsonError> {
    Ok(serde_json::from_slice(check_json_size(text, MAX_VALUES)?)?)
}

/// Checks nesting and the number of values, for text that another parser will read. Gives it without a byte-order mark.
pub fn check_json_size(text: &[u8], max_values: usize) -> Result<&[u8], JsonError> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let (mut depth, mut values) = (0usize, 1);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while let Some(at) = memchr::memchr2(b'"', b'\\', bytes.as_slice())
                    && bytes.nth(at) == Some(&b'\\')
                {
                    bytes.next();
                }
            }
            b'[' | b'{' if depth == MAX_DEPTH => return Err(JsonError::TooDeep),
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if values > max_values {
            return Err(JsonError::TooManyValues(max_values));
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_and_count_are_limited_but_not_inside_strings() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse_json(nested(100).as_bytes()).is_ok());
        assert!(matches!(parse_json(nested(101).as_bytes()), Err(JsonError::TooDeep)));
        let zeros = format!("[{}0]", "0,".repeat(MAX_VALUES));
        assert!(matches!(parse_json(zeros.as_bytes()), Err(JsonError::TooManyValues(_))));
        let quoted = Value::from(format!("\\\"{}{zeros}", nested(200)));
        assert_eq!(parse_json(format!("\u{feff}{quoted}").as_bytes()).unwrap(), quoted);
    }

    #[test]
    fn a_string_that_ends_in_a_backslash_does_not_hide_what_follows() {
        let text = format!(r#"["\\", {}"#, "[".repeat(MAX_DEPTH));
        assert!(matches!(parse_json(text.as_bytes()), Err(JsonError::TooDeep)));
    }

    #[test]
    fn malformed_text_is_placed_and_not_quoted() {
        for text in [&b""[..], b"]]", b"{} {}", b"\"secret\\", b"\"secret\xff\"", b"{'secret': 1}"] {
            let message = parse_json(text).unwrap_err().to_string();
            assert!(message.contains("line 1") && !message.contains("secret"), "{message}");
        }
    }
}
