use serde_json::{Value, json};
use toolcell_wire::Format::{Anthropic, OpenAiResponses};
use toolcell_wire::{Definition, Format, tool_list};

use crate::subset::{assert_accepted, strict_schema};

fn list(format: Format, schemas: &[Value], input_examples: &[Value]) -> Vec<Value> {
    let tool = |input_schema| Definition { name: "tool", description: "Does.", input_schema, input_examples };
    let tools = tool_list(format, &schemas.iter().map(tool).collect::<Vec<_>>(), true);
    assert_accepted(format, &tools);
    tools
}

fn fit(format: Format, schema: Value) -> Option<Value> {
    strict_schema(&list(format, &[schema], &[])[0]).cloned()
}

fn requiring(field: Value, definitions: Value) -> Value {
    json!({"type": "object", "properties": {"x": field}, "required": ["x"], "$defs": definitions})
}

fn fit_field(format: Format, field: Value) -> Option<Value> {
    fit(format, requiring(field, json!({}))).map(|mut schema| schema["properties"]["x"].take())
}

fn with_optional(count: usize, field: Value) -> Value {
    let properties: Value = (0..count).map(|index| (format!("p{index}"), field.clone())).collect();
    json!({"type": "object", "properties": properties})
}

fn which_are_strict(schemas: &[Value]) -> Vec<bool> {
    list(Anthropic, schemas, &[]).iter().map(|tool| tool["strict"] == true).collect()
}

#[test]
fn refused_constraints_move_into_the_description() {
    let count =
        json!({"type": "integer", "description": "Rows.", "format": "uint8", "minimum": 1, "default": 5});
    assert_eq!(
        fit_field(Anthropic, count.clone()).unwrap(),
        json!({"type": "integer", "default": 5, "description": "Rows.\n(format: uint8, minimum: 1)"})
    );
    assert_eq!(
        fit_field(OpenAiResponses, count).unwrap(),
        json!({"type": "integer", "minimum": 1, "description": "Rows.\n(format: uint8)\ndefault: 5"})
    );
    let link = json!({"type": "string", "format": "uri"});
    assert_eq!(fit_field(Anthropic, link.clone()).unwrap(), link);
    assert_eq!(fit_field(OpenAiResponses, link).unwrap()["description"], "(format: uri)");
}

#[test]
fn only_simple_patterns_are_kept() {
    let is_kept = |pattern| {
        fit_field(Anthropic, json!({"type": "string", "pattern": pattern})).unwrap().get("pattern").is_some()
    };
    for simple in [r"^[a-z0-9_-]+$", r"^\d{4}-\d{1,2}$", r"(?:a|b)*\.txt", r"[^\s/]"] {
        assert!(is_kept(simple), "{simple}");
    }
    for complex in
        ["(?=a)", "(?i)a", r"(a)\1", r"\bword", "a{1,5000}", "(a{9}){9}", r"\p{L}", "(a", "[z-a]", "a+?"]
    {
        assert!(!is_kept(complex), "{complex}");
    }
}

#[test]
fn an_optional_documented_enum_stays_one_enum() {
    let schema = json!({
        "type": "object",
        "properties": {"unit": {"description": "Scale.", "anyOf": [{"$ref": "#/$defs/A%20Unit"}, {"type": "null"}]}},
        "$defs": {"A Unit": {"oneOf": [
            {"type": "string", "enum": ["k"]},
            {"type": "string", "const": "c", "description": "Celsius."},
        ]}},
    });
    let description = "Scale.\n\"c\": Celsius.";
    let anthropic = fit(Anthropic, schema.clone()).unwrap();
    assert_eq!(
        anthropic["properties"]["unit"],
        json!({"type": "string", "enum": ["k", "c"], "description": description})
    );
    assert_eq!(anthropic["required"], json!([]));
    assert_eq!(
        fit(OpenAiResponses, schema).unwrap()["properties"]["unit"],
        json!({"type": ["string", "null"], "enum": ["k", "c", null], "description": description})
    );
}

#[test]
fn all_of_and_the_siblings_of_a_reference_are_merged() {
    let base = json!({"type": "object", "properties": {"n": {"type": "number"}}, "required": ["n"]});
    let field = json!({
        "$ref": "#/$defs/Base",
        "allOf": [{"properties": {"n": {"type": "integer"}, "on": {"type": "boolean"}, "never": false}}],
    });
    assert_eq!(
        fit(Anthropic, requiring(field, json!({"Base": base}))).unwrap()["properties"]["x"],
        json!({
            "type": "object",
            "properties": {"n": {"type": "integer"}, "on": {"type": "boolean"}},
            "required": ["n"],
            "additionalProperties": false,
        })
    );
}

#[test]
fn each_branch_of_a_union_takes_in_the_shared_fields() {
    let branch = |tag| json!({"properties": {"kind": {"const": tag}}, "required": ["kind"]});
    let field = json!({"type": "object", "properties": {"id": {"type": "string"}}, "oneOf": [branch("a"), branch("b")]});
    assert_eq!(
        fit_field(Anthropic, field).unwrap()["anyOf"][1]["properties"],
        json!({"id": {"type": "string"}, "kind": {"type": "string", "enum": ["b"]}})
    );
}

