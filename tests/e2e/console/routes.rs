//! What `/admin` and `/ui` answer.

use serde_json::{Value, json};

use super::{ADMIN, TOKEN, read, with_token};
use crate::doors::support::{ECHO, assert_has, assert_refused};
use crate::gateway::{Api, Client, Stage, call};
use crate::harness::{Site, wait_until};

const NET: &str = "[plugins.net]\nsource = '${GUESTS}/net.wasm'\n";

#[test]
fn no_admin_reply_holds_a_secret_or_a_settings_value() {
    let site = Site::new(&format!(
        "{ADMIN}{NET}env = {{ A = 'private-1' }}\nconfig = {{ b = 'private-2', c = '${{HIDDEN}}' }}\n\
         http = ['http://127.0.0.1:9']\n\
         secrets = [{{ origin = 'http://127.0.0.1:9', header = 'x-key', value = 'private-3-of-some-length' }}]\n"
    ))
    .env("HIDDEN", "private-4");
    // The command line's suggestions do repeat what the file says.
    assert_has(&site.run(&["check"]).expect(0).stdout, "private-2");
    let server = site.serve();
    let tried = with_token(&server, TOKEN, "POST", "/admin/tools/net_setting", r#"{"name": "region"}"#).ok();
    wait_until("the call is recorded", || read(&server, "/admin/calls")["calls"] != json!([]));
    let replies = ["plugins", "tools/net_setting", "calls", "calls/1"]
        .map(|path| read(&server, &format!("/admin/{path}")));
    let all = json!([tried, replies]).to_string();
    assert_has(&all, "the variable A");
    assert!(!all.contains("private-") && !all.contains(TOKEN), "{all}");
}

#[test]
fn calls_come_in_pages_and_the_series_counts_them() {
    let site = Site::new(&format!("{ADMIN}{ECHO}{NET}"));
    let server = site.serve();
    server.call("net_count", json!({"key": "k"})).expect("denied");
    (0..60).for_each(|_| drop(server.call("echo", json!({"text": "hello"})).expect("ok")));
    wait_until("all are recorded", || read(&server, "/admin/calls")["calls"][0]["id"] == 61);
    let ids = |page: &Value| {
        page["calls"].as_array().unwrap().iter().map(|call| call["id"].as_i64().unwrap()).collect::<Vec<_>>()
    };
    let newest = read(&server, "/admin/calls");
    let oldest = read(&server, &format!("/admin/calls?before={}", newest["next"]));
    assert_eq!([ids(&newest), ids(&oldest)].concat(), (1..=61).rev().collect::<Vec<_>>());
    assert!(oldest["next"].is_null());
    assert_eq!(ids(&read(&server, "/admin/calls?refusals=true")), [1]);
    assert_eq!(read(&server, "/admin/calls/1")["receipt"]["refusals"][0]["fix"], "kv = true");

    let series = read(&server, "/admin/series?range=24h");
    assert_eq!((&series["total"]["calls"], &series["total"]["errors"]), (&json!(61), &json!(1)));
    assert_eq!(series["points"].as_array().unwrap().len(), 60);
}

#[test]
fn a_deferred_call_is_listed_and_counts_in_the_series_only_once_it_has_run() {
    let stage = Stage::bare(&format!("{ADMIN}{ECHO}"));
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    let answer = client.say(json!([{"calls": [call("echo", "ours"), call("ask", "theirs")]}]));
    client.write_results(&answer).send().ok();
    wait_until("both records are written", || {
        read(&server, "/admin/calls")["calls"][1]["outcome"] == "deferred"
    });
    let total = read(&server, "/admin/series")["total"].take();
    assert_eq!((&total["calls"], &total["errors"]), (&json!(1), &json!(0)));
}

#[test]
fn a_bad_admin_request_says_what_is_wrong() {
    let site = Site::new(&format!("{ADMIN}{ECHO}"));
    let server = site.serve();
    let long = json!({"reason": "x".repeat(1001)}).to_string();
    for (method, path, body, status, cause) in [
        ("GET", "calls?tol=echo", "", 400, "unknown field `tol`"),
        ("GET", "calls/7", "", 404, "no such call"),
        ("GET", "calls/call_7", "", 404, "no such call"),
        ("GET", "series?range=1y", "", 400, "1m, 10m, 1h or 24h"),
        ("GET", "tools/ecko", "", 404, "No tool"),
        ("POST", "tools/ecko", "{}", 404, "no tool named"),
        ("POST", "tools/echo", "[]", 400, "JSON object"),
        ("POST", "approvals/0/refuse", r#"{"why": ""}"#, 400, "reason"),
        ("POST", "approvals/0/refuse", &long, 400, "at most 1000"),
    ] {
        assert_refused(&with_token(&server, TOKEN, method, &format!("/admin/{path}"), body), status, cause);
    }
}

#[test]
fn the_console_has_a_strict_policy_and_its_data_is_not_cached() {
    let site = Site::cold(ADMIN);
    let server = site.serve();
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let header = |path: &str, name: &str| {
        let request = agent.get(format!("http://{}{path}", server.address));
        let response = request.header("authorization", format!("Bearer {TOKEN}")).call().unwrap();
        response.headers()[name].to_str().unwrap().to_owned()
    };
    let policy = header("/ui", "content-security-policy");
    for directive in [
        "default-src 'none'",
        "script-src 'self';",
        "style-src 'self';",
        "frame-ancestors 'none'",
        "trusted-types 'none'",
    ] {
        assert_has(&policy, directive);
    }
    assert_eq!(header("/ui/app.js", "x-content-type-options"), "nosniff");
    assert_eq!(header("/admin/calls", "cache-control"), "no-store");
}
