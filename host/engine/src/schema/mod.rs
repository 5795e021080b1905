//! A plugin's JSON Schemas: vetted once, then used to check values at a bounded cost.

mod anchors;
mod comparing;
mod correct;
mod cost;
mod explain;
mod fault;
mod shape;
mod shown;
#[cfg(test)]
mod tests;
mod unknown;
mod vet;

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use self::cost::{Purpose, Result, StepsLeft, TooCostly};
use self::explain::MAX_FAULTS;
pub use self::fault::{Fault, Faults};
use self::shown::Escapes;
pub use self::vet::{Allowance, subschemas};

const MAX_SCHEMA_BYTES: usize = 64 << 10;

/// The steps that a check may take on the caller's own task, which is well under a millisecond.
const QUICK_STEPS: u64 = 20_000;
/// The most steps that a check may take, on a blocking thread.
const MAX_STEPS: u64 = 20_000_000;

/// How much a value may be changed to fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// Nothing is changed, and any field is accepted that the schema does not forbid.
    Exact,
    /// An optional field that is `null` is removed, since a strict schema has no other way to leave it out.
    Strict,
    /// Mistakes with one possible meaning are corrected, such as `"5"` for 5, or `null` for an absent field.
    Forgiving,
}

/// A JSON Schema that has been vetted and compiled.
pub struct Schema {
    document: Value,
    validator: Validator,
    /// Every pattern of a `patternProperties`.
    patterns: Patterns,
    /// The document with its hidden characters as escapes, if it has any.
    shown: Option<Value>,
    escapes: Escapes,
}

impl Schema {
    /// Vets and compiles `text`. The error completes the sentence "its input schema …".
    pub fn compile(text: &str, allowance: &mut Allowance) -> Result<Self, String> {
        Self::compile_unescaped(text, allowance)
            .map_err(|reason| crate::text::escape_hidden(&reason).into_owned())
    }

    fn compile_unescaped(text: &str, allowance: &mut Allowance) -> Result<Self, String> {
        if text.len() > MAX_SCHEMA_BYTES {
            return Err("is over 64 KiB".into());
        }
        let mut document =
            toolcell_wire::parse_json(text.as_bytes()).map_err(|error| format!("is not JSON: {error}"))?;
        if let Some(root) = document.as_object_mut() {
            root.retain(|keyword, _| keyword != "$schema" && keyword != "$id");
        }
        vet::vet_size(&document)?;
        anchors::replace_with_pointers(&mut document)?;
        vet::vet(&document, allowance)?;
        let (validator, mut escapes) = (build_validator(&document)?, Escapes::default());
        let patterns = vet::all_schemas(&document).into_iter().flat_map(shape::key_patterns);
        let patterns = patterns.map(compile_pattern).collect::<Result<_, _>>()?;
        Ok(Self { shown: escapes.show_schema(&document), document, validator, patterns, escapes })
    }

    /// The schema as models and people see it, with hidden characters escaped.
    pub fn document(&self) -> &Value {
        self.shown.as_ref().unwrap_or(&self.document)
    }

    /// Whether every model API takes it as a tool's input. The error is as for [`Schema::compile`].
    pub fn check_fit_for_input(&self) -> Result<(), String> {
        vet::vet_input_root(self.document())
    }

    /// Checks an example against the schema, and returns it with its hidden characters escaped.
    pub fn add_example(&mut self, mut example: Value, allowance: &mut Allowance) -> Result<Value, Faults> {
        let faults = self.faults(&mut example, Reading::Exact, &mut allowance.steps);
        let faults = faults.unwrap_or_else(too_costly);
        if faults.is_empty() { Ok(self.escapes.show_example(example)) } else { Err(faults) }
    }

    /// Returns `value` with the changes that `reading` allows, or its faults if it does not fit.
    pub(crate) async fn check(
        self: &Arc<Self>,
        value: Value,
        reading: Reading,
        heavy_work: &Arc<Semaphore>,
    ) -> Result<Value, Faults> {
        let (value, faults) = self.read(value, reading, heavy_work).await;
        if faults.is_empty() { Ok(value) } else { Err(faults) }
    }

    /// Returns the changed `value` and its faults. A costly check takes a `heavy_work` permit and a blocking thread.
    pub(crate) async fn read(
        self: &Arc<Self>,
        mut value: Value,
        reading: Reading,
        heavy_work: &Arc<Semaphore>,
    ) -> (Value, Faults) {
        if let Ok(faults) = self.faults(&mut value, reading, &mut StepsLeft::new(QUICK_STEPS)) {
            return (value, faults);
        }
        let (schema, permit) = (Arc::clone(self), Arc::clone(heavy_work).acquire_owned().await);
        let check = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let faults = schema.faults(&mut value, reading, &mut StepsLeft::new(MAX_STEPS));
            (value, faults.unwrap_or_else(too_costly))
        });
        check.await.unwrap_or_else(|_| (Value::Null, too_costly(TooCostly)))
    }

    fn faults(&self, value: &mut Value, reading: Reading, budget: &mut StepsLeft) -> Result<Faults> {
        let (root, mut faults) = (&self.document, Faults::new());
        if reading != Reading::Exact {
            self.escapes.restore(root, value, budget)?;
            let noticed = correct::correct(root, value, reading, budget)?;
            if !noticed.faults.is_empty() {
                return Ok(noticed.faults);
            }
            // Correcting may have parsed JSON out of a string, and that JSON can hold escapes too.
            self.escapes.restore(root, value, budget)?;
            if noticed.may_have_unknown_fields {
                faults = unknown::fields(root, &self.patterns, value, budget)?;
            }
        }
        cost::of(Purpose::Validating, root, root, value, budget)?;
        if !self.validator.is_valid(value) {
            cost::of(Purpose::Explaining, root, root, value, budget)?;
            for error in self.validator.iter_errors(value) {
                explain::add(root, &error, &mut faults);
                if faults.len() > MAX_FAULTS {
                    break;
                }
            }
        }
        if faults.len() > MAX_FAULTS {
            faults.truncate(MAX_FAULTS);
            faults.push("and more".to_owned().into());
        }
        Ok(faults)
    }
}

/// Compiled patterns, by their text.
type Patterns = HashMap<String, Validator>;

fn compile_pattern(pattern: &str) -> Result<(String, Validator), String> {
    Ok((pattern.to_owned(), build_validator(&json!({"pattern": pattern}))?))
}

fn build_validator(document: &Value) -> Result<Validator, String> {
    let patterns =
        PatternOptions::fancy_regex().backtrack_limit(20_000).size_limit(1 << 20).dfa_size_limit(256 << 10);
    jsonschema::options()
        .with_draft(Draft::Draft202012)
        .offline()
        .with_pattern_options(patterns)
        .should_validate_formats(true)
        // Checking this format would compile whatever pattern came.
        .with_format("regex", |_: &str| true)
        .build(document)
        .map_err(|error| format!("is not valid JSON Schema 2020-12 at `#{}`: {error}", error.instance_path()))
}

fn too_costly(_: TooCostly) -> Faults {
    vec!["it is too large or too intricate to check against the schema; send less at once".to_owned().into()]
}
