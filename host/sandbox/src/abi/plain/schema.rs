//! The JSON Schema of a WIT type.
//!
//! It has no `$ref`, `oneOf` or `pattern`, and means the same to a validator of draft 7 as far as
//! that goes, so model APIs and MCP clients all take it.

use serde_json::{Map, Value, json};

use super::shape::{Integer, Kind, Member, Shape, Signature};

/// What JSON has no number for.
pub(super) const NAN: &str = "NaN";
pub(super) const INFINITY: &str = "Infinity";
pub(super) const NEGATIVE_INFINITY: &str = "-Infinity";

/// Holds a result that is not a record: older MCP clients take only an object.
pub(super) const RESULT: &str = "result";
/// Holds the inner one of two options, whose `null` would otherwise read as the outer one's.
pub(super) const SOME: &str = "some";

pub(super) fn of_input(signature: &Signature) -> Value {
    Writer { is_input: true, has_docs: signature.has_docs }.record(&signature.parameters)
}

pub(super) fn of_output(shape: &Shape, has_docs: bool) -> Value {
    let schema = Writer { is_input: false, has_docs }.shape(shape);
    if shape.is_record() { schema } else { wrapped(RESULT, schema) }
}

struct Writer {
    is_input: bool,
    has_docs: bool,
}

impl Writer {
    fn shape(&self, shape: &Shape) -> Value {
        self.documented(self.kind(&shape.kind), shape.docs.as_deref())
    }

    fn kind(&self, kind: &Kind) -> Value {
        match kind {
            Kind::Bool => json!({"type": "boolean"}),
            Kind::Integer(integer) => of_integer(*integer),
            Kind::Float32 | Kind::Float64 => json!({"anyOf": [
                {"type": "number"},
                {"type": "string", "enum": [NAN, INFINITY, NEGATIVE_INFINITY]},
            ]}),
            Kind::Char if self.is_input => json!({"type": "string", "minLength": 1, "maxLength": 1}),
            // A hidden character comes out as an escape, which is longer.
            Kind::Char => json!({"type": "string", "minLength": 1}),
            Kind::String => json!({"type": "string"}),
            Kind::Bytes => {
                json!({"type": "string", "contentEncoding": "base64", "description": "Bytes, in base64."})
            }
            Kind::List(item) => json!({"type": "array", "items": self.shape(item)}),
            // OpenAI refuses an array without `items`, and draft 7 would apply `false` to every item.
            Kind::Tuple(items) => json!({
                "type": "array",
                "prefixItems": items.iter().map(|item| self.shape(item)).collect::<Value>(),
                "items": {},
                "minItems": items.len(),
                "maxItems": items.len(),
            }),
            Kind::Record(fields) => self.record(fields),
            Kind::Flags(flags) => json!({"type": "array", "items": self.names(flags), "uniqueItems": true}),
            Kind::Option(inner) => {
                let some =
                    if inner.is_option() { wrapped(SOME, self.shape(inner)) } else { self.shape(inner) };
                json!({"anyOf": [some, {"type": "null"}]})
            }
            Kind::Choice(_, cases) => self.choice(cases),
        }
    }

    fn record(&self, fields: &[Member<Shape>]) -> Value {
        let property = |field: &Member<Shape>| {
            (field.name.clone(), self.documented(self.shape(&field.holds), field.docs.as_deref()))
        };
        let required = fields.iter().filter(|field| !(self.is_input && field.holds.is_option()));
        object(fields.iter().map(property).collect(), required.map(|field| field.name.as_str()).collect())
    }

    fn choice(&self, cases: &[Member<Option<Shape>>]) -> Value {
        let bare: Vec<_> = cases.iter().filter(|case| case.holds.is_none()).collect();
        let mut choices = Vec::from_iter((!bare.is_empty()).then(|| self.names(bare)));
        choices.extend(cases.iter().filter_map(|case| {
            let schema = wrapped(&case.name, self.shape(case.holds.as_ref()?));
            Some(self.documented(schema, case.docs.as_deref()))
        }));
        <[Value; 1]>::try_from(choices).map_or_else(|choices| json!({"anyOf": choices}), |[only]| only)
    }

    fn names<'a, T: 'a>(&self, members: impl IntoIterator<Item = &'a Member<T>>) -> Value {
        let (mut names, mut lines) = (Vec::new(), Vec::new());
        for Member { name, docs, .. } in members {
            names.push(name);
            let docs = docs.as_deref().filter(|_| self.has_docs);
            lines.extend(docs.map(|docs| format!("`{name}`: {}", docs.trim())));
        }
        self.documented(json!({"type": "string", "enum": names}), Some(&lines.join("\n")))
    }

    /// Puts `docs` before whatever `schema` already says.
    fn documented(&self, mut schema: Value, docs: Option<&str>) -> Value {
        if let Some(docs) = docs.map(str::trim).filter(|docs| self.has_docs && !docs.is_empty()) {
            let rest = schema["description"].as_str().map(|rest| format!("\n{rest}"));
            schema["description"] = format!("{docs}{}", rest.unwrap_or_default()).into();
        }
        schema
    }
}

fn of_integer(integer: Integer) -> Value {
    let (least, most) = integer.bounds();
    // A larger number may have been rounded on its way here, by a client in JavaScript.
    let safe = |bound: i128| bound.clamp(-Integer::MAX_SAFE, Integer::MAX_SAFE) as i64;
    let mut schema = json!({"type": "integer", "minimum": safe(least), "maximum": safe(most)});
    if most > Integer::MAX_SAFE {
        schema["type"] = json!(["integer", "string"]);
        schema["description"] =
            format!("An integer from {least} to {most}. From 2^53 on, a string of its decimal digits.")
                .into();
    }
    schema
}

fn wrapped(key: &str, schema: Value) -> Value {
    object(Map::from_iter([(key.to_owned(), schema)]), vec![key])
}

fn object(properties: Map<String, Value>, required: Vec<&str>) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
