//! Each call that is asked for has one record, with all that it did and why it failed.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use super::{ADMIN, amend, as_operator, call_as, final_records, records};
use crate::doors::mcp::Mcp;
use crate::doors::support::*;
use crate::gateway::{Api, Client, Stage, call};
use crate::harness::{Server, Site, wait_until};
use crate::network::origin::Origin;

const NET: &str = "[plugins.net]\nsource = '${GUESTS}/net.wasm'\n";
const PROBE: &str = "[plugins.probe]\nsource = '${GUESTS}/probe.wasm'\n";

fn cancelled_receipt(site: &Site) -> Value {
    wait_until("its end is recorded", || records(site, &["--outcome", "cancelled"]).len() == 1);
    records(site, &[]).remove(0)["receipt"].take()
}

#[test]
fn a_call_whose_client_leaves_is_recorded_with_its_requests() {
    let (_hold, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    let origin = Origin::plain(move |request, peer| match request.path() {
        "/first" => peer.answer(302, "Location: /second\r\n", ""),
        _ => held.lock().unwrap().recv().map_err(std::io::Error::other),
    });
    let site = Site::new(&format!("{NET}http = ['{}']", origin.url));
    let server = site.serve();
    let running = server.begin_call("net_fetch", json!({"url": origin.at("/first")}));
    wait_until("both requests arrive", || origin.requests().len() == 2);
    drop(running);
    let receipt = cancelled_receipt(&site);
    let request =
        |path, status: Option<u16>| json!({"method": "GET", "url": origin.at(path), "status": status});
    assert_eq!(receipt["requests"], json!([request("/first", Some(302)), request("/second", None)]));
    assert!(
        receipt["fuel_used"].as_u64() > Some(0) && receipt["peak_memory"].as_u64() > Some(0),
        "{receipt}"
    );
}

/// In hundredths of a second.
fn user_time(server: &Server) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", server.pid())).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap().parse().unwrap()
}

#[test]
fn a_call_that_is_left_while_it_computes_is_recorded_with_its_fuel() {
    let site = Site::new(&format!("{PROBE}limits = {{ timeout = '1h', fuel = 1_000_000_000_000 }}"));
    let server = site.serve();
    let (before, running) = (user_time(&server), server.begin_call("probe_spin", json!({})));
    wait_until("it has computed for a while", || user_time(&server) >= before + 30);
    drop(running);
    let receipt = cancelled_receipt(&site);
    assert!(receipt["fuel_used"].as_u64() > Some(5_000_000), "{receipt}");
    assert!(receipt["peak_memory"].as_u64() > Some(0), "{receipt}");
}

#[test]
fn a_call_that_runs_when_the_host_is_stopped_at_once_is_recorded_as_cancelled() {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    let server = site.serve();
    let _running = server.begin_call("raw_act", json!({"mark": "begun", "wait_for": "never"}));
    wait_for_mark(&site, "begun");
    server.terminate();
    server.wait_for_log("stopping: running calls");
    assert_eq!(final_records(&site, server), ["raw_act cancelled"]);
}