#[test]
fn a_tuple_becomes_an_array_with_its_order_described() {
    let point =
        json!({"type": "array", "prefixItems": [{"type": "number"}, {"type": "number"}], "maxItems": 2});
    let fitted = fit_field(OpenAiResponses, point).unwrap();
    assert_eq!((&fitted["items"], &fitted["maxItems"]), (&json!({"type": "number"}), &json!(2)));
    assert!(fitted["description"].as_str().unwrap().contains("prefixItems"));
}

#[test]
fn a_tool_that_strictness_would_narrow_stays_loose() {
    let declared = json!({"a": {"type": "string"}});
    let fields = [
        json!(true),
        json!({"description": "Anything."}),
        json!({"type": "object"}),
        json!({"type": "object", "additionalProperties": {"type": "string"}}),
        json!({"type": "object", "properties": declared, "additionalProperties": true}),
        json!({"type": "object", "properties": declared, "patternProperties": {"^x": true}}),
        json!({"type": "object", "properties": declared, "required": ["b"]}),
        json!({"type": "object", "properties": declared, "if": true, "then": {"required": ["b"]}}),
        json!({"type": "array"}),
        json!({"type": "array", "prefixItems": [{"type": "string"}]}),
        json!({"enum": [[1], [2]]}),
    ];
    for field in fields {
        for format in Format::ALL {
            assert_eq!(fit_field(format, field.clone()), None, "{field}");
        }
    }
    assert_eq!(fit(Anthropic, json!({"type": "object"})), None);
    assert!(fit(Anthropic, json!({"type": "object", "properties": {}})).is_some());
}

#[test]
fn recursion_is_strict_only_for_openai() {
    let tree = requiring(json!({"type": "array", "items": {"$ref": "#"}}), json!({}));
    assert_eq!(fit(Anthropic, tree.clone()), None);
    assert_eq!(fit(OpenAiResponses, tree).unwrap()["properties"]["x"]["items"], json!({"$ref": "#"}));
}

#[test]
fn looping_and_exploding_references_are_given_up_on() {
    let to = |index: usize| json!({"$ref": format!("#/$defs/{index}")});
    let chain = |length: usize, link: &dyn Fn(Value) -> Value| -> Value {
        let links = (0..length).map(|index| (index.to_string(), link(to(index + 1))));
        links.chain([(length.to_string(), json!({"type": "string"}))]).collect()
    };
    let hostile = [
        json!({"0": to(0)}),
        json!({"0": {"anyOf": [to(0), {"type": "string"}]}}),
        chain(1500, &|next| next),
        chain(50, &|next| json!({"allOf": [next, next]})),
        chain(30, &|next| json!({"anyOf": [next, next]})),
        chain(14, &|next| with_optional(20, next)),
    ];
    for definitions in hostile {
        for format in [Anthropic, OpenAiResponses] {
            assert_eq!(fit(format, requiring(to(0), definitions.clone())), None);
        }
    }
}

#[test]
fn openai_limits_depth_and_enums() {
    let nested = |levels| (0..levels).fold(json!({"type": "string"}), |inner, _| with_optional(1, inner));
    assert!(fit(OpenAiResponses, nested(10)).is_some());
    assert_eq!(fit(OpenAiResponses, nested(11)), None);
    let numbers = json!({"enum": (0..500).collect::<Vec<_>>()});
    assert!(fit(OpenAiResponses, with_optional(1, numbers.clone())).is_some());
    assert_eq!(fit(OpenAiResponses, with_optional(2, numbers)), None);
    assert_eq!(fit_field(OpenAiResponses, json!({"const": "two\nlines"})), None);
}

#[test]
fn anthropic_takes_twenty_strict_tools() {
    let strict = which_are_strict(&vec![with_optional(0, Value::Null); 21]);
    assert_eq!(strict, [vec![true; 20], vec![false]].concat());
}

#[test]
fn union_slots_stand_in_for_optional_slots_and_a_loose_tool_spends_nothing() {
    let tools = [20, 21, 20, 1, 0].map(|count| with_optional(count, json!({"type": ["string", "null"]})));
    assert_eq!(which_are_strict(&tools), [true, false, true, false, true]);
}

#[test]
fn each_use_of_a_reference_counts_against_the_budget() {
    let uses = |count| {
        let mut schema = with_optional(count, json!({"$ref": "#/$defs/Options"}));
        schema["$defs"] = json!({"Options": with_optional(9, json!({"type": "boolean"}))});
        schema
    };
    assert_eq!(which_are_strict(&[uses(5), uses(4)]), [false, true]);
}

#[test]
fn examples_are_adjusted_to_the_fitted_schema_or_dropped() {
    let schema = json!({
        "type": "object",
        "properties": {"a": {"type": ["string", "null"]}, "b": {"type": ["string", "integer"]}},
    });
    let examples = [json!({"a": null}), json!({"a": "x", "undeclared": 1})];
    let schemas = [schema];
    assert_eq!(list(Anthropic, &schemas, &examples)[0]["input_examples"], json!([{"b": null}]));
    assert_eq!(
        list(OpenAiResponses, &schemas, &examples)[0]["description"],
        "Does.\n\nExample inputs:\n{\"a\":null,\"b\":null}"
    );
}
