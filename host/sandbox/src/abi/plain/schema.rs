//! The JSON Schema of a WIT type.
//!
//! It has no `$ref`, `oneOf` or `pattern`, and a validator for draft 7 accepts all that it allows,
//! so model APIs and MCP clients all take it.

use serde_json::{Map, Value, json};

use super::shape::{Form, Integer, Member, Signature, WitType};

/// The strings that stand for the floats that JSON has no number for.
pub(super) const NAN: &str = "NaN";
pub(super) const INFINITY: &str = "Infinity";
pub(super) const NEGATIVE_INFINITY: &str = "-Infinity";

/// The key that wraps a result which is not a record, because older MCP clients take only an object.
pub(super) const RESULT: &str = "result";
/// The key that wraps an option inside an option, whose `null` would otherwise read as the outer one's.
pub(super) const SOME: &str = "some";

pub(super) fn of_input(signature: &Signature) -> Value {
    SchemaWriter { is_input: true, has_docs: signature.has_docs }.record(&signature.parameters)
}

pub(super) fn of_output(shape: &WitType, has_docs: bool) -> Value {
    let schema = SchemaWriter { is_input: false, has_docs }.shape(shape);
    if shape.is_record() { schema } else { wrapped(RESULT, schema) }
}

struct SchemaWriter {
    is_input: bool,
    has_docs: bool,
}

impl SchemaWriter {
    fn shape(&self, shape: &WitType) -> Value {
        self.documented(self.kind(&shape.kind), shape.docs.as_deref())
    }

    fn kind(&self, kind: &Form) -> Value {
        match kind {
            Form::Bool => json!({"type": "boolean"}),
            Form::Integer(integer) => of_integer(*integer),
            Form::Float32 | Form::Float64 => json!({"anyOf": [
                {"type": "number"},
                {"type": "string", "enum": [NAN, INFINITY, NEGATIVE_INFINITY]},
            ]}),
            Form::Char if self.is_input => json!({"type": "string", "minLength": 1, "maxLength": 1}),
            // A hidden character comes out as an escape, which is longer.
            Form::Char => json!({"type": "string", "minLength": 1}),
            Form::String => json!({"type": "string"}),
            Form::Bytes => {
                json!({"type": "string", "contentEncoding": "base64", "description": "Bytes, in base64."})
            }
            Form::List(item) => json!({"type": "array", "items": self.shape(item)}),
            // OpenAI refuses an array without `items`, and draft 7 would apply `false` to every item.
            Form::Tuple(items) => json!({
                "type": "array",
                "prefixItems": items.iter().map(|item| self.shape(item)).collect::<Value>(),
                "items": {},
                "minItems": items.len(),
                "maxItems": items.len(),
            }),
            Form::Record(fields) => self.record(fields),
            Form::Flags(flags) => json!({"type": "array", "items": self.names(flags), "uniqueItems": true}),
            Form::Option(inner) => {
                let some =
                    if inner.is_option() { wrapped(SOME, self.shape(inner)) } else { self.shape(inner) };
                json!({"anyOf": [some, {"type": "null"}]})
            }
            Form::Choice(_, cases) => self.choice(cases),
        }
    }

    fn record(&self, fields: &[Member<WitType>]) -> Value {
        let property = |field: &Member<WitType>| {
            (field.name.clone(), self.documented(self.shape(&field.holds), field.docs.as_deref()))
        };
        let required = fields.iter().filter(|field| !(self.is_input && field.holds.is_option()));
        object(fields.iter().map(property).collect(), required.map(|field| field.name.as_str()).collect())
    }

    fn choice(&self, cases: &[Member<Option<WitType>>]) -> Value {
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

    /// Puts `docs` at the start of the `description` of `schema`.
    fn documented(&self, mut schema: Value, docs: Option<&str>) -> Value {
        if let Some(docs) = docs.map(str::trim).filter(|docs| self.has_docs && !docs.is_empty()) {
            let rest = schema["description"].as_str().map(|rest| format!("\n{rest}"));
            schema["description"] = format!("{docs}{}", rest.unwrap_or_default()).into();
        }
        schema
    }
}

fn of_integer(Integer { least, most, .. }: Integer) -> Value {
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
