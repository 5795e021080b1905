//! A schema as a short type, such as `{id: int, tags?: [str]}`, for a model that writes code against it.

use serde_json::Value;

/// References can make a schema's text grow exponentially, so the writing stops here.
const MAX_BYTES: usize = 1500;
const MAX_DEPTH: usize = 12;

/// With `has_comments`, each field's description follows it.
pub(super) fn of(schema: &Value, has_comments: bool) -> String {
    let mut writer = Writer { root: schema, has_comments, text: String::new() };
    writer.schema(schema, 0);
    let Writer { mut text, .. } = writer;
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text.push('…');
    }
    text
}

struct Writer<'a> {
    root: &'a Value,
    has_comments: bool,
    text: String,
}

impl<'a> Writer<'a> {
    fn schema(&mut self, schema: &'a Value, depth: usize) {
        let referred = schema["$ref"].as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?));
        let only_part = schema["allOf"].as_array().filter(|parts| parts.len() == 1).map(|parts| &parts[0]);
        let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        if depth > MAX_DEPTH {
            self.text.push('…');
        } else if let Some(value) = schema.get("const") {
            self.text += &value.to_string();
        } else if let Some(values) = schema["enum"].as_array() {
            self.list(values, " | ", |writer, value| writer.text += &value.to_string());
        } else if schema["properties"].is_object() && !schema["type"].is_array() {
            self.object(schema, depth);
        } else if let Some(inner) = referred.or(only_part) {
            self.schema(inner, depth + 1);
        } else if let Some(choices) = choices {
            self.list(choices, " | ", |writer, choice| writer.schema(choice, depth + 1));
        } else if let Some(types) = schema["type"].as_array() {
            self.list(types, " | ", |writer, kind| writer.of_type(kind, schema, depth));
        } else {
            self.of_type(&schema["type"], schema, depth);
        }
    }

    fn of_type(&mut self, kind: &Value, schema: &'a Value, depth: usize) {
        match kind.as_str().unwrap_or_default() {
            "object" => self.object(schema, depth),
            "array" => {
                self.text.push('[');
                match schema["prefixItems"].as_array() {
                    Some(items) => self.list(items, ", ", |writer, item| writer.schema(item, depth + 1)),
                    None => self.schema(&schema["items"], depth + 1),
                }
                self.text.push(']');
            }
            "string" => self.text += "str",
            "integer" => self.text += "int",
            "number" => self.text += "float",
            "boolean" => self.text += "bool",
            "null" => self.text += "null",
            _ => self.text += "any",
        }
    }

    fn object(&mut self, schema: &'a Value, depth: usize) {
        self.text.push('{');
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        match schema["properties"].as_object() {
            Some(fields) => self.list(fields, ", ", |writer, (name, field)| {
                let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                writer.text += &if is_word { name.clone() } else { Value::from(name.as_str()).to_string() };
                writer.text += if required.iter().any(|it| it == name) { ": " } else { "?: " };
                writer.schema(field, depth + 1);
                if let Some(comment) = field["description"].as_str().filter(|_| writer.has_comments) {
                    writer.text +=
                        &format!(" ({})", comment.split_whitespace().collect::<Vec<_>>().join(" "));
                }
            }),
            None if schema["additionalProperties"] == false => {}
            None => {
                self.text += "[str]: ";
                self.schema(&schema["additionalProperties"], depth + 1);
            }
        }
        self.text.push('}');
    }

    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, separator: &str, write: impl Fn(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            if self.text.len() > MAX_BYTES {
                return;
            }
            self.text += if index > 0 { separator } else { "" };
            write(self, item);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_reads_as_a_type() {
        let schema = json!({
            "type": "object",
            "required": ["id"],
            "properties": {
                "id": {"type": "integer", "description": "Which\n one."},
                "a b": {"type": ["string", "null"]},
                "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
                "sums": {"type": "object", "additionalProperties": {"type": "number"}},
            },
            "$defs": {"row": {"anyOf": [{"enum": ["x", 2]}, {"type": "boolean"}]}},
        });
        let rest = r#", "a b"?: str | null, rows?: ["x" | 2 | bool], sums?: {[str]: float}}"#;
        assert_eq!(of(&schema, false), format!("{{id: int{rest}"));
        assert_eq!(of(&schema, true), format!("{{id: int (Which one.){rest}"));
    }

    #[test]
    fn a_schema_that_refers_to_itself_is_cut_short() {
        let fields: serde_json::Map<_, _> =
            (0..20).map(|n| (format!("f{n}"), json!({"$ref": "#"}))).collect();
        let text = of(&json!({"type": "object", "properties": fields}), false);
        assert!(text.len() <= MAX_BYTES + 3 && text.ends_with('…'));
    }
}
