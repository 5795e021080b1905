//! Hidden characters in a schema and its examples are shown as escapes, such as `\u{D}`. A model that sends
//! back what it was shown means the real text, so the tool gets that.
//!
//! A string is restored only where the schema has that string for the same field. Other escapes are left as text.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::cost::{self, Result, StepsLeft, matching_steps};
use super::shape::{entries, field_schema, item_schema, key_patterns, list};
use super::vet::all_schemas;
use super::{Patterns, compile_pattern};
use crate::text::escape_hidden;

/// The strings of a schema that hold hidden characters, and the escaped form in which each is shown.
#[derive(Default)]
pub(super) struct Escapes {
    shown_of: HashMap<String, String>,
    real_of: HashMap<String, String>,
    /// The patterns that hold hidden characters.
    patterns: Patterns,
    /// The tool's examples that hold hidden characters.
    examples: Vec<Value>,
}

impl Escapes {
    /// Returns `schema` with its hidden characters escaped, or None if it has none.
    pub(super) fn show_schema(&mut self, schema: &Value) -> Option<Value> {
        let shown = self.show(schema)?;
        let all = all_schemas(schema).into_iter().flat_map(|it| patterns_of(it).chain(key_patterns(it)));
        let with_hidden = all.filter(|pattern| self.shown_of.contains_key(*pattern));
        self.patterns.extend(with_hidden.flat_map(compile_pattern));
        Some(shown)
    }

    pub(super) fn show_example(&mut self, example: Value) -> Value {
        let Some(shown) = self.show(&example) else { return example };
        self.examples.push(example);
        shown
    }

    fn show(&mut self, value: &Value) -> Option<Value> {
        let mut texts = Vec::new();
        collect_texts(value, &mut texts);
        let (taken, mut differs): (HashSet<_>, _) = (texts.iter().copied().collect(), false);
        for real in texts {
            let mut shown = escape_hidden(real).into_owned();
            differs |= shown != real;
            if shown == real || self.shown_of.contains_key(real) {
                continue;
            }
            // A schema can hold both a character and the text of its escape. Leading zeros tell them apart.
            while taken.contains(&*shown) || self.real_of.contains_key(&shown) {
                shown = shown.replacen("\\u{", "\\u{0", 1);
            }
            self.real_of.insert(shown.clone(), real.to_owned());
            self.shown_of.insert(real.to_owned(), shown);
        }
        differs.then(|| self.escaped(value))
    }

    fn escaped(&self, value: &Value) -> Value {
        let shown = |text: &String| self.shown_of.get(text).unwrap_or(text).clone();
        match value {
            Value::String(text) => shown(text).into(),
            Value::Array(items) => items.iter().map(|item| self.escaped(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| (shown(key), self.escaped(field))).collect()
            }
            _ => value.clone(),
        }
    }

    /// Replaces each escaped string in `value` with the real string that it stands for.
    pub(super) fn restore(&self, root: &Value, value: &mut Value, budget: &mut StepsLeft) -> Result<()> {
        if self.real_of.is_empty() {
            return Ok(());
        }
        Restorer { escapes: self, root, budget }.visit(&[root], self.examples.iter().collect(), value)
    }
}

struct Restorer<'a> {
    escapes: &'a Escapes,
    root: &'a Value,
    budget: &'a mut StepsLeft,
}

