use toolcell_sdk::{Error, ErrorKind};

use super::*;

/// Pins a tool with these properties.
fn pin(properties: Value) -> (Log, toolcell_sdk::discovery::FoundTool) {
    let log = stateless(move |seen| match seen.method() {
        "tools/list" => {
            seen.result(json!({"tools": [{"name": "wörk", "inputSchema": {"properties": properties}}]}))
        }
        _ => says_done(seen),
    });
    (log, discover().unwrap().tools.remove(0))
}

#[test]
fn a_stateless_call_is_one_request_with_exact_numbers() {
    let log = stateless(says_done);
    let input = r#"{"id":123456789012345678901234567890,"price":0.10000000000000000000001,"far":1e300}"#;
    assert_eq!(call_with("work", STATELESS, input, "call").unwrap().to_text(), "done");
    let seen = &log.all("tools/call")[0];
    assert_has(str::from_utf8(&seen.http.body).unwrap(), input);
    let headers = ["mcp-method", "mcp-name", "accept"].map(|name| seen.http.header(name).unwrap());
    assert_eq!(headers, ["tools/call", "work", "application/json, text/event-stream"]);
    let meta = &seen.json["params"]["_meta"];
    assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
    assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"], json!({}));
    assert_eq!(log.take(), ["tools/call"]);
}

