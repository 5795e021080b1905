//! The log's two formats.

use serde_json::{Value, json};

use super::collector::Collector;
use super::{TOOLS, TRACE, TRACEPARENT};
use crate::harness::{Server, Site};

fn objects(log: &str) -> Vec<Value> {
    let read = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    let lines: Vec<Value> = log.lines().map(read).collect();
    for line in &lines {
        assert!(["timestamp", "level", "message"].iter().all(|key| line[key].is_string()), "{line}");
    }
    lines
}

#[test]
fn a_guests_text_stays_data_in_a_json_log() {
    let site = Site::new(TOOLS).env("TOOLCELL_LOG_FORMAT", "json");
    let log = site.run(&["call", "probe_demand", r#"{"what": "print", "n": 1}"#]).expect(0).stderr;
    assert!(!log.contains(['\u{1b}', '\u{202e}', '\r']));
    let lines = objects(&log);
    let printed: Vec<_> = lines.iter().filter(|line| line.to_string().contains("forged")).collect();
    assert_eq!(printed.len(), 100);
    for line in printed {
        assert_eq!(
            (&line["level"], &line["plugin"], line.get("trace_id")),
            (&json!("INFO"), &json!("probe"), None)
        );
    }
}

#[test]
fn a_fatal_error_is_json_too() {
    let site = Site::cold("nonsense = 1").env("TOOLCELL_LOG_FORMAT", "json").env("TOOLCELL_LOG", "off");
    let lines = objects(&site.run(&["tools"]).expect(2).stderr);
    assert_eq!((lines.len(), &lines[0]["level"]), (1, &json!("ERROR")));
    assert!(lines[0]["message"].as_str().unwrap().contains("nonsense"));
}

#[test]
fn an_unknown_log_format_is_refused() {
    let refused = Site::cold("").env("TOOLCELL_LOG_FORMAT", "xml").run(&["tools"]).expect(2);
    assert_eq!(refused.stderr, "error: TOOLCELL_LOG_FORMAT must be text or json\n");
}

#[test]
fn a_json_line_names_its_trace_and_span() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS).env("TOOLCELL_LOG_FORMAT", "json"));
    let mut command = site.command();
    command.envs(collector.env());
    let server = Server::start_loading(&site, command);
    server.wait_for_log(r#""message":"ready""#);
    // It computes for long enough to move to another thread.
    server.request("POST", "/v1/tools/probe_hog", &[("traceparent", TRACEPARENT)], b"{}").ok();
    server.wait_for_log("call failed");
    let (span, lines) = (collector.take("execute_tool probe_hog"), objects(&server.log()));
    let (of_call, others): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line["call"].is_string());
    assert!(
        of_call.len() > 1 && of_call.iter().all(|it| it["trace_id"] == TRACE && it["span_id"] == span.id),
        "{of_call:?}"
    );
    assert!(others.iter().all(|line| line.get("trace_id").is_none()), "{others:?}");
}

#[test]
fn spans_do_not_change_the_text_log() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let log = |env: &[(&str, &str)]| {
        let mut command = site.command();
        command.envs(env.iter().copied());
        let server = Server::start(&site, command);
        let result = server.call("probe_demand", json!({"what": "udp"})).expect("denied");
        server.wait_for_log("call failed");
        let log = server.log().replace(result.receipt()["call_id"].as_str().unwrap(), "");
        if !env.is_empty() {
            collector.take("execute_tool probe_demand");
        }
        log.split_once(" ready ")
            .unwrap()
            .1
            .replace(|it: char| it.is_ascii_digit() || ".µms".contains(it), "")
    };
    assert_eq!(log(&collector.env()), log(&[]));
}
