//! On every door, a tool gets what was sent or the call fails.

use serde_json::json;

use super::mcp::Mcp;
use super::support::*;
use crate::harness::{Outcome, Server, Site};

pub(crate) const NUMBERS: &str = r#"{"id":25000000000000000001,"sum":12345678901234567.89,"any":[1.10,-0.0,1e-400,-340282366920938463463374607431768211457]}"#;

/// Inputs that no tool may run on, and what the model is told of each.
pub(crate) const REFUSED: [(&str, &str); 9] = [
    (r#"{"id":4.9999999999999999999}"#, "expected an integer"),
    (r#"{"id":"4.9999999999999999999"}"#, "expected an integer"),
    (r#"{"id":1e-400}"#, "expected an integer"),
    (r#"{"id":1e999999999}"#, "beyond ±1.8e308"),
    (r#"{"id":1,"id":2}"#, "is given twice"),
    (r#"{"any":[{"a":1,"\u0061":1}]}"#, "is given twice"),
    (r#"{"any":"cut \ud83d"}"#, "half of a surrogate pair"),
    (r#"{"any":{"$serde_json::private::Number":"1"}}"#, "is reserved"),
    (r#"{"any":{"\u0024serde_json::private::RawValue":"[1]"}}"#, "is reserved"),
];

/// The plugin `p`: `pay` and `wire` repeat their input, and `wire` needs approval. `give` returns what it is told.
pub(crate) fn payments() -> Vec<u8> {
    let fields = json!({"id": {"type": "integer"}, "sum": {"type": "number"}, "any": {}});
    let schema = json!({"type": "object", "properties": fields}).to_string();
    claiming(&json!([
        {"name": "pay", "input": schema},
        {"name": "wire", "input": schema, "acts": true, "destroys": true},
        {"name": "give"},
    ]))
}

fn site(lines: &str) -> Site {
    let site = Site::new(&format!(
        "{lines}\n[plugins.p]\nsource = 'p.wasm'\n[admin]\ntoken = 'the-token-of-the-operator'"
    ));
    site.write("p.wasm", payments());
    site
}

/// The names of the doors, each with whether its call failed and its text.
fn through_each_door(server: &Server, clients: &mut [Mcp], input: &str) -> Vec<(String, bool, String)> {
    let mut seen = Vec::new();
    for path in ["/v1/tools/p_pay", "/admin/tools/p_pay"] {
        let token = [("authorization", "Bearer the-token-of-the-operator")];
        let headers = if path.starts_with("/admin") { &token[..] } else { &[] };
        let outcome = Outcome(server.request("POST", path, headers, input.as_bytes()).ok());
        seen.push((path.to_owned(), outcome.code() == "invalid_input", outcome.text()));
    }
    let wrapped = json!({"name": "p_pay", "input": verbatim(input)});
    let calls = [("p_pay", verbatim(input)), ("toolcell_call", wrapped), ("p_pay", json!({}))];
    for format in FORMATS {
        let mut answers = execute(server, format, &calls);
        assert!(!answers.pop().unwrap().is_error, "{format}: the call beside it must run");
        seen.extend(answers.into_iter().map(|answer| (format.to_owned(), answer.is_error, answer.text)));
    }
    for (index, client) in clients.iter_mut().enumerate() {
        let result = client.call("p_pay", verbatim(input));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        seen.push((format!("MCP {index}"), result["_meta"]["toolcell/error"] == "invalid_input", text));
    }
    seen
}

/// A client for each way to a call: stateless without `rmcp` and through it, in a session, and on standard input.
fn mcp_clients(site: &Site, server: &Server) -> [Mcp; 4] {
    let mut unusual = Mcp::with_key(server, "any");
    // The host leaves an `Accept` with quotes to `rmcp`.
    unusual.set_header("accept", r#"application/json;a="b", text/event-stream"#);
    let stdio = Mcp::stdio(site.command().arg("mcp"), "2025-11-25");
    [Mcp::with_key(server, "any"), unusual, Mcp::http(server, "2025-11-25", "any"), stdio]
}

#[test]
fn numbers_keep_their_digits_on_every_door_and_back() {
    let site = site("[tool_search]");
    let server = site.serve();
    let mut clients = mcp_clients(&site, &server);
    for (door, _, text) in through_each_door(&server, &mut clients, NUMBERS) {
        assert!(text.contains(NUMBERS), "{door}: {text}");
    }
    assert_eq!(site.run(&["call", "p_pay", NUMBERS]).expect(0).stdout.trim(), NUMBERS);
    let slips = json!({"id": "25000000000000000001.0", "sum": "1.10"});
    assert_eq!(server.call("p_pay", slips).expect("ok").text(), r#"{"id":25000000000000000001,"sum":1.10}"#);

    let order = json!({"structured": NUMBERS, "content": []});
    let outcome = server.call("p_give", order.clone()).expect("ok");
    assert_eq!([outcome.text(), outcome.0["structured"].to_string()], [NUMBERS; 2]);
    for client in &mut clients {
        assert_eq!(client.call("p_give", order.clone())["structuredContent"].to_string(), NUMBERS);
    }
}

#[test]
fn input_with_no_single_meaning_fails_its_own_call_on_every_door() {
    let site = site("[tool_search]");
    let server = site.serve();
    let mut clients = mcp_clients(&site, &server);
    for (input, reason) in REFUSED {
        for (door, is_refused, text) in through_each_door(&server, &mut clients, input) {
            assert!(is_refused && text.contains(reason), "{door}: {input}: {text}");
        }
        assert_has(
            &server
                .call("toolcell_call", json!({"name": "p_pay", "input": input}))
                .expect("invalid_input")
                .text(),
            reason,
        );
    }
    assert_has(&site.run(&["call", "p_pay", REFUSED[4].0]).expect(1).stderr, "is given twice");
    let twice = br#"{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"p_pay","input":{},"input":{"id":1}}]}"#;
    assert_refused(&server.request("POST", "/v1/execute", &[], twice), 400, "is given twice");
}

#[test]
fn half_a_surrogate_pair_outside_the_input_stops_nothing() {
    let site = site("");
    let server = site.serve();
    let mut turn = response("anthropic", &[("p_pay", json!({"any": verbatim(r#""\ud83d\ude00 \\ud83d""#)}))]);
    turn["content"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "text", "text": verbatim(r#""cut \ud83d""#)}));
    assert_has(
        &answers("anthropic", &server.request("POST", "/v1/execute", &[], written(&turn).as_bytes()).ok())[0]
            .text,
        r#"{"any":"😀 \\ud83d"}"#,
    );

    let cut = server.call("p_give", json!({"structured": r#"{"title": "\ude00 cut \ud83d"}"#})).expect("ok");
    assert_eq!(cut.0["structured"]["title"], "\u{FFFD} cut \u{FFFD}");
    for mut client in mcp_clients(&site, &server) {
        let call = json!({"name": "p_pay", "arguments": {}, "note": verbatim(r#""\ud83d""#)});
        assert_eq!(client.ask("tools/call", call)["result"]["content"][0]["text"], "{}");
    }
}

#[test]
fn a_value_that_a_schema_shows_escaped_reaches_the_tool_as_it_really_is() {
    let schema = json!({"type": "object", "properties": {
        "choice": {"enum": ["foo\rbar", "a\r", r"a\u{D}"]},
        "fixed": {"const": {"k\u{AD}": ["v\u{AD}"]}},
        "separator": {"type": "string", "default": "\u{1F}"},
        "word": {"type": "string", "pattern": "^[a-z]\u{AD}[a-z]$"},
        "row": {"type": "object", "properties": {"\u{FEFF}id": {"type": "integer"}}},
        "note": {"type": "string"},
    }});
    let example = json!({"note": "from\u{200B}example"}).to_string();
    let site = Site::new("[plugins.p]\nsource = 'p.wasm'");
    site.write(
        "p.wasm",
        claiming(&json!([{"name": "p", "input": schema.to_string(), "examples": [example]}])),
    );
    let server = site.serve();
    let listed = server.get("/v1/tools")[0].take();
    assert!(listed.to_string().is_ascii() && !listed.to_string().contains(r"\r"), "{listed}");
    let shown = &listed["input_schema"]["properties"];
    let shown_key = shown["row"]["properties"].as_object().unwrap().keys().next().unwrap().clone();
    for (field, sent, real) in [
        ("choice", json!("foo\rbar"), json!("foo\rbar")),
        ("choice", shown["choice"]["enum"][0].clone(), json!("foo\rbar")),
        ("choice", shown["choice"]["enum"][1].clone(), json!("a\r")),
        ("choice", shown["choice"]["enum"][2].clone(), json!(r"a\u{D}")),
        ("fixed", shown["fixed"]["const"].clone(), json!({"k\u{AD}": ["v\u{AD}"]})),
        ("separator", shown["separator"]["default"].clone(), json!("\u{1F}")),
        ("word", json!(r"a\u{AD}b"), json!("a\u{AD}b")),
        ("row", json!({shown_key: "7"}), json!({"\u{FEFF}id": 7})),
        ("note", listed["input_examples"][0]["note"].clone(), json!("from\u{200B}example")),
        // Another field's default is ordinary text here.
        ("note", json!(r"\u{1F}"), json!(r"\u{1F}")),
    ] {
        // The tool repeats its input as JSON, where a hidden character is escaped once and an escape's text twice.
        let expected = json!({field: real}).to_string();
        let expected = expected
            .replace('\u{AD}', r"\u{AD}")
            .replace('\u{FEFF}', r"\u{FEFF}")
            .replace('\u{200B}', r"\u{200B}");
        let outcome = server.call("p", json!({field: sent})).expect("ok");
        assert_eq!(outcome.text().lines().next(), Some(&*expected));
    }
}

#[test]
fn unevaluated_fields_anchors_and_encoded_references_load_and_are_enforced() {
    let schema = json!({
        "type": "object",
        "properties": {
            "named": {"$ref": "#count"},
            "encoded": {"$ref": "#/$defs/100%25"},
            "both": {"allOf": [{"properties": {"a": {"type": "integer"}}}], "properties": {"b": {}}, "unevaluatedProperties": false},
            "pair": {"prefixItems": [{}, {}], "unevaluatedItems": false},
        },
        "$defs": {"a b/%": {"$anchor": "count", "type": "integer"}, "100%": {"type": "boolean"}},
    });
    let site = Site::new("[plugins.p]\nsource = 'p.wasm'");
    site.write("p.wasm", claiming(&json!([{"name": "p", "input": schema.to_string()}])));
    let server = site.serve();
    let slips = json!({"named": "1", "encoded": "true", "both": {"a": "2", "b": 3}, "pair": [1, 2]});
    assert_eq!(
        server.call("p", slips).expect("ok").text(),
        r#"{"named":1,"encoded":true,"both":{"a":2,"b":3},"pair":[1,2]}"#
    );
    for (input, fault) in [
        (json!({"named": "x"}), "`named`: expected an integer"),
        (json!({"encoded": 1}), "`encoded`: expected a boolean"),
        (json!({"both": {"c": 1}}), "`both.c`: there is no such field; the fields are: b, a"),
        (json!({"pair": [1, 2, 3]}), "`unevaluatedItems`"),
    ] {
        assert_has(&server.call("p", input).expect("invalid_input").text(), fault);
    }
}
