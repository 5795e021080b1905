//! An upper bound on the work of validating, found before the validator runs.
//!
//! The validator cannot be interrupted, and a small schema can make it take exponential time.
//! This walk takes every branch that the validator might, and gives up when its budget is spent.

use serde_json::Value;

use super::comparing::{self, long_number_steps};
use super::shape::{expand, list, resolve};
use super::vet::subschemas;

/// The validator recurses as deep as this walk does.
pub(super) const MAX_DEPTH: usize = 320;
/// For each JSON value of a schema that is compiled a second time, and so held twice.
const RECOMPILING_STEPS: usize = 100;

#[derive(Debug)]
pub(super) struct TooCostly;

pub(super) struct Budget(u64);

impl Budget {
    pub(super) fn new(steps: u64) -> Self {
        Self(steps)
    }

    pub(super) fn left(&self) -> u64 {
        self.0
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), TooCostly> {
        self.0 = self.0.checked_sub(steps as u64).ok_or(TooCostly)?;
        Ok(())
    }

    /// Spends what it takes to compare, hash or copy `value`.
    fn spend_on(&mut self, value: &Value) -> Result<(), TooCostly> {
        self.spend(1)?;
        match value {
            Value::String(text) => self.spend(text.len() / 16),
            Value::Number(number) => self.spend(long_number_steps(number)),
            Value::Array(items) => items.iter().try_for_each(|item| self.spend_on(item)),
            Value::Object(fields) => fields
                .iter()
                .try_for_each(|(key, value)| self.spend(1 + key.len() / 16).and(self.spend_on(value))),
            _ => Ok(()),
        }
    }
}

pub(super) fn of_validating(root: &Value, value: &Value, budget: &mut Budget) -> Result<(), TooCostly> {
    Walk { root, budget, purpose: Purpose::Validating }.visit(root, value, 0, 0)
}

pub(super) fn of_explaining(root: &Value, value: &Value, budget: &mut Budget) -> Result<(), TooCostly> {
    Walk { root, budget, purpose: Purpose::Explaining }.visit(root, value, 0, 0)
}

/// Counts the schemas that apply to one value in place.
pub(super) fn of_fanning_out(root: &Value, schema: &Value, budget: &mut Budget) -> Result<(), TooCostly> {
    Walk { root, budget, purpose: Purpose::FanningOut }.visit(schema, &Value::Null, 0, 0)
}

/// Spends what it takes to find the types and the options that `schema` allows.
pub(super) fn of_reading_types(root: &Value, schema: &Value, budget: &mut Budget) -> Result<(), TooCostly> {
    let mut shapes = Vec::new();
    expand(root, schema, &mut shapes);
    budget.spend(shapes.iter().map(|shape| 2 + list(&shape["enum"]).len()).sum())
}

/// For `unevaluatedProperties` and `unevaluatedItems`, the validator compiles what applies beside them again.
/// Nested, that multiplies.
pub(super) fn of_recompiling(root: &Value, schema: &Value, budget: &mut Budget) -> Result<(), TooCostly> {
    Recompiling { root, budget, followed: Vec::new() }.tracking(schema, 0)
}

struct Recompiling<'a> {
    root: &'a Value,
    budget: &'a mut Budget,
    /// The targets of the references that led here. The validator shares those that it meets again.
    followed: Vec<&'a Value>,
}

impl<'a> Recompiling<'a> {
    fn tracking(&mut self, schema: &'a Value, depth: usize) -> Result<(), TooCostly> {
        let keywords = ["unevaluatedProperties", "unevaluatedItems"].into_iter();
        keywords.filter(|keyword| schema.get(keyword).is_some()).try_for_each(|_| self.beside(schema, depth))
    }

    fn beside(&mut self, schema: &'a Value, depth: usize) -> Result<(), TooCostly> {
        if depth > MAX_DEPTH {
            return Err(TooCostly);
        }
        let names = schema["properties"].as_object().map_or(0, |names| names.len());
        self.budget.spend(RECOMPILING_STEPS * (1 + names))?;
        let of_rest = ["additionalProperties", "unevaluatedProperties", "unevaluatedItems", "contains"];
        for part in of_rest.iter().filter_map(|keyword| schema.get(keyword)).chain(in_place(schema)) {
            self.whole(part, depth + 1)?;
        }
        in_place(schema).try_for_each(|part| self.beside(part, depth + 1))?;
        if let Some(target) = resolve(self.root, &schema["$ref"])
            && !self.followed.iter().any(|followed| std::ptr::eq(*followed, target))
        {
            self.followed.push(target);
            self.whole(target, depth + 1)?;
            self.beside(target, depth + 1)?;
            self.followed.pop();
        }
        Ok(())
    }

