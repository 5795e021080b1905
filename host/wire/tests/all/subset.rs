//! The vendors' documented rules for strict tools, checked on the JSON alone and sharing nothing with the fitter.

use serde_json::Value;
use toolcell_wire::Format;

const FORMATS: &str = "date-time time date duration email hostname ipv4 ipv6 uuid";
const KEYWORDS: &str = "type title description enum const anyOf properties required additionalProperties items pattern format minItems";
const OPENAI_KEYWORDS: &str =
    "$ref $defs maxItems minimum maximum exclusiveMinimum exclusiveMaximum multipleOf";

/// A listed tool's schema, if the tool is strict.
pub(crate) fn strict_schema(tool: &Value) -> Option<&Value> {
    let tool = tool.get("function").unwrap_or(tool);
    tool.get("input_schema").or(tool.get("parameters")).filter(|_| tool["strict"] == true)
}

/// Panics if the vendor would refuse a request with these tools.
pub(crate) fn assert_accepted(format: Format, tools: &[Value]) {
    let (mut strict, mut optional, mut unions) = (0, 0, 0);
    for tool in tools {
        let Some(root) = strict_schema(tool) else { continue };
        assert_eq!(root["type"], "object");
        let mut tally = SubsetCheck { is_openai: format != Format::Anthropic, ..SubsetCheck::default() };
        tally.visit(root, root, 0);
        if tally.is_openai {
            assert!(tally.optional == 0 && tally.properties <= 5000 && tally.enum_values <= 1000, "{root}");
        }
        for example in list(&tool["input_examples"]) {
            assert!(satisfies(root, root, example), "{example} against {root}");
        }
        (strict, optional, unions) = (strict + 1, optional + tally.optional, unions + tally.unions);
    }
    if format == Format::Anthropic {
        assert!(
            strict <= 20 && optional <= 24 && unions <= 16,
            "{strict} tools, {optional} optional, {unions} unions"
        );
    }
}

#[derive(Default)]
struct SubsetCheck {
    is_openai: bool,
    properties: usize,
    optional: usize,
    unions: usize,
    enum_values: usize,
}

impl SubsetCheck {
    fn visit(&mut self, root: &Value, schema: &Value, mut level: usize) {
        let keywords = schema.as_object().expect("a schema is an object");
        let own_keywords = if self.is_openai { OPENAI_KEYWORDS } else { "default" };
        for keyword in keywords.keys() {
            assert!(has_word(KEYWORDS, keyword) || has_word(own_keywords, keyword), "{keyword} in {schema}");
        }
        if let Some(reference) = schema["$ref"].as_str() {
            assert!(keywords.len() == 1 && root.pointer(&reference[1..]).is_some(), "{schema}");
            return;
        }
        assert_ne!(keywords.contains_key("type"), keywords.contains_key("anyOf"), "{schema}");
        self.check_constraints(schema);
        self.unions += usize::from(schema["type"].is_array() || keywords.contains_key("anyOf"));

        if has_type(schema, "object") {
            level += 1;
            assert!(schema["additionalProperties"] == false && (level <= 10 || !self.is_openai), "{schema}");
            let properties = schema["properties"].as_object().unwrap();
            let required = list(&schema["required"]);
            assert!(required.iter().all(|name| properties.contains_key(name.as_str().unwrap())));
            self.properties += properties.len();
            self.optional += properties.len() - required.len();
            properties.values().for_each(|property| self.visit(root, property, level));
        }
        if has_type(schema, "array") {
            self.visit(root, &schema["items"], level);
        }
        if let Some(branches) = schema.get("anyOf") {
            assert!(!list(branches).is_empty());
            list(branches).iter().for_each(|branch| self.visit(root, branch, level));
        }
        for (_, definition) in schema["$defs"].as_object().into_iter().flatten() {
            self.visit(root, definition, 0);
        }
    }

    fn check_constraints(&mut self, schema: &Value) {
        if let Some(values) = schema.get("enum").map(list) {
            self.enum_values += values.len();
            assert!(
                values
                    .iter()
                    .all(|value| !value.is_array() && !value.is_object() && is_of_type(schema, value))
            );
            assert!(
                !values.is_empty() && has_type(schema, "null") == values.contains(&Value::Null),
                "{schema}"
            );
        }
        if let Some(format) = schema.get("format").map(|format| format.as_str().unwrap()) {
            assert!(
                has_type(schema, "string")
                    && (has_word(FORMATS, format) || format == "uri" && !self.is_openai)
            );
        }
        if let Some(pattern) = schema.get("pattern").map(|pattern| pattern.as_str().unwrap()) {
            assert!(
                !["(?=", "(?!", "(?<", r"\b", r"\1"].iter().any(|syntax| pattern.contains(syntax)),
                "{pattern}"
            );
        }
        if let Some(least) = schema.get("minItems").map(|least| least.as_u64().unwrap()) {
            assert!(self.is_openai || least <= 1);
        }
        for bound in ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxItems"]
        {
            assert!(schema.get(bound).is_none_or(Value::is_number), "{schema}");
        }
    }
}

/// Whether `value` has the structure that a strict schema asks for.
pub(crate) fn satisfies(root: &Value, schema: &Value, value: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return satisfies(root, root.pointer(&reference[1..]).unwrap(), value);
    }
    if let Some(branches) = schema["anyOf"].as_array() {
        return branches.iter().any(|branch| satisfies(root, branch, value));
    }
    is_of_type(schema, value)
        && schema["enum"].as_array().is_none_or(|values| values.contains(value))
        && list(value).iter().all(|item| satisfies(root, &schema["items"], item))
        && value.as_object().is_none_or(|object| {
            list(&schema["required"]).iter().all(|name| object.contains_key(name.as_str().unwrap()))
                && object.iter().all(|(name, value)| satisfies(root, &schema["properties"][name], value))
        })
}

fn is_of_type(schema: &Value, value: &Value) -> bool {
    match value {
        Value::Null => has_type(schema, "null"),
        Value::Bool(_) => has_type(schema, "boolean"),
        Value::Number(number) => {
            has_type(schema, "number") || !number.is_f64() && has_type(schema, "integer")
        }
        Value::String(_) => has_type(schema, "string"),
        Value::Array(_) => has_type(schema, "array"),
        Value::Object(_) => has_type(schema, "object"),
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || list(&schema["type"]).iter().any(|listed| listed == name)
}

fn has_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
