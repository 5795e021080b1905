//! Writes JSON byte for byte as `serde_json` does.
//!
//! A history is mostly long strings, and is written again in every round. `serde_json` looks at one byte of a string
//! at a time, and this looks at a block.

use bytes::Bytes;
use serde_json::Value;

const BLOCK_BYTES: usize = 16;

pub(crate) fn to_bytes(value: &Value) -> Bytes {
    let length = length_without_escapes(value);
    let mut out = Vec::with_capacity(length + length / 8);
    write(value, &mut out);
    out.into()
}

pub(crate) fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(true) => out.extend_from_slice(b"true"),
        Value::Bool(false) => out.extend_from_slice(b"false"),
        Value::Number(number) => out.extend_from_slice(number.as_str().as_bytes()),
        Value::String(text) => write_string(text, out),
        Value::Array(items) => {
            out.push(b'[');
            for (at, item) in items.iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                write(item, out);
            }
            out.push(b']');
        }
        Value::Object(object) => {
            out.push(b'{');
            for (at, (key, value)) in object.iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                write_string(key, out);
                out.push(b':');
                write(value, out);
            }
            out.push(b'}');
        }
    }
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    out.push(b'"');
    while let Some(at) = find_escape(rest) {
        out.extend_from_slice(&rest[..at]);
        match rest[at] {
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            b'\t' => out.extend_from_slice(br"\t"),
            b'\x08' => out.extend_from_slice(br"\b"),
            b'\x0c' => out.extend_from_slice(br"\f"),
            control => out.extend_from_slice(format!(r"\u{control:04x}").as_bytes()),
        }
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

fn find_escape(bytes: &[u8]) -> Option<usize> {
    // Neither closure has a branch, so the compiler tests a whole block at once.
    let needs_escape = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    let is_plain =
        |block: &&[u8; BLOCK_BYTES]| !block.iter().fold(false, |any, byte| any | needs_escape(byte));
    let skipped = bytes.as_chunks().0.iter().take_while(is_plain).count() * BLOCK_BYTES;
    bytes[skipped..].iter().position(needs_escape).map(|at| skipped + at)
}

/// It may be a few bytes too long.
fn length_without_escapes(value: &Value) -> usize {
    match value {
        Value::Null | Value::Bool(_) => "false".len(),
        Value::Number(number) => number.as_str().len(),
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(|item| length_without_escapes(item) + 1).sum::<usize>() + 2,
        Value::Object(object) => {
            object.iter().map(|(key, value)| key.len() + length_without_escapes(value) + 4).sum::<usize>() + 2
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_character_anywhere_in_a_block_is_written_as_serde_json_does() {
        for character in ('\0'..='\u{ff}').chain(['\u{2028}', '😀']) {
            for before in 0..=2 * BLOCK_BYTES {
                let text = format!("{}{character}{}{character}", "a".repeat(before), "b".repeat(BLOCK_BYTES));
                let value = json!({&text: text});
                assert_eq!(to_bytes(&value), value.to_string());
            }
        }
    }

    #[test]
    fn keys_keep_their_order_and_numbers_their_digits() {
        let text = r#"{"b":[1.50,-0.0,25000000000000000001,null,true,false,"",[],{}],"a":{"":[[2]]}}"#;
        let value: Value = serde_json::from_str(text).unwrap();
        assert_eq!(to_bytes(&value), text);
        assert!(length_without_escapes(&value) >= text.len());
    }
}