    fn whole(&mut self, schema: &'a Value, depth: usize) -> Result<(), TooCostly> {
        self.budget.spend(RECOMPILING_STEPS)?;
        for keyword in ["enum", "const", "required", "dependentRequired"] {
            let before = self.budget.left();
            schema.get(keyword).into_iter().try_for_each(|argument| self.budget.spend_on(argument))?;
            self.budget.spend((before - self.budget.left()) as usize * RECOMPILING_STEPS)?;
        }
        self.tracking(schema, depth)?;
        subschemas(schema).into_iter().try_for_each(|part| self.whole(part, depth + 1))
    }
}

/// The schemas inside `schema` that apply to the same value, and so can evaluate its fields and items.
fn in_place(schema: &Value) -> impl Iterator<Item = &Value> {
    let members = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list(&schema[keyword]));
    let branches = ["if", "then", "else"].into_iter().filter_map(|keyword| schema.get(keyword));
    let dependent =
        ["dependentSchemas", "dependencies"].into_iter().filter_map(|keyword| schema[keyword].as_object());
    members.chain(branches).chain(dependent.flat_map(|schemas| schemas.values()))
}

#[derive(PartialEq)]
enum Purpose {
    Validating,
    Explaining,
    FanningOut,
}

struct Walk<'a> {
    root: &'a Value,
    budget: &'a mut Budget,
    purpose: Purpose,
}

