use serde_json::{Value, json};

use crate::walk::depth;
use crate::{Renames, shorten, tool_input, tool_output};

fn input(schema: Value) -> Value {
    tool_input(schema).unwrap().schema
}

/// What becomes of the schema of one field.
fn field(schema: Value) -> Value {
    input(json!({"properties": {"a": schema}}))["properties"]["a"].take()
}

fn many(count: usize, schema: impl Fn(usize) -> Value) -> Value {
    (0..count).map(|at| (format!("p{at}"), schema(at))).collect()
}

#[test]
fn a_root_that_says_nothing_takes_any_object() {
    for root in [json!(null), json!(true), json!({}), json!({"type": "object"}), json!({"type": "string"})] {
        assert_eq!(input(root), json!({"type": "object", "properties": {}, "additionalProperties": true}));
    }
    assert_eq!(input(json!({"properties": {}})), json!({"type": "object", "properties": {}}));
    assert!(tool_input(json!(false)).is_err() && tool_input(json!([])).is_err());
}

#[test]
fn a_roots_references_and_parts_are_merged() {
    let schema = input(json!({
        "$ref": "#/definitions/a~1b%20c",
        "allOf": [{"properties": {"x": {"minimum": 1}, "y": {}}, "required": ["y", "z"]}],
        "not": {"required": ["w"]},
        "definitions": {"a/b c": {"type": ["object", "null"], "properties": {"x": {"type": "integer"}}}},
    }));
    let x = json!({"allOf": [{"type": "integer"}, {"minimum": 1}]});
    assert_eq!(
        schema,
        json!({"type": "object", "properties": {"x": x, "y": {}, "z": {}}, "required": ["y", "z"]})
    );
}

#[test]
fn a_root_union_requires_what_every_member_does_and_tells_of_the_rest() {
    let member = |kind: &str, own: &str| json!({"properties": {"kind": {"enum": [kind]}, own: {"type": "string"}}, "required": ["kind", own]});
    let schema = input(json!({"oneOf": [member("file", "path"), member("web", "url"), {"type": "null"}]}));
    assert_eq!(schema["required"], json!(["kind"]));
    assert_eq!(schema["properties"]["kind"]["anyOf"][1]["enum"], json!(["web"]));
    assert_eq!(schema["properties"]["url"], json!({"type": "string"}));
    let told = "Give one of these sets of fields:\n- kind = \"file\", path\n- kind = \"web\", url";
    assert_eq!(schema["description"], told);
}

#[test]
fn one_member_of_a_union_does_not_narrow_a_field_that_another_leaves_free() {
    let narrow = json!({"properties": {"a": {"const": "x"}}});
    let shared =
        input(json!({"properties": {"a": {"type": "string"}}, "anyOf": [narrow, {"required": ["a"]}]}));
    assert_eq!(shared["properties"]["a"], json!({"type": "string"}));
    let free = input(json!({"anyOf": [narrow, {"type": "object"}]}));
    assert_eq!((&free["properties"]["a"], &free["additionalProperties"]), (&json!({}), &json!(true)));
}

#[test]
fn the_fields_of_a_roots_condition_stay_usable() {
    let then = json!({"properties": {"b": {"type": "string", "description": "B"}}, "required": ["b"]});
    let schema = input(json!({"properties": {"a": {}}, "if": {"required": ["a"]}, "then": then}));
    assert_eq!(schema, json!({"type": "object", "properties": {"a": {}, "b": {"description": "B"}}}));
}

