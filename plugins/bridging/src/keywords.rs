//! The keywords that hold no schema: which are kept, and how their older forms read.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::text::shorten;
use crate::walk::{IN_PLACE, Object, depth, has_type, list};

const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "array", "object", "null"];
/// The deepest JSON that is kept in an `enum`, a `default` and the like.
const MAX_VALUE_DEPTH: usize = 6;
const MAX_DESCRIPTION_BYTES: usize = 8 << 10;

/// The keywords that describe a value without limiting it.
pub(crate) const ANNOTATIONS: [&str; 7] =
    ["title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"];

/// The argument to keep for `keyword`. None if the keyword is unknown or the argument is not valid.
pub(crate) fn valid(keyword: &str, argument: &Value) -> Option<Value> {
    let is_valid = match keyword {
        "type" => return types(argument),
        "required" => return names(list(argument).iter().filter_map(Value::as_str)),
        "title" | "description" => return Some(shorten(argument.as_str()?, MAX_DESCRIPTION_BYTES).into()),
        "pattern" | "contentEncoding" | "contentMediaType" => argument.is_string(),
        "deprecated" | "readOnly" | "writeOnly" | "uniqueItems" => argument == true,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => argument.as_f64().is_some(),
        "multipleOf" => argument.as_f64().is_some_and(|number| number > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            argument.is_u64()
        }
        "enum" | "examples" => !list(argument).is_empty() && depth(argument) <= MAX_VALUE_DEPTH,
        "const" | "default" => depth(argument) <= MAX_VALUE_DEPTH,
        _ => false,
    };
    is_valid.then(|| argument.clone())
}

/// An array of `names`, each once. None if there are none.
pub(crate) fn names<'a>(names: impl Iterator<Item = &'a str>) -> Option<Value> {
    let mut seen = HashSet::new();
    let names: Vec<_> = names.filter(|name| seen.insert(*name)).collect();
    (!names.is_empty()).then(|| names.into())
}

/// None if any name is unknown, since it could stand for any type.
fn types(argument: &Value) -> Option<Value> {
    let given = if argument.is_array() { list(argument) } else { std::slice::from_ref(argument) };
    let known = |name: &Value| {
        // An unquoted `null` in YAML is the value, not its name.
        let name = if name.is_null() && argument.is_array() { "null" } else { name.as_str()? };
        TYPES.into_iter().find(|known| known.eq_ignore_ascii_case(name))
    };
    one_or_many(given.iter().map(known).collect::<Option<Vec<_>>>()?)
}

fn one_or_many(types: Vec<&str>) -> Option<Value> {
    names(types.into_iter()).map(|types| if let [only] = list(&types) { only.clone() } else { types })
}

/// The types of the values that `enum` or `const` allow.
pub(crate) fn types_of_options(schema: &Object) -> Option<Value> {
    let options = schema.get("const").map(std::slice::from_ref).or(schema.get("enum").map(list))?;
    one_or_many(options.iter().map(type_of).collect())
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::String(_) => "string",
        Value::Number(number) if number.is_i64() || number.is_u64() => "integer",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
        Value::Null => "null",
    }
}

/// Mends an `enum` that its `type` rules out, as unquoted YAML and converted Swagger documents have.
pub(crate) fn fit_options_to_type(schema: &mut Object) {
    let Some(mut options) = schema.get("enum").map(|options| list(options).to_vec()) else { return };
    let fits = |option: &Value| {
        has_type(schema, type_of(option)) != Some(false)
            || option.is_number() && ["number", "integer"].iter().any(|it| has_type(schema, it) == Some(true))
    };
    for option in options.iter_mut().filter(|it| !fits(it) && (it.is_number() || it.is_boolean())) {
        if has_type(schema, "string") == Some(true) {
            *option = option.to_string().into();
        }
    }
    if options.iter().any(fits) {
        schema.insert("enum".into(), options.into());
    } else {
        schema.shift_remove("enum");
    }
}

/// Reads draft 4's `exclusiveMinimum: true` and `exclusiveMaximum: true`.
pub(crate) fn move_exclusive_bounds(original: &Value, schema: &mut Object) {
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if original[exclusive] == true
            && let Some(bound) = schema.shift_remove(inclusive)
        {
            schema.insert(exclusive.into(), bound);
        }
    }
}

/// Makes `schema` accept null, as OpenAPI 3.0's `nullable` asks.
pub(crate) fn allow_null(mut schema: Object) -> Object {
    if IN_PLACE.iter().chain(&["const"]).any(|keyword| schema.contains_key(*keyword)) {
        let mut outer: Object = ANNOTATIONS.iter().filter_map(|it| schema.shift_remove_entry(*it)).collect();
        let is_only_a_union = schema.len() == 1 && schema.contains_key("anyOf");
        let mut members = if is_only_a_union { list(&schema["anyOf"]).to_vec() } else { vec![schema.into()] };
        members.push(json!({"type": "null"}));
        outer.insert("anyOf".into(), members.into());
        return outer;
    }
    for (keyword, added) in [("type", json!("null")), ("enum", Value::Null)] {
        match schema.get_mut(keyword) {
            Some(Value::Array(options)) if !options.contains(&added) => options.push(added),
            Some(name @ Value::String(_)) if *name != added => *name = json!([name.take(), added]),
            _ => {}
        }
    }
    schema
}

/// Whether `condition` can be kept exactly as it is. A `not` or an `if` cannot be loosened.
pub(crate) fn is_plain_condition(condition: &Value) -> bool {
    let is_exact = |keyword: &str, argument: &Value| {
        matches!(keyword, "type" | "const" | "enum" | "required" | "minimum" | "maximum" | "description")
            && valid(keyword, argument).as_ref() == Some(argument)
    };
    let is_flat =
        |schema: &Value| schema.as_object().is_some_and(|it| it.iter().all(|(k, v)| is_exact(k, v)));
    let is_plain = |(keyword, argument): (&String, &Value)| match argument {
        Value::Object(fields) if keyword == "properties" => fields.len() <= 8 && fields.values().all(is_flat),
        _ => is_exact(keyword, argument),
    };
    condition.as_object().is_some_and(|keywords| keywords.iter().all(is_plain))
}
