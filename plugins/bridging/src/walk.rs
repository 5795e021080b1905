//! Ways through a schema that has been repaired, and so has only the keywords listed here.

use serde_json::{Map, Value};

pub(crate) type Object = Map<String, Value>;

/// Every `$ref` of a repaired schema is this and the name of a definition.
pub(crate) const DEFINITIONS: &str = "#/$defs/";

/// The keywords whose schemas apply to the same value as their parent.
pub(crate) const IN_PLACE: [&str; 7] = ["$ref", "allOf", "anyOf", "not", "if", "then", "else"];
/// The keywords whose schemas apply to the fields or items of a value.
pub(crate) const INSIDE: [&str; 7] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "propertyNames",
    "prefixItems",
    "items",
    "contains",
];

/// A schema directly inside another.
pub(crate) struct Child<'a> {
    pub(crate) schema: &'a mut Value,
    pub(crate) is_in_place: bool,
    /// How many levels of JSON lie between it and its parent.
    pub(crate) nesting: usize,
}

/// Leaves out the conditions of `not` and `if`: loosening one would make its parent stricter.
pub(crate) fn children(schema: &mut Value) -> Vec<Child<'_>> {
    let mut found = Vec::new();
    for (keyword, argument) in schema.as_object_mut().into_iter().flatten() {
        let is_in_place = IN_PLACE.contains(&keyword.as_str());
        let child = |schema| Child { schema, is_in_place, nesting: 2 };
        match (keyword.as_str(), argument) {
            ("allOf" | "anyOf" | "prefixItems", Value::Array(schemas)) => {
                found.extend(schemas.iter_mut().map(child));
            }
            ("properties" | "patternProperties", Value::Object(schemas)) => {
                found.extend(schemas.values_mut().map(child));
            }
            ("then" | "else" | "additionalProperties" | "propertyNames" | "items" | "contains", schema) => {
                found.push(Child { schema, is_in_place, nesting: 1 });
            }
            _ => {}
        }
    }
    found
}

/// The name of the definition that `schema` refers to.
pub(crate) fn referred(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix(DEFINITIONS)
}

/// The items of an array, and none of any other value.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether the `type` of `schema` names this one. None if it has no `type`.
pub(crate) fn has_type(schema: &Object, name: &str) -> Option<bool> {
    schema.get("type").map(|types| types == name || list(types).iter().any(|it| it == name))
}

/// Lets an object have unlisted fields. Call it after dropping a part that may have listed some, since the host
/// refuses a field that no schema lists.
pub(crate) fn allow_other_fields(schema: &mut Object) {
    if has_type(schema, "object") != Some(false) {
        schema.entry("additionalProperties").or_insert(true.into());
    }
}

/// How deeply arrays and objects are nested in `value`.
pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
