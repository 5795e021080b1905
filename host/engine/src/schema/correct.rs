//! Corrects the slips that models make, where the schema leaves one possible meaning.
//!
//! A number is never made a string, nor one value a list: a client may have written `1.10` as `1.1`, and
//! `"a, b"` may be one item or two.

use jsonschema::paths::LocationSegment;
use serde_json::{Map, Value};
use toolcell_wire::{Decimal, JsonError, parse_exact};

use super::cost::{self, Result, StepsLeft, TooCostly};
use super::explain::{MAX_FAULTS, path_text};
use super::shape::{Types, item_schema, list, requires};
use super::{Faults, Reading};
use crate::text::escape_line;

/// The depth is limited because JSON inside strings could nest a value without end.
const MAX_DEPTH: usize = 128;

/// What correcting a value found out about it.
#[derive(Default)]
pub(super) struct Noticed {
    /// A fault for each string that holds JSON which cannot be read exactly.
    pub(super) faults: Faults,
    /// False if every object has one schema that lists all its fields, so the search for others can be skipped.
    pub(super) may_have_unknown_fields: bool,
}

/// Corrects `value` in place.
pub(super) fn correct(
    root: &Value,
    value: &mut Value,
    reading: Reading,
    budget: &mut StepsLeft,
) -> Result<Noticed> {
    let mut corrector = Corrector { root, reading, budget, path: Vec::new(), noticed: Noticed::default() };
    corrector.visit(&[root], value)?;
    Ok(corrector.noticed)
}

struct Corrector<'a> {
    root: &'a Value,
    reading: Reading,
    budget: &'a mut StepsLeft,
    path: Vec<LocationSegment<'a>>,
    noticed: Noticed,
}

impl<'a> Corrector<'a> {
    /// `value` must fit one of `candidates`; a correction is made only if it suits them all.
    fn visit(&mut self, candidates: &[&'a Value], value: &mut Value) -> Result<()> {
        if self.path.len() > MAX_DEPTH {
            return Err(TooCostly);
        }
        let shapes =
            cost::expanded(self.root, candidates.iter().copied(), cost::type_reading_steps, self.budget)?;
        let types = self.types(candidates);
        if !types.admits(value) || self.is_unlisted(&shapes, value) {
            self.budget.spend(value.as_str().map_or(0, str::len))?;
            if let Some(corrected) = self.retyped(value, types) {
                // An exponent can stand for many digits.
                self.budget.spend(corrected.as_number().map_or(0, |number| number.as_str().len()))?;
                *value = corrected;
            }
        }
        match value {
            Value::String(text) if self.reading == Reading::Forgiving => respell(&shapes, text),
            Value::Array(items) => self.visit_items(&shapes, items)?,
            Value::Object(fields) => self.visit_fields(&shapes, fields)?,
            _ => {}
        }
        Ok(())
    }

    fn types(&self, candidates: &[&Value]) -> Types {
        Types::union(candidates.iter().map(|candidate| Types::allowed(self.root, candidate)))
    }

    /// Whether `value` is a string that no shape accepts, such as `"1.5"` where a number or `"NaN"` may stand.
    fn is_unlisted(&self, shapes: &[&Value], value: &Value) -> bool {
        let Value::String(text) = value else { return false };
        let is_it = |option: &Value| option.as_str().is_some_and(|option| option.eq_ignore_ascii_case(text));
        let may_take_it = |shape: &&Value| match (shape["enum"].as_array(), shape.get("const")) {
            (Some(options), _) => options.iter().any(is_it),
            (_, Some(only)) => is_it(only),
            // The members of a reference or a union are in `shapes` too, and are checked there.
            _ if ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| shape.get(key).is_some()) => false,
            _ => Types::allowed(self.root, shape).admits(value),
        };
        !shapes.iter().any(may_take_it)
    }

    fn retyped(&mut self, value: &Value, types: Types) -> Option<Value> {
        let parsed = match value {
            Value::String(text) => self.parsed(text).filter(|_| self.reading == Reading::Forgiving)?,
            Value::Number(_) => value.clone(),
            _ => return None,
        };
        let parsed = match &parsed {
            Value::Number(number) if !types.admits(&parsed) => Decimal::of(number).to_integer()?.into(),
            _ => parsed,
        };
        types.admits(&parsed).then_some(parsed)
    }

