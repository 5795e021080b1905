//! Cuts a schema down to the host's limits, giving up the least useful parts first.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::text::shorten;
use crate::walk::{IN_PLACE, INSIDE, Object, allow_other_fields, children, depth, has_type, list, referred};

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
const MAX_SUBSCHEMAS: usize = 2000;

/// How much of a schema is kept.
#[derive(Clone, Copy)]
struct Detail {
    /// The levels of fields and items that keep their structure. The root is the first.
    levels: usize,
    description_bytes: usize,
    /// The most values of an `enum`. A longer one is dropped.
    options: usize,
}

const ALL: usize = usize::MAX;
const STAGES: [Detail; 10] = [
    Detail { levels: ALL, description_bytes: ALL, options: ALL },
    Detail { levels: ALL, description_bytes: 400, options: ALL },
    Detail { levels: ALL, description_bytes: 120, options: 300 },
    Detail { levels: 6, description_bytes: 120, options: 300 },
    Detail { levels: 4, description_bytes: 120, options: 300 },
    Detail { levels: 3, description_bytes: 120, options: 100 },
    Detail { levels: 2, description_bytes: 120, options: 100 },
    Detail { levels: 1, description_bytes: 120, options: 100 },
    Detail { levels: 1, description_bytes: 40, options: 20 },
    Detail { levels: 1, description_bytes: 0, options: 0 },
];

/// Returns `root` with the definitions that it uses as its `$defs`.
pub(crate) fn within_limits(mut root: Value, mut definitions: Object) -> Value {
    for detail in STAGES {
        let subschemas;
        (definitions, subschemas) = reduce(&mut root, definitions, detail);
        if let (Value::Object(root), false) = (&mut root, definitions.is_empty()) {
            root.insert("$defs".into(), std::mem::take(&mut definitions).into());
        }
        if subschemas <= MAX_SUBSCHEMAS && depth(&root) <= MAX_DEPTH && root.to_string().len() <= MAX_BYTES {
            return root;
        }
        if let Some(Value::Object(used)) = root.as_object_mut().and_then(|root| root.shift_remove("$defs")) {
            definitions = used;
        }
    }
    first_fields(&root)
}

/// Reduces `root` and the definitions that it still uses. Returns those, and the number of subschemas left.
fn reduce(root: &mut Value, mut definitions: Object, detail: Detail) -> (Object, usize) {
    let mut reducer = Reducer { detail, waiting: BTreeSet::new(), subschemas: 0 };
    reducer.visit(root, 0, 1);
    let mut used = Object::new();
    // The nearest come first, so each definition is reduced for the highest place where it is used.
    while let Some((level, name)) = reducer.waiting.pop_first() {
        if let Some(mut schema) = definitions.swap_remove(&name) {
            reducer.visit(&mut schema, level, 3);
            used.insert(name, schema);
        }
    }
    (used, reducer.subschemas)
}

struct Reducer {
    detail: Detail,
    /// The definitions that are referred to, each with the level of the reference.
    waiting: BTreeSet<(usize, String)>,
    subschemas: usize,
}

impl Reducer {
    /// `nesting` is the depth of `schema` in the JSON of the whole.
    fn visit(&mut self, schema: &mut Value, level: usize, nesting: usize) {
        self.subschemas += 1;
        let Value::Object(keywords) = schema else { return };
        // A schema that is flattened still needs a level for its `items` or `enum`.
        if level >= self.detail.levels || nesting + 3 > MAX_DEPTH {
            flatten(keywords);
        }
        self.trim(keywords, nesting);
        let conditions = ["not", "if"].into_iter().filter_map(|keyword| keywords.get(keyword));
        self.subschemas +=
            conditions.map(|it| 1 + it["properties"].as_object().map_or(0, Object::len)).sum::<usize>();
        self.waiting.extend(referred(schema).map(|name| (level, name.to_owned())));
        for child in children(schema) {
            self.visit(child.schema, level + usize::from(!child.is_in_place), nesting + child.nesting);
        }
    }

    fn trim(&self, schema: &mut Object, nesting: usize) {
        let Detail { description_bytes, options, .. } = self.detail;
        schema.retain(|keyword, argument| match (keyword.as_str(), argument) {
            ("title" | "examples", _) if description_bytes != ALL => false,
            ("description", Value::String(text)) if text.len() > description_bytes && nesting > 1 => {
                *text = shorten(text, description_bytes);
                !text.is_empty()
            }
            ("enum", values) if list(values).len() > options => false,
            ("const" | "default" | "pattern", _) if options == 0 => false,
            ("enum" | "const" | "default" | "examples", value) => nesting + depth(value) <= MAX_DEPTH,
            _ => true,
        });
    }
}

/// Drops all that `schema` says through other schemas.
fn flatten(schema: &mut Object) {
    let before = schema.len();
    schema.retain(|keyword, _| !IN_PLACE.contains(&keyword.as_str()) && !INSIDE.contains(&keyword.as_str()));
    if schema.len() < before {
        allow_other_fields(schema);
    }
    if has_type(schema, "array") == Some(true) {
        schema.insert("items".into(), json!({}));
    }
}

/// The last resort: as many of the root's fields as fit, the required first, and any others unlisted.
fn first_fields(root: &Value) -> Value {
    let required: BTreeSet<_> = list(&root["required"]).iter().filter_map(Value::as_str).collect();
    let mut fields: Vec<_> = root["properties"].as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(name, _)| !required.contains(name.as_str()));
    let mut bytes = 0;
    let fits = |(name, field): &(&String, &Value)| {
        bytes += 2 * json!(name).to_string().len() + field.to_string().len() + 3;
        bytes < MAX_BYTES - 256
    };
    // A flattened field has at most two subschemas of its own.
    let kept = fields.into_iter().take(MAX_SUBSCHEMAS / 3 - 1).take_while(fits);
    let properties: Object = kept.map(|(name, field)| (name.clone(), field.clone())).collect();
    let required: Vec<_> = required.into_iter().filter(|name| properties.contains_key(*name)).collect();
    let mut schema = json!({"properties": properties, "required": required, "additionalProperties": true});
    if let Some(types) = root.get("type") {
        schema["type"] = types.clone();
    }
    schema
}