#[test]
fn a_call_that_finds_no_tool_or_cannot_be_read_has_one_record_on_every_door() {
    let site = with_board(&format!(
        "tool_search = true\n{ADMIN}{ECHO}{RAW}[callers.a]\nkey = 'a'\ntools = ['echo']"
    ));
    let server = site.serve();
    let post =
        |path: &str, body: &str| server.request("POST", path, &[("x-api-key", "a")], body.as_bytes()).status;
    let mut expected = Vec::new();
    for (name, record) in [("nope", "nope invalid_input"), ("raw_act", "raw_act denied")] {
        assert_eq!(post(&format!("/v1/tools/{name}"), "{}"), 404);
        assert_eq!(post("/v1/execute", &response("anthropic", &[(name, json!({}))]).to_string()), 200);
        let wrapped = call_as(&server, "a", "toolcell_call", json!({"name": name})).expect("invalid_input");
        assert_eq!(wrapped.receipt()["plugin"], "toolcell");
        for mut client in [Mcp::with_key(&server, "a"), Mcp::http(&server, "2025-11-25", "a")] {
            assert_eq!(client.ask("tools/call", json!({"name": name}))["error"]["code"], -32602);
        }
        expected.extend([record; 5]);
    }
    assert_eq!(as_operator(&server, "POST", "/admin/tools/nope", "{}").status, 404);
    call_as(&server, "a", "toolcell_call", json!({})).expect("invalid_input");
    assert_eq!(post("/v1/tools/echo", "{"), 400);
    assert_eq!(as_operator(&server, "POST", "/admin/tools/echo", "[]").status, 400);
    let malformed = json!({"name": "echo", "arguments": []});
    for mut client in [Mcp::with_key(&server, "a"), Mcp::http(&server, "2025-11-25", "a")] {
        assert_eq!(client.ask("tools/call", malformed.clone())["error"]["code"], -32602);
    }
    expected.extend(["nope invalid_input", "toolcell_call invalid_input"]);
    expected.extend(["echo invalid_input"; 4]);
    assert_eq!(final_records(&site, server), expected);

    let mut client = Mcp::stdio(site.command().arg("mcp"), "2025-11-25");
    client.ask("tools/call", json!({"name": "on_stdio"}));
    client.ask("tools/call", json!({"name": "on_stdio", "arguments": []}));
    wait_until("both are recorded", || records(&site, &["--tool", "on_stdio"]).len() == 2);
    site.run(&["call", "absent"]).expect(2);
    assert_has(records(&site, &["--tool", "absent"])[0]["error"].as_str().unwrap(), "no tool named");
}

