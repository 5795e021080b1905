//! Edits take effect with no restart.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::{amend, call_as, edit, final_records};
use crate::doors::mcp::Mcp;
use crate::doors::support::*;
use crate::gateway::{Api, Client, Stage};
use crate::harness::{Outcome, Site, wait_until};

const BOARD: &str = r#"dirs = [{ host = "data", guest = "/data", access = "write" }]"#;

fn version(answer: &str) -> Vec<u8> {
    let order = json!({"content": [{"text": answer}]}).to_string();
    claiming(&json!([{"name": "say"}, {"name": "version", "order": order}]))
}

fn site() -> Site {
    let site =
        with_board(&format!("[plugins.p]\nsource = 'p.wasm'\nlimits = {{ timeout = '1h' }}\n{BOARD}\n"));
    site.write("p.wasm", version("one"));
    site
}

#[test]
fn a_running_call_finishes_on_the_old_version_and_a_bad_edit_keeps_the_last_good_one() {
    let site = site();
    let server = site.serve();
    let old = server.call("p_version", json!({})).receipt()["digest"].clone();
    let running = server.begin_call("p_say", json!({"mark": "begun", "wait_for": "go"}));
    wait_for_mark(&site, "begun");
    edit(&site, &server, "p.wasm", version("two"));
    assert_eq!(server.call("p_version", json!({})).text(), "two");

    edit(&site, &server, "p.wasm", "not a component");
    assert_has(&server.log(), "its last good version is served: it is not WebAssembly");
    amend(&site, &server, "limits", "limit");
    assert_has(&server.log(), "the last good config stays: toolcell.toml:3");
    assert_eq!(server.call("p_version", json!({})).text(), "two");
    server.get("/readyz");

    mark(&site, "go");
    assert_eq!(Outcome(read_reply(running).ok()).expect("ok").receipt()["digest"], old);
}