#[test]
fn odd_names_are_replaced_without_colliding_and_restored_with_exact_numbers() {
    let long = "n".repeat(70);
    let properties = json!({"a[b]": {}, "a_b": {}, "": {}, &long: {}, format!("{long}x"): {}});
    let tool = tool_input(json!({"properties": properties, "required": ["a[b]"]})).unwrap();
    let names: Vec<_> = tool.schema["properties"].as_object().unwrap().keys().cloned().collect();
    assert_eq!(names, ["a_b_2", "a_b", "field", &long[..64], &format!("{}_3", &long[..62])]);
    assert_eq!(tool.schema["required"], json!(["a_b_2"]));
    let renames: Renames = serde_json::from_str(&serde_json::to_string(&tool.renames).unwrap()).unwrap();
    let restored = renames.restore(r#"{"a_b_2":123456789012345678901234567890,"a_b":1.10}"#).unwrap();
    assert_eq!(restored, r#"{"a[b]":123456789012345678901234567890,"a_b":1.10}"#);
    assert!(renames.restore(r#"{"a_b_2":1,"a[b]":2}"#).unwrap_err().contains("the same field"));
}

#[test]
fn older_and_broken_forms_are_repaired() {
    for (before, after) in [
        (json!(true), json!({})),
        (json!({"enum": ["x"], "nullable": true}), json!({"enum": ["x", null], "type": ["string", "null"]})),
        (
            json!({"description": "D", "nullable": true, "oneOf": [{"type": "string"}]}),
            json!({"description": "D", "anyOf": [{"type": "string"}, {"type": "null"}]}),
        ),
        (json!({"minimum": 1, "exclusiveMinimum": true}), json!({"exclusiveMinimum": 1})),
        (json!({"maximum": 1, "exclusiveMaximum": false}), json!({"maximum": 1})),
        (
            json!({"type": "array", "items": [{}], "additionalItems": false}),
            json!({"type": "array", "prefixItems": [{}], "items": {"not": {}}}),
        ),
        (json!({"type": "Array"}), json!({"type": "array", "items": {}})),
        (
            json!({"properties": {"b": {"required": true}}}),
            json!({"type": "object", "properties": {"b": {}}, "required": ["b"]}),
        ),
        (json!({"type": "object", "properties": {}}), json!({"type": "object"})),
        (
            json!({"$id": "x", "id": "x", "$schema": "x", "type": "file", "minLength": "1", "enum": []}),
            json!({}),
        ),
        (json!({"format": "date-time"}), json!({"description": "Format: date-time"})),
        (json!({"not": {"const": 1}}), json!({"not": {"const": 1}})),
        (json!({"not": {"$ref": "#/missing"}}), json!({})),
        (json!({"$ref": "#/missing"}), json!({"additionalProperties": true})),
        (json!({"$ref": "https://example.com/a.json"}), json!({"additionalProperties": true})),
    ] {
        assert_eq!(field(before.clone()), after, "{before}");
    }
}

#[test]
fn only_the_definitions_in_use_are_kept_and_recursion_survives() {
    let schema = input(json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"a b": {"$ref": "#", "maxProperties": 0}, "c": {"$ref": "#leaf"}},
        "definitions": {"unused": {}, "x": {"$id": "#leaf", "type": "string"}},
    }));
    assert_eq!(schema["properties"]["a_b"], json!({"$ref": "#/$defs/root"}));
    assert_eq!(schema["$defs"]["root"]["properties"]["a b"], json!({"$ref": "#/$defs/root"}));
    assert_eq!(schema["$defs"]["leaf"], json!({"type": "string"}));
    assert_eq!(schema["$defs"].as_object().unwrap().len(), 2);
}

#[test]
fn references_that_loop_multiply_or_chain_without_end_are_cut() {
    let to = |at: usize| json!({"$ref": format!("#/$defs/p{at}")});
    let looping = input(json!({"properties": {"a": to(0)}, "$defs": many(2, |at| to(1 - at))}));
    assert_eq!(looping["$defs"]["p1"], json!({"additionalProperties": true}));
    let doubling = many(40, |at| json!({"anyOf": [to(at + 1), to(at + 1)]}));
    for definitions in [doubling, many(10_000, |at| to(at + 1))] {
        let schema = input(json!({"allOf": [to(0)], "properties": {"a": to(0)}, "$defs": definitions}));
        assert!(schema["$defs"].as_object().is_none_or(|kept| kept.len() < 40), "{schema}");
        assert_eq!(schema["additionalProperties"], true);
    }
}

#[test]
fn a_schema_past_the_limits_is_cut_down() {
    let wordy = input(json!({"properties": many(100, |_| json!({"description": "word ".repeat(400)}))}));
    assert!(wordy["properties"]["p99"]["description"].as_str().unwrap().ends_with("word…"));
    let deep = input((0..60).fold(json!({}), |inner, _| json!({"properties": {"a": inner}})));
    assert!((28..=32).contains(&depth(&deep)));
    let wide = input(json!({"properties": many(60, |_| json!({"properties": many(60, |_| json!({}))}))}));
    assert_eq!(wide["properties"]["p59"], json!({"type": "object", "additionalProperties": true}));
    let endless = input(json!({"properties": many(30_000, |_| json!({})), "required": ["p19000"]}));
    assert_eq!((&endless["required"], &endless["additionalProperties"]), (&json!(["p19000"]), &json!(true)));
    for schema in [wordy, deep, wide, endless] {
        assert!(schema.to_string().len() <= 64 << 10);
    }
}

#[test]
fn an_output_is_repaired_and_never_narrowed() {
    let schema = json!({"properties": {"a": {"properties": {"b": {"type": "string", "format": "uri"}}}}});
    let repaired = json!({"properties": {"a": {"properties": {"b": {"type": "string"}}}}});
    assert_eq!(tool_output(schema), Some(repaired));
    assert_eq!((tool_output(json!(null)), tool_output(json!({"x-note": 1}))), (None, None));
}

#[test]
fn a_shortened_text_keeps_to_its_limit() {
    assert_eq!(shorten("one two three four five", 22), "one two three four…");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text: String =
            (0..random.usize(..30)).map(|_| ['a', ' ', 'é', '語'][random.usize(..4)]).collect();
        let limit = random.usize(..40);
        let short = shorten(&text, limit);
        assert!(short.len() <= limit && text.starts_with(short.trim_end_matches('…')), "{text:?} {limit}");
        assert_eq!(short == text, text.len() <= limit);
    }
}

#[test]
fn an_enum_that_its_type_rules_out_still_leaves_a_valid_value() {
    assert_eq!(field(json!({"type": "string", "enum": [1, true, "a"]}))["enum"], json!(["1", "true", "a"]));
    assert_eq!(field(json!({"type": "number", "enum": [1, 2.5]}))["enum"], json!([1, 2.5]));
    assert_eq!(field(json!({"type": "integer", "enum": ["1"]})), json!({"type": "integer"}));
    let items = json!({"type": "string", "enum": ["a"]});
    let array = field(json!({"type": "array", "items": items, "enum": ["a"]}));
    assert_eq!(array, json!({"type": "array", "items": items}));
}

#[test]
fn a_parent_with_a_discriminator_takes_its_subtypes_fields() {
    let pet =
        json!({"type": "object", "properties": {"kind": {}}, "discriminator": {"propertyName": "kind"}});
    assert_eq!([&input(pet.clone())["additionalProperties"], &field(pet)["additionalProperties"]], [true; 2]);
    let union = json!({"oneOf": [{"properties": {"kind": {}}}], "discriminator": {"propertyName": "kind"}});
    assert_eq!(field(union).get("additionalProperties"), None);
}
