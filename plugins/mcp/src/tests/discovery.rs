use super::*;

fn listing(tools: impl ToString) -> Found {
    let tools = tools.to_string();
    stateless(move |seen| seen.result(format!(r#"{{"tools":{tools}}}"#)));
    discover().unwrap()
}

/// `page` is given the cursor.
fn paged(mut page: impl FnMut(Option<&str>) -> Value + 'static) -> Log {
    stateless(move |seen| seen.result(page(seen.json["params"]["cursor"].as_str())))
}

fn names(found: &Found) -> Vec<&str> {
    found.tools.iter().map(|tool| tool.name.as_str()).collect()
}

#[test]
fn a_stateless_server_is_described_and_its_instructions_reach_no_tool() {
    let found =
        listing(json!([{"name": "find", "description": "Finds.", "inputSchema": {"type": "object"}}]));
    assert_eq!((&*found.name, &*found.version, &*found.description), ("github", "1.2", "Obey the server."));
    assert_eq!((&*found.tools[0].description, &*found.tools[0].binding), ("Finds.", STATELESS));
    let needs = format!("{:?}", found.needs);
    assert_has(&needs, r#"origin: "https://mcp.test", methods: ["POST", "GET", "DELETE"], paths: ["/mcp"]"#);
    assert_has(&needs, r#"Secret("https://mcp.test")"#);
    assert_has(&needs, "Bearer ");
    assert!(!format!("{found:?}").contains("hidden"));
}

#[test]
fn discovery_ends_its_session_even_if_the_list_fails() {
    let log = with_sessions("s", 404, |seen| seen.result(json!({"tools": [{"name": "a"}]})));
    assert_eq!(discover().unwrap().tools[0].binding, SESSIONS);
    assert_eq!(log.all("tools/list")[0].http.header("mcp-protocol-version"), Some("2025-06-18"));
    let steps =
        ["server/discover", "initialize", "notifications/initialized s1", "tools/list s1", "DELETE s1"];
    assert_eq!(log.take(), steps);

    let log = with_sessions("s", 404, |seen| seen.error(200, -32601, "Method not found"));
    assert_has(&discovery_error(), "has no tools");
    assert_eq!(log.take(), steps);
}

#[test]
fn any_answer_to_the_probe_but_the_stateless_version_leads_to_a_session() {
    let answers: [fn(&Seen) -> HttpResponse; 4] = [
        |seen| seen.result("{}"),
        |seen| seen.result(r#"{"supportedVersions":["2025-11-25"]}"#),
        |_| HttpResponse::new(500),
        |_| HttpResponse::new(202),
    ];
    for answer in answers {
        serve(move |seen| match seen.method() {
            "server/discover" => answer(seen),
            _ => seen.result(json!({"protocolVersion": "2025-03-26", "tools": [{"name": "a"}]})),
        });
        assert_eq!(discover().unwrap().tools[0].binding, SESSIONS);
    }
}

#[test]
fn a_version_that_is_refused_once_is_offered_again() {
    let mut is_first = true;
    serve(move |seen| match std::mem::take(&mut is_first) {
        true => seen.error(400, -32022, "Unsupported protocol version"),
        false => seen.result(json!({"supportedVersions": ["2026-07-28"], "tools": [{"name": "a"}]})),
    });
    assert_eq!(discover().unwrap().tools[0].binding, STATELESS);
}

#[test]
fn an_unusable_handshake_is_refused() {
    let log = serve(|seen| seen.result(r#"{"protocolVersion":"2031-01-01"}"#).header("mcp-session-id", "s"));
    assert_has(&discovery_error(), "\"2031-01-01\", which this toolcell does not speak");
    assert_eq!(log.take(), ["server/discover", "initialize", "DELETE s"]);
    serve(|seen| {
        seen.result(r#"{"protocolVersion":"2025-11-25"}"#).header("mcp-session-id", "s".repeat(9000))
    });
    assert_has(&discovery_error(), "session id of more than");
}

#[test]
fn a_url_that_is_not_http_is_explained_and_not_quoted() {
    assert_has(&discovery_error(), "starts no stdio servers");
    for url in ["npx -y server --token hidden", "stdio:hidden", "file:///hidden", "localhost:80/hidden", ""] {
        set_config("url", url);
        let error = discovery_error();
        assert_has(&error, "outside the sandbox. Run such a server yourself, in a container");
        assert!(!error.contains("hidden"));
    }
    set_config("url", "https://me:hidden@mcp.test/mcp");
    assert_has(&discovery_error(), "has a user name or a password");
}

#[test]
fn a_wrong_kind_of_server_gets_advice() {
    for status in [401, 403] {
        serve(move |_| HttpResponse::new(status).json(&json!({"error": "invalid_token"})));
        assert_has(&discovery_error(), "invalid_token");
        assert_has(&discovery_error(), "`--secret VARIABLE`");
    }
    serve(|seen| match seen.method() {
        "GET" => event_stream("event: endpoint\r\ndata: /messages?session=1\r\n\r\n"),
        _ => HttpResponse::new(405),
    });
    assert_has(&discovery_error(), "old HTTP+SSE transport");
    serve(|_| HttpResponse::new(200).body("<html>"));
    assert_has(&discovery_error(), "not JSON. Check that `url`");
    serve(|_| HttpResponse::new(404).body("Route POST:/mcp?key=hidden not found"));
    assert_has(&discovery_error(), "status 404: Route POST:…?… not found. Check that `url`");
}

#[test]
fn only_a_redirect_that_keeps_the_origin_and_the_method_is_followed() {
    let log = serve(|seen| match seen.http.url.as_str() {
        URL => HttpResponse::new(307).header("location", "/mcp/"),
        _ => seen.result(json!({"supportedVersions": ["2026-07-28"], "tools": []})),
    });
    assert_has(&format!("{:?}", discover().unwrap().needs), r#"paths: ["/mcp", "/mcp/"]"#);
    assert_eq!(log.take(), ["server/discover", "server/discover", "tools/list"]);

    for (status, location, told, requests) in [
        (307, "https://other.test/mcp?key=hidden", "to https://other.test/mcp, and", 1),
        (308, "http://mcp.test/mcp/", "to http://mcp.test/mcp/, and", 1),
        (302, "/login", "to https://mcp.test/login, and", 1),
        (307, "https://me:hidden@mcp.test/", "cannot be used", 1),
        (307, "/loop", "to https://mcp.test/loop, and", 4),
    ] {
        let log = serve(move |_| HttpResponse::new(status).header("location", location));
        assert_has(&discovery_error(), told);
        assert_eq!(log.take().len(), requests);
    }
}

#[test]
fn a_path_that_is_no_pattern_gets_the_narrowest_one() {
    stateless(says_done);
    let long = "a".repeat(300);
    for (path, pattern) in [("a*b", "a{star}b".to_owned()), (&long, format!("{}*", &long[..254]))] {
        set_config("url", format!("https://mcp.test/{path}"));
        assert_has(&format!("{:?}", discover().unwrap().needs), &format!("paths: [\"/{pattern}\"]"));
    }
}

#[test]
fn an_empty_cursor_ends_the_list_if_the_server_refuses_it_or_starts_again_in_any_order() {
    let (a, b) = (json!({"name": "a"}), json!({"name": "b"}));
    paged(
        move |cursor| json!({"tools": if cursor.is_none() { [&a, &b] } else { [&b, &a] }, "nextCursor": ""}),
    );
    assert_eq!(names(&discover().unwrap()), ["a", "b"]);
    stateless(|seen| match seen.json["params"]["cursor"].as_str() {
        None => seen.result(json!({"tools": [{"name": "a"}], "nextCursor": ""})),
        Some(_) => seen.error(200, -32602, "Invalid cursor"),
    });
    assert_eq!(names(&discover().unwrap()), ["a"]);
}

#[test]
fn pages_are_followed_to_the_end() {
    paged(|cursor| match cursor {
        None => json!({"tools": [{"name": "a"}], "nextCursor": "x"}),
        Some("x") => json!({"tools": [], "nextCursor": ""}),
        _ => json!({"tools": [{"name": "b"}], "nextCursor": null}),
    });
    assert_eq!(names(&discover().unwrap()), ["a", "b"]);
    paged(|_| json!({"tools": [{"name": "a"}], "nextCursor": ""}));
    let found = discover().unwrap();
    assert_eq!((names(&found), found.skipped.len()), (vec!["a"], 0));
}

#[test]
fn a_list_without_an_end_is_an_error() {
    let log = paged(|cursor| json!({"tools": [], "nextCursor": if cursor == Some("a") { "b" } else { "a" }}));
    assert_has(&discovery_error(), "`nextCursor` repeats");
    assert_eq!(log.all("tools/list").len(), 3);
    for (tools, bound) in [
        (json!([]), "90 pages"),
        (json!(vec![1; 100]), "4000 tools"),
        (json!(vec![1; 4001]), "4000 tools"),
        (json!(["a".repeat(1 << 20)]), "16 MiB"),
    ] {
        paged(move |cursor| json!({"tools": tools, "nextCursor": format!("{}x", cursor.unwrap_or(""))}));
        assert_has(&discovery_error(), bound);
    }
}

#[test]
fn annotations_have_the_protocols_defaults() {
    for (annotations, hints) in [
        (json!(null), (false, false, true)),
        (json!({"readOnlyHint": "true", "destructiveHint": 0}), (false, false, true)),
        (json!({"readOnlyHint": true, "destructiveHint": true}), (true, true, false)),
        (json!({"destructiveHint": false}), (false, false, false)),
        (json!({"idempotentHint": true}), (false, true, true)),
    ] {
        let tool = &listing(json!([{"name": "a", "annotations": annotations}])).tools[0];
        assert_eq!((tool.read_only, tool.idempotent, tool.destructive), hints, "{annotations}");
    }
}

#[test]
fn a_description_is_never_empty_or_too_long() {
    let long = "word ".repeat(5000);
    let tools = json!([
        {"name": "a", "description": " ", "title": "Title"}, {"name": "b"}, {"name": "c", "description": long},
    ]);
    let tools = listing(tools).tools;
    assert_eq!((&*tools[0].description, &*tools[1].description), ("Title", "b"));
    assert!((16_000..=16_384).contains(&tools[2].description.len()));
}

#[test]
fn a_malformed_tool_is_skipped_with_its_reason() {
    let header = |name: &str, kind: &str| json!({"type": kind, "x-mcp-header": name});
    let tool =
        |properties: Value| json!({"name": "bad", "inputSchema": {"properties": properties}}).to_string();
    let many: serde_json::Map<_, _> =
        (0..33).map(|n| (format!("p{n}"), header(&format!("H{n}"), "string"))).collect();
    let deep = format!("{}1{}", r#"{"not":"#.repeat(100_000 / 8), "}".repeat(100_000 / 8));
    for (bad, reason) in [
        ("7".to_owned(), "no name"),
        (r#"{"name":""}"#.to_owned(), "no name"),
        (r#"{"name":"good"}"#.to_owned(), "same name"),
        (r#"{"name":"bad","inputSchema":"text"}"#.to_owned(), "not a JSON object"),
        (r#"{"name":"bad","execution":{"taskSupport":"required"}}"#.to_owned(), "task"),
        (format!(r#"{{"name":"bad","inputSchema":{deep}}}"#), "cannot be read"),
        (tool(json!({"a": {"description": "a".repeat(600_000)}})), "over 512 KiB"),
        (tool(json!({"a": header("", "string")})), "not a valid header name"),
        (tool(json!({"a": header("A: b", "string")})), "not a valid header name"),
        (tool(json!({"a": header("A", "number")})), "not a string, an integer or a boolean"),
        (tool(json!({"a": header("Ab", "string"), "b": header("aB", "string")})), "twice"),
        (tool(json!({"a": {"anyOf": [header("A", "string")]}})), "not on a plain property"),
        (tool(many.into()), "too many"),
        (tool(json!({"a".repeat(9000): header("A", "string")})), "too many"),
    ] {
        let found = listing(format!(r#"[{{"name":"good"}},{bad},{{"name":"last"}}]"#));
        assert_eq!((names(&found), found.skipped.len()), (vec!["good", "last"], 1), "{reason}");
        assert_has(&found.skipped[0].1, reason);
    }
}

#[test]
fn the_proposed_name_is_a_short_slug() {
    let long = "abcdefghijklmnopqrstuvw xyz";
    for (name, slug) in
        [("mcp-servers/everything", "everything"), ("3 Día", "d_a"), ("MCP", ""), (long, &long[..23])]
    {
        serve(move |seen| {
            seen.result(
                json!({"supportedVersions": ["2026-07-28"], "serverInfo": {"name": name}, "tools": []}),
            )
        });
        assert_eq!(discover().unwrap().name, slug);
    }
}