#[test]
fn an_mcp_call_is_not_held_to_the_output_schema_of_a_later_version() {
    let site = site();
    let server = site.serve();
    let params = json!({"name": "p_say", "arguments": {"mark": "begun", "wait_for": "go"}});
    let reply = std::thread::scope(|scope| {
        let running = scope.spawn(|| Mcp::with_key(&server, "").ask("tools/call", params));
        wait_for_mark(&site, "begun");
        edit(
            &site,
            &server,
            "p.wasm",
            claiming(&json!([{"name": "say", "output": r#"{"type": "object"}"#}])),
        );
        mark(&site, "go");
        running.join().unwrap()
    });
    assert_eq!(reply["result"]["isError"], false, "{reply}");
}

#[test]
fn a_revoked_grant_stops_running_calls_of_every_version_even_if_the_new_code_is_broken() {
    let site = site();
    let server = site.serve();
    let begin = |word| {
        let running = server.begin_call("p_say", json!({"mark": word, "wait_for": "never"}));
        wait_for_mark(&site, word);
        running
    };
    let first = begin("first");
    edit(&site, &server, "p.wasm", version("two"));
    let second = begin("second");
    edit(&site, &server, "p.wasm", "not a component");
    amend(&site, &server, "\"write\"", "\"read\"");
    for running in [first, second] {
        assert_has(&Outcome(read_reply(running).ok()).expect("denied").text(), "revoked");
    }
    server.call("p_say", json!({"mark": "third"})).expect("denied");
    assert_eq!(server.call("p_version", json!({})).text(), "two");
}

#[test]
fn a_grant_for_another_source_does_not_go_to_the_old_code() {
    let site = with_board("[plugins.p]\nsource = '${GUESTS}/raw.wasm'\n");
    let server = site.serve();
    edit(&site, &server, "toolcell.toml", format!("[plugins.p]\nsource = 'missing.wasm'\n{BOARD}"));
    assert_ne!(server.call("p_say", json!({"mark": "old"})).code(), "ok");
    assert_eq!(site.read("data/board"), "");
}

#[test]
fn the_state_that_is_in_use_cannot_be_granted_by_naming_another() {
    let site = Site::new(ECHO);
    let server = site.serve();
    let grant = "dirs = [{ host = '.toolcell', guest = '/s' }]";
    edit(&site, &server, "toolcell.toml", format!("state = 'data'\n{ECHO}{grant}"));
    assert_has(&server.log(), "the `state` directory that is in use");
    edit(&site, &server, "toolcell.toml", format!("state = 'data'\nconcurrency = 3\n{ECHO}"));
    assert_has(&server.log(), "`concurrency` has changed, and takes effect at the next start");
}

#[test]
fn a_revoked_key_stops_at_once_and_removing_the_last_opens_nothing() {
    let caller = "[callers.a]\nkey = 'old'\ntools = ['*']\n";
    let stage = Stage::bare(&format!("{caller}{RAW}limits = {{ timeout = '1h' }}"));
    let (site, server) = (&stage.site, stage.site.serve());
    site.write("data/board", "");
    let mut client = Client::new(&server, Api::Anthropic, false);
    client.headers.push(("x-api-key", "old"));
    let calls = json!([["raw_act", {"mark": "begun", "wait_for": "go"}], ["raw_act", {"mark": "after"}]]);
    std::thread::scope(|threads| {
        threads.spawn(move || {
            client.write(json!([{"calls": calls}, {"text": "done"}])).send().fails(403, "may not use")
        });
        wait_for_mark(site, "begun");
        amend(site, &server, "'old'", "'new'");
        mark(site, "go");
    });
    assert_eq!((site.read("data/board").as_str(), stage.vendor.take_bodies().len()), ("begun go ", 1));

    let status = |key| server.request("GET", "/v1/tools", &[("x-api-key", key)], &[]).status;
    assert_eq!([status("old"), status("new")], [401, 200]);
    call_as(&server, "new", "raw_say", json!({})).expect("ok");
    amend(site, &server, &caller.replace("old", "new"), "");
    assert_eq!([status("new"), status("")], [401, 401]);
}

#[test]
fn an_mcp_request_in_flight_while_its_key_is_rotated_is_denied() {
    let site = with_board(&format!("{RAW}[callers.a]\nkey = 'old'\ntools = ['*']"));
    let server = site.serve();
    let mut session = Mcp::http(&server, "2025-11-25", "old");
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "raw_act", "arguments": {"mark": "old"}, "_meta": meta});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
    let mut request = TcpStream::connect(server.address).unwrap();
    write!(
        request,
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer old\r\n\
         Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n\
         Mcp-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: raw_act\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    // The host asks for the body once it has accepted the key.
    let mut go_on = [0; 25];
    request.read_exact(&mut go_on).unwrap();
    assert_eq!(&go_on, b"HTTP/1.1 100 Continue\r\n\r\n");
    amend(&site, &server, "'old'", "'new'");
    request.write_all(body.as_bytes()).unwrap();
    assert_has(&read_reply(request).ok().to_string(), "denied: The right to this tool has been revoked");

    session.set_header("authorization", "Bearer new");
    session.call("raw_act", json!({"mark": "new"}));
    assert_eq!(site.read("data/board"), "new ");
    let mut all = final_records(&site, server);
    all.sort();
    assert_eq!(all, ["raw_act denied", "raw_act ok"]);
}

#[test]
fn an_mcp_session_follows_its_callers_tools() {
    let site = Site::new(&format!("{ECHO}{RAW}[callers.a]\nkey = 'a'\ntools = ['echo']"));
    let server = site.serve();
    let mut client = Mcp::http(&server, "2025-11-25", "a");
    client.listen();
    amend(&site, &server, "['echo']", "['raw_say']");
    client.wait_for(|message| message["method"] == "notifications/tools/list_changed");
    assert_eq!(names(&client.tools()), ["raw_say"]);
    assert_eq!(client.ask("tools/call", json!({"name": "echo"}))["error"]["code"], -32602);
}

#[test]
fn upstreams_follow_a_reload() {
    let stage = Stage::bare("models = ['other']");
    let server = stage.site.serve();
    Client::new(&server, Api::Chat, false).write(json!([{"text": "hi"}])).send().fails(404, "No upstream");
    amend(&stage.site, &server, "'other'", "'model'");
    assert_eq!(Client::new(&server, Api::Chat, false).say(json!([{"text": "hi"}])).text(), "hi");
}

#[test]
fn a_plugin_that_is_unchanged_keeps_its_rate() {
    let site = Site::new(&format!("{ECHO}limits = {{ rate = '1/h' }}\n"));
    let server = site.serve();
    server.call("echo", json!({"text": "hi"})).expect("ok");
    amend(&site, &server, "[plugins.echo]", &format!("{RAW}\n# A comment.\n[plugins.echo]"));
    server.call("echo", json!({"text": "hi"})).expect("rate_limited");
    server.call("raw_say", json!({})).expect("ok");
}

#[test]
fn no_call_fails_while_the_config_and_the_code_reload_under_load() {
    let site = site();
    let (server, is_over) = (site.serve(), AtomicBool::new(false));
    let calls = std::thread::scope(|threads| {
        let callers = [(); 4].map(|()| {
            threads.spawn(|| {
                let mut calls = 0;
                while !is_over.load(SeqCst) {
                    let text = server.call("p_version", json!({})).expect("ok").text();
                    assert!(text == "one" || text == "two", "{text}");
                    calls += 1;
                }
                calls
            })
        });
        let first = site.read("toolcell.toml");
        for round in 1..=6 {
            let answer = ["one", "two"][round % 2];
            edit(&site, &server, "p.wasm", version(answer));
            wait_until("the new version serves", || server.call("p_version", json!({})).text() == answer);
            let other = if round % 2 == 0 { ECHO } else { "" };
            edit(&site, &server, "toolcell.toml", format!("{first}env = {{ ROUND = '{round}' }}\n{other}"));
        }
        is_over.store(true, SeqCst);
        callers.map(|caller| caller.join().unwrap())
    });
    assert!(calls.iter().all(|calls| *calls > 12), "{calls:?}");
}

#[test]
fn restrictions_hold_even_when_their_table_does_not_load() {
    let site = with_board(&format!("[approvals]\ntimeout = '1ms'\n{RAW}"));
    let server = site.serve();
    amend(&site, &server, "dirs =", "approval = ['sya']\ndirs =");
    server.call("raw_act", json!({})).expect("approval_required");
    amend(&site, &server, "approval = ['sya']", "tools = ['say', 'nope']");
    assert_eq!(names(&server.get("/v1/tools")), ["raw_say"]);
    server.call("raw_say", json!({})).expect("ok");
    amend(&site, &server, "${GUESTS}/raw.wasm\"", "missing.wasm\"\napproval = ['say']");
    server.call("raw_say", json!({})).expect("approval_required");
}

#[test]
fn the_later_calls_of_a_turn_follow_the_latest_config() {
    for (line, advice) in [("approval = ['act']", "approval_required"), ("tools = ['say']", "denied")] {
        let site = with_board(&format!("[approvals]\ntimeout = '1ms'\n{RAW}limits = {{ timeout = '1h' }}"));
        let server = site.serve();
        let calls =
            [("raw_act", json!({"mark": "begun", "wait_for": "go"})), ("raw_act", json!({"mark": "later"}))];
        std::thread::scope(|threads| {
            threads.spawn(|| assert_has(&execute(&server, "anthropic", &calls)[1].text, advice));
            wait_for_mark(&site, "begun");
            amend(&site, &server, "dirs =", &format!("{line}\ndirs ="));
            mark(&site, "go");
        });
        assert_eq!(site.read("data/board"), "begun go ");
    }
}

#[test]
fn neither_a_file_that_is_being_written_nor_a_mended_fault_holds_up_an_edit() {
    let site = Site::new("[plugins.p]\nsource = 'p.wasm'\n");
    let (server, is_over) = (site.serve(), AtomicBool::new(false));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_over.load(SeqCst) {
                site.write("p.wasm", "half");
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        site.write("toolcell.toml", format!("[plugins.p]\nsource = 'p.wasm'\n{ECHO}"));
        let served = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            server.wait_for_log("reloaded tools=1")
        }));
        is_over.store(true, SeqCst);
        served.unwrap();
    });
    edit(&site, &server, "toolcell.toml", RAW.replace("\"data\"", "\"later\""));
    server.wait_for_log("the last good config stays");
    site.write("later/board", "");
    server.wait_for_log("reloaded tools=2");
}
