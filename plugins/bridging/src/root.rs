//! Makes the root of an input one plain object, which is all that model APIs take there.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::loops;
use crate::shape::{Rule, Shape, either, field_names, note};
use crate::text::{describe, shorten};
use crate::walk::{IN_PLACE, Object, has_type, list, referred};

/// Bounds the JSON values that merging may copy, since each alternative gets the fields that all have.
const MAX_WORK: usize = 200_000;
const MAX_NOTE_BYTES: usize = 2000;

pub(crate) fn into_object(mut root: Value, definitions: &mut Object) -> Value {
    loops::cut(&mut root, definitions);
    let mut schema = Object::from_iter([("type".to_owned(), json!("object"))]);
    let mut merger = Merger { definitions, work_left: MAX_WORK, notes: Vec::new() };
    let shape = merger.merge(Shape::default(), &root).unwrap_or_default();
    let notes = merger.notes.join("\n");
    let description = shape.description.map(str::to_owned);
    schema.extend(shape.into_keywords());
    schema.extend(description.map(|text| ("description".to_owned(), text.into())));
    if !notes.is_empty() {
        describe(&mut schema, &shorten(&notes, MAX_NOTE_BYTES));
    }
    // A merged field gathers several schemas, which together may be more than the host checks.
    let mut schema = Value::Object(schema);
    if IN_PLACE.iter().any(|keyword| root.get(keyword).is_some()) {
        loops::cut(&mut schema, definitions);
    }
    schema
}

struct Merger<'a> {
    definitions: &'a Object,
    work_left: usize,
    notes: Vec<String>,
}

impl<'a> Merger<'a> {
    /// Adds `schema` to `shape`. None if no object satisfies it.
    fn merge(&mut self, mut shape: Shape<'a>, schema: &'a Value) -> Option<Shape<'a>> {
        let mut unions = Vec::new();
        self.gather(&mut shape, schema, &mut unions)?;
        unions.into_iter().try_fold(shape, |shape, members| self.choose(shape, members))
    }

    fn gather(
        &mut self,
        shape: &mut Shape<'a>,
        schema: &'a Value,
        unions: &mut Vec<&'a [Value]>,
    ) -> Option<()> {
        let keywords = schema.as_object().filter(|keywords| has_type(keywords, "object") != Some(false))?;
        shape.description = shape.description.or(schema["description"].as_str());
        shape.has_properties |= keywords.contains_key("properties");
        if self.work_left == 0 || keywords.contains_key("patternProperties") {
            shape.others = Some(&Value::Bool(true));
        }
        if self.work_left == 0 {
            return Some(());
        }
        self.spend(weight(schema));
        fields(schema).for_each(|(name, field)| shape.add(name, Rule::Schema(field)));
        shape.required.extend(list(&schema["required"]).iter().filter_map(Value::as_str));
        if let Some(others) = keywords.get("additionalProperties")
            && shape.others != Some(&Value::Bool(true))
        {
            shape.others = Some(others);
        }
        for branch in ["then", "else"].into_iter().filter_map(|keyword| keywords.get(keyword)) {
            fields(branch).for_each(|(name, field)| shape.add(name, Rule::Described(field)));
            let says_more = |keyword: &&str| branch.get(keyword).is_some();
            if IN_PLACE.iter().chain(&["additionalProperties", "patternProperties"]).any(says_more) {
                shape.others = Some(&Value::Bool(true));
            }
        }
        unions.extend(keywords.get("anyOf").map(list));
        let target = referred(schema).and_then(|name| self.definitions.get(name));
        target.into_iter().chain(list(&schema["allOf"])).try_for_each(|part| self.gather(shape, part, unions))
    }

    /// Merges a union: the result takes what any one of `members` takes together with `shape`.
    fn choose(&mut self, mut shape: Shape<'a>, members: &'a [Value]) -> Option<Shape<'a>> {
        if !self.spend(members.len().saturating_mul(1 + shape.names.len() + shape.required.len())) {
            shape.others = Some(&Value::Bool(true));
            return Some(shape);
        }
        let mut choices: Vec<_> = members.iter().filter_map(|it| self.merge(shape.clone(), it)).collect();
        if choices.len() < 2 {
            return choices.pop();
        }
        let names = field_names(&choices);
        if !self.spend(names.len().saturating_mul(choices.len())) {
            shape.others = Some(&Value::Bool(true));
            return Some(shape);
        }
        self.notes.extend(note(&shape, &choices));
        let required: Vec<HashSet<_>> =
            choices.iter().map(|it| it.required.iter().copied().collect()).collect();
        let mut merged = Shape { description: shape.description, has_properties: true, ..Shape::default() };
        merged.required.clone_from(&choices[0].required);
        merged.required.retain(|name| required.iter().all(|names| names.contains(name)));
        for name in names {
            let takes_any = |(choice, required): (&Shape<'_>, &HashSet<&str>)| {
                !choice.fields.contains_key(name) && (choice.is_open() || required.contains(name))
            };
            let options: Vec<_> = choices.iter().filter_map(|choice| choice.fields.get(name)).collect();
            merged.names.push(name);
            merged.fields.insert(name, either(&options, choices.iter().zip(&required).any(takes_any)));
        }
        let is_unlisted = |name: &&str| !merged.fields.contains_key(name);
        if choices.iter().any(|choice| choice.is_open() || choice.required.iter().any(is_unlisted)) {
            merged.others = Some(&Value::Bool(true));
        } else if choices.iter().all(|choice| choice.others.is_some()) {
            merged.others = Some(&Value::Bool(false));
        }
        Some(merged)
    }

    fn spend(&mut self, work: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(work);
        self.work_left > 0
    }
}

fn fields(schema: &Value) -> impl Iterator<Item = (&str, &Value)> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, field)| (name.as_str(), field))
}

/// About how much work it is to copy `value`.
fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 64,
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(name, field)| name.len() / 64 + weight(field)).sum(),
        _ => 0,
    }
}