impl Walk<'_> {
    fn visit(&mut self, schema: &Value, value: &Value, depth: usize, unions: usize) -> Result<(), TooCostly> {
        if depth > MAX_DEPTH {
            return Err(TooCostly);
        }
        let keywords = schema.as_object().map_or(0, |keywords| keywords.len());
        self.budget.spend(1 + keywords)?;
        if let Value::Number(number) = value {
            self.budget.spend(long_number_steps(number).saturating_mul(keywords))?;
        }
        if self.purpose == Purpose::Explaining {
            // Each keyword may fail, and an error inside a union holds its own copy of the value.
            let required = schema["required"].as_array().map_or(0, Vec::len);
            self.budget.spend(32 * (1 + keywords + required))?;
            for _ in 0..usize::from(unions > 0) * (1 + keywords + required) {
                self.budget.spend_on(value)?;
            }
        }
        for (keyword, argument) in schema.as_object().into_iter().flatten() {
            let unions = unions + usize::from(matches!(keyword.as_str(), "anyOf" | "oneOf"));
            self.visit_keyword(schema, keyword, argument, value, (depth + 1, unions))?;
        }
        Ok(())
    }

    fn visit_keyword(
        &mut self,
        schema: &Value,
        keyword: &str,
        argument: &Value,
        value: &Value,
        (depth, unions): (usize, usize),
    ) -> Result<(), TooCostly> {
        let root = self.root;
        let mut visit = |schema: &Value, value: &Value| self.visit(schema, value, depth, unions);
        match (keyword, argument, value) {
            ("$ref", ..) => visit(resolve(root, argument).ok_or(TooCostly)?, value),
            ("not" | "if" | "then" | "else", ..) => visit(argument, value),
            ("allOf" | "anyOf" | "oneOf", Value::Array(schemas), _) => {
                schemas.iter().try_for_each(|schema| visit(schema, value))
            }
            ("dependentSchemas" | "dependencies", Value::Object(schemas), _) => {
                schemas.values().try_for_each(|schema| visit(schema, value))
            }
            ("properties", Value::Object(schemas), Value::Object(fields)) => {
                fields
                    .iter()
                    .try_for_each(|(key, field)| visit(schemas.get(key).unwrap_or(&Value::Null), field))?;
                self.budget.spend(schemas.len())
            }
            ("additionalProperties", _, Value::Object(fields)) => {
                let is_additional = |key: &&String| schema["properties"].get(key).is_none();
                fields.keys().filter(is_additional).try_for_each(|key| visit(argument, &fields[key]))
            }
            ("patternProperties", Value::Object(schemas), Value::Object(fields)) => {
                for (pattern, schema) in schemas {
                    for (key, field) in fields {
                        self.budget.spend(matching_steps(pattern, key))?;
                        self.visit(schema, field, depth, unions)?;
                    }
                }
                Ok(())
            }
            ("unevaluatedProperties", _, Value::Object(_)) | ("unevaluatedItems", _, Value::Array(_)) => {
                self.track_evaluated(schema, value, depth, unions)
            }
            ("propertyNames", _, Value::Object(fields)) => fields.keys().try_for_each(|key| {
                self.budget.spend(key.len() / 16)?;
                self.visit(argument, &key.as_str().into(), depth, unions)
            }),
            ("items" | "additionalItems" | "contains", _, Value::Array(items)) => {
                items.iter().try_for_each(|item| visit(argument, item))
            }
            ("prefixItems", Value::Array(schemas), Value::Array(items)) => {
                schemas.iter().zip(items).try_for_each(|(schema, item)| visit(schema, item))
            }
            _ if self.purpose == Purpose::FanningOut => Ok(()),
            ("pattern", Value::String(pattern), Value::String(text)) => {
                self.budget.spend(matching_steps(pattern, text))
            }
            ("uniqueItems", Value::Bool(true), Value::Array(items)) => {
                self.budget.spend_on(value)?;
                comparing::of_finding_twins(items, self.budget)
            }
            ("enum" | "const", ..) => {
                let options = if keyword == "enum" { list(argument) } else { std::slice::from_ref(argument) };
                self.budget.spend_on(argument)?;
                comparing::of_choosing(options, value, self.budget)
            }
            ("type", _, Value::Number(number))
                if argument == "integer" || list(argument).iter().any(|name| name == "integer") =>
            {
                self.budget.spend(comparing::wholeness_steps(number))
            }
            ("multipleOf", Value::Number(divisor), Value::Number(number)) => {
                self.budget.spend(comparing::division_steps(number, divisor))
            }
            (
                "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum",
                Value::Number(limit),
                Value::Number(number),
            ) => self.budget.spend(comparing::limit_steps(number, limit)),
            ("format" | "minLength" | "maxLength", ..) => self.budget.spend_on(value),
            ("required" | "dependentRequired", ..) => self.budget.spend_on(argument),
            _ => Ok(()),
        }
    }

    /// To learn what has been evaluated, the validator checks each schema that applies in place once more.
    fn track_evaluated(
        &mut self,
        schema: &Value,
        value: &Value,
        depth: usize,
        unions: usize,
    ) -> Result<(), TooCostly> {
        let parts = || value.as_object().into_iter().flat_map(|fields| fields.values()).chain(list(value));
        self.budget.spend(1 + parts().count())?;
        for pattern in
            schema["patternProperties"].as_object().into_iter().flat_map(|patterns| patterns.keys())
        {
            let mut keys = value.as_object().into_iter().flat_map(|fields| fields.keys());
            keys.try_for_each(|key| self.budget.spend(matching_steps(pattern, key)))?;
        }
        for of_rest in
            ["unevaluatedProperties", "unevaluatedItems", "contains"].iter().filter_map(|it| schema.get(it))
        {
            parts().try_for_each(|part| self.visit(of_rest, part, depth + 1, unions))?;
        }
        for part in in_place(schema).chain(resolve(self.root, &schema["$ref"])) {
            self.visit(part, value, depth + 1, unions)?;
            self.track_evaluated(part, value, depth + 1, unions)?;
        }
        Ok(())
    }
}

pub(super) fn matching_steps(pattern: &str, text: &str) -> usize {
    let has_backreference =
        pattern.split('\\').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == 'k'));
    let backtracks =
        has_backreference || ["(?=", "(?!", "(?<", "(?>"].iter().any(|opening| pattern.contains(opening));
    if backtracks { 20_000 + text.len().saturating_mul(text.len()) / 16 } else { 1 + text.len() * 4 }
}
