//! What crosses the bridge, in both generations and both forms of reply.

use serde_json::{Value, json};

use crate::bridges::servers::{Service, site, tool_names};
use crate::gateway::assert_has;
use crate::gateway::vendor::items;
use crate::harness::{Server, begin_call_with, wait_until};

const STATELESS: &str = "2026-07-28";
const SESSIONS: &str = "2025-11-25";

fn last_version(service: &Service) -> Value {
    items(&service.seen()["calls"]).last().unwrap()["version"].clone()
}

fn assert_results_cross(server: &Server, plugin: &str) {
    let call = |tool: &str, input| server.call(&format!("{plugin}_{tool}"), input);
    assert_has(
        &call("echo", json!({"text": "naïve\n\ndata: 天気"})).expect("ok").text(),
        &["naïve\n\ndata: 天気"],
    );
    assert_eq!(call("add", json!({"a": 40, "b": 2})).expect("ok").0["structured"], json!({"sum": 42}));
    call("add", json!({"a": "forty"})).expect("invalid_input");
    assert_has(&call("fail", json!({})).expect("tool_error").text(), &["The note is locked."]);

    let content = call("content", json!({})).expect("ok");
    let images =
        items(&content.0["content"]).iter().filter(|part| part["source"]["media_type"] == "image/png");
    assert_eq!(images.count(), 2, "one is a part, and one an embedded resource");
    let texts = [
        "Plain text.",
        "Audio (audio/wav, 4 bytes) was left out",
        "Link to the resource notes://linked | Linked note",
        "[The resource notes://text]\nEmbedded text.",
        "notes://zip (application/zip, 2 bytes) was left out",
    ];
    assert_has(&content.text(), &texts);
}

#[test]
fn every_kind_of_result_crosses_in_both_generations_as_json_and_as_events() {
    let site = site("");
    let python = [Service::python_mcp(&[]), Service::python_mcp(&["--json"])];
    let typescript = [Service::typescript_mcp(&[]), Service::typescript_mcp(&["--json"])];
    for (at, form) in ["events", "json"].into_iter().enumerate() {
        python[at].add_to(&site, &format!("stateless_{form}"), &[]);
        python[at].change(json!({"generation": "sessions"}));
        python[at].add_to(&site, &format!("sessions_{form}"), &[]);
        python[at].change(json!({"generation": "both"}));
        typescript[at].add_to(&site, &format!("ts_{form}"), &[]);
    }
    // The Python server lists its ten tools on three pages.
    let names = tool_names(&site);
    for plugin in ["stateless_events", "stateless_json", "sessions_events", "sessions_json"] {
        assert_eq!(names.iter().filter(|name| name.starts_with(plugin)).count(), 10, "{plugin}");
    }

    let server = site.serve();
    for (service, form) in python.iter().zip(["events", "json"]) {
        for (generation, version) in [("stateless", STATELESS), ("sessions", SESSIONS)] {
            assert_results_cross(&server, &format!("{generation}_{form}"));
            let rejected = server.call(&format!("{generation}_{form}_reject"), json!({}));
            assert_has(&rejected.expect("invalid_input").text(), &["error -32602: Cannot run reject"]);
            assert_eq!(last_version(service), version);
        }
        assert_results_cross(&server, &format!("ts_{form}"));
        // The SDK would refuse a header that does not decode to the input.
        let region = server.call(&format!("stateless_{form}_region"), json!({"region": "eu\r\nx: é"}));
        assert_has(&region.expect("ok").text(), &["=?base64?"]);
        let asked = server.call(&format!("stateless_{form}_confirm"), json!({}));
        assert_has(&asked.expect("ok").text(), &["asked: cancel", "was dismissed: Are you sure?"]);
    }
    let asked = server.call("ts_events_ask_client", json!({}));
    assert_has(&asked.expect("ok").text(), &["ping answered, roots refused with -32601"]);
    assert_has(&server.call("ts_events_resume", json!({})).expect("ok").text(), &["Resumed."]);
}

#[test]
fn pinned_tools_keep_working_when_the_server_changes_its_generation() {
    let (site, service) = (site(""), Service::python_mcp(&[]));
    service.add_to(&site, "notes", &[]);
    let server = site.serve();
    let changes = [("both", STATELESS), ("sessions", SESSIONS), ("stateless", STATELESS)];
    for (generation, version) in changes {
        service.change(json!({"generation": generation}));
        server.call("notes_echo", json!({"text": "a"})).expect("ok");
        assert_eq!(last_version(&service), version);
    }
    assert_eq!(items(&service.seen()["calls"]).len(), changes.len(), "no call ran twice");
}

/// Stops a call by leaving, and then by a timeout.
fn assert_server_sees_cancellation(service: &Service) {
    let site = site("");
    service.add_to(&site, "patient", &[]);
    service.add_to(&site, "hasty", &[]);
    site.paste("limits = { timeout = '1s' }");
    let server = site.serve();
    let count = |state: &str| service.seen()[state].as_u64().unwrap();

    let connection = begin_call_with(server.address, "", "patient_slow", &json!({})).unwrap();
    wait_until("the tool starts", || count("started") == 1);
    assert_eq!(count("cancelled"), 0);
    drop(connection);
    wait_until("the server cancels the tool", || count("cancelled") == 1);

    // On a busy machine, the time may run out before the tool has started.
    wait_until("the tool starts again", || {
        server.call("hasty_slow", json!({})).expect("timeout");
        count("started") > 1
    });
    wait_until("the server cancels the tool again", || count("cancelled") > 1);
}

#[test]
fn a_stateless_server_sees_a_call_cancelled() {
    let service = Service::python_mcp(&["--generation", "stateless"]);
    assert_server_sees_cancellation(&service);
    assert_eq!(service.seen()["sessions"], 0);
}

#[test]
fn a_server_with_sessions_sees_a_call_cancelled_and_keeps_the_session() {
    for service in [Service::python_mcp(&["--generation", "sessions"]), Service::typescript_mcp(&[])] {
        assert_server_sees_cancellation(&service);
        assert!(service.seen()["sessions"].as_u64().unwrap() >= 2);
    }
}
