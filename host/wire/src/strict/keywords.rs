//! Which JSON Schema keywords narrow which types, and which of them each vendor enforces.

use serde_json::Value;

use super::shape::Type;
use super::{Vendor, pattern};

/// Keywords that decide a value's kind. The reader turns each into part of a shape.
const STRUCTURAL: &[&str] = &[
    "type",
    "enum",
    "const",
    "properties",
    "required",
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "items",
];
const CONDITIONAL: &[&str] = &["not", "if", "then", "else"];
const STRING: &[&str] =
    &["format", "pattern", "minLength", "maxLength", "contentEncoding", "contentMediaType"];
const NUMBER: &[&str] =
    &["format", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"];
const ARRAY: &[&str] =
    &["minItems", "maxItems", "uniqueItems", "prefixItems", "contains", "minContains", "maxContains"];
const OBJECT: &[&str] = &[
    "minProperties",
    "maxProperties",
    "propertyNames",
    "dependentRequired",
    "dependentSchemas",
    "dependencies",
];

const SHARED_FORMATS: &[&str] =
    &["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// Whether `keyword` limits values by itself, unlike an annotation or a combinator.
pub(super) fn is_assertion(keyword: &str) -> bool {
    [STRUCTURAL, CONDITIONAL, STRING, NUMBER, ARRAY, OBJECT].iter().any(|group| group.contains(&keyword))
}

pub(super) fn constraints_on(of: Type) -> impl Iterator<Item = &'static str> {
    let (own, conditional): (&[_], &[_]) = match of {
        Type::Object => (OBJECT, CONDITIONAL),
        Type::Array => (ARRAY, CONDITIONAL),
        Type::String => (STRING, CONDITIONAL),
        Type::Number | Type::Integer => (NUMBER, CONDITIONAL),
        Type::Boolean => (&[], CONDITIONAL),
        Type::Null => (&[], &[]),
    };
    own.iter().chain(conditional).copied()
}

/// Whether the vendor's strict subset takes this constraint on a value of type `of`.
pub(super) fn is_supported(vendor: Vendor, of: Type, keyword: &str, value: &Value) -> bool {
    match (vendor, keyword) {
        (_, "format") if of != Type::String => false,
        (Vendor::Anthropic, "format") if value == "uri" => true,
        (_, "format") => value.as_str().is_some_and(|format| SHARED_FORMATS.contains(&format)),
        (_, "pattern") => value.as_str().is_some_and(pattern::is_simple),
        (Vendor::Anthropic, "minItems") => matches!(value.as_u64(), Some(0 | 1)),
        (Vendor::OpenAi, "minItems" | "maxItems") => value.is_u64(),
        (Vendor::OpenAi, "minimum" | "exclusiveMinimum" | "maximum" | "exclusiveMaximum") => {
            value.is_number()
        }
        (Vendor::OpenAi, "multipleOf") => value.as_f64().is_some_and(|step| step > 0.0),
        _ => false,
    }
}
