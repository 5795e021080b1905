//! Descriptions.

use serde_json::Value;

use crate::walk::Object;

const ELLIPSIS: &str = "…";

/// Returns `text` in at most `max_bytes`. A text that is cut ends in `…`, after a whole word if one ends near there.
pub fn shorten(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let Some(room) = max_bytes.checked_sub(ELLIPSIS.len()) else { return String::new() };
    let kept = &text[..text.floor_char_boundary(room)];
    let word_end = kept.rfind(char::is_whitespace).filter(|at| kept.len() - at <= (room / 4).min(32));
    let is_whole = text[kept.len()..].starts_with(char::is_whitespace);
    [kept[..word_end.filter(|_| !is_whole).unwrap_or(kept.len())].trim_end(), ELLIPSIS].concat()
}

/// Adds a line to the description of `schema`.
pub(crate) fn describe(schema: &mut Object, line: &str) {
    match schema.get_mut("description") {
        Some(Value::String(text)) if !text.is_empty() => text.extend(["\n", line]),
        _ => drop(schema.insert("description".into(), line.into())),
    }
}
