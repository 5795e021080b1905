//! What is changed in the host's own JSON before the operator's browser gets it.

use serde_json::Value;
use toolcell_engine::escape_json;

/// Indenting can multiply the size of a deeply nested value.
const MAX_INDENTED_BYTES: usize = 64 << 10;

/// Removes each suggested config line that repeats the values in a plugin's table.
pub(super) fn drop_fixes_with_values(entries: Option<&mut Value>) {
    let entries = entries.and_then(Value::as_array_mut).into_iter().flatten();
    for fix in entries.filter_map(|entry| entry.get_mut("fix")) {
        let key = fix.as_str().and_then(|line| line.split_once(" = ")).map(|(key, _)| key);
        if matches!(key, Some("env" | "config" | "secrets")) {
            *fix = Value::Null;
        }
    }
}

/// Turns JSON into its exact text, since JavaScript would round large numbers and reorder keys.
pub(super) fn as_exact_text(value: &mut Value) {
    if !value.is_null() {
        *value = escape_json(value, value.to_string().len() <= MAX_INDENTED_BYTES).into();
    }
}
