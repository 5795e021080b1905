//! What arguments and results look like as JSON.

use serde_json::{Value, json};

use super::support::{assert_says, definition, site};

fn everything() -> Value {
    json!({
        "a_bool": true, "a_u8": 255, "a_s8": -128, "a_u16": 65535, "a_s16": -2, "a_u32": u32::MAX, "a_s32": -3,
        "a_u64": u64::MAX.to_string(), "a_s64": "-9223372036854775807", "a_f32": 0.1, "a_f64": "-Infinity", "a_char": "😀",
        "a_string": "é", "bytes": "AP8", "table": [[1], []], "triple": [1, "b", null],
        "point": {"from_left": 1, "from_top": 2}, "colour": "light_blue", "rights": ["delete", "read_only"],
        "figures": ["nothing_yet", {"circle": 2}, {"tint": null}], "maybe": {"some": null},
        "outcome": {"err": "red"}, "verdict": "ok",
    })
}

/// A round trip would pass with the same mistake made in both directions.
#[test]
fn the_guest_sees_the_values_that_were_meant() {
    let site = site("plain", "");
    assert_eq!(
        site.serve().call("p_show", json!({"value": everything()})).expect("ok").text(),
        "Everything { a-bool: true, a-u8: 255, a-s8: -128, a-u16: 65535, a-s16: -2, a-u32: 4294967295, \
         a-s32: -3, a-u64: 18446744073709551615, a-s64: -9223372036854775807, a-f32: 0.1, a-f64: -inf, \
         a-char: '😀', a-string: \"é\", bytes: [0, 255], table: [[1], []], triple: (1, \"b\", None), \
         point: Point { from-left: 1, from-top: 2, label: None }, colour: Colour::LightBlue, \
         rights: Rights { bits: 5 }, \
         figures: [Figure::NothingYet, Figure::Circle(2.0), Figure::Tint(None)], maybe: Some(None), \
         outcome: Err(Colour::Red), verdict: Ok(()) }"
    );
}

#[test]
fn a_value_outside_its_type_is_named_and_never_reaches_the_guest() {
    let site = site("plain", "");
    let server = site.serve();
    for (field, value, words) in [
        ("a_u8", json!(256), "255"),
        ("a_s8", json!(-129), "-128"),
        ("a_u32", json!(1.5), "integer"),
        ("a_u64", json!(-1), "0"),
        ("a_u64", json!(1_u64 << 53), "9007199254740991"),
        ("a_u64", json!("18446744073709551616"), "from 0 to 18446744073709551615"),
        ("a_u64", json!(1.5), "integer"),
        ("a_s64", json!("ten"), "plain digits"),
        ("a_f32", json!(1e39), "32-bit float"),
        ("a_f32", json!(16_777_217), "holds exactly"),
        ("a_f64", json!((1_u64 << 53) + 1), "holds exactly"),
        ("a_f64", json!("much"), "NaN"),
        ("a_char", json!("ab"), "1"),
        ("bytes", json!("not base64"), "base64"),
        ("triple", json!([1, "b"]), "3"),
        ("colour", json!("green"), "light_blue"),
        ("rights", json!(["own"]), "read_only"),
        ("figures", json!([{"circle": 1, "tint": null}]), "figures[0]"),
        ("outcome", json!({"ok": "!"}), "value.outcome.ok: expected bytes"),
        ("point", json!({"from_left": 1, "from_top": 2, "depth": 3}), "depth"),
    ] {
        let mut input = json!({"value": everything()});
        input["value"][field] = value;
        let outcome = server.call("p_echo", input).expect("invalid_input");
        assert_says(&outcome.text(), &format!("value.{field}"));
        assert_says(&outcome.text(), words);
        assert_eq!(outcome.receipt()["fuel_used"], 0, "{field}");
    }
}

#[test]
fn slips_with_one_meaning_are_corrected() {
    let site = site("plain", "");
    let server = site.serve();
    for (tool, given, read) in [
        ("p_echo_f32", json!("1.5"), json!(1.5)),
        ("p_echo_f32", json!("nan"), json!("NaN")),
        ("p_echo_u64", json!("12"), json!(12)),
        ("p_echo_figure", json!("{\"circle\": 1}"), json!({"circle": 1.0})),
    ] {
        assert_eq!(server.call(tool, json!({"value": given})).expect("ok").0["structured"]["result"], read);
    }
}

#[test]
fn an_option_may_be_left_out_and_a_string_is_plain_text() {
    let site = site("plain", "");
    let server = site.serve();
    assert_eq!(definition(&server, "p_greet")["input_schema"]["required"], json!(["first_name"]));
    for (input, text) in [
        (json!({"first_name": "Ada"}), "Hello, \"Ada\""),
        (json!({"first_name": "Ada", "title": null}), "Hello, \"Ada\""),
        (json!({"first_name": "Ada", "title": "Dr"}), "Hello, Dr \"Ada\""),
    ] {
        let outcome = server.call("p_greet", input).expect("ok");
        assert_eq!((outcome.text().as_str(), &outcome.0["structured"]), (text, &Value::Null));
    }
}

#[test]
fn a_top_level_err_is_an_error_and_ok_is_unwrapped() {
    let site = site("plain", "");
    let server = site.serve();
    let failure = |tool, input| server.call(tool, input).expect("tool_error").text();
    assert_says(&failure("p_greet", json!({"first_name": ""})), "Nobody has no name.");
    assert_says(&failure("p_divide", json!({"dividend": 1, "divisor": 0})), r#"{"error_code":7}"#);
    assert_says(&failure("p_confirm", json!({"is_fine": false})), "without saying why");

    let structured = |tool, input| server.call(tool, input).expect("ok").0["structured"].clone();
    assert_eq!(structured("p_divide", json!({"dividend": 7, "divisor": 2})), json!({"result": 3}));
    assert_eq!(structured("p_confirm", json!({"is_fine": true})), Value::Null);
    assert_eq!(structured("p_rest", json!({})), Value::Null);
}

#[test]
fn results_are_sealed_like_any_other() {
    let site = site("plain", "");
    let server = site.serve();
    let outcome = server.call("p_echo_char", json!({"value": "\u{202E}"})).expect("ok");
    assert_eq!(outcome.0["structured"], json!({"result": "\\u{202E}"}));

    let call =
        json!({"type": "tool_use", "id": "toolu_1", "name": "p_greet", "input": {"first_name": "Ada"}});
    let answer =
        server.post("/v1/execute", &json!({"role": "assistant", "content": [call]})).ok().to_string();
    assert_says(&answer, "Hello");
    assert_says(&answer, "untrusted");
}

#[test]
fn every_type_can_be_strict() {
    let site = site("plain", "tools = ['echo']");
    let server = site.serve();
    for format in ["anthropic", "openai-responses"] {
        assert_eq!(
            server.get(&format!("/v1/tools?format={format}&strict=true"))[0]["strict"],
            true,
            "{format}"
        );
        let path = format!("/v1/tools/p_echo?format={format}&strict=true");
        let outcome = server.post(&path, &json!({"value": everything()})).ok();
        assert_eq!(outcome["structured"]["maybe"], json!({"some": null}), "{outcome}");
    }
}
