//! Slots, clients that go away, and stopping.

use std::net::TcpStream;

use serde_json::json;

use crate::doors::support::*;
use crate::harness::{Outcome, Site, wait_until};
use crate::observing::scrape::fetch;

#[test]
fn a_full_plugin_is_overloaded_and_others_are_not() {
    let site = with_board(&format!("concurrency = 2\nqueue = 0\n{ECHO}{RAW}limits = {{ timeout = '1h' }}"));
    let server = site.serve();
    let running = server.begin_call("raw_say", json!({"mark": "begun", "wait_for": "go"}));
    wait_for_mark(&site, "begun");

    server.call("raw_say", json!({"mark": "extra"})).expect("overloaded");
    assert_has(&execute(&server, "anthropic", &[("raw_say", json!({}))])[0].text, "overloaded: ");
    server.call("echo", json!({"text": "hi"})).expect("ok");

    mark(&site, "go");
    Outcome(read_reply(running).ok()).expect("ok");
    server.call("raw_say", json!({"mark": "next"})).expect("ok");
    assert_eq!(site.read("data/board"), "begun go next ");
}

#[test]
fn a_client_that_disconnects_frees_its_slot() {
    let site = Site::new(
        r#"
        concurrency = 1
        queue = 0
        [plugins.probe]
        source = "${GUESTS}/probe.wasm"
        limits = { timeout = "1h", fuel = 1_000_000_000_000_000 }
        "#,
    );
    let server = site.serve();
    let next_call_is = |code| server.call("probe_sleep", json!({"ms": 0})).code() == code;
    let is_running = || fetch(&server, &[]).2.contains("\ntoolcell_calls_running 1");
    for (tool, input) in [("probe_spin", json!({})), ("probe_sleep", json!({"ms": 3_600_000}))] {
        let client = server.begin_call(tool, input);
        wait_until("the slot is taken", is_running);
        assert!(next_call_is("overloaded"));
        drop(client);
        wait_until("the slot is free", || next_call_is("ok"));
    }
}

#[test]
fn sigterm_lets_a_running_call_finish_and_waits_for_no_idle_client() {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    let mut server = site.serve();
    let _idle = TcpStream::connect(server.address).unwrap();
    let running = server.begin_call("raw_act", json!({"mark": "begun", "wait_for": "go"}));
    wait_for_mark(&site, "begun");

    server.terminate();
    server.wait_for_log("running calls will finish first");
    mark(&site, "go");

    Outcome(read_reply(running).ok()).expect("ok");
    assert_eq!(server.wait_for_exit().code(), Some(0));
}

#[test]
fn a_second_signal_stops_at_once() {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    let mut server = site.serve();
    let _running = server.begin_call("raw_act", json!({"mark": "begun", "wait_for": "never"}));
    wait_for_mark(&site, "begun");
    server.terminate();
    server.wait_for_log("running calls will finish first");
    server.terminate();
    assert_eq!(server.wait_for_exit().code(), Some(0));
}
