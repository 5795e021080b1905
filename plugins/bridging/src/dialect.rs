//! Rewrites a schema of any draft, or of OpenAPI 3.0, in a part of JSON Schema 2020-12.
//!
//! In that part, loosening a subschema can only loosen the whole. That is why `oneOf` becomes `anyOf`, and why
//! `unevaluatedProperties` and intricate conditions are dropped.

use serde_json::{Value, json};

use crate::keywords::{self, ANNOTATIONS};
use crate::references::References;
use crate::text::{describe, shorten};
use crate::walk::{IN_PLACE, Object, allow_other_fields, has_type, list};

/// Anything deeper is past the host's limit anyway.
const MAX_NESTING: usize = 32;
/// Bounds the copies made when references point into each other's targets.
const MAX_SUBSCHEMAS: usize = 20_000;
/// The formats that tell a model nothing that `type` does not.
const MACHINE_FORMATS: [&str; 6] = ["int32", "int64", "uint32", "uint64", "float", "double"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Input,
    Output,
}

/// Returns the repaired schema, and the definitions that its references name.
pub(crate) fn repair(root: &Value, purpose: Purpose) -> (Value, Object) {
    let draft = root["$schema"].as_str().unwrap_or_default();
    let mut repairer = Repairer {
        purpose,
        ignores_siblings: draft.contains("/draft-0"),
        references: References::new(root),
        subschemas_left: MAX_SUBSCHEMAS,
    };
    let schema = repairer.schema(root, Place { base: root, nesting: 0 });
    let mut definitions = Object::new();
    while let Some(target) = repairer.references.next_target() {
        definitions
            .insert(target.name, repairer.schema(target.schema, Place { base: target.base, nesting: 0 }));
    }
    (schema, definitions)
}

#[derive(Clone, Copy)]
struct Place<'a> {
    /// The schema that a `$ref` starts from.
    base: &'a Value,
    nesting: usize,
}

struct Repairer<'a> {
    purpose: Purpose,
    /// Up to draft 7, the keywords beside a `$ref` do not apply.
    ignores_siblings: bool,
    references: References<'a>,
    subschemas_left: usize,
}

impl<'a> Repairer<'a> {
    fn schema(&mut self, original: &'a Value, at: Place<'a>) -> Value {
        let Some(keywords) = original.as_object() else {
            return if original == false { false.into() } else { json!({}) };
        };
        if at.nesting > MAX_NESTING || self.subschemas_left == 0 {
            return json!({"additionalProperties": true});
        }
        self.subschemas_left -= 1;
        let is_base = original["$id"].as_str().is_some_and(|id| !id.starts_with('#'));
        let at = Place { base: if is_base { original } else { at.base }, nesting: at.nesting + 1 };
        let only_refers = self.ignores_siblings && original["$ref"].is_string();
        let (mut schema, mut lost_fields) = (Object::new(), false);
        for (keyword, argument) in keywords {
            if only_refers && keyword != "$ref" && !ANNOTATIONS.contains(&keyword.as_str()) {
                lost_fields |= keyword == "properties";
            } else {
                lost_fields |= self.keyword(original, keyword, argument, at, &mut schema).is_none();
            }
        }
        if lost_fields {
            allow_other_fields(&mut schema);
        }
        self.complete(original, &mut schema);
        let is_nullable = original["nullable"] == true || original["x-nullable"] == true;
        Value::Object(if is_nullable { keywords::allow_null(schema) } else { schema })
    }

