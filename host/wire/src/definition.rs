//! A tool's definition, before it takes any API's shape.

use serde_json::{Map, Value, json};

use crate::text::is_blank;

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

impl Definition<'_> {
    /// The definition as tool search shows it to a model of any API.
    pub fn to_json(&self) -> Value {
        let mut shown = json!({"name": self.name});
        if !is_blank(self.description) {
            shown["description"] = self.description.into();
        }
        shown["input_schema"] = self.whole_schema();
        if !self.input_examples.is_empty() {
            shown["input_examples"] = self.input_examples.into();
        }
        shown
    }

    /// The input schema with the keywords that every API requires at its root.
    pub(crate) fn whole_schema(&self) -> Value {
        let mut schema = self.input_schema.as_object().cloned().unwrap_or_default();
        schema.shift_remove("$schema");
        schema.entry("type").or_insert_with(|| "object".into());
        schema.entry("properties").or_insert_with(|| Map::new().into());
        schema.into()
    }
}
