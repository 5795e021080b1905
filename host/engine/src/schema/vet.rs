//! Refuses schemas whose cost the host cannot bound, or that a model's API would refuse.

use std::collections::HashSet;

use serde_json::Value;
use toolcell_wire::Decimal;

use super::cost::{self, Purpose, StepsLeft};
use super::shape::{children, entries, key_patterns, resolve};

const MAX_DEPTH: usize = 32;
const MAX_SUBSCHEMAS: usize = 2000;
/// The most steps for visiting all the schemas that apply to one value, without looking inside the value.
const MAX_FAN_OUT: u64 = 10_000;

const UNSUPPORTED: [&str; 6] =
    ["$id", "$schema", "$dynamicAnchor", "$dynamicRef", "$recursiveRef", "$vocabulary"];

/// The limits that one plugin's schemas share. Patterns are counted because each may compile to a megabyte.
pub struct Allowance {
    patterns: usize,
    /// The steps left for vetting schemas and checking examples.
    pub(super) steps: StepsLeft,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { patterns: 256, steps: StepsLeft::new(super::MAX_STEPS) }
    }
}

/// Checks the schema's depth and size. This must run first, since it bounds the cost of every other walk.
pub(super) fn vet_size(root: &Value) -> Result<(), String> {
    if depth(root) > MAX_DEPTH {
        return Err(format!("is nested deeper than {MAX_DEPTH} levels"));
    }
    if all_schemas(root).len() > MAX_SUBSCHEMAS {
        return Err(format!("has over {MAX_SUBSCHEMAS} subschemas"));
    }
    if !has_numbers_in_range(root) {
        return Err(
            "has a number that is beyond ±1.8e308, or would take over 1000 digits to write out".into()
        );
    }
    Ok(())
}

pub(super) fn vet(root: &Value, allowance: &mut Allowance) -> Result<(), String> {
    let all = all_schemas(root);
    let addresses: HashSet<*const Value> = all.iter().map(|schema| std::ptr::from_ref(*schema)).collect();
    for schema in &all {
        if let Some(keyword) = UNSUPPORTED.iter().find(|keyword| schema.get(keyword).is_some()) {
            let place = if matches!(*keyword, "$id" | "$schema") { " below its root" } else { "" };
            return Err(format!("uses `{keyword}`{place}, which this host does not support"));
        }
        // A reference into an `enum` or a `default` would reach a schema that was never vetted.
        if let Some(reference) = schema.get("$ref")
            && !resolve(root, reference).is_some_and(|target| addresses.contains(&std::ptr::from_ref(target)))
        {
            return Err(format!(
                "has the `$ref` {reference}; each must point inside the schema, at a subschema, like \"#/$defs/item\" or \"#anchor\""
            ));
        }
        let patterns = key_patterns(schema).count() + usize::from(schema.get("pattern").is_some());
        allowance.patterns =
            allowance.patterns.checked_sub(patterns).ok_or("takes the plugin over 256 patterns")?;
    }
    // Every subschema is checked, with a `$ref` or not, since a union of cheap references multiplies too.
    for schema in &all {
        let mut budget = StepsLeft::new(MAX_FAN_OUT);
        cost::of(Purpose::FanningOut, root, schema, &Value::Null, &mut budget)
            .map_err(|_| "has `$ref`s that loop, or that multiply beyond what can be checked")?;
        let spent = allowance.steps.spend((MAX_FAN_OUT - budget.left()) as usize);
        spent.map_err(|_| "takes the plugin's schemas beyond what can be checked")?;
    }
    for schema in all {
        cost::of_recompiling(root, schema, &mut allowance.steps).map_err(|_| {
            "uses `unevaluatedProperties` or `unevaluatedItems` over more subschemas than can be checked; \
             use `additionalProperties` or `items` where that will do"
        })?;
    }
    Ok(())
}

fn has_numbers_in_range(value: &Value) -> bool {
    value.as_number().is_none_or(|it| Decimal::of(it).is_in_range())
        && children(value).all(has_numbers_in_range)
}

/// `root` and every schema inside it.
pub(super) fn all_schemas(root: &Value) -> Vec<&Value> {
    let (mut all, mut next) = (vec![root], 0);
    while let Some(&schema) = all.get(next) {
        all.extend(subschemas(schema));
        next += 1;
    }
    all
}

pub(super) fn vet_input_root(root: &Value) -> Result<(), String> {
    if root["type"] != "object" {
        return Err("must have \"type\": \"object\" at its root".into());
    }
    let refused = ["oneOf", "anyOf", "allOf", "not", "enum", "$ref"];
    if let Some(keyword) = refused.iter().find(|keyword| root.get(keyword).is_some()) {
        return Err(format!("has `{keyword}` at its root, which model APIs refuse; move it into a property"));
    }
    let is_key = |key: &str| {
        (1..=64).contains(&key.len()) && key.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
    };
    match entries(&root["properties"]).find(|(key, _)| !is_key(key)) {
        Some((key, _)) => {
            Err(format!("has the property `{key:.80}`; a name is 1 to 64 letters, digits, `_`, `.` and `-`"))
        }
        None => Ok(()),
    }
}

fn depth(value: &Value) -> usize {
    usize::from(value.is_array() || value.is_object()) + children(value).map(depth).max().unwrap_or(0)
}

/// The schemas directly inside `schema`.
pub fn subschemas(schema: &Value) -> Vec<&Value> {
    let mut found = Vec::new();
    for (keyword, argument) in entries(schema) {
        match (keyword.as_str(), argument) {
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => found.extend(schemas),
            (
                "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
                | "definitions",
                Value::Object(schemas),
            ) => found.extend(schemas.values()),
            (
                "items"
                | "additionalItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "unevaluatedItems"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else"
                | "contentSchema",
                schema,
            ) => found.push(schema),
            _ => {}
        }
    }
    found
}
