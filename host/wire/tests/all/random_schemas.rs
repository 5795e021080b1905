//! Fits generated schemas, each built together with an input that satisfies it.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use toolcell_wire::{Definition, Format, tool_list};

use crate::subset::{assert_accepted, satisfies, strict_schema};

struct Generator {
    rng: Rng,
    definitions: Map<String, Value>,
}

impl Generator {
    fn tool(seed: u64) -> (Value, Value) {
        let mut generator = Self { rng: Rng::with_seed(seed), definitions: Map::new() };
        let (mut schema, input) = generator.object(3);
        schema["$defs"] = generator.definitions.into();
        (schema, input)
    }

    fn object(&mut self, depth: usize) -> (Value, Value) {
        let (mut properties, mut required, mut input) = (Map::new(), Vec::new(), Map::new());
        for _ in 0..self.rng.usize(1..4) {
            let name = format!("p{}", self.rng.u32(..));
            let (schema, value) = self.value(depth);
            let is_required = self.rng.bool();
            required.extend(is_required.then(|| name.clone()));
            input.extend((is_required || self.rng.bool()).then(|| (name.clone(), value)));
            properties.insert(name, schema);
        }
        (json!({"type": "object", "properties": properties, "required": required}), input.into())
    }

    fn value(&mut self, depth: usize) -> (Value, Value) {
        if depth == 0 || self.rng.bool() {
            return self.leaf();
        }
        let (schema, value) = self.value(depth - 1);
        match self.rng.usize(..8) {
            0 => self.object(depth - 1),
            1 => (
                json!({"type": "array", "items": schema, "minItems": self.rng.u8(..3), "maxItems": 9}),
                json!([value, value]),
            ),
            2 => (
                json!({"anyOf": [schema, {"type": "null"}], "default": null}),
                if self.rng.bool() { value } else { Value::Null },
            ),
            3 => (json!({"anyOf": [self.value(depth - 1).0, schema]}), value),
            4 => (
                json!({"type": "array", "prefixItems": [schema, {"type": "boolean"}], "maxItems": 2}),
                json!([value, true]),
            ),
            5 => {
                let ((left, mut both), (right, more)) = (self.object(depth - 1), self.object(depth - 1));
                both.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
                (json!({"allOf": [left, right]}), both)
            }
            choice => {
                let name = format!("D{}", self.definitions.len());
                let reference = json!({"$ref": format!("#/$defs/{name}"), "description": "A field."});
                let (schema, value) = if choice == 6 && self.rng.bool() {
                    let list = json!({"type": "object", "properties": {"head": schema, "tail": reference}});
                    (list, json!({"tail": {"head": value}}))
                } else {
                    (schema, value)
                };
                self.definitions.insert(name, schema);
                (reference, value)
            }
        }
    }

    fn leaf(&mut self) -> (Value, Value) {
        match self.rng.usize(..10) {
            0 => (json!({"type": "string", "minLength": 1, "format": "uri"}), json!("a:b")),
            1 => (json!({"type": "string", "pattern": "^(?!x)\\w+\\b"}), json!("a")),
            2 => (json!({"type": "string", "pattern": "^[a-z]+$", "default": "b"}), json!("a")),
            3 => (json!({"type": ["integer", "null"], "format": "uint8", "minimum": 0}), json!(3)),
            4 => (json!({"type": ["number", "string", "boolean"], "multipleOf": 0.5}), json!(1.5)),
            5 => (json!({"enum": ["a", 1, null]}), json!(1)),
            6 => (json!({"oneOf": [{"const": "a", "description": "First."}, {"const": "b"}]}), json!("b")),
            7 => (json!({"type": "integer", "not": {"const": 0}}), json!(1)),
            8 => (json!({"type": "null"}), Value::Null),
            _ => (json!({"type": "boolean"}), json!(true)),
        }
    }
}

/// Writes an odd value under a keyword somewhere in `schema`.
fn corrupt(schema: &mut Value, rng: &mut Rng) {
    let keywords = "type enum const properties required items prefixItems anyOf oneOf allOf $ref pattern format \
                    minItems minimum additionalProperties description default then";
    let odd = json!([true, false, null, -1, 1.5, "", "#", "#/$defs/D0", "object", [], [true], [[]], {}, {"$ref": "#"}]);
    let is_object = schema.is_object();
    let children: Vec<_> = match &mut *schema {
        Value::Object(object) => object.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    let children: Vec<_> =
        children.into_iter().filter(|child| child.is_object() || child.is_array()).collect();
    match rng.choice(children).filter(|_| rng.u8(..6) > 0) {
        Some(child) => corrupt(child, rng),
        None if is_object => {
            let keyword = rng.choice(keywords.split(' ').collect::<Vec<_>>()).unwrap();
            schema[keyword] = rng.choice(odd.as_array().unwrap()).unwrap().clone();
        }
        None => {}
    }
}

fn definition<'a>(schema: &'a Value, input_examples: &'a [Value]) -> Definition<'a> {
    Definition { name: "tool", description: "", input_schema: schema, input_examples }
}

#[test]
fn random_tools_fit_each_subset_and_still_admit_their_inputs() {
    let (mut strict_for_anthropic, mut strict_for_openai, mut examples_kept) = (0, 0, 0);
    for request in 0..40 {
        let generated: Vec<_> = (0..25).map(|index| Generator::tool(request * 25 + index)).collect();
        let tools: Vec<_> =
            generated.iter().map(|(schema, input)| definition(schema, std::slice::from_ref(input))).collect();

        let listed = tool_list(Format::Anthropic, &tools, true);
        assert_accepted(Format::Anthropic, &listed);
        strict_for_anthropic += listed.iter().filter_map(strict_schema).count();
        for (tool, (schema, _)) in
            listed.iter().zip(&generated).filter(|(tool, _)| strict_schema(tool).is_none())
        {
            assert_eq!(&tool["input_schema"], schema);
        }

        let listed = tool_list(Format::OpenAiResponses, &tools, true);
        assert_accepted(Format::OpenAiResponses, &listed);
        for tool in &listed {
            let Some(schema) = strict_schema(tool) else { continue };
            strict_for_openai += 1;
            let Some(example) = tool["description"].as_str().and_then(|text| text.lines().last()) else {
                continue;
            };
            assert!(
                satisfies(schema, schema, &serde_json::from_str(example).unwrap()),
                "{example} against {schema}"
            );
            examples_kept += 1;
        }
    }
    // Giving up on every tool, or dropping every example, would pass the checks above.
    assert!(strict_for_anthropic > 300, "{strict_for_anthropic}");
    assert_eq!(strict_for_openai, 1000);
    assert!(examples_kept > 980, "{examples_kept}");
}

#[test]
fn corrupted_schemas_are_fitted_or_left_loose() {
    let mut rng = Rng::with_seed(7);
    for seed in 0..2000 {
        let (mut schema, _) = Generator::tool(seed);
        (0..rng.usize(1..4)).for_each(|_| corrupt(&mut schema, &mut rng));
        for format in [Format::Anthropic, Format::OpenAiChat] {
            assert_accepted(format, &tool_list(format, &[definition(&schema, &[])], true));
        }
    }
}
