//! Corrects the slips that models make, where the schema leaves one possible meaning.
//!
//! A number is never made a string, nor one value a list: `1.10` has lost its zero by then, and
//! `"a, b"` may be one item or two.

use serde_json::{Map, Value};

use super::cost::{Budget, TooCostly};
use super::explain::{MAX_FAULTS, Step, path_text};
use super::shape::{Types, expand};
use super::{Faults, Reading};

/// Whole floats up to this are exact.
const MAX_EXACT: f64 = (1u64 << 53) as f64;
/// Strings that hold JSON could otherwise nest a value without limit.
const MAX_DEPTH: usize = 128;

/// Changes `value` in place. The faults are fields that the tool would silently ignore.
pub(super) fn correct(
    root: &Value,
    value: &mut Value,
    reading: Reading,
    budget: &mut Budget,
) -> Result<Faults, TooCostly> {
    let mut corrector = Corrector { root, reading, budget, path: Vec::new(), faults: Faults::new() };
    corrector.visit(&[root], value)?;
    Ok(corrector.faults)
}

struct Corrector<'a> {
    root: &'a Value,
    reading: Reading,
    budget: &'a mut Budget,
    path: Vec<Step<'a>>,
    faults: Faults,
}

impl<'a> Corrector<'a> {
    /// `value` must fit one of `candidates`; a correction is made only if it suits them all.
    fn visit(&mut self, candidates: &[&'a Value], value: &mut Value) -> Result<(), TooCostly> {
        if self.path.len() > MAX_DEPTH {
            return Err(TooCostly);
        }
        let mut shapes = Vec::new();
        for candidate in candidates {
            let before = shapes.len();
            expand(self.root, candidate, &mut shapes);
            let weight = |shape: &&Value| 2 + shape["enum"].as_array().map_or(0, Vec::len);
            self.budget.spend(shapes[before..].iter().map(weight).sum())?;
        }
        let types = self.types(candidates);
        if !types.admits(value) || self.is_unlisted(&shapes, value) {
            self.budget.spend(value.as_str().map_or(0, str::len))?;
            if let Some(corrected) = self.retyped(value).filter(|corrected| types.admits(corrected)) {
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

    /// Whether `value` is a string where only certain others may stand, as `"1.5"` for a number or `"NaN"`.
    fn is_unlisted(&self, shapes: &[&Value], value: &Value) -> bool {
        let Value::String(text) = value else { return false };
        let is_it = |option: &Value| option.as_str().is_some_and(|option| option.eq_ignore_ascii_case(text));
        let may_take_it = |shape: &&Value| match (shape["enum"].as_array(), shape.get("const")) {
            (Some(options), _) => options.iter().any(is_it),
            (_, Some(only)) => is_it(only),
            // Its members are among `shapes`, and answer for it.
            _ if ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| shape.get(key).is_some()) => false,
            _ => Types::allowed(self.root, shape).admits(value),
        };
        !shapes.iter().any(may_take_it)
    }

    fn retyped(&self, value: &Value) -> Option<Value> {
        let parsed = match value {
            Value::String(text) if self.reading == Reading::Forgiving => match text.trim() {
                "True" | "TRUE" => true.into(),
                "False" | "FALSE" => false.into(),
                text => toolcell_wire::parse_json(text.as_bytes()).ok().filter(|parsed| !parsed.is_null())?,
            },
            Value::Number(_) => value.clone(),
            _ => return None,
        };
        let whole = parsed
            .as_f64()
            .filter(|float| parsed.is_f64() && float.fract() == 0.0 && float.abs() < MAX_EXACT);
        Some(whole.map_or(parsed, |whole| (whole as i64).into()))
    }

    fn visit_items(&mut self, shapes: &[&'a Value], items: &mut [Value]) -> Result<(), TooCostly> {
        for (index, item) in items.iter_mut().enumerate() {
            self.budget.spend(shapes.len())?;
            let schema_of = |shape: &&'a Value| shape["prefixItems"].get(index).or(shape.get("items"));
            let candidates: Vec<_> = shapes.iter().filter_map(schema_of).collect();
            self.descend(Step::Index(index), &candidates, item)?;
        }
        Ok(())
    }

    fn visit_fields(
        &mut self,
        shapes: &[&'a Value],
        fields: &mut Map<String, Value>,
    ) -> Result<(), TooCostly> {
        self.budget.spend(fields.len() * shapes.len())?;
        let (mut absent, mut unknown) = (Vec::new(), Vec::new());
        for (key, field) in fields.iter_mut() {
            let declared = |shape: &&'a Value| shape["properties"].as_object()?.get_key_value(key);
            let mut candidates: Vec<_> =
                shapes.iter().filter_map(declared).map(|(_, schema)| schema).collect();
            let Some((name, _)) = shapes.iter().find_map(declared) else {
                if !shapes.iter().any(|shape| shape.get("patternProperties").is_some()) {
                    candidates.extend(shapes.iter().filter_map(|shape| shape.get("additionalProperties")));
                    if candidates.is_empty() {
                        unknown.push(key.clone());
                    }
                    self.descend(Step::Key("*"), &candidates, field)?;
                }
                continue;
            };
            self.descend(Step::Key(name), &candidates, field)?;
            let requires = |shape: &&Value| {
                shape["required"].as_array().is_some_and(|keys| keys.iter().any(|k| k == key))
            };
            let is_optional = || shapes.iter().any(|shape| declared(shape).is_some() && !requires(shape));
            // Where the schema allows null and the model could have left it out, null was meant.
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
        unknown.iter().try_for_each(|key| self.flag_misspelling(shapes, fields, key))
    }

    /// An unknown field is let through, unless it is all but the name of one that was left out.
    fn flag_misspelling(
        &mut self,
        shapes: &[&Value],
        fields: &Map<String, Value>,
        key: &str,
    ) -> Result<(), TooCostly> {
        if key.len() > 64 || self.faults.len() >= MAX_FAULTS {
            return Ok(());
        }
        let letters = |name: &str| name.replace(['_', '-'], "").to_lowercase();
        for name in shapes.iter().filter_map(|shape| shape["properties"].as_object()).flat_map(Map::keys) {
            self.budget.spend(32 + name.len())?;
            let allowed_edits = usize::from(name.len() >= 5);
            if !fields.contains_key(name)
                && strsim::osa_distance(&letters(key), &letters(name)) <= allowed_edits
            {
                let path = path_text(self.path.iter().copied().chain([Step::Key(key)]));
                self.faults.push(format!("{path}: there is no such field; did you mean `{name}`?"));
                break;
            }
        }
        Ok(())
    }

    fn descend(
        &mut self,
        step: Step<'a>,
        candidates: &[&'a Value],
        value: &mut Value,
    ) -> Result<(), TooCostly> {
        if candidates.is_empty() {
            return Ok(());
        }
        self.path.push(step);
        self.visit(candidates, value)?;
        self.path.pop();
        Ok(())
    }
}

/// Gives a choice the letter case of the one option that it matches.
fn respell(shapes: &[&Value], text: &mut String) {
    let options_of = |shape: &Value| shape.get("enum").or(shape.get("const")).is_some();
    let takes_any_string = |shape: &&Value| {
        let says_string = shape["type"] == "string"
            || shape["type"].as_array().is_some_and(|names| names.contains(&"string".into()));
        says_string && !options_of(shape)
    };
    if shapes.iter().any(takes_any_string) {
        return;
    }
    let options = shapes
        .iter()
        .flat_map(|shape| shape["enum"].as_array().into_iter().flatten().chain(shape.get("const")));
    let mut matches = options.filter_map(Value::as_str).filter(|option| option.eq_ignore_ascii_case(text));
    if let Some(first) = matches.next()
        && matches.all(|other| other == first)
    {
        *text = first.to_owned();
    }
}
