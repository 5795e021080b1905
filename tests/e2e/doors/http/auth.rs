//! Who may send a request.

use std::net::TcpListener;

use serde_json::json;

use crate::doors::support::*;
use crate::harness::Site;

// The digest is that of `abc`.
const CALLERS: &str = r#"
[callers.support]
key = "${SUPPORT_KEY}"
tools = ["raw_s*"]
[callers.admin]
key_sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
tools = ["*"]
"#;

#[test]
fn without_callers_a_foreign_host_or_origin_is_refused() {
    let site = with_board(RAW);
    let server = site.serve();
    let port = server.address.port();
    let send = |headers: &str| {
        let (headers, body) = (headers.replace("PORT", &port.to_string()), r#"{"mark": "ran"}"#);
        let head = format!("{headers}Connection: close\r\nContent-Length: {}", body.len());
        send_raw(&server, format!("POST /v1/tools/raw_act HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes())
    };
    for host in [
        "example.com:PORT",
        "localhost.example.com",
        "example.com@localhost",
        "localhost\r\nHost: example.com",
    ] {
        assert_refused(&send(&format!("Host: {host}\r\n")), 403, "The Host header");
    }
    assert_refused(&send(""), 403, "The Host header");
    for origin in ["https://example.com", "http://example.com:PORT", "null", "http://localhost:1"] {
        assert_refused(
            &send(&format!("Host: localhost:PORT\r\nOrigin: {origin}\r\n")),
            403,
            "The Origin header",
        );
    }
    assert_eq!(site.read("data/board"), "");
    for host in ["LOCALHOST:PORT", "127.0.0.1:PORT", "[::1]:PORT"] {
        send(&format!("Host: {host}\r\nOrigin: http://{host}\r\n")).ok();
    }
    assert_eq!(site.read("data/board"), "ran ran ran ");
}

#[test]
fn with_callers_every_tool_route_needs_a_key() {
    let site =
        with_board(&format!("{RAW}{CALLERS}")).env("SUPPORT_KEY", "k-support").env("TOOLCELL_LOG", "debug");
    let server = site.serve();
    let digest = CALLERS.split('"').nth(5).unwrap();
    for (method, path) in [("GET", "/v1/tools"), ("POST", "/v1/execute"), ("POST", "/v1/tools/raw_say")] {
        for header in [
            ("accept", "*/*"),
            ("x-api-key", ""),
            ("x-api-key", "k-suppor"),
            ("x-api-key", digest),
            ("authorization", "Basic k-support"),
        ] {
            assert_refused(&server.request(method, path, &[header], b"{}"), 401, "Authorization: Bearer");
        }
    }
    for header in [("authorization", "bearer k-support"), ("x-api-key", "k-support"), ("x-api-key", "abc")] {
        let headers = [header, ("host", "tools.example.com"), ("origin", "https://example.com")];
        assert_eq!(server.request("POST", "/v1/tools/raw_say", &headers, b"{}").ok()["is_error"], false);
    }
    assert_eq!(
        ["/healthz", "/readyz"].map(|path| server.get(path)),
        [(); 2].map(|()| json!({"status": "ok"}))
    );
    server.wait_for_log("caller=\"admin\"");
    assert!(!server.log().contains("k-suppor"), "{}", server.log());
}

#[test]
fn a_tool_that_a_caller_may_not_use_looks_like_one_that_does_not_exist() {
    let replies = |tools: &str| {
        let site = with_board(&format!("{RAW}tools = {tools}\n{CALLERS}")).env("SUPPORT_KEY", "k");
        let (server, key) = (site.serve(), [("x-api-key", "k")]);
        let turn =
            response("anthropic", &[("raw_act", json!({"mark": "ran"})), ("raw_ac", json!({}))]).to_string();
        let replies = [
            server.request("GET", "/v1/tools", &key, &[]),
            server.request("POST", "/v1/tools/raw_act", &key, br#"{"mark": "ran"}"#),
            server.request("POST", "/v1/execute", &key, turn.as_bytes()),
            server.request("POST", "/v1/execute?unknown=skip", &key, turn.as_bytes()),
        ];
        assert_eq!(site.read("data/board"), "");
        replies.map(|reply| (reply.status, reply.body))
    };
    let forbidden = replies("['say', 'act']");
    assert_eq!(forbidden.each_ref().map(|(status, _)| *status), [200, 404, 200, 200]);
    assert_eq!(names(&forbidden[0].1), ["raw_say"]);
    assert_eq!(forbidden, replies("['say']"));
}

#[test]
fn an_address_beyond_loopback_needs_callers() {
    // The port is taken, so that no host in this test can come to serve on it.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    let site = Site::cold(&format!("listen = '{address}'"));
    assert_has(&site.run(&["check"]).expect(2).stderr, "there are no callers");
    assert_has(&site.run(&["serve"]).expect(2).stderr, "there are no callers");
    assert_has(
        &Site::cold("").run(&["serve", "--listen", &address]).expect(2).stderr,
        "there are no callers",
    );

    Site::cold(&format!("listen = '{address}'\n{CALLERS}")).env("SUPPORT_KEY", "k").run(&["check"]).expect(0);
}
