//! Turns a call's arguments into a JSON object. Nothing is repaired: a guess could run half a command.

use serde_json::{Map, Value};

use super::located::kind_of;

/// Arguments that arrive as JSON.
pub(super) fn from_value(input: Value) -> Result<Value, String> {
    if input.is_null() { Ok(Map::new().into()) } else { require_object(input) }
}

/// Arguments that should arrive as a string of JSON. Some compatible servers send the object itself.
pub(super) fn from_encoded(arguments: Value) -> Result<Value, String> {
    match arguments {
        Value::String(text) if text.trim().is_empty() => Ok(Map::new().into()),
        Value::String(text) => match crate::parse_json(text.as_bytes()) {
            Ok(input) => require_object(input),
            Err(error) => Err(format!(
                "The arguments could not be read as JSON: {error}. Call the tool again with one complete JSON object."
            )),
        },
        other => from_value(other),
    }
}

/// The input of a custom tool, which is free text by definition.
pub(super) fn free_text() -> Result<Value, String> {
    Err("This call has free text as its input. Call a function tool with a JSON object instead.".to_owned())
}

fn require_object(input: Value) -> Result<Value, String> {
    if input.is_object() {
        return Ok(input);
    }
    Err(format!(
        "The arguments must be a JSON object, not {}. Call the tool again with an object keyed by parameter name.",
        kind_of(&input)
    ))
}
