//! JSON Schemas from Rust types, in a form that suits models.

pub(crate) mod doc_text;
mod nulls;
pub(crate) mod rounding;
mod tidy;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value};

/// The schema of what a model sends.
pub fn input_schema<T: JsonSchema>() -> String {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12());
    RecursiveTransform(nulls::drop_from_optional_properties).transform(&mut schema);
    // Some APIs refuse an object schema without `properties`, as a tool with no arguments would have.
    schema.ensure_object().entry("properties").or_insert(Value::Object(Map::new()));
    schema.to_value().to_string()
}

/// The schema of the caller's parameters. It refuses unknown keys, since a misspelt limit would otherwise be
/// ignored.
pub(crate) fn parameters_schema<T: JsonSchema>() -> String {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12());
    let root = schema.ensure_object();
    if root.contains_key("properties")
        && !["allOf", "anyOf", "oneOf"].iter().any(|key| root.contains_key(*key))
    {
        root.entry("additionalProperties").or_insert(false.into());
    }
    schema.to_value().to_string()
}

pub(crate) fn output_schema<T: JsonSchema>() -> String {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize()).to_value().to_string()
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    RecursiveTransform(tidy::tidy).transform(&mut schema);
    schema
}
