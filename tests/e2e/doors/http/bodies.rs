//! Requests that cannot be answered get a 4xx that names the cause.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::json;

use crate::doors::support::*;
use crate::harness::Site;

#[test]
fn a_malformed_or_deep_body_is_refused_with_its_cause() {
    let site = Site::new(ECHO);
    let server = site.serve();
    let (deep, wide) = ("[".repeat(100_000), format!("[{}0]", "0,".repeat(1_000_000)));
    for path in ["/v1/execute", "/v1/tools/echo"] {
        for (body, status, cause) in [
            (&b"{\n\"text\": }"[..], 400, "line 2 column 9"),
            (b"{\"text\": \"\xff\"}", 400, "UTF-8"),
            (b"7", 400, "object"),
            (deep.as_bytes(), 400, "nested deeper than 100 levels"),
            (wide.as_bytes(), 413, "more than 1000000 values"),
        ] {
            assert_refused(&server.request("POST", path, &[], body), status, cause);
        }
        assert_refused(
            &server.request("POST", path, &[("content-encoding", "gzip")], b"{}"),
            415,
            "compressed",
        );
    }
    let with_mark = server.request("POST", "/v1/tools/echo", &[], "\u{feff}{\"text\": \"hi\"}".as_bytes());
    assert_eq!(with_mark.ok()["content"][0]["text"], "hi");
}

#[test]
fn an_oversized_body_is_refused_whether_declared_or_chunked() {
    let site = Site::new(ECHO);
    let server = site.serve();
    let body = " ".repeat((32 << 20) + 1);
    assert_refused(&server.request("POST", "/v1/execute", &[], body.as_bytes()), 413, "32 MiB");
    let head =
        "POST /v1/execute HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nTransfer-Encoding: chunked";
    let chunked = format!("{head}\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
    assert_refused(&send_raw(&server, chunked.as_bytes()), 413, "32 MiB");
    assert_refused(
        &send_raw(&server, format!("{head}\r\n\r\nzz\r\n").as_bytes()),
        400,
        "chunks are malformed",
    );
    server.call("echo", json!({"text": "x".repeat(1 << 20)})).expect("ok");
}

#[test]
fn large_bodies_share_one_allowance_and_cannot_shut_out_small_ones() {
    let site = Site::new(ECHO);
    let server = site.serve();
    let head =
        format!("POST /v1/execute HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", 32 << 20);
    let unfinished = head + &" ".repeat((32 << 20) - 1);
    // The allowance holds eight of these bodies. The host may hang up on a request that it has refused.
    let clients = [(); 10].map(|()| {
        let mut client = TcpStream::connect(server.address).unwrap();
        _ = client.write_all(unfinished.as_bytes());
        client
    });
    server.call("echo", json!({"text": "hi"})).expect("ok");

    let replies = clients.map(|mut client| {
        let mut reply = String::new();
        _ = client.shutdown(Shutdown::Write);
        _ = client.read_to_string(&mut reply);
        reply
    });
    assert_has(&replies.concat(), "too many large requests");
    server.call("echo", json!({"text": "x".repeat(1 << 20)})).expect("ok");
}

#[test]
fn a_client_that_sends_a_large_body_first_still_reads_why_it_was_refused() {
    let site = Site::new("[callers.a]\nkey = 'secret'\ntools = ['*']");
    let server = site.serve();
    let body = vec![b' '; 16 << 20];
    for (path, headers, status, cause) in [
        ("/v1/execute", &[][..], 401, "key"),
        ("/v1/run", &[], 404, "no such route"),
        ("/v1/execute", &[("x-api-key", "secret"), ("content-encoding", "gzip")], 415, "compressed"),
    ] {
        assert_refused(&server.request("POST", path, headers, &body), status, cause);
    }
}

#[test]
fn a_body_that_is_not_a_models_turn_is_refused_and_runs_nothing() {
    let site = with_board(RAW);
    let server = site.serve();
    let calls = [("raw_act", json!({"mark": "ran"})), ("raw_say", json!({}))];
    let with_second_id = |id| {
        let mut body = response("anthropic", &calls);
        body["content"][1]["id"] = id;
        body
    };
    for (body, cause) in [
        (response("openai-chat", &calls), "use format=openai-chat"),
        (response("openai-responses", &calls), "use format=openai-responses"),
        (json!({"model": "m", "messages": []}), "part of a request"),
        (json!({"role": "user", "content": "hi"}), "the role is \"user\""),
        (json!({"type": "error", "error": {"message": "Overloaded"}}), "an error from the model's API"),
        (with_second_id(json!("id0")), "$.content[1].id: an earlier call also has the id"),
        (with_second_id(json!(null)), "$.content[1].id: the call has no id"),
    ] {
        assert_refused(&server.post("/v1/execute", &body), 400, cause);
    }
    assert_eq!(site.read("data/board"), "");
}

#[test]
fn a_wrong_route_or_parameter_is_refused_with_the_right_ones() {
    let site = Site::new("");
    let server = site.serve();
    for (path, status, cause) in [
        ("/v1/tools?format=openai", 400, "anthropic, openai-chat or openai-responses"),
        ("/v1/tools?fromat=openai-chat", 400, "It takes: format, strict"),
        ("/v1/tools?strict=maybe", 400, "true or false"),
        ("/tools", 404, "There are /v1/tools"),
        ("/v1/execute", 405, "does not take this method"),
    ] {
        assert_refused(&server.request("GET", path, &[], &[]), status, cause);
    }
}
