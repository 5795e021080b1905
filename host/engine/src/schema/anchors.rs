//! Rewrites each `$ref` to an `$anchor` as a JSON pointer, the one kind that the host and the model APIs follow.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::shape::{entries, list};
use super::vet::all_schemas;

const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'$').remove(b'_').remove(b'-').remove(b'.').remove(b'~').remove(b'/');

/// Rewrites the references in `root`. The error completes the sentence "its input schema …".
pub(super) fn replace_with_pointers(root: &mut Value) -> Result<(), String> {
    let schemas = all_schemas(root);
    if !schemas.iter().any(|schema| schema.get("$anchor").is_some()) {
        return Ok(());
    }
    let mut pointers: HashMap<*const Value, String> =
        schemas.iter().map(|schema| (std::ptr::from_ref(*schema), String::new())).collect();
    locate(root, &mut String::new(), &mut pointers);
    let (mut anchors, mut references) = (HashMap::new(), Vec::new());
    for schema in schemas {
        let pointer = &pointers[&std::ptr::from_ref(schema)];
        if let Some(name) = schema["$anchor"].as_str()
            && anchors
                .insert(format!("#{name}"), format!("#{}", utf8_percent_encode(pointer, ENCODED)))
                .is_some()
        {
            return Err(format!("has the `$anchor` `{name:.80}` twice"));
        }
        if schema["$ref"].is_string() {
            references.push(format!("{pointer}/$ref"));
        }
    }
    let mut written = 0;
    for pointer in references {
        if let Some(Value::String(reference)) = root.pointer_mut(&pointer)
            && let Some(target) = anchors.get(reference)
        {
            written += target.len();
            if written > super::MAX_SCHEMA_BYTES {
                return Err("is over 64 KiB once its `$ref`s to anchors are written as paths".into());
            }
            reference.clone_from(target);
        }
    }
    Ok(())
}

/// Fills in the pointer of each value in `pointers` that has an anchor or a reference.
fn locate(value: &Value, pointer: &mut String, pointers: &mut HashMap<*const Value, String>) {
    if let Some(found) = pointers.get_mut(&std::ptr::from_ref(value))
        && (value.get("$anchor").is_some() || value.get("$ref").is_some())
    {
        found.clone_from(pointer);
    }
    let fields = entries(value).map(|(key, field)| (key.replace('~', "~0").replace('/', "~1"), field));
    let items = list(value).iter().enumerate().map(|(at, item)| (at.to_string(), item));
    for (step, part) in fields.chain(items) {
        let length = pointer.len();
        pointer.extend(["/", &step]);
        locate(part, pointer, pointers);
        pointer.truncate(length);
    }
}
