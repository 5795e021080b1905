//! Who may use `/mcp`, and what it holds for them.

use serde_json::{Value, json};

use super::client::{GENERATIONS, Mcp, STATELESS, initialize};
use crate::doors::support::*;
use crate::harness::Site;

const SESSIONS: &str = GENERATIONS[1];
const CALLERS: &str = "[callers.a]\nkey = 'a'\ntools = ['*']\n[callers.b]\nkey = 'b'\ntools = ['raw_say']\n";

fn status_of_list(client: &mut Mcp) -> u16 {
    let request = client.request("tools/list", json!({}));
    client.send("POST", &request)
}

#[test]
fn a_foreign_origin_is_refused_with_a_key_or_without() {
    for callers in ["", CALLERS] {
        let site = Site::new(&format!("{ECHO}{callers}"));
        let server = site.serve();
        for version in GENERATIONS {
            let mut client = Mcp::http(&server, version, "a");
            let (own, spoof) =
                (format!("http://{}", server.address), format!("http://{}.example", server.address));
            for (origin, status) in [
                ("https://evil.example", 403),
                ("null", 403),
                ("http://127.0.0.1:1", 403),
                (&spoof, 403),
                (&own, 200),
            ] {
                client.set_header("origin", origin);
                assert_eq!(status_of_list(&mut client), status, "{origin}");
            }
        }
    }
}

#[test]
fn a_caller_has_its_own_tools_and_sessions() {
    let site = Site::new(&format!("{ECHO}{RAW}{CALLERS}"));
    let server = site.serve();
    assert_eq!(status_of_list(&mut Mcp::with_key(&server, "wrong")), 401);
    for version in GENERATIONS {
        let mut client = Mcp::http(&server, version, "b");
        assert_eq!(names(&client.tools()), ["raw_say"]);
        let mut refusal = |name| client.ask("tools/call", json!({"name": name}))["error"].to_string();
        assert_eq!(refusal("echo").replace("echo", "ohce"), refusal("ohce"));
        assert_has(&refusal("echo"), "-32602");
    }
    let mut client = Mcp::http(&server, SESSIONS, "a");
    client.set_header("authorization", "Bearer b");
    assert_eq!(
        [status_of_list(&mut client), client.send("GET", &Value::Null), client.send("DELETE", &Value::Null)],
        [404; 3]
    );
    client.set_header("authorization", "Bearer a");
    assert_eq!(status_of_list(&mut client), 200);
}

#[test]
fn the_session_that_was_unused_for_longest_makes_room() {
    let site = Site::new("");
    let server = site.serve();
    let mut first: Vec<_> = (0..3).map(|_| Mcp::http(&server, SESSIONS, "")).collect();
    assert_eq!(status_of_list(&mut first[0]), 200);
    (3..1025).for_each(|_| drop(Mcp::http(&server, SESSIONS, "")));
    assert_eq!(first.iter_mut().map(status_of_list).collect::<Vec<_>>(), [200, 404, 200]);
}

#[test]
fn oversized_messages_are_refused() {
    let site = Site::new(ECHO);
    let server = site.serve();
    let mut client = Mcp::http(&server, STATELESS, "");
    let request = client.request("tools/call", json!({"name": "echo", "arguments": {"a": vec![0; 100_000]}}));
    assert_eq!(client.send("POST", &request), 413);

    for large in [json!("x".repeat(32 << 10)), json!(vec![0; 500])] {
        let (mut client, mut params) = (Mcp::http(&server, STATELESS, ""), initialize(SESSIONS));
        params["capabilities"]["experimental"]["x"]["y"] = large;
        client.set_header("mcp-protocol-version", SESSIONS);
        client.send(
            "POST",
            &json!({"jsonrpc": "2.0", "id": "large", "method": "initialize", "params": params}),
        );
        assert_has(
            &client.wait_for(|message| message["id"] == "large").to_string(),
            "over 32 KiB or 500 values",
        );
    }
}

#[test]
fn stopping_lets_calls_finish_and_does_not_wait_for_listeners() {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    let mut server = site.serve();
    let clients = GENERATIONS.map(|version| Mcp::http(&server, version, ""));
    std::thread::scope(|threads| {
        for (mut client, version) in clients.into_iter().zip(GENERATIONS) {
            client.listen();
            let call = move || client.call("raw_say", json!({"mark": version, "wait_for": "go"}));
            threads.spawn(|| assert_eq!({ call }()["isError"], false));
            wait_for_mark(&site, version);
        }
        server.terminate();
        server.wait_for_log("stopping");
        mark(&site, "go");
    });
    assert!(server.wait_for_exit().success());
}
