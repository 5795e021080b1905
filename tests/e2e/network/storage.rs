//! `wasi:keyvalue`.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Outcome, Server, Site};

const CALLERS: &str =
    "[callers.ann]\nkey = 'ann'\ntools = ['*']\n[callers.local]\nkey = 'local'\ntools = ['*']\n";

fn call_as(server: &Server, caller: &str, tool: &str, input: Value) -> Outcome {
    let (path, body) = (format!("/v1/tools/{tool}"), input.to_string());
    Outcome(server.request("POST", &path, &[("x-api-key", caller)], body.as_bytes()).ok())
}

#[test]
fn each_plugin_and_caller_has_its_own_storage() {
    let site = Site::new(&[CALLERS, &plugin("net", "kv = true"), &plugin("twin", "kv = true")].concat());
    let server = site.serve();
    call_as(&server, "local", "net_set", json!({"key": "k", "value": "mine"})).expect("ok");
    let get = |caller, tool| call_as(&server, caller, tool, json!({"key": "k"})).expect("ok").text();

    assert_eq!(
        [get("local", "net_get"), get("ann", "net_get"), get("local", "twin_get")],
        ["mine", "absent", "absent"]
    );
    assert_eq!(call_as(&server, "ann", "net_keys", json!({})).text(), "[]");
    assert_eq!(site.run(&["call", "net_get", r#"{"key": "k"}"#]).expect(0).stdout, "absent\n");
    call_as(&server, "ann", "net_set", json!({"key": "k"})).expect("ok");
    assert_eq!(get("local", "net_get"), "mine");
}

#[test]
fn a_plugin_without_the_grant_has_no_storage_though_another_has() {
    let site = Site::new(&(plugin("net", "") + &plugin("twin", "kv = true")));
    let outcome = site.serve().call("net_keys", json!({})).fails("denied", "This tool has no storage");
    assert_eq!(outcome.refusal()["access"], "kv");
}

#[test]
fn the_quota_spans_a_callers_buckets_and_deleting_makes_room() {
    let site = Site::new(&[CALLERS, &plugin("net", "kv = { quota = 1000 }")].concat());
    let server = site.serve();
    let fill =
        |caller, key| call_as(&server, caller, "net_set", json!({"key": key, "value": "x", "times": 700}));
    let batch = |set: &[&str]| {
        call_as(&server, "ann", "net_many", json!({"name": "b", "set": set, "delete": [], "get": ["1", "2"]}))
    };
    fill("ann", "a").expect("ok");
    fill("ann", "b").fails("denied", "quota is used up");
    fill("local", "b").expect("ok");

    batch(&["1", "2"]).fails("denied", "quota is used up");
    assert_eq!(batch(&[]).text(), "[- -]");
    call_as(&server, "ann", "net_set", json!({"key": "a"})).expect("ok");
    assert_eq!(batch(&["1", "2"]).text(), "[1=1 2=2]");
}

#[test]
fn an_acknowledged_write_survives_a_killed_host() {
    let site = site("kv = true");
    for expected in ["1", "2", "3"] {
        // Dropping the server kills it with SIGKILL.
        assert_eq!(site.serve().call("net_count", json!({"key": "starts"})).expect("ok").text(), expected);
    }
}

#[test]
fn concurrent_increments_lose_nothing() {
    let site = site("kv = true");
    let server = site.serve();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..10).for_each(|_| _ = server.call("net_count", json!({"key": "n"})).expect("ok"))
            });
        }
    });
    assert_eq!(server.call("net_get", json!({"key": "n"})).text(), "40");
}

#[test]
fn buckets_are_separate_and_keys_come_in_pages() {
    let site = site("kv = true");
    let server = site.serve();
    let many = |name, set: &[String], delete: &[&str]| {
        let input = json!({"name": name, "set": set, "delete": delete, "get": ["0000", "0001", "0000"]});
        server.call("net_many", input).expect("ok").text()
    };
    let keys: Vec<_> = (0..1500).map(|index| format!("{index:04}")).collect();
    assert_eq!(many("default", &keys[..1000], &[]), "[0000=0000 0001=0001 0000=0000]");
    assert_eq!(many("other", &keys[..1], &["0001"]), "[0000=0000 - 0000=0000]");
    assert_eq!(many("default", &keys[1000..], &["0000"]), "[- 0001=0001 -]");
    assert_eq!(server.call("net_keys", json!({})).text(), json!(keys[1..]).to_string());
}

#[test]
fn what_breaks_a_fixed_limit_is_an_error_that_names_it() {
    let site = site("kv = true");
    let server = site.serve();
    server.call("net_set", json!({"key": "word", "value": "ten"})).expect("ok");
    let many = |name: &str, keys| json!({"name": name, "set": [], "delete": [], "get": vec!["k"; keys]});
    for (tool, input, words) in [
        ("net_set", json!({"key": "k".repeat(1025), "value": ""}), "a key is at most 1,024 bytes"),
        (
            "net_set",
            json!({"key": "k", "value": "x".repeat(1024), "times": 4097}),
            "a value is at most 4 MiB",
        ),
        ("net_count", json!({"key": "word"}), "not a counter"),
        ("net_many", many(&"b".repeat(129), 0), "name is at most 128 bytes"),
        ("net_many", many("b", 1001), "at most 1,000 keys"),
    ] {
        server.call(tool, input).fails("tool_error", words);
    }
}