    fn parsed(&mut self, text: &str) -> Option<Value> {
        match text.trim() {
            "True" | "TRUE" => Some(true.into()),
            "False" | "FALSE" => Some(false.into()),
            text => match parse_exact(text.as_bytes()) {
                Err(JsonError::Unclear(unclear))
                    if text.starts_with(['{', '[']) && self.noticed.faults.len() < MAX_FAULTS =>
                {
                    let fault =
                        format!("{}: {}", path_text(&self.path, None), escape_line(&unclear.to_string()));
                    self.noticed.faults.push(fault.into());
                    None
                }
                parsed => parsed.ok().filter(|parsed| !parsed.is_null()),
            },
        }
    }

    fn visit_items(&mut self, shapes: &[&'a Value], items: &mut [Value]) -> Result<()> {
        for (index, item) in items.iter_mut().enumerate() {
            self.budget.spend(shapes.len())?;
            let candidates: Vec<_> = shapes.iter().filter_map(|shape| item_schema(shape, index)).collect();
            // An item with no schema of its own may still have its fields listed by `unevaluatedItems`.
            self.noticed.may_have_unknown_fields |=
                candidates.is_empty() && (item.is_object() || item.is_array());
            self.descend(index.into(), &candidates, item)?;
        }
        Ok(())
    }

    fn visit_fields(&mut self, shapes: &[&'a Value], fields: &mut Map<String, Value>) -> Result<()> {
        self.budget.spend(fields.len() * shapes.len())?;
        self.noticed.may_have_unknown_fields |= shapes.len() > 1;
        let mut absent = Vec::new();
        for (key, field) in fields.iter_mut() {
            let declared = |shape: &&'a Value| shape["properties"].as_object()?.get_key_value(key);
            let mut candidates: Vec<_> =
                shapes.iter().filter_map(declared).map(|(_, schema)| schema).collect();
            let Some((name, _)) = shapes.iter().find_map(declared) else {
                self.noticed.may_have_unknown_fields = true;
                if !shapes.iter().any(|shape| shape.get("patternProperties").is_some()) {
                    let of_others = |shape: &&'a Value| {
                        shape.get("additionalProperties").or(shape.get("unevaluatedProperties"))
                    };
                    candidates.extend(shapes.iter().filter_map(of_others));
                    self.descend("*".into(), &candidates, field)?;
                }
                continue;
            };
            self.descend(name.as_str().into(), &candidates, field)?;
            let is_optional =
                || shapes.iter().any(|shape| declared(shape).is_some() && !requires(shape, key));
            // A null in an optional field means "absent", unless the schema allows null and the reading is not strict.
            if field.is_null()
                && is_optional()
                && (self.reading == Reading::Strict || !self.types(&candidates).admits(field))
            {
                absent.push(name);
            }
        }
        if !absent.is_empty() {
            fields.retain(|key, _| !absent.contains(&key));
        }
        Ok(())
    }

    fn descend(
        &mut self,
        step: LocationSegment<'a>,
        candidates: &[&'a Value],
        value: &mut Value,
    ) -> Result<()> {
        if candidates.is_empty() {
            return Ok(());
        }
        self.path.push(step);
        self.visit(candidates, value)?;
        self.path.pop();
        Ok(())
    }
}

/// Gives `text` the letter case of the only `enum` or `const` option that it matches.
fn respell(shapes: &[&Value], text: &mut String) {
    let options_of = |shape: &Value| shape.get("enum").or(shape.get("const")).is_some();
    let takes_any_string = |shape: &&Value| {
        let says_string = shape["type"] == "string" || list(&shape["type"]).iter().any(|it| it == "string");
        says_string && !options_of(shape)
    };
    if shapes.iter().any(takes_any_string) {
        return;
    }
    let options = shapes.iter().flat_map(|shape| list(&shape["enum"]).iter().chain(shape.get("const")));
    let mut matches = options.filter_map(Value::as_str).filter(|option| option.eq_ignore_ascii_case(text));
    if let Some(first) = matches.next()
        && matches.all(|other| other == first)
    {
        *text = first.to_owned();
    }
}
