use serde_json::{Value, json};

use super::{Allowance, MAX_STEPS, QUICK_STEPS, Reading, Schema, StepsLeft};

fn compile(schema: &Value) -> Result<Schema, String> {
    Schema::compile(&schema.to_string(), &mut Allowance::default())
}

fn read(properties: Value, mut input: Value, reading: Reading) -> Result<Value, String> {
    let item = json!({"type": "object", "properties": {"n": {"type": "integer"}, "note": {"type": "string"}}, "required": ["n"]});
    let schema =
        compile(&json!({"type": "object", "properties": properties, "$defs": {"item": item}})).unwrap();
    let faults = schema.faults(&mut input, reading, &mut StepsLeft::new(MAX_STEPS)).unwrap();
    if faults.is_empty() { Ok(input) } else { Err(faults.join("\n")) }
}

fn forgive(schema: Value, value: Value) -> Result<Value, String> {
    read(json!({"x": schema}), json!({"x": value}), Reading::Forgiving).map(|input| input["x"].clone())
}

#[test]
fn slips_with_one_meaning_are_corrected() {
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/item"}});
    for (schema, slip, meant) in [
        (json!({"type": "integer"}), json!(" 5"), json!(5)),
        (json!({"type": "integer"}), json!(5.0), json!(5)),
        (json!({"type": "integer"}), json!("18446744073709551615"), json!(u64::MAX)),
        (json!({"type": ["number", "null"]}), json!("-1.5"), json!(-1.5)),
        (json!({"anyOf": [{"type": "boolean"}, {"type": "null"}]}), json!("True"), json!(true)),
        (json!({"enum": ["asc", "desc"]}), json!("DESC"), json!("desc")),
        (list, json!(r#"[{"n": "1", "note": null}]"#), json!([{"n": 1}])),
        (
            json!({"type": "object", "additionalProperties": {"type": "integer"}}),
            json!({"a": "1"}),
            json!({"a": 1}),
        ),
    ] {
        assert_eq!(forgive(schema, slip), Ok(meant));
    }
}

#[test]
fn what_could_mean_two_things_is_left_alone() {
    assert_eq!(forgive(json!({"type": ["string", "integer"]}), json!("5")), Ok(json!("5")));
    assert_eq!(forgive(json!({"anyOf": [{"const": "a"}, {"type": "string"}]}), json!("A")), Ok(json!("A")));
    for (schema, value) in [
        (json!({"type": "integer"}), json!("5.5")),
        (json!({"type": "integer"}), json!("1,000")),
        (json!({"type": "integer"}), json!("4.9999999999999999999")),
        (json!({"type": "integer"}), json!("1e999999999")),
        (json!({"type": "boolean"}), json!(1)),
        (json!({"type": "string"}), json!(1.1)),
        (json!({"type": "array"}), json!("a, b")),
        (json!({"enum": ["mb", "MB"]}), json!("Mb")),
    ] {
        assert!(forgive(schema, value.clone()).is_err(), "{value}");
    }
}

#[test]
fn a_strict_reading_corrects_nothing_but_drops_optional_nulls() {
    let properties = json!({"n": {"type": "integer"}, "maybe": {"type": ["string", "null"]}});
    assert!(read(properties.clone(), json!({"n": "5"}), Reading::Strict).is_err());
    let nulls = json!({"n": null, "maybe": null});
    assert_eq!(read(properties.clone(), nulls.clone(), Reading::Strict), Ok(json!({})));
    assert_eq!(read(properties, nulls, Reading::Forgiving), Ok(json!({"maybe": null})));
}

#[test]
fn every_bad_field_is_named_with_what_was_expected_and_what_came() {
    let properties = json!({
        "count": {"type": "integer", "maximum": 5},
        "mode": {"oneOf": [{"type": "string", "const": "fast"}, {"type": "string", "const": "safe"}]},
        "items": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/item"}, {"type": "null"}]}},
    });
    let input = json!({"count": 9, "mode": "slow", "items": [{"n": null}, {}, "\u{202E}"]});
    assert_eq!(
        read(properties, input, Reading::Forgiving).unwrap_err(),
        r#"`count`: expected at most 5, got the number 9
`mode`: expected "fast" or "safe", got the string "slow"
`items[0].n`: expected an integer, got null
`items[1].n`: expected an integer, but this required field is missing
`items[2]`: expected an object or null, got the string "\u{202E}""#
    );
}

#[test]
fn an_unknown_field_is_refused_with_the_names_that_there_are() {
    let fault =
        read(json!({"timezones": {}, "n": {}}), json!({"timeZone": ["UTC"]}), Reading::Strict).unwrap_err();
    assert_eq!(
        fault,
        "`timeZone`: there is no such field; did you mean `timezones`? The fields are: timezones, n"
    );
    assert!(read(json!({}), json!({"dry_run": true}), Reading::Forgiving).is_err());
    assert!(read(json!({}), json!({"dry_run": true}), Reading::Exact).is_ok());
    let closed = json!({"type": "object", "properties": {"a": {}}, "additionalProperties": false});
    assert_eq!(
        forgive(closed, json!({"b": 1})).unwrap_err(),
        "`x.b`: there is no such field; the fields are: a"
    );
}

#[test]
fn a_field_is_known_only_to_the_member_of_a_union_that_is_meant() {
    let variant = |tag: &str, field: &str| {
        let content = json!({"type": "object", "properties": {field: {}}});
        json!({"type": "object", "properties": {"t": {"const": tag}, "c": content, field: {}}, "required": ["t"]})
    };
    let union =
        json!({"properties": {"id": {}}, "oneOf": [variant("circle", "radius"), variant("box", "width")]});
    assert!(forgive(union.clone(), json!({"id": 1, "t": "box", "width": 1, "c": {"width": 1}})).is_ok());
    for (value, path) in [
        (json!({"t": "box", "radius": 1}), "`x.radius`"),
        (json!({"t": "BOX", "c": {"radius": 1}}), "`x.c.radius`"),
    ] {
        assert!(forgive(union.clone(), value).unwrap_err().starts_with(path));
    }
}

#[test]
fn a_schema_that_takes_free_keys_keeps_them() {
    let value = json!({"a": 1, "other": {"deep": 2}});
    for schema in [
        json!({}),
        json!({"type": "object"}),
        json!({"properties": {"a": {}}, "additionalProperties": true}),
        json!({"properties": {"a": {}}, "unevaluatedProperties": {"type": "object"}}),
        json!({"properties": {"a": {}}, "patternProperties": {"^o": {}}}),
        json!({"properties": {"a": {}}, "required": ["other"]}),
        json!({"allOf": [{"properties": {"a": {}}}, {"properties": {"other": {}}}]}),
        json!({"anyOf": [{"properties": {"a": {}}}, {"type": "object"}]}),
        json!({"properties": {"a": {}}, "if": {"required": ["a"]}, "then": {"properties": {"other": {}}}}),
        json!({"if": {"properties": {"a": {"const": 1}}}, "then": {"minProperties": 1}}),
    ] {
        assert_eq!(forgive(schema.clone(), value.clone()), Ok(value.clone()), "{schema}");
    }
}

#[test]
fn numbers_are_compared_by_their_digits_at_a_bounded_cost() {
    let fits = |schema: &str, value: &str| {
        let [schema, value] = [schema, value].map(|text| serde_json::from_str(text).unwrap());
        fits_as(Reading::Exact, MAX_STEPS, &schema, value)
    };
    assert_eq!(fits(r#"{"maximum": 25000000000000000000}"#, "25000000000000000001"), Some(false));
    assert_eq!(fits(r#"{"const": 25000000000000000000}"#, "25000000000000000001"), Some(false));
    assert_eq!(fits(r#"{"enum": [1.1, 2]}"#, "1.10"), Some(true));
    assert_eq!(fits(r#"{"multipleOf": 0.01}"#, "12345678901234567.89"), Some(true));
    assert_eq!(fits(r#"{"type": "integer"}"#, "1e999999999"), None);
    assert_eq!(fits(r#"{"minimum": 0}"#, &"9".repeat(100_000)), None);
    let alike: Vec<_> = (0..5000).map(|n| format!("1.{n:030}")).collect();
    assert_eq!(fits(r#"{"uniqueItems": true}"#, &format!("[{}]", alike.join(","))), None);
}

/// Whether `value` fits `schema`, or None if finding out takes more than `steps`.
fn fits_as(reading: Reading, steps: u64, schema: &Value, mut value: Value) -> Option<bool> {
    compile(schema)
        .unwrap()
        .faults(&mut value, reading, &mut StepsLeft::new(steps))
        .ok()
        .map(|it| it.is_empty())
}

fn fits_within(steps: u64, schema: Value, value: Value) -> Option<bool> {
    fits_as(Reading::Forgiving, steps, &schema, value)
}

#[test]
fn each_comparison_of_fractions_is_charged() {
    let halves: Vec<_> = (0..50).map(|n| f64::from(n) + 0.5).collect();
    let of_each = |keyword: &str, first: i32| json!({"allOf": (first..first + 10).map(|n| json!({keyword: f64::from(n) + 0.5})).collect::<Vec<_>>()});
    for items in [
        json!({"enum": halves}),
        json!({"allOf": vec![json!({"const": 49.5}); 10]}),
        of_each("minimum", 0),
        of_each("maximum", 50),
    ] {
        let fits = |steps| fits_within(steps, json!({"items": items}), json!(vec![49.5; 100]));
        assert_eq!([fits(QUICK_STEPS), fits(MAX_STEPS)], [None, Some(true)], "{items}");
    }
    assert_eq!(fits_within(MAX_STEPS, json!({"items": {"enum": halves}}), json!(vec![49.5; 20_000])), None);
}

#[test]
fn ordinary_floats_are_not_too_costly() {
    let floats =
        |count: u32, scale: f64| json!((1..=count).map(|n| f64::from(n) / 7.0 * scale).collect::<Vec<_>>());
    for (least, most) in [(json!(0), json!(10_000)), (json!(0.1), json!(9999.9))] {
        let schema = json!({"items": {"type": "number", "minimum": least, "maximum": most}});
        assert_eq!(fits_within(MAX_STEPS, schema, floats(20_000, 1.0)), Some(true));
    }
    let set = json!({"type": "array", "items": {"type": "number"}, "uniqueItems": true});
    for scale in [1e-9, 1e-300, 1e300] {
        assert_eq!(fits_within(MAX_STEPS, set.clone(), floats(1000, scale)), Some(true), "{scale}");
    }
    assert_eq!(fits_within(MAX_STEPS, set, json!(vec![0.5; 20_000])), Some(false));
}

#[test]
fn items_that_are_slow_to_tell_apart_are_refused_unchecked() {
    let fits = |value| fits_within(1_000_000, json!({"uniqueItems": true}), value);
    let one_f64: Vec<_> = (0..1000).map(|n| format!("1.{n:020}")).collect();
    assert_eq!(fits(serde_json::from_str(&format!("[{}]", one_f64.join(","))).unwrap()), None);
    let nested = |[b, c]: [&str; 2]| (0..22).fold(json!(0), |inner, _| json!({"a": inner, b: 0, c: 0}));
    assert_eq!(fits(json!([nested(["b", "c"]), nested(["c", "b"])])), None);
}

#[test]
fn an_unknown_field_is_found_under_a_pattern_and_in_what_is_unevaluated() {
    let (entry, free) = (json!({"type": "object", "properties": {"a": {"type": "integer"}}}), json!({}));
    for schema in [
        json!({"patternProperties": {"^\\d+$": entry, "^free$": free}, "additionalProperties": false}),
        json!({"patternProperties": {"^free$": free}, "additionalProperties": entry}),
        json!({"patternProperties": {"^free$": free}, "unevaluatedProperties": entry}),
        json!({"allOf": [{"properties": {"free": free}}], "unevaluatedProperties": entry}),
    ] {
        assert!(forgive(schema.clone(), json!({"1": {"a": 1}, "free": {"b": 1}})).is_ok(), "{schema}");
        let fault = forgive(schema, json!({"1": {"typo": 1}})).unwrap_err();
        assert_eq!(fault, "`x.1.typo`: there is no such field; the fields are: a");
    }
    let list = json!({"prefixItems": [true], "unevaluatedItems": entry});
    assert!(forgive(list.clone(), json!([{"b": 1}, {"a": 1}])).is_ok());
    assert!(forgive(list, json!([0, {"typo": 1}])).unwrap_err().starts_with("`x[1].typo`"));
}

#[test]
fn a_long_list_of_faults_is_cut() {
    let faults = forgive(json!({"items": {"type": "integer"}}), json!(vec!["x"; 5000])).unwrap_err();
    assert_eq!((faults.lines().count(), faults.lines().last()), (21, Some("and more")));
}

#[test]
fn schemas_that_cannot_be_bounded_are_refused() {
    let doubling: serde_json::Map<_, _> = (0..40)
        .map(|n| (format!("d{n}"), json!({"allOf": vec![json!({"$ref": format!("#/$defs/d{}", n + 1)}); 2]})))
        .chain([("d40".to_owned(), json!({}))])
        .collect();
    for (schema, reason) in [
        (json!({"$ref": "https://example.com/schema.json"}), "must point inside"),
        (json!({"$ref": "#/default", "default": {"$dynamicRef": "#x"}}), "must point inside"),
        (json!({"$defs": {"a": {"not": {"$ref": "#/$defs/a"}}}}), "loop"),
        (json!({"$defs": doubling}), "multiply"),
        (json!({"items": {"$dynamicRef": "#x"}}), "does not support"),
        (json!({"$ref": "#nowhere"}), "must point inside"),
        (serde_json::from_str(r#"{"multipleOf": 1e-999999}"#).unwrap(), "1000 digits"),
        (
            (0..15).fold(json!({}), |inner, _| json!({"anyOf": [inner], "unevaluatedProperties": false})),
            "more subschemas than can be checked",
        ),
        (json!({"type": "text"}), "not valid JSON Schema"),
        (json!({"anyOf": vec![json!({"pattern": "a"}); 257]}), "256 patterns"),
        ((0..40).fold(json!({}), |inner, _| json!({"items": inner})), "deeper"),
    ] {
        let error = compile(&schema).err().expect(reason);
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_union_of_references_that_each_pass_is_refused() {
    let union = |member: Value| json!({"anyOf": vec![member; 200]});
    let schema = json!({"$defs": {"a": union(json!({}))}, "items": union(json!({"$ref": "#/$defs/a"}))});
    assert!(compile(&schema).err().unwrap().contains("multiply"));
}

#[test]
fn the_work_of_vetting_is_bounded_over_a_whole_plugin() {
    let mut allowance = Allowance::default();
    allowance.steps = StepsLeft::new(150);
    let schema = json!({"anyOf": vec![json!({}); 50]}).to_string();
    assert_eq!([(); 2].map(|()| Schema::compile(&schema, &mut allowance).is_ok()), [true, false]);
}

#[test]
fn a_value_that_would_take_exponential_time_is_refused_unchecked() {
    let branch = |least| json!({"items": {"$ref": "#"}, "minItems": least});
    let schema = json!({"anyOf": [branch(2), branch(3)]});
    let nested = (0..60).fold(json!([]), |inner, _| json!([inner]));
    assert_eq!(fits_as(Reading::Exact, 100_000, &schema, nested.clone()), None);
    assert_eq!(fits_as(Reading::Forgiving, 100_000, &schema, nested.clone()), None);

    let tracked = json!({"anyOf": [{"items": {"$ref": "#"}}], "unevaluatedItems": false});
    assert_eq!(fits_as(Reading::Exact, 100_000, &tracked, nested), None);
}

#[test]
fn a_root_that_a_vendor_would_refuse_is_unfit_for_input() {
    for root in [
        json!({"type": "string"}),
        json!({"type": "object", "oneOf": [{"required": ["a"]}]}),
        json!({"type": "object", "properties": {"a b": {}}}),
    ] {
        assert!(compile(&root).unwrap().check_fit_for_input().is_err(), "{root}");
    }
}
