//! Writes an [`InputShape`] as a schema in one vendor's strict subset.

use serde_json::{Map, Value, json};

use super::shape::{Field, InputShape, Requirement, ShapeNode, Type, ValueKind, Variant};
use super::{Vendor, keywords};

pub(super) fn schema(shape: &InputShape, vendor: Vendor) -> Value {
    let mut schema = node(&shape.roots[0], vendor);
    for (index, definition) in shape.roots.iter().enumerate().skip(1) {
        schema["$defs"][definition_name(index)] = node(definition, vendor);
    }
    schema
}

/// Names a definition by its index. The author's own names may clash, or need escaping in a `$ref`.
pub(super) fn definition_name(index: usize) -> String {
    format!("Recursive{index}")
}

/// A schema whose description is still being collected.
struct OpenSchema {
    schema: Value,
    lines: Vec<String>,
}

impl OpenSchema {
    fn finish(mut self) -> Value {
        if !self.lines.is_empty() {
            self.annotate("description", self.lines.join("\n").into());
        }
        self.schema
    }

    fn annotate(&mut self, keyword: &str, value: Value) {
        // OpenAI refuses any keyword beside `$ref`.
        if self.schema.get("$ref").is_some() {
            self.schema = json!({"anyOf": [self.schema.take()]});
        }
        self.schema[keyword] = value;
    }
}

fn node(node: &ShapeNode, vendor: Vendor) -> Value {
    let mut draft = alternatives(node, vendor);
    draft.lines.splice(..0, node.description.iter().cloned());
    if let Some(title) = &node.title {
        draft.annotate("title", title.as_str().into());
    }
    match &node.default {
        None | Some(Value::Null) => {}
        Some(default) if vendor == Vendor::Anthropic && is_plain_value_of(node, default) => {
            draft.annotate("default", default.clone());
        }
        Some(default) => draft.lines.push(format!("default: {default}")),
    }
    draft.finish()
}

/// Whether `value` is a scalar that `node` allows, and so is safe to write as its `default`.
///
/// Nothing else validates a default, and an object may no longer match once its fields are settled.
fn is_plain_value_of(node: &ShapeNode, value: &Value) -> bool {
    node.variants.iter().any(|variant| match &variant.kind {
        ValueKind::Scalar(of) => of.admits(value),
        ValueKind::Enum(_, values) => values.contains(value),
        _ => false,
    })
}

fn alternatives(node: &ShapeNode, vendor: Vendor) -> OpenSchema {
    let any_of =
        |branches: Vec<Value>| Value::Object(Map::from_iter([("anyOf".to_owned(), branches.into())]));
    match node.variants.as_slice() {
        [only] => variant(only, vendor),
        [only, null] | [null, only] if null.is_null() => {
            let mut draft = variant(only, vendor);
            match &only.kind {
                // This is the form that OpenAI documents for an optional field.
                ValueKind::Scalar(of) | ValueKind::Enum(of, _) if vendor == Vendor::OpenAi => {
                    draft.schema["type"] = json!([of.name(), "null"]);
                    if let Some(Value::Array(values)) = draft.schema.get_mut("enum") {
                        values.push(Value::Null);
                    }
                }
                _ => draft.schema = any_of(vec![draft.schema, json!({"type": "null"})]),
            }
            draft
        }
        several => {
            let branches = several.iter().map(|one| variant(one, vendor).finish());
            OpenSchema { schema: any_of(branches.collect()), lines: Vec::new() }
        }
    }
}

fn variant(variant: &Variant, vendor: Vendor) -> OpenSchema {
    let typed = |of: Type| json!({"type": of.name()});
    let (of, mut schema) = match &variant.kind {
        ValueKind::Scalar(of) => (Some(*of), typed(*of)),
        ValueKind::Enum(of, values) => (None, json!({"type": of.name(), "enum": values})),
        ValueKind::Array(items) => {
            let mut schema = typed(Type::Array);
            schema["items"] = node(items, vendor);
            (Some(Type::Array), schema)
        }
        ValueKind::Object(fields) => (Some(Type::Object), object(fields, vendor)),
        ValueKind::Recursion(0) => (None, json!({"$ref": "#"})),
        ValueKind::Recursion(index) => {
            (None, json!({"$ref": format!("#/$defs/{}", definition_name(*index))}))
        }
    };
    let mut described = Vec::new();
    for (keyword, value) in &variant.constraints {
        // Merging can bring the same keyword twice, and only one can be written.
        if schema.get(keyword).is_none()
            && of.is_some_and(|of| keywords::is_supported(vendor, of, keyword, value))
        {
            schema[keyword] = value.clone();
        } else {
            described.push(match value {
                Value::String(text) => format!("{keyword}: {text}"),
                _ => format!("{keyword}: {value}"),
            });
        }
    }
    let mut lines = variant.description.clone();
    if !described.is_empty() {
        lines.push(format!("({})", described.join(", ")));
    }
    OpenSchema { schema, lines }
}

fn object(fields: &[Field], vendor: Vendor) -> Value {
    let required = fields.iter().filter(|field| field.requirement != Requirement::Optional);
    let mut schema = json!({"type": "object"});
    schema["properties"] =
        fields.iter().map(|field| (field.name.clone(), node(&field.node, vendor))).collect();
    schema["required"] = required.map(|field| field.name.clone()).collect();
    schema["additionalProperties"] = false.into();
    schema
}
