//! Shows an `Option<T>` property as a `T` that may be left out.
//!
//! The host reads `null` for an optional property as absent, so "or null" would only cost tokens
//! and turn each complaint about the value into one about a union.

use schemars::Schema;
use serde_json::{Map, Value, json};

pub(super) fn drop_from_optional_properties(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for (name, property) in properties {
        if let Value::Object(keywords) = property
            && !required.iter().any(|required| required == name)
        {
            drop_null(keywords);
        }
    }
}

fn drop_null(keywords: &mut Map<String, Value>) {
    if keywords.get("default") == Some(&Value::Null) {
        keywords.shift_remove("default");
    }
    drop_choice(keywords, "enum", &Value::Null);
    if let Some([only]) = drop_choice(keywords, "type", &json!("null")) {
        keywords["type"] = only.clone();
    }
    if let Some([Value::Object(only)]) = drop_choice(keywords, "anyOf", &json!({"type": "null"})) {
        let only = only.clone();
        keywords.shift_remove("anyOf");
        // The property's own description says more than that of its type.
        for (keyword, value) in only {
            keywords.entry(keyword).or_insert(value);
        }
    }
}

/// Removes `unwanted` from a keyword's list of several choices, and gives the rest.
fn drop_choice<'a>(
    keywords: &'a mut Map<String, Value>,
    keyword: &str,
    unwanted: &Value,
) -> Option<&'a [Value]> {
    let choices = keywords.get_mut(keyword)?.as_array_mut().filter(|choices| choices.len() > 1)?;
    choices.retain(|choice| choice != unwanted);
    Some(choices)
}
