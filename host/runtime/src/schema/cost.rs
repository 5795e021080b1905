//! An upper bound on the work of validating, found before the validator runs.
//!
//! The validator cannot be interrupted, and a small schema can make it take exponential time.
//! This walk takes every branch that the validator might, and gives up when its budget is spent.

use serde_json::Value;

use super::shape::resolve;

/// The validator recurses as deep as this walk does.
const MAX_DEPTH: usize = 320;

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
            ("format" | "minLength" | "maxLength" | "uniqueItems", ..) => self.budget.spend_on(value),
            ("enum" | "const" | "required" | "dependentRequired", ..) => self.budget.spend_on(argument),
            _ => Ok(()),
        }
    }
}

fn matching_steps(pattern: &str, text: &str) -> usize {
    let has_backreference =
        pattern.split('\\').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == 'k'));
    let backtracks =
        has_backreference || ["(?=", "(?!", "(?<", "(?>"].iter().any(|opening| pattern.contains(opening));
    if backtracks { 20_000 + text.len().saturating_mul(text.len()) / 16 } else { 1 + text.len() * 4 }
}