impl<'a> Restorer<'a> {
    /// `samples` are what the examples, defaults and constants of the enclosing schemas hold at this path.
    fn visit(&mut self, schemas: &[&'a Value], mut samples: Vec<&'a Value>, value: &mut Value) -> Result<()> {
        let shapes = self.expanded(schemas.iter().copied())?;
        samples.extend(shapes.iter().copied().flat_map(samples_of));
        let weight = 1 + shapes.len() + samples.len();
        self.budget.spend(weight)?;
        match value {
            Value::String(text) => {
                let known: Vec<_> = samples.iter().filter_map(|sample| sample.as_str()).collect();
                if let Some(real) = self.real(text, &known, shapes.iter().copied().flat_map(patterns_of))? {
                    *text = real;
                }
            }
            Value::Array(items) => {
                let samples: Vec<_> = samples.into_iter().flat_map(list).collect();
                for (index, item) in items.iter_mut().enumerate() {
                    self.budget.spend(weight)?;
                    let schemas: Vec<_> =
                        shapes.iter().filter_map(|shape| item_schema(shape, index)).collect();
                    self.visit(&schemas, samples.clone(), item)?;
                }
            }
            Value::Object(fields) => {
                self.restore_keys(&shapes, &samples, fields)?;
                for (key, field) in fields {
                    self.budget.spend(weight)?;
                    let schemas: Vec<_> =
                        shapes.iter().filter_map(|shape| field_schema(shape, key)).collect();
                    let samples = samples.iter().filter_map(|sample| sample.get(key)).collect();
                    self.visit(&schemas, samples, field)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn restore_keys(
        &mut self,
        shapes: &[&'a Value],
        samples: &[&'a Value],
        fields: &mut Map<String, Value>,
    ) -> Result<()> {
        if !fields.keys().any(|key| key.contains("\\u{")) {
            return Ok(());
        }
        let of_names = self.expanded(shapes.iter().filter_map(|shape| shape.get("propertyNames")))?;
        let objects = shapes.iter().map(|shape| &shape["properties"]).chain(samples.iter().copied());
        let listed = shapes.iter().flat_map(|shape| list(&shape["required"]));
        let listed = listed.chain(of_names.iter().copied().flat_map(samples_of)).filter_map(Value::as_str);
        let known: Vec<_> = objects.flat_map(entries).map(|(key, _)| key.as_str()).chain(listed).collect();
        let mut renamed = HashMap::new();
        for key in fields.keys() {
            self.budget.spend(known.len() + of_names.len())?;
            let patterns = shapes.iter().copied().flat_map(key_patterns);
            let real =
                self.real(key, &known, patterns.chain(of_names.iter().copied().flat_map(patterns_of)))?;
            // A key that was sent both escaped and real is not renamed, so that neither value is lost.
            if let Some(real) = real.filter(|real| !fields.contains_key(real)) {
                renamed.entry(real).or_insert_with(|| key.clone());
            }
        }
        let mut real_of: HashMap<_, _> = renamed.into_iter().map(|(real, shown)| (shown, real)).collect();
        let entries = std::mem::take(fields).into_iter();
        *fields = entries.map(|(key, field)| (real_of.remove(&key).unwrap_or(key), field)).collect();
        Ok(())
    }

    /// The real form of `text`, if `text` is the escaped form of one of `known`, or fits a pattern only when decoded.
    fn real(
        &mut self,
        text: &str,
        known: &[&str],
        patterns: impl Iterator<Item = &'a str>,
    ) -> Result<Option<String>> {
        self.budget.spend(text.len() / 16)?;
        if !text.contains("\\u{") || known.contains(&text) {
            return Ok(None);
        }
        if let Some(real) = self.escapes.real_of.get(text).filter(|real| known.contains(&real.as_str())) {
            return Ok(Some(real.clone()));
        }
        for pattern in patterns {
            let Some(validator) = self.escapes.patterns.get(pattern) else { continue };
            self.budget.spend(matching_steps(pattern, text).saturating_mul(2))?;
            let real = decoded(text);
            if !validator.is_valid(&text.into()) && validator.is_valid(&real.as_str().into()) {
                return Ok(Some(real));
            }
        }
        Ok(None)
    }

    fn expanded(&mut self, schemas: impl Iterator<Item = &'a Value>) -> Result<Vec<&'a Value>> {
        let weight = |shape: &Value| 1 + list(&shape["enum"]).len() + list(&shape["examples"]).len();
        cost::expanded(self.root, schemas, weight, self.budget)
    }
}

fn samples_of(schema: &Value) -> impl Iterator<Item = &Value> {
    let listed = list(&schema["enum"]).iter().chain(list(&schema["examples"]));
    listed.chain(schema.get("const")).chain(schema.get("default"))
}

fn patterns_of(schema: &Value) -> impl Iterator<Item = &str> {
    schema["pattern"].as_str().into_iter()
}

fn collect_texts<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    texts.extend(value.as_str());
    list(value).iter().for_each(|item| collect_texts(item, texts));
    for (key, field) in entries(value) {
        texts.push(key);
        collect_texts(field, texts);
    }
}

/// Replaces each `\u{…}` in `text` with its character.
fn decoded(text: &str) -> String {
    let mut parts = text.split("\\u{");
    let mut real = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let escape = part
            .split_once('}')
            .and_then(|(digits, rest)| Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest)));
        match escape {
            Some((character, rest)) => real.extend([character].into_iter().chain(rest.chars())),
            None => real.extend(["\\u{", part]),
        }
    }
    real
}
