//! What a schema says about one value, seen through its references and unions.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolcell_wire::Decimal;

/// The target of a `$ref` that is a JSON pointer into `root`.
pub(super) fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(reference.as_str()?.strip_prefix('#')?).decode_utf8().ok()?)
}

/// The items of an array, and none of any other value.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The fields of an object, and none of any other value.
pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The values directly inside an object or an array.
pub(super) fn children(value: &Value) -> impl Iterator<Item = &Value> {
    entries(value).map(|(_, field)| field).chain(list(value))
}

/// The patterns in the `patternProperties` of `schema`.
pub(super) fn key_patterns(schema: &Value) -> impl Iterator<Item = &str> {
    entries(&schema["patternProperties"]).map(|(pattern, _)| pattern.as_str())
}

pub(super) fn requires(schema: &Value, key: &str) -> bool {
    list(&schema["required"]).iter().any(|name| name == key)
}

/// The subschema of `schema` for the field `key`. None if there is none, or if that depends on a pattern.
pub(super) fn field_schema<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let other = || schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none());
    schema["properties"].get(key).or_else(other)
}

/// The subschema of `schema` for the item at `index`.
pub(super) fn item_schema(schema: &Value, index: usize) -> Option<&Value> {
    schema["prefixItems"].get(index).or(schema.get("items"))
}

/// The names in the `properties` of `schemas`, each once.
pub(super) fn field_names<'a>(schemas: impl Iterator<Item = &'a Value>) -> Vec<&'a str> {
    let names = schemas.flat_map(|schema| entries(&schema["properties"]));
    let mut seen = std::collections::HashSet::new();
    names.map(|(name, _)| name.as_str()).filter(|name| seen.insert(*name)).collect()
}

/// Adds `schema` and every schema that may apply to the same value. Vetting has bounded their number.
pub(super) fn expand<'a>(root: &'a Value, schema: &'a Value, found: &mut Vec<&'a Value>) {
    found.push(schema);
    for (keyword, argument) in entries(schema) {
        match (keyword.as_str(), argument) {
            ("$ref", _) => resolve(root, argument).into_iter().for_each(|target| expand(root, target, found)),
            ("allOf" | "anyOf" | "oneOf", Value::Array(members)) => {
                members.iter().for_each(|member| expand(root, member, found));
            }
            _ => {}
        }
    }
}

/// A set of JSON types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Types(u8);

/// Each type's name, its noun and its bits. A number is an integer or a fraction.
const TYPES: [(&str, &str, u8); 7] = [
    ("string", "a string", 1),
    ("number", "a number", 2 | 4),
    ("integer", "an integer", 2),
    ("boolean", "a boolean", 8),
    ("array", "an array", 16),
    ("object", "an object", 32),
    ("null", "null", 64),
];

impl Types {
    pub(super) const NONE: Self = Self(0);
    const ANY: Self = Self(127);
    const FRACTION: Self = Self(4);

    pub(super) fn named(name: &str) -> Self {
        TYPES.iter().find(|(known, ..)| *known == name).map_or(Self::NONE, |(.., bits)| Self(*bits))
    }

    /// The type of `value`. `5.0` counts as a fraction here, as it does for a guest that reads an integer.
    pub(super) fn of(value: &Value) -> Self {
        Self::named(match value {
            Value::Number(number) if !Decimal::of(number).is_written_as_integer() => return Self::FRACTION,
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Bool(_) => "boolean",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
            Value::Null => "null",
        })
    }

    /// The types that a value may have under `schema`.
    pub(super) fn allowed(root: &Value, schema: &Value) -> Self {
        let mut allowed = if *schema == false { Self::NONE } else { Self::ANY };
        for (keyword, argument) in entries(schema) {
            allowed.0 &= match (keyword.as_str(), argument) {
                ("type", Value::String(name)) => Self::named(name),
                ("type", Value::Array(names)) => {
                    Self::union(names.iter().filter_map(Value::as_str).map(Self::named))
                }
                ("const", value) => Self::of(value),
                ("enum", Value::Array(values)) => Self::union(values.iter().map(Self::of)),
                ("$ref", _) => {
                    resolve(root, argument).map_or(Self::ANY, |target| Self::allowed(root, target))
                }
                ("anyOf" | "oneOf", Value::Array(members)) => {
                    Self::union(members.iter().map(|member| Self::allowed(root, member)))
                }
                ("allOf", Value::Array(members)) => Self(
                    members.iter().fold(Self::ANY.0, |bits, member| bits & Self::allowed(root, member).0),
                ),
                _ => continue,
            }
            .0;
        }
        allowed
    }

    pub(super) fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        Self(sets.into_iter().fold(0, |bits, set| bits | set.0))
    }

    pub(super) fn admits(self, value: &Value) -> bool {
        self.0 & Self::of(value).0 != 0
    }

    /// Names the types in words, such as "a string or an array".
    pub(super) fn describe(self) -> String {
        if self == Self::ANY || self == Self::NONE {
            return "a value".to_owned();
        }
        let (mut left, mut nouns) = (self.0, Vec::new());
        for (_, noun, bits) in TYPES {
            if left & bits == bits || (bits & left & Self::FRACTION.0) != 0 {
                nouns.push(noun);
                left &= !bits;
            }
        }
        nouns.join(" or ")
    }
}
