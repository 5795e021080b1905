//! When spans are exported, and what a collector in trouble costs.

use serde_json::json;

use super::collector::Collector;
use super::{TOOLS, TRACEPARENT};
use crate::gateway::{Api, Client, Stage};
use crate::harness::{Finished, Site, wait_until};
use crate::network::origin::Origin;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

#[test]
fn spans_are_flushed_at_shutdown_as_the_variables_say() {
    let collector = Collector::start();
    let site = Site::new(TOOLS)
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &collector.origin.at("/own/path"))
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
        .env("OTEL_SERVICE_NAME", "tools")
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000");
    let mut server = site.serve();
    server.call("echo", json!({"text": "hi"})).expect("ok");
    server.request("GET", "/healthz", &[("traceparent", &TRACEPARENT.replace("-01", "-00"))], b"").ok();
    assert!(collector.spans().is_empty());
    server.terminate();
    assert!(server.wait_for_exit().success());
    let (spans, export) = (collector.spans(), collector.origin.last());
    // The client did not sample its trace, so neither does the host.
    assert_eq!(
        spans.iter().map(|span| &*span.name).collect::<Vec<_>>(),
        ["execute_tool echo", "POST /v1/tools/{name}"]
    );
    assert_eq!(spans[0].attributes["service.name"], "tools");
    assert_eq!((export.path(), export.header("x-team")), ("/own/path", vec!["blue"]));
}

#[test]
fn tracing_can_be_switched_off_and_does_not_depend_on_the_logs_level() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let cases = [
        ("OTEL_SDK_DISABLED", "true", 0),
        ("OTEL_TRACES_EXPORTER", "none", 0),
        ("OTEL_TRACES_SAMPLER", "always_off", 0),
        ("TOOLCELL_LOG", "off", 1),
    ];
    for (name, value, spans) in cases {
        let mut command = site.command();
        Finished::of(command.envs(collector.env()).env(name, value).args([
            "call",
            "echo",
            r#"{"text": "hi"}"#,
        ]))
        .expect(0);
        assert_eq!(collector.spans().len(), spans, "{name}");
    }
}

#[test]
fn without_an_endpoint_no_trace_goes_upstream() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false);
    client.headers = vec![("traceparent", TRACEPARENT)];
    client.say(json!([]));
    assert!(stage.vendor.origin.last().header("traceparent").is_empty());
}

#[test]
fn a_setting_that_cannot_be_followed_is_refused() {
    let (collector, site) = (Collector::start(), Site::cold(""));
    let settings = [
        (ENDPOINT, "no address"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999999"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
    ];
    for (name, value) in settings {
        let refused =
            Finished::of(site.command().envs(collector.env()).env(name, value).arg("mcp")).expect(2);
        assert!(refused.stderr.contains(name), "{}", refused.stderr);
    }
}

#[test]
fn a_silent_collector_holds_up_neither_calls_nor_the_exit() {
    let silent = Origin::plain(|_, peer| peer.stay_silent());
    let site = Site::new(TOOLS)
        .env(ENDPOINT, &silent.url)
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "8");
    let mut server = site.serve();
    for _ in 0..50 {
        server.call("echo", json!({"text": "hi"})).expect("ok");
    }
    wait_until("an export hangs", || silent.requests().len() == 1);
    server.terminate();
    assert!(server.wait_for_exit().success());
    server.wait_for_log("the last spans did not reach the collector");
}

#[test]
fn a_failing_collector_is_logged_once_and_used_again() {
    let collector = Collector::start();
    let site = collector.env().iter().fold(Site::new(TOOLS), |site, (name, value)| site.env(name, value));
    let server = site.serve();
    collector.set_refusing(true);
    for exports in 1..=3 {
        server.get("/healthz");
        wait_until("the export is tried", || collector.origin.requests().len() == exports);
    }
    collector.set_refusing(false);
    server.get("/readyz");
    collector.take("GET /readyz");
    server.wait_for_log("the collector takes spans again");
    assert_eq!(server.log().matches("the collector takes no spans").count(), 1);
}
