//! Copies the schemas of one operation out of the document, with only the definitions that they use.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Map, Value, json};

use crate::document::unresolved;
use crate::json::Json;

/// The most of the document's text that one tool's definitions take. The nearest are copied, and the rest take
/// any value, since a tool's schema is cut to 64 KiB anyway.
const MAX_DEFINITION_BYTES: usize = 384 << 10;
/// The most schemas that are considered for one value.
const MAX_PARTS: usize = 256;

pub(super) struct Schemas<'a> {
    document: Json<'a>,
    /// The reference to use for each of the document's.
    references: HashMap<String, String>,
    /// Each target is the only field of its own object, so that it can keep its name.
    definitions: Vec<Value>,
    waiting: VecDeque<(String, Json<'a>)>,
    bytes: usize,
    has_read_only: bool,
}

impl<'a> Schemas<'a> {
    pub(super) fn new(document: Json<'a>) -> Self {
        let (references, definitions, waiting) = Default::default();
        Self { document, references, definitions, waiting, bytes: 0, has_read_only: false }
    }

    /// Copies the schema of a parameter or a body. It fails if all that the schema says is out of reach.
    pub(super) fn copy(&mut self, original: Json<'a>) -> Result<Value, String> {
        let mut schema: Value = original.read().ok_or("it has a schema that is nested too deeply to read")?;
        if let Some(reference) = schema["$ref"].as_str()
            && self.document.follow(reference).is_none()
        {
            return Err(unresolved(reference));
        }
        self.localise(&mut schema);
        while let Some((name, target)) = self.waiting.pop_front() {
            let mut definition = target.read().unwrap_or(Value::Null);
            self.localise(&mut definition);
            self.definitions.push(Map::from_iter([(name, definition)]).into());
        }
        Ok(if schema.is_object() { schema } else { json!({}) })
    }

    fn localise(&mut self, schema: &mut Value) {
        let Value::Object(keywords) = schema else { return };
        keywords.retain(|keyword, _| !matches!(keyword.as_str(), "example" | "examples" | "$id" | "$defs"));
        self.has_read_only |= keywords.get("readOnly").is_some_and(|it| it == true);
        if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
            // A reference that leads nowhere is later read as allowing anything.
            *reference = self.local_reference(reference).unwrap_or("#/missing".into());
        }
        subschemas(schema).into_iter().for_each(|(_, child)| self.localise(child));
    }

    fn local_reference(&mut self, reference: &str) -> Option<String> {
        if let Some(local) = self.references.get(reference) {
            return Some(local.clone());
        }
        let target = self.document.follow(reference).filter(|_| self.bytes < MAX_DEFINITION_BYTES)?;
        self.bytes += target.raw().len();
        let name =
            reference.rsplit('/').next()?.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
        let local = format!("#/$defs/{}/{name}", self.references.len());
        self.references.insert(reference.to_owned(), local.clone());
        self.waiting.push_back((name, target));
        Some(local)
    }

    /// `schema` and those that its `$ref` and its `keywords`, such as `allOf`, apply to the same value.
    pub(super) fn parts<'s>(&'s self, schema: &'s Value, keywords: &[&str]) -> Vec<&'s Value> {
        let (mut parts, mut next) = (vec![schema], 0);
        while let Some(&part) = parts.get(next) {
            let members = keywords.iter().filter_map(|keyword| part[keyword].as_array()).flatten();
            for member in self.target(part).into_iter().chain(members).take(MAX_PARTS) {
                if parts.len() < MAX_PARTS && !parts.iter().any(|known| std::ptr::eq(*known, member)) {
                    parts.push(member);
                }
            }
            next += 1;
        }
        parts
    }

    fn target(&self, schema: &Value) -> Option<&Value> {
        let (position, name) = schema["$ref"].as_str()?.strip_prefix("#/$defs/")?.split_once('/')?;
        self.definitions.get(position.parse::<usize>().ok()?)?.get(name)
    }

    /// Applies `change` to `schema` and to every definition.
    pub(super) fn change_all(&mut self, schema: &mut Value, change: impl Fn(&mut Value)) {
        let definitions =
            self.definitions.iter_mut().filter_map(Value::as_object_mut).flat_map(Map::values_mut);
        definitions.chain([schema]).for_each(change);
    }

    /// Removes the properties that only responses have, from `schema` and from the definitions.
    pub(super) fn drop_read_only(&mut self, schema: &mut Value) {
        if self.has_read_only {
            let before = Self { definitions: self.definitions.clone(), ..Self::new(self.document) };
            self.change_all(schema, |schema| before.drop_read_only_in(schema, None));
        }
    }

    /// A member of `allOf` is given the `names` that its parent found, since it may require what a sibling lists.
    fn drop_read_only_in(&self, schema: &mut Value, names: Option<&HashSet<String>>) {
        let is_read_only =
            |field: &Value| self.parts(field, &["allOf"]).iter().any(|it| it["readOnly"] == true);
        let mut own = HashSet::new();
        if names.is_none() && ["properties", "required", "allOf"].iter().any(|it| schema.get(it).is_some()) {
            let fields = self.parts(schema, &["allOf"]).into_iter().flat_map(properties);
            own.extend(fields.filter(|(_, field)| is_read_only(field)).map(|(name, _)| name.clone()));
        }
        let names = names.unwrap_or(&own);
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            fields.retain(|name, _| !names.contains(name));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| !name.as_str().is_some_and(|name| names.contains(name)));
        }
        for (is_conjunct, child) in subschemas(schema) {
            self.drop_read_only_in(child, is_conjunct.then_some(names));
        }
    }

    /// The value of `$defs` for the schemas that were copied.
    pub(super) fn into_definitions(self) -> Value {
        self.definitions.into_iter().enumerate().map(|(position, it)| (position.to_string(), it)).collect()
    }
}

pub(super) fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// The schemas directly inside `schema`, each with whether it is a member of `allOf`.
pub(super) fn subschemas(schema: &mut Value) -> Vec<(bool, &mut Value)> {
    let mut found = Vec::new();
    for (keyword, argument) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), argument) {
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(schemas)) => {
                found.extend(schemas.iter_mut().map(|schema| (keyword == "allOf", schema)));
            }
            ("properties" | "patternProperties", Value::Object(schemas)) => {
                found.extend(schemas.values_mut().map(|schema| (false, schema)));
            }
            (
                "items"
                | "additionalItems"
                | "additionalProperties"
                | "propertyNames"
                | "contains"
                | "then"
                | "else",
                schema,
            ) => found.push((false, schema)),
            _ => {}
        }
    }
    found
}