    /// Adds the repaired keyword to `schema`. None if it is dropped, and may have listed fields of an object.
    fn keyword(
        &mut self,
        original: &'a Value,
        keyword: &str,
        argument: &'a Value,
        at: Place<'a>,
        schema: &mut Object,
    ) -> Option<()> {
        let has_condition = || keywords::is_plain_condition(&original["if"]);
        let (keyword, repaired) = match (keyword, argument) {
            ("$ref", _) => (keyword, self.references.rewrite(argument.as_str()?, at.base)?.into()),
            ("$dynamicRef" | "$recursiveRef" | "dependentSchemas" | "dependencies", _) => return None,
            // With no union beside it, the subtypes refer to this schema, and their fields are listed only there.
            ("discriminator", _) => return original.get("oneOf").or(original.get("anyOf")).map(drop),
            ("unevaluatedProperties", _) => return (argument == false).then_some(()),
            ("allOf" | "anyOf" | "oneOf", _) => {
                let members = argument.as_array().filter(|members| !members.is_empty())?;
                let members = members.iter().map(|member| self.schema(member, at)).collect();
                add_members(schema, keyword == "allOf", members);
                return Some(());
            }
            ("not" | "if", _) if keywords::is_plain_condition(argument) => (keyword, argument.clone()),
            ("then" | "else", _) => (keyword, has_condition().then(|| self.schema(argument, at))?),
            // Below the root, an empty list means a free-form object. The host would take it to allow no field.
            ("properties", Value::Object(fields)) if fields.is_empty() && at.nesting > 1 => return Some(()),
            ("properties" | "patternProperties", Value::Object(fields)) => {
                (keyword, fields.iter().map(|(name, field)| (name.clone(), self.part(field, at))).collect())
            }
            ("additionalProperties", Value::Bool(_)) => (keyword, argument.clone()),
            ("additionalProperties" | "propertyNames", _) => (keyword, self.schema(argument, at)),
            ("items" | "prefixItems", Value::Array(items)) if !items.is_empty() => {
                ("prefixItems", items.iter().map(|item| self.part(item, at)).collect())
            }
            ("items", _) => (keyword, self.part(argument, at)),
            ("additionalItems", _) if !list(&original["items"]).is_empty() => {
                ("items", self.part(argument, at))
            }
            ("contains", _) if original["minContains"].as_f64() != Some(0.0) => {
                (keyword, self.schema(argument, at))
            }
            _ => {
                schema.extend(keywords::valid(keyword, argument).map(|valid| (keyword.to_owned(), valid)));
                return Some(());
            }
        };
        schema.insert(keyword.into(), repaired);
        Some(())
    }

    /// The schema of a field or an item.
    fn part(&mut self, original: &'a Value, at: Place<'a>) -> Value {
        // Some vendors take only an object here.
        let mut part = if original == false { json!({"not": {}}) } else { self.schema(original, at) };
        if let Value::Object(schema) = &mut part
            && self.purpose == Purpose::Input
            && original.get("type").is_none()
            && !IN_PLACE.iter().chain(&["type"]).any(|keyword| schema.contains_key(*keyword))
        {
            // Without a type, models tend to send an object or an array as a string.
            let name = match (schema.contains_key("properties"), schema.contains_key("items")) {
                (true, false) => "object",
                (false, true) => "array",
                _ => return part,
            };
            let is_nullable = original["nullable"] == true || original["x-nullable"] == true;
            schema.insert("type".into(), if is_nullable { json!([name, "null"]) } else { name.into() });
        }
        part
    }

    /// Adds what depends on several keywords.
    fn complete(&self, original: &Value, schema: &mut Object) {
        keywords::move_exclusive_bounds(original, schema);
        if let Some(fields) = original["properties"].as_object().filter(|_| schema.contains_key("properties"))
        {
            let marked =
                fields.iter().filter(|(_, field)| field["required"] == true).map(|(name, _)| &**name);
            let listed = list(&original["required"]).iter().filter_map(Value::as_str);
            schema.extend(keywords::names(listed.chain(marked)).map(|names| ("required".to_owned(), names)));
        }
        keywords::fit_options_to_type(schema);
        if !schema.contains_key("type") {
            schema.extend(keywords::types_of_options(schema).map(|types| ("type".to_owned(), types)));
        }
        if has_type(schema, "array") == Some(true) {
            schema.entry("items").or_insert(json!({}));
        }
        // The host enforces a `format`, more strictly than most servers do.
        if let Some(format) = original["format"].as_str()
            && self.purpose == Purpose::Input
            && !format.is_empty()
            && !MACHINE_FORMATS.contains(&format)
        {
            describe(schema, &format!("Format: {}", shorten(format, 64)));
        }
    }
}

fn add_members(schema: &mut Object, must_all_hold: bool, members: Vec<Value>) {
    if !must_all_hold && !schema.contains_key("anyOf") {
        schema.insert("anyOf".into(), members.into());
    } else if let Value::Array(all) = schema.entry("allOf").or_insert(json!([])) {
        all.extend(if must_all_hold { members } else { vec![json!({"anyOf": members})] });
    }
}
