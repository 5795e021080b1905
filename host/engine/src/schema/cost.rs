//! An upper bound on the work of validating, found before the validator runs.
//!
//! The validator cannot be interrupted, and a small schema can make it take exponential time.
//! This walk takes every branch that the validator might, and gives up when its budget is spent.

use serde_json::Value;

use super::comparing::{self, long_number_steps};
use super::shape::{children, entries, expand, key_patterns, list, resolve};
use super::vet::subschemas;

/// This bounds the validator's stack too, since it recurses as deep as this walk does.
pub(super) const MAX_DEPTH: usize = 320;
/// The steps charged for each JSON value of a schema that is compiled again, and so held in memory twice.
const RECOMPILING_STEPS: usize = 100;

#[derive(Debug)]
pub(super) struct TooCostly;

pub(super) type Result<T, E = TooCostly> = std::result::Result<T, E>;

/// The steps of work that a check may still take.
pub(super) struct StepsLeft(u64);

impl StepsLeft {
    pub(super) fn new(steps: u64) -> Self {
        Self(steps)
    }

    pub(super) fn left(&self) -> u64 {
        self.0
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<()> {
        self.0 = self.0.checked_sub(steps as u64).ok_or(TooCostly)?;
        Ok(())
    }

    /// Spends what it takes to compare, hash or copy `value`.
    fn spend_on(&mut self, value: &Value) -> Result<()> {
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

/// Spends the most that the validator could take to apply `schema` to `value`.
pub(super) fn of(
    purpose: Purpose,
    root: &Value,
    schema: &Value,
    value: &Value,
    budget: &mut StepsLeft,
) -> Result<()> {
    Walk { root, budget, purpose }.visit(schema, value, Nesting::default())
}

/// Returns `schemas` and all that apply to the same value with them, and spends the `weight` of each.
pub(super) fn expanded<'a>(
    root: &'a Value,
    schemas: impl IntoIterator<Item = &'a Value>,
    weight: fn(&Value) -> usize,
    budget: &mut StepsLeft,
) -> Result<Vec<&'a Value>> {
    let mut shapes = Vec::new();
    for schema in schemas {
        let before = shapes.len();
        expand(root, schema, &mut shapes);
        budget.spend(shapes[before..].iter().copied().map(weight).sum())?;
    }
    Ok(shapes)
}

/// The steps that it takes to find the types and the options that `schema` allows.
pub(super) fn type_reading_steps(schema: &Value) -> usize {
    2 + list(&schema["enum"]).len()
}

/// Spends what compiling `unevaluatedProperties` and `unevaluatedItems` takes. For each, the validator
/// compiles the schemas beside it again, and nesting multiplies that work.
pub(super) fn of_recompiling(root: &Value, schema: &Value, budget: &mut StepsLeft) -> Result<()> {
    Recompiling { root, budget, followed: Vec::new() }.tracking(schema, 0)
}

struct Recompiling<'a> {
    root: &'a Value,
    budget: &'a mut StepsLeft,
    /// The targets of the references that led here. The validator shares those that it meets again.
    followed: Vec<&'a Value>,
}

impl<'a> Recompiling<'a> {
    fn tracking(&mut self, schema: &'a Value, depth: usize) -> Result<()> {
        let keywords = ["unevaluatedProperties", "unevaluatedItems"].into_iter();
        keywords.filter(|keyword| schema.get(keyword).is_some()).try_for_each(|_| self.beside(schema, depth))
    }

    fn beside(&mut self, schema: &'a Value, depth: usize) -> Result<()> {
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

    fn whole(&mut self, schema: &'a Value, depth: usize) -> Result<()> {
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
    let dependent = ["dependentSchemas", "dependencies"].into_iter().flat_map(|it| entries(&schema[it]));
    members.chain(branches).chain(dependent.map(|(_, schema)| schema))
}

#[derive(PartialEq)]
pub(super) enum Purpose {
    Validating,
    Explaining,
    /// Only counts the schemas that apply to one value, without looking inside the value.
    FanningOut,
}

/// How many schemas, and how many unions, are around the one that is visited.
#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    unions: usize,
}

struct Walk<'a> {
    root: &'a Value,
    budget: &'a mut StepsLeft,
    purpose: Purpose,
}

impl Walk<'_> {
    fn visit(&mut self, schema: &Value, value: &Value, at: Nesting) -> Result<()> {
        if at.depth > MAX_DEPTH {
            return Err(TooCostly);
        }
        let keywords = schema.as_object().map_or(0, |keywords| keywords.len());
        self.budget.spend(1 + keywords)?;
        if let Value::Number(number) = value {
            self.budget.spend(long_number_steps(number).saturating_mul(keywords))?;
        }
        if self.purpose == Purpose::Explaining {
            // Each keyword may fail, and an error inside a union holds its own copy of the value.
            let required = list(&schema["required"]).len();
            self.budget.spend(32 * (1 + keywords + required))?;
            for _ in 0..usize::from(at.unions > 0) * (1 + keywords + required) {
                self.budget.spend_on(value)?;
            }
        }
        for (keyword, argument) in entries(schema) {
            let unions = at.unions + usize::from(matches!(keyword.as_str(), "anyOf" | "oneOf"));
            self.visit_keyword(schema, keyword, argument, value, Nesting { depth: at.depth + 1, unions })?;
        }
        Ok(())
    }

    fn visit_keyword(
        &mut self,
        schema: &Value,
        keyword: &str,
        argument: &Value,
        value: &Value,
        at: Nesting,
    ) -> Result<()> {
        let root = self.root;
        let mut visit = |schema: &Value, value: &Value| self.visit(schema, value, at);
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
                        self.visit(schema, field, at)?;
                    }
                }
                Ok(())
            }
            ("unevaluatedProperties", _, Value::Object(_)) | ("unevaluatedItems", _, Value::Array(_)) => {
                self.track_evaluated(schema, value, at)
            }
            ("propertyNames", _, Value::Object(fields)) => fields.keys().try_for_each(|key| {
                self.budget.spend(key.len() / 16)?;
                self.visit(argument, &key.as_str().into(), at)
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
                comparing::of_finding_duplicates(items, self.budget)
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
    fn track_evaluated(&mut self, schema: &Value, value: &Value, at: Nesting) -> Result<()> {
        let inside = Nesting { depth: at.depth + 1, ..at };
        self.budget.spend(1 + children(value).count())?;
        for pattern in key_patterns(schema) {
            entries(value).try_for_each(|(key, _)| self.budget.spend(matching_steps(pattern, key)))?;
        }
        let keywords = ["unevaluatedProperties", "unevaluatedItems", "contains"];
        for of_rest in keywords.iter().filter_map(|keyword| schema.get(keyword)) {
            children(value).try_for_each(|part| self.visit(of_rest, part, inside))?;
        }
        for part in in_place(schema).chain(resolve(self.root, &schema["$ref"])) {
            self.visit(part, value, inside)?;
            self.track_evaluated(part, value, inside)?;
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