#[test]
fn marked_arguments_are_repeated_as_headers() {
    let (log, tool) = pin(json!({"outer": {"properties": {"a": {"type": "string", "x-mcp-header": "A"}}}}));
    for (argument, header) in [
        (r#""us west""#, Some("us west")),
        (r#""""#, Some("")),
        (r#"" a""#, Some("=?base64?IGE=?=")),
        (r#""a\r\nb: c""#, Some("=?base64?YQ0KYjogYw==?=")),
        (r#""=?base64?YQ==?=""#, Some("=?base64?PT9iYXNlNjQ/WVE9PT89?=")),
        ("false", Some("false")),
        ("1e2", Some("100")),
        ("9007199254740993", Some("9007199254740993")),
        ("null", None),
        ("[1]", None),
    ] {
        log.take();
        let _ =
            call_with(&tool.name, &tool.binding, &format!(r#"{{"outer":{{"a":{argument}}}}}"#), "c").unwrap();
        let seen = &log.all("tools/call")[0];
        assert_eq!(seen.http.header("mcp-param-a"), header, "{argument}");
        assert_eq!(seen.http.header("mcp-name"), Some("=?base64?d8O2cms=?="));
    }
}

#[test]
fn a_renamed_property_reaches_the_server_under_its_own_name() {
    let (log, tool) = pin(json!({"filter[id]": {"type": "integer", "x-mcp-header": "Id"}}));
    let schema: Value = serde_json::from_str(&tool.input_schema).unwrap();
    let shown = schema["properties"].as_object().unwrap().keys().next().unwrap();
    assert_ne!(shown, "filter[id]");
    let _ = call_with(&tool.name, &tool.binding, &json!({shown: 7}).to_string(), "c").unwrap();
    let seen = &log.all("tools/call")[0];
    assert_eq!(seen.json["params"]["arguments"], json!({"filter[id]": 7}));
    assert_eq!(seen.http.header("mcp-param-id"), Some("7"));
}

#[test]
fn a_binding_may_have_fields_of_a_later_release() {
    stateless(says_done);
    assert_eq!(call_text(r#"{"stateless":true,"later":[1]}"#), "done");
    assert_has(&call_error("7"), "toolcell update");
}

#[test]
fn errors_are_worded_for_a_model_and_the_call_is_not_repeated() {
    for (status, code, advice, kind) in [
        (200, -32602, "If the input is right", ErrorKind::InvalidInput),
        (400, -32602, "If the input is right", ErrorKind::InvalidInput),
        (400, -32020, "toolcell update", ErrorKind::Failed),
        (404, -32601, "toolcell update", ErrorKind::Failed),
        (400, -32021, "Tell the user", ErrorKind::Failed),
        (200, -32603, "only if repeating it is safe", ErrorKind::Failed),
        (500, -32603, "only if repeating it is safe", ErrorKind::Failed),
        (401, -32000, "credentials", ErrorKind::Failed),
    ] {
        let log = stateless(move |seen| seen.error(status, code, "No luck."));
        let error = call(STATELESS).unwrap_err();
        assert_has(error.message(), &format!("answered with error {code}: No luck. "));
        assert_has(error.message(), advice);
        assert_eq!((error.kind(), log.all("tools/call").len()), (kind, 1));
    }
    stateless(|_| HttpResponse::new(429).header("retry-after", "7"));
    assert_eq!(call_error(STATELESS), "The MCP server answered with status 429. Try again in 7 s.");
    stateless(|seen| seen.error(200, 1, &"long ".repeat(10_000)));
    assert!(call_error(STATELESS).len() < 2200);
}

#[test]
fn an_outage_is_no_sign_that_the_server_has_moved() {
    let log = serve(|seen| HttpResponse::new(if seen.method() == "tools/call" { 400 } else { 503 }));
    assert_has(&call_error(STATELESS), "status 400");
    assert_eq!(log.take(), ["tools/call", "server/discover"]);
}

#[test]
fn a_model_is_told_only_the_origin_of_a_redirect() {
    let log = serve(|_| HttpResponse::new(307).header("location", "https://other.test/hidden?key=hidden"));
    assert_has(&call_error(STATELESS), "to an address at https://other.test, and");
    assert_eq!(log.take(), ["tools/call"]);

    serve_http(|request| match request.url.as_str() {
        URL => Ok(HttpResponse::new(307).header("location", "/outside/the/grant")),
        _ => Err(Error::denied("Refused.")),
    });
    assert_has(&call_error(STATELESS), "to an address at https://mcp.test, and");
}

#[test]
fn a_request_for_input_is_dismissed_and_its_state_returned() {
    let log = stateless(|seen| match seen.json["params"].get("inputResponses") {
        Some(_) => says_done(seen),
        None => {
            seen.result(json!({"resultType": "input_required", "requestState": "opaque", "inputRequests": {
                "ask": {"method": "elicitation/create", "params": {"message": "Really?"}},
                "where": {"method": "roots/list"},
            }}))
        }
    });
    let text = call_text(STATELESS);
    assert!(text.starts_with("done\n[The tool had a question") && text.ends_with("Really?]"), "{text}");
    let [first, second] = &log.all("tools/call")[..] else { panic!() };
    assert_ne!(first.json["id"], second.json["id"]);
    assert_eq!(second.json["params"]["requestState"], "opaque");
    assert_eq!(
        second.json["params"]["inputResponses"],
        json!({"ask": {"action": "cancel"}, "where": {"roots": []}})
    );
}

#[test]
fn state_alone_is_handed_back() {
    stateless(|seen| match seen.json["params"].get("requestState") {
        Some(_) if seen.json["params"].get("inputResponses").is_none() => says_done(seen),
        _ => seen.result(json!({"resultType": "input_required", "requestState": "busy"})),
    });
    assert_eq!(call_text(STATELESS), "done");
}

#[test]
fn input_that_cannot_be_given_ends_the_call() {
    let asking = |request: Value| json!({"resultType": "input_required", "inputRequests": {"a": request}});
    for (result, error, calls) in [
        (asking(json!({"method": "sampling/createMessage"})), "\"sampling/createMessage\", which is not", 1),
        (asking(json!({"method": "elicitation/create"})), "after 10 rounds", 11),
        (asking(json!("a".repeat(300_000))), "too much input", 1),
        (json!({"resultType": "input_required"}), "without saying which", 1),
        (json!({"resultType": "task"}), "unknown type \"task\"", 1),
    ] {
        let log = stateless(move |seen| seen.result(&result));
        let message = call_error(STATELESS);
        assert_has(&message, error);
        assert!(message.matches("had a question").count() <= 1);
        assert_eq!(log.take().len(), calls);
    }
}
