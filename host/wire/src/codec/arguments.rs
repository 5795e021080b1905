//! Turns a call's arguments into a JSON object. Nothing is repaired: a guess could run half a command.

use serde_json::{Map, Value};

use crate::json::Tree;
use crate::{Call, JsonError, parse_exact};

impl Call {
    /// Like [`Call::new`], with an input that is still JSON text.
    pub fn from_json(name: &str, input: String) -> Self {
        Self { input: from_encoded(input.into()), ..Self::new(name, Value::Null) }
    }
}

/// Reads arguments that arrive as JSON.
pub(super) fn from_value(input: Value) -> Result<Value, String> {
    match &input {
        Value::Null => Ok(Map::new().into()),
        Value::String(text) if let Err(error @ JsonError::Unclear(_)) = parse_exact(text.as_bytes()) => {
            Err(unreadable(&error))
        }
        _ => require_object(input),
    }
}

/// Reads arguments that should arrive as a string of JSON. Some compatible servers send the object itself.
pub(super) fn from_encoded(arguments: Value) -> Result<Value, String> {
    match arguments {
        Value::String(text) if text.trim().is_empty() => Ok(Map::new().into()),
        Value::String(text) => require_object(parse_exact(text.as_bytes()).map_err(|it| unreadable(&it))?),
        other => from_value(other),
    }
}

/// Refuses the input of a custom tool, which is free text by definition.
pub(super) fn free_text() -> Result<Value, String> {
    Err("This call has free text as its input. Call a function tool with a JSON object instead.".to_owned())
}

fn unreadable(error: &JsonError) -> String {
    format!(
        "The arguments could not be read as JSON: {error}. Call the tool again with one complete JSON object."
    )
}

fn require_object(input: Value) -> Result<Value, String> {
    if input.is_object() {
        return Ok(input);
    }
    Err(format!(
        "The arguments must be a JSON object, not {}. Call the tool again with an object keyed by parameter name.",
        Tree::from(input).kind()
    ))
}