#[test]
fn a_name_that_a_client_chose_is_cut_made_visible_and_never_a_label() {
    let site = Site::new(ECHO);
    let server = site.serve();
    execute(&server, "anthropic", &[(&format!("chosen\u{1b}[2J\n{}", "x".repeat(100_000)), json!({}))]);
    let metrics = || {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        agent
            .get(format!("http://{}/metrics", server.address))
            .call()
            .unwrap()
            .body_mut()
            .read_to_string()
            .unwrap()
    };
    wait_until("it is recorded", || records(&site, &[]).len() == 1);
    assert_has(&metrics(), r#"calls_total{plugin="(other)",tool="(other)",outcome="invalid_input"} 1"#);
    assert!(!metrics().contains("chosen"));
    let printed = site.run(&["audit"]).expect(0).stdout;
    assert!(
        printed.len() < 1000 && printed.lines().count() == 1 && !printed.contains('\u{1b}'),
        "{printed:.2000}"
    );
}

#[test]
fn the_calls_of_a_turn_that_are_not_run_have_one_record_each() {
    let site = Site::new(ECHO);
    let (server, echo) = (site.serve(), ("echo", json!({"text": "hi"})));
    let mut cut_off = response("anthropic", &[echo.clone(), echo.clone()]);
    cut_off["stop_reason"] = "max_tokens".into();
    server.post("/v1/execute", &cut_off).ok();
    execute(&server, "openai-chat", &[("echo", json!("not an object"))]);
    execute(&server, "anthropic", &vec![echo; 129]);
    let all = final_records(&site, server);
    let count = |outcome: &str| all.iter().filter(|record| **record == format!("echo {outcome}")).count();
    assert_eq!((["invalid_input", "ok"].map(count), all.len()), ([3, 128], 132));
    assert_eq!(counts(&site), ["overloaded 1"]);
    assert_has(records(&site, &[])[0]["error"].as_str().unwrap(), "the response was cut off");
}

/// The outcome and the count of each record that stands for several calls.
fn counts(site: &Site) -> Vec<String> {
    let brief = |record: &Value| {
        let count = record["error"].as_str().unwrap().split([':', '.']).nth(1).unwrap();
        format!("{}{count}", record["outcome"].as_str().unwrap())
    };
    records(site, &[]).iter().filter(|record| record["tool"] == "").map(brief).collect()
}

#[test]
fn the_calls_past_the_limit_of_a_turn_share_one_record() {
    let site = Site::new(&format!("[audit]\nerrors = false\n{ECHO}"));
    let server = site.serve();
    execute(&server, "anthropic", &vec![("nope", json!({})); 1000]);
    assert_eq!(final_records(&site, server).len(), 129);
    assert_eq!(counts(&site), ["overloaded 872"]);
}

#[test]
fn a_turn_that_is_refused_whole_has_one_record_that_counts_its_calls() {
    let site = Site::new(ECHO);
    let server = site.serve();
    let turn = |format, count| response(format, &vec![("echo", json!({})); count]);
    assert_eq!(server.post("/v1/execute?unknown=skip", &turn("anthropic", 1500)).status, 413);
    for (count, id) in [(2, json!("same")), (3, Value::Null)] {
        let mut turn = turn("anthropic", count);
        turn["content"].as_array_mut().unwrap().iter_mut().for_each(|block| block["id"] = id.clone());
        assert_eq!(server.post("/v1/execute", &turn).status, 400);
    }
    assert_eq!(server.post("/v1/execute?format=x", &turn("openai-chat", 4)).status, 400);
    assert_eq!(server.post("/v1/execute", &turn("openai-responses", 5)).status, 400);
    assert_eq!(server.post("/v1/execute", &json!({"messages": []})).status, 400);
    assert_eq!(final_records(&site, server).len(), 5);
    assert_eq!(
        counts(&site),
        ["overloaded 1500", "invalid_input 2", "invalid_input 3", "invalid_input 4", "invalid_input 5"]
    );
}

#[test]
fn a_call_that_is_refused_at_its_door_has_one_record() {
    let site = Site::new(ECHO);
    let server = site.serve();
    for query in ["strict=yes", "format=x"] {
        assert_eq!(server.post(&format!("/v1/tools/echo?{query}"), &json!({})).status, 400);
    }
    assert_eq!(final_records(&site, server), ["echo invalid_input"; 2]);
    site.run(&["call", "in_a_shell", "{bad"]).expect(2);
    assert_eq!(records(&site, &["--tool", "in_a_shell"]).len(), 1);

    let mut command = site.command();
    let mut host = command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (host.stdin.take().unwrap(), BufReader::new(host.stdout.take().unwrap()).lines());
    let meta = |version| json!({"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}});
    // Before and after the first request that the library accepts.
    let metas = [json!({}), meta("1999-01-01"), meta("2026-07-28"), meta("1999-01-01"), json!({})];
    for (id, meta) in metas.iter().enumerate() {
        let params = json!({"name": "on_stdio", "_meta": meta});
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}))
            .unwrap();
        assert_has(&output.next().unwrap().unwrap(), "error");
    }
    drop(input);
    host.wait().unwrap();
    assert_eq!(records(&site, &["--tool", "on_stdio"]).len(), metas.len());
}

#[test]
fn a_recorded_error_loses_only_the_values_in_the_hosts_own_faults() {
    let dirs = "dirs = [{ host = 'data', guest = '/data' }]";
    let site = with_board(&format!("tool_search = true\n[plugins.files]\nsource = 'builtin:files'\n{dirs}"));
    let server = site.serve();
    server.call("files_view", json!({"path": "/data/a, got b.txt"})).expect("invalid_input");
    server.call("files_view", json!({"path": 31_415_926, "a, got b": 1})).expect("invalid_input");
    server.call("toolcell_search", json!({"query": 31_415_926})).expect("invalid_input");
    execute(&server, "anthropic", &[("toolcell_call", json!({"name": 31_415_926}))]);
    final_records(&site, server);
    let errors: Vec<_> = records(&site, &[]).iter().map(|record| record["error"].to_string()).collect();
    assert_has(&errors[0], "/data/a, got b.txt");
    assert_has(&errors[1], "`a, got b`: there is no such field");
    for error in &errors[1..=3] {
        assert!(error.contains("expected a string") && !error.contains("31415926"), "{error}");
    }
}

