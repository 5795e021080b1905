//! What is changed in the host's own JSON before the operator's browser gets it.

use serde_json::Value;
use toolcell_engine::{escape_hidden_in, escape_json};

/// Indenting can multiply the size of a deeply nested value.
const MAX_INDENTED_BYTES: usize = 64 << 10;

/// Removes each suggested config line that repeats the values in a plugin's table.
pub(super) fn drop_fixes_with_values(entries: Option<&mut Value>) {
    entries.and_then(Value::as_array_mut).into_iter().flatten().for_each(drop_fix_with_values);
}

fn drop_fix_with_values(entry: &mut Value) {
    let has_values = |line: &str| matches!(line.split_once(" = "), Some(("env" | "config" | "secrets", _)));
    if let Some(fix) =
        entry.get_mut("fix").filter(|fix| fix.as_str().is_some_and(|it| it.lines().any(has_values)))
    {
        *fix = Value::Null;
    }
}

/// Drops a receipt's lines with values, and shows its hidden characters as escapes.
pub(super) fn prepare_receipt(receipt: &mut Value) {
    for list in ["refusals", "holds"] {
        drop_fixes_with_values(receipt.get_mut(list));
    }
    escape_hidden_in(receipt);
}

/// Does the same for the `flow` of an approval.
pub(super) fn prepare_flow(flow: &mut Value) {
    drop_fix_with_values(flow);
    escape_hidden_in(flow);
}

/// Shows the hidden characters in the user's name and the conversation's id as escapes. A client chose both.
pub(super) fn reveal_names(record: &mut Value) {
    for name in ["user", "conversation"] {
        escape_hidden_in(&mut record[name]);
    }
}

/// Turns JSON into its exact text, since JavaScript would round large numbers and reorder keys.
pub(super) fn as_exact_text(value: &mut Value) {
    if !value.is_null() {
        *value = escape_json(value, value.to_string().len() <= MAX_INDENTED_BYTES).into();
    }
}
