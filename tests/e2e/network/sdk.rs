//! The Rust SDK's HTTP client, settings and log, on the real host.

use serde_json::json;

use super::origin::Origin;
use super::support::*;

#[test]
fn json_goes_out_and_comes_back() {
    // Some servers put a byte-order mark first.
    let origin = Origin::plain(|_, peer| peer.reply(200, "", "\u{feff}{\"ok\": \"é\"}"));
    let site = site(&granting(&[&origin]));
    let input = json!({"url": origin.at("/a?b"), "query": "c&d é", "text": "é"});
    assert_eq!(site.serve().call("net_post_json", input).expect("ok").text(), r#"{"ok":"é"}"#);

    let request = origin.last();
    assert_eq!(request.target(), "/a?b&q=c%26d+%C3%A9");
    assert_eq!(request.header("content-type"), ["application/json"]);
    assert_eq!(request.body, r#"{"text":"é"}"#.as_bytes());
}

#[test]
fn each_way_of_framing_a_response_is_read() {
    let origin = Origin::plain(|request, peer| match request.path() {
        "/until-closed" => peer.send("HTTP/1.0 200 OK\r\n\r\nbody").and(peer.hang_up()),
        "/chunked" => peer.start_chunks().and(peer.chunk(b"bo")).and(peer.chunk(b"dy")).and(peer.chunk(b"")),
        "/hints" => peer.send("HTTP/1.1 103 Early Hints\r\n\r\n").and(peer.reply(200, "", "body")),
        "/empty" => peer.send("HTTP/1.1 204 No Content\r\n\r\n"),
        _ => peer.send("HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n"),
    });
    let site = site(&granting(&[&origin]));
    let server = site.serve();
    for (method, path, body) in [
        ("GET", "/until-closed", "body"),
        ("GET", "/chunked", "body"),
        ("GET", "/hints", "body"),
        ("DELETE", "/empty", ""),
        ("HEAD", "/head", ""),
    ] {
        assert_eq!(
            server.call("net_fetch", json!({"url": origin.at(path), "method": method})).seen().body,
            body
        );
    }
}

#[test]
fn a_refusal_that_comes_before_the_upload_ends_is_reported() {
    let origin = Origin::plain(|_, peer| {
        peer.send("HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n")?;
        peer.stop_reading()
    });
    let site = site(&(granting(&[&origin]) + "limits = { timeout = '9s' }"));
    let input = json!({"url": origin.url, "method": "PUT", "upload": 30 << 20});
    site.serve().call("net_fetch", input).fails("tool_error", "status 413");
}

#[test]
fn a_failed_request_is_one_error_result_and_the_turn_goes_on() {
    let origin = Origin::plain(|request, peer| peer.reply(request.path()[1..].parse().unwrap(), "", ""));
    let site = site(&granting(&[&origin]));
    let calls = ["401", "200"].map(|status| {
        let input = json!({"url": origin.at(&format!("/{status}"))});
        json!({"type": "tool_use", "id": format!("toolu_{status}"), "name": "net_fetch", "input": input})
    });
    let message = site.serve().post("/v1/execute", &json!({"role": "assistant", "content": calls})).ok();
    assert_eq!([0, 1].map(|index| message["content"][index]["is_error"] == true), [true, false]);
    assert!(message["content"][0].to_string().contains("check the credentials"), "{message}");
}

#[test]
fn a_guest_reads_only_the_settings_that_are_declared_and_granted() {
    let granted = site("config = { region = '${REGION}', hidden = 'x' }").env("REGION", "eu");
    let server = granted.serve();
    assert_eq!(server.call("net_setting", json!({"name": "region"})).text(), "eu");
    assert_eq!(server.call("net_settings", json!({})).text(), r#"[("region", "eu")] []"#);
    let hidden = server.call("net_setting", json!({"name": "hidden"})).expect("ok");
    assert_eq!((hidden.text().as_str(), &hidden.refusal()["access"]), ("absent", &json!("config")));
    server.call("net_setting", json!({"name": "hidden", "then_fail": true})).expect("tool_error");

    assert_eq!(site("").run(&["call", "net_setting", r#"{"name": "region"}"#]).expect(0).stdout, "absent\n");
}

#[test]
fn log_lines_reach_the_operator_at_their_level_and_not_the_model() {
    let site = site("");
    let server = site.serve();
    let outcome = server.call("net_say", json!({"text": "marker\u{1b}[2J"})).expect("ok");
    assert!(!outcome.0.to_string().contains("marker"));
    server.wait_for_log("error marker");

    let (log, call) = (server.log(), outcome.receipt()["call_id"].as_str().unwrap());
    let lines: Vec<_> = log.lines().filter(|line| line.contains("marker")).collect();
    let levels: Vec<_> = lines.iter().map(|line| line.split_whitespace().nth(1).unwrap()).collect();
    assert_eq!(levels, ["INFO", "WARN", "ERROR"]);
    assert!(lines.iter().all(|line| line.contains(call) && !line.contains('\u{1b}')), "{log}");
}

#[test]
fn a_flood_of_log_lines_is_cut() {
    let site = site("");
    let log = site.run(&["call", "net_say", r#"{"text": "marker", "times": 5000}"#]).expect(0).stderr;
    assert!((1..=100).contains(&log.matches("marker").count()) && log.contains("were dropped"), "{log}");
}
