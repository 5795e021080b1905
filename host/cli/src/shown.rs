//! Stored text as a terminal shows it. A client, a model or a plugin wrote it, so none of it may start a line of its
//! own, move the cursor or hide a character.

use serde_json::Value;
use toolcell_engine::{escape_hidden, escape_json};

/// A name, an id, a path or a URL. Unless it is one plain word, it is shown as a JSON string, which is exact.
pub(crate) fn word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"');
    if is_plain { text.to_owned() } else { escape_json(&text.into(), false) }
}

/// A sentence or a config line, with its spaces as they are.
pub(crate) fn line(text: &str) -> String {
    escape_hidden(text).replace('\r', "\\r").replace('\n', "\\n").replace('\t', "\\t")
}

pub(crate) fn caller(name: &str) -> &str {
    if name.is_empty() { "(local)" } else { name }
}

/// The text of a string, or nothing.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What raised a mark, from the JSON that is stored with it.
pub(crate) fn cause(cause: &Value) -> String {
    let listed = |show: fn(&str) -> String| {
        items(&cause["reads"]).iter().map(|read| show(text(read))).collect::<Vec<_>>().join(", ")
    };
    let call =
        cause["tool"].as_str().map(|tool| format!("{} ({})", word(tool), word(text(&cause["call_id"]))));
    match (call, items(&cause["reads"]).is_empty()) {
        (Some(call), true) => format!("the result of {call}"),
        (Some(call), false) => format!("{call} read {}", listed(word)),
        (None, true) => "its cause is no longer kept".to_owned(),
        // A door raised the mark, and says why in its own words.
        (None, false) => listed(line),
    }
}

/// The config line that would let something pass, and where it goes: in the table that `entry` names, or else in `table`.
pub(crate) fn fix(entry: &Value, table: &str) -> Option<String> {
    let table = line(entry["fix_table"].as_str().unwrap_or(table));
    entry["fix"].as_str().map(|fix| format!("in [{table}]: {}", line(fix)))
}