#[test]
fn the_calls_of_a_turn_that_never_start_since_its_client_left_are_recorded() {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    let server = site.serve();
    let first = ("raw_act", json!({"mark": "begun", "wait_for": "never"}));
    let turn = response("anthropic", &[first, ("raw_act", json!({})), ("raw_say", json!({}))]).to_string();
    let mut client = TcpStream::connect(server.address).unwrap();
    let head = format!("POST /v1/execute HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}", turn.len());
    write!(client, "{head}\r\n\r\n{turn}").unwrap();
    wait_for_mark(&site, "begun");
    drop(client);
    assert_eq!(final_records(&site, server), ["raw_act cancelled", "raw_act cancelled", "raw_say cancelled"]);
}

#[test]
fn the_calls_that_the_gateway_answers_without_running_have_one_record_each() {
    let stage = Stage::new("[gateway]\ncalls = 1");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    let stubborn = json!({"stubborn": true, "calls": [call("echo", "in the last round")]});
    client.say(json!([{"calls": [call("echo", "run"), call("echo", "past the limit")]}, stubborn]));
    client.say(json!([{"stop": "length", "calls": [call("echo", "cut off")]}]));
    client.say(json!([{"text": "The answers are replayed, and not recorded again."}]));
    assert_eq!(
        final_records(&stage.site, server),
        ["echo rate_limited", "echo ok", "echo denied", "echo invalid_input"]
    );
}

#[test]
fn a_record_says_why_its_call_failed_unless_that_is_turned_off() {
    let site = with_board(&format!("{ADMIN}[audit]\nkeep = '1d'\n{ECHO}{RAW}"));
    let server = site.serve();
    let failing = json!({"fail": ["failed", format!("The disk\nis full. {}", "é".repeat(5000))]});
    server.call("raw_act", failing.clone()).expect("tool_error");
    server.call("echo", json!({"text": "hi"})).expect("ok");
    wait_until("both are recorded", || records(&site, &[]).len() == 2);
    let all = records(&site, &[]);
    let error = all[0]["error"].as_str().unwrap();
    assert!(
        error.starts_with("The disk is full. é") && error.len() < 510 && all[1]["error"].is_null(),
        "{error}"
    );
    assert_has(&site.run(&["audit"]).expect(0).stdout, error);
    assert_eq!(as_operator(&server, "GET", "/admin/calls", "").ok()["calls"][1]["error"], error);
    assert_eq!(as_operator(&server, "GET", "/admin/calls/1", "").ok()["error"], error);

    amend(&site, &server, "keep = '1d'", "errors = false");
    server.call("raw_act", failing).expect("tool_error");
    assert_eq!(final_records(&site, server)[2], "raw_act tool_error");
    assert!(records(&site, &[])[2]["error"].is_null());
}

#[test]
fn a_recorded_error_holds_no_setting_and_no_value_that_the_schema_refused() {
    let origin = Origin::plain(|_, peer| peer.answer(401, "", ""));
    // The guest's error names the origin, which here is also the value of a setting.
    let grants = format!("http = ['{}']\nconfig = {{ region = '127.0.0.1' }}", origin.url);
    let site = Site::new(&format!("{PROBE}{NET}{grants}"));
    let server = site.serve();
    assert_has(&server.call("probe_sleep", json!({"ms": "private words"})).text(), "private words");
    assert_has(&server.call("net_fetch", json!({"url": origin.at("/")})).text(), "127.0.0.1");
    final_records(&site, server);
    let errors =
        ["probe_sleep", "net_fetch"].map(|tool| records(&site, &["--tool", tool])[0]["error"].to_string());
    assert_has(&errors[0], "`ms`: expected an integer");
    assert_has(&errors[1], "[region]");
    assert!(!errors[0].contains("private") && !errors[1].contains("127.0.0.1"), "{errors:?}");
}

#[test]
fn a_stopped_call_that_may_have_changed_something_says_to_check() {
    let limits = "limits = { timeout = '50ms' }\n";
    let site = with_board(&format!("{PROBE}{limits}{RAW}{limits}"));
    let server = site.serve();
    let says_so =
        |tool, input| server.call(tool, input).expect("timeout").text().contains("check before you repeat");
    assert!(says_so("raw_act", json!({"wait_for": "never"})));
    assert!(!says_so("probe_sleep", json!({"ms": 600_000})));
}
