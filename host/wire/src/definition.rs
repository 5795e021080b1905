//! A tool's definition, before it takes any API's shape.

use serde_json::Value;

/// A tool as a model is told about it.
#[derive(Clone, Copy, Debug)]
pub struct Definition<'a> {
    /// The name that the model calls.
    pub name: &'a str,
    /// What the tool does, and when to use it.
    pub description: &'a str,
    /// A JSON Schema with an object at its root.
    pub input_schema: &'a Value,
    /// Inputs that satisfy `input_schema`.
    pub input_examples: &'a [Value],
}
