//! The host answers a plainly valid call over HTTP by itself. A client must not be able to tell.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::ImageFormat;
use serde_json::{Value, json};

use super::client::{GENERATIONS, Mcp, STATELESS};
use crate::doors::pipeline::media::{pdf, picture};
use crate::doors::support::*;
use crate::harness::{PATIENCE, Server, Site, wait_until};
use crate::operating::records;

const SESSIONS: &str = GENERATIONS[1];
const USUAL: &str = "application/json, text/event-stream";
/// The host leaves an `Accept` with quotes to the library.
const FOR_LIBRARY: &str = r#"application/json;a="b", text/event-stream"#;

#[test]
fn a_call_is_answered_alike_with_the_library_and_without() {
    let site = Site::new(&format!("{ECHO}{RAW}"));
    let server = site.serve();
    let say = |order: Value| json!({"name": "raw_say", "arguments": order});
    let mixed = json!([
        {"image": ["image/png", BASE64_STANDARD.encode(picture(ImageFormat::Png, 3))]},
        {"document": ["application/pdf", BASE64_STANDARD.encode(pdf())]},
        {"search_result": ["https://example.com", "A title", ["one", "two"]]},
        {"other": "unknown"},
    ]);
    for version in [STATELESS, SESSIONS, "2024-11-05"] {
        let (mut ordinary, mut unusual) = (Mcp::http(&server, version, ""), Mcp::http(&server, version, ""));
        unusual.set_header("accept", FOR_LIBRARY);
        for params in [
            json!({"name": "echo", "arguments": {"text": "é\n"}}),
            json!({"name": "echo", "arguments": verbatim(r#"{"text": "a", "text": "b"}"#)}),
            json!({"name": "echo"}),
            json!({"name": "echo", "arguments": null}),
            say(json!({"structured": "[1]", "content": []})),
            say(json!({"structured": "[1]", "content": [{"text": "other"}]})),
            say(json!({"structured": r#"{"n": 1.50}"#, "content": []})),
            say(json!({"content": mixed})),
            say(json!({"fail": ["failed", "no"]})),
            json!({"name": "absent"}),
        ] {
            let [first, second] = [&mut ordinary, &mut unusual].map(|client| {
                let mut reply = client.ask("tools/call", params.clone());
                let receipt = reply.pointer_mut("/result/_meta/toolcell~1receipt").map(Value::take);
                let call = receipt.as_ref().and_then(|receipt| receipt["call_id"].as_str()).unwrap_or("CALL");
                let headers = ["content-type", "cache-control", "x-accel-buffering"];
                (
                    reply.to_string().replace(call, "CALL"),
                    headers.map(|it| client.reply_headers.get(it).cloned()),
                )
            });
            assert_eq!(first, second, "{version}");
        }
    }
}

#[test]
fn a_call_that_is_written_as_an_array_is_refused() {
    let site = Site::new(RAW);
    let server = site.serve();
    let mut client = Mcp::with_key(&server, "");
    client.set_header("mcp-name", "raw_say");
    let meta = client.request("tools/call", json!({}))["params"]["_meta"].take();
    for params in [json!(["raw_say", {}, [STATELESS, {}, null, null]]), json!(["raw_say", {}, meta])] {
        let request = json!({"jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": params});
        assert_eq!(client.send("POST", &request), 400);
    }
}

#[test]
fn a_stateless_call_with_a_wrong_header_or_key_is_refused_and_does_not_run() {
    let site = with_board(RAW);
    let server = site.serve();
    for (header, value, status) in [
        ("accept", "application/json", 406),
        ("accept", "application/json; Q=0.0, text/event-stream", 406),
        ("accept", r#"text/plain;a=",application/json,", text/event-stream"#, 406),
        ("content-type", "application/jsonl", 415),
        ("mcp-protocol-version", SESSIONS, 400),
        // The client adds its own, so there are two.
        ("mcp-name", "raw_say", 400),
    ] {
        let mut client = Mcp::with_key(&server, "");
        client.set_header(header, value);
        let request = client.request("tools/call", json!({"name": "raw_say", "arguments": {"mark": "ran"}}));
        assert_eq!(client.send("POST", &request), status, "{header}: {value}");
    }
    for key in ["result", "error"] {
        let mut client = Mcp::with_key(&server, "");
        let mut request =
            client.request("tools/call", json!({"name": "raw_say", "arguments": {"mark": "ran"}}));
        request[key] = json!({});
        assert_eq!(client.send("POST", &request), 400, "{key}");
    }
    assert_eq!(site.read("data/board"), "");
}

#[test]
fn a_call_in_a_session_with_a_wrong_header_or_version_is_refused_and_does_not_run() {
    let site = with_board(RAW);
    let server = site.serve();
    let params = json!({"name": "raw_say", "arguments": {"mark": "ran"}});
    for (header, value, status) in [
        ("accept", "text/event-stream", 406),
        ("content-type", "text/plain", 415),
        ("mcp-protocol-version", "2025-11-26", 400),
        ("mcp-protocol-version", STATELESS, 400),
        ("mcp-session-id", "absent", 404),
    ] {
        let mut client = Mcp::http(&server, SESSIONS, "");
        client.set_header(header, value);
        let request = client.request("tools/call", params.clone());
        assert_eq!(client.send("POST", &request), status, "{header}: {value}");
    }
    let mut client = Mcp::http(&server, SESSIONS, "");
    let mut request = client.request("tools/call", params);
    request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2025-06-18".into();
    assert_eq!(client.send("POST", &request), 400);
    assert_eq!(site.read("data/board"), "");
}

fn site_for_long_calls() -> Site {
    with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"))
}

/// Starts a call in the client's session that runs until the board says `go`, and reads the head of its reply.
fn begin(site: &Site, server: &Server, client: &Mcp, accept: &str, id: &str) -> BufReader<TcpStream> {
    let params = json!({"name": "raw_say", "arguments": {"mark": id, "wait_for": "go"}});
    let body = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string();
    let mut stream = TcpStream::connect(server.address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-type: application/json";
    let (session, length) = (client.header("mcp-session-id"), body.len());
    write!(
        stream,
        "{head}\r\naccept: {accept}\r\nmcp-session-id: {session}\r\ncontent-length: {length}\r\n\r\n{body}"
    )
    .unwrap();
    let mut reply = BufReader::new(stream);
    let head: Vec<_> = (&mut reply).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "HTTP/1.1 200 OK");
    wait_for_mark(site, id);
    reply
}

fn hang_up(mut reply: BufReader<TcpStream>) {
    reply.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    // The host closes its side when it has let go of the request.
    _ = reply.read_to_end(&mut Vec::new());
}

/// Waits for the stream to end.
fn has_result(reply: BufReader<TcpStream>) -> bool {
    let started = Instant::now();
    let in_time = |_: &String| assert!(started.elapsed() < PATIENCE, "the stream does not end");
    reply.lines().map(Result::unwrap).inspect(in_time).filter(|line| line.starts_with("data:")).count() > 0
}

fn wait_for_records(site: &Site, outcome: &str, count: usize) {
    wait_until(&format!("{count} calls are {outcome}"), || {
        records(site, &["--outcome", outcome]).len() == count
    });
}

#[test]
fn a_cancellation_stops_only_the_call_that_it_names_in_its_own_session() {
    for accept in [USUAL, FOR_LIBRARY] {
        let site = site_for_long_calls();
        let server = site.serve();
        let [mut client, mut stranger] = [(); 2].map(|()| Mcp::http(&server, SESSIONS, ""));
        let [first, second] = ["first", "second"].map(|id| begin(&site, &server, &client, accept, id));
        stranger.notify("notifications/cancelled", json!({"requestId": "second"}));
        client.notify("notifications/cancelled", json!({"requestId": "first"}));
        wait_for_records(&site, "cancelled", 1);
        mark(&site, "go");
        assert_eq!([first, second].map(has_result), [false, true]);
    }
}

#[test]
fn ending_a_session_ends_its_calls() {
    let site = site_for_long_calls();
    let server = site.serve();
    let mut client = Mcp::http(&server, SESSIONS, "");
    let calls = [(USUAL, "first"), (FOR_LIBRARY, "second")]
        .map(|(accept, id)| begin(&site, &server, &client, accept, id));
    assert_eq!(client.send("DELETE", &Value::Null), 204);
    wait_for_records(&site, "cancelled", 2);
    assert_eq!(calls.map(has_result), [false; 2]);
    let request = client.request("tools/call", json!({"name": "raw_say"}));
    assert_eq!(client.send("POST", &request), 404);
}

#[test]
fn a_call_counts_as_use_of_its_session_and_ends_when_that_must_make_room() {
    let site = site_for_long_calls();
    let server = site.serve();
    let [mut used, unused] = [(); 2].map(|()| Mcp::http(&server, SESSIONS, ""));
    // A client that went on waiting would keep its session in use.
    hang_up(begin(&site, &server, &unused, USUAL, "begun"));
    used.call("raw_say", json!({}));
    (2..1025).for_each(|_| drop(Mcp::http(&server, SESSIONS, "")));
    wait_for_records(&site, "cancelled", 1);
    assert_eq!(used.call("raw_say", json!({}))["isError"], false);
}

#[test]
fn a_call_in_a_session_goes_on_when_its_connection_is_dropped() {
    let site = site_for_long_calls();
    let server = site.serve();
    let client = Mcp::http(&server, SESSIONS, "");
    hang_up(begin(&site, &server, &client, USUAL, "begun"));
    mark(&site, "go");
    wait_for_records(&site, "ok", 1);
}
