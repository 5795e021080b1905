//! A plain component has exactly what was granted, under the usual limits.

use serde_json::{Value, json};

use super::support::{assert_says, site, site_of};
use crate::harness::{Outcome, Server};
use crate::network::origin::Origin;

fn result(server: &Server<'_>, tool: &str, input: Value) -> Value {
    server.call(tool, input).expect("ok").0["structured"]["result"].clone()
}

fn fix(outcome: &Outcome) -> &str {
    outcome.receipt()["refusals"][0]["fix"].as_str().unwrap()
}

#[test]
fn a_plain_component_has_nothing_until_it_is_granted() {
    let origin = Origin::plain(|_, peer| peer.reply(204, "", ""));
    let site = site("plain_reach", "").env("PRIVATE", "the host's");
    site.write("data/note", "private");
    let request = json!({"authority": origin.authority()});
    let line = {
        let server = site.serve();
        server.call("p_read_file", json!({"path": site.path("data/note")})).expect("tool_error");
        assert_eq!(result(&server, "p_variables", json!({})), json!([]));
        fix(&server.call("p_fetch", request.clone()).expect("denied")).to_owned()
    };
    assert_eq!(origin.connections(), 0);
    site.paste(&line);
    assert_eq!(result(&site.serve(), "p_fetch", request), 204);
}

#[test]
fn a_plain_component_has_its_grants_and_no_more() {
    let [granted, other] = [(); 2].map(|()| Origin::plain(|_, peer| peer.reply(204, "", "")));
    let settings = format!(
        "dirs = [{{ host = 'data', guest = '/data', access = 'read' }}]
         env = {{ UNITS = 'metric' }}
         http = ['{0}']
         secrets = [{{ origin = '{0}', header = 'x-key', value = 'a long secret' }}]",
        granted.url
    );
    let site = site("plain_reach", &settings);
    site.write("data/note", "granted");
    let writing = json!({"path": "/data/note", "text": "changed"});
    let line = {
        let server = site.serve();
        assert_eq!(server.call("p_read_file", json!({"path": "/data/note"})).expect("ok").text(), "granted");
        assert_ne!(server.call("p_read_file", json!({"path": "/data/../toolcell.toml"})).code(), "ok");
        assert_eq!(result(&server, "p_variables", json!({})), json!([["UNITS", "metric"]]));
        let fetched = server.call("p_fetch", json!({"authority": granted.authority()})).expect("ok");
        assert_eq!(fetched.receipt()["requests"].as_array().unwrap().len(), 1);
        assert_eq!(granted.last().header("x-key"), ["a long secret"]);
        server.call("p_fetch", json!({"authority": other.authority()})).expect("denied");
        fix(&server.call("p_write_file", writing.clone()).expect("denied")).to_owned()
    };
    assert_eq!((site.read("data/note").as_str(), other.connections()), ("granted", 0));
    site.paste(&line);
    site.serve().call("p_write_file", writing).expect("ok");
    assert_eq!(site.read("data/note"), "changed");
}

#[test]
fn every_version_of_wasi_config_gives_the_settings_and_reports_a_missing_one() {
    let site = site("plain_reach", "config = { city = 'Oslo' }");
    let server = site.serve();
    assert_eq!(result(&server, "p_setting", json!({"key": "city"})), json!(vec!["Oslo"; 3]));
    assert_eq!(result(&server, "p_settings", json!({})), json!(vec![[["city", "Oslo"]]; 3]));

    let missing = server.call("p_setting", json!({"key": "token"})).expect("ok");
    assert_eq!(missing.0["structured"]["result"], json!([null, null, null]));
    assert_says(fix(&missing), r#""token" = "VALUE""#);
    // The line goes to the operator's terminal.
    let hidden = server.call("p_setting", json!({"key": "a\u{202E}"})).expect("ok");
    assert_eq!(hidden.receipt()["refusals"][0]["fix"], Value::Null);
}

#[test]
fn imports_of_older_wasi_releases_link() {
    for version in ["0.2.0", "0.2.1", "0.2.3", "0.2.6"] {
        let text = format!(
            r#"(component
              (import "wasi:clocks/monotonic-clock@{version}" (instance $clock (export "now" (func (result u64)))))
              (core func $now (canon lower (func $clock "now")))
              (core module $m
                (import "" "now" (func $now (result i64)))
                (func (export "run") (result i32) (i64.le_u (call $now) (call $now))))
              (core instance $i (instantiate $m (with "" (instance (export "now" (func $now))))))
              (func (export "is-steady") (result bool) (canon lift (core func $i "run"))))"#
        );
        let site = site_of(&wat::parse_str(text).unwrap(), "");
        assert_eq!(result(&site.serve(), "p_is_steady", json!({})), true, "{version}");
    }
}

#[test]
fn limits_hold_for_a_plain_component() {
    let site = site("plain_reach", "limits = { fuel = 20_000_000, memory = '16MiB', output = '1KiB' }");
    let server = site.serve();
    let spun = server.call("p_spin", json!({})).expect("out_of_fuel");
    assert_eq!(spun.receipt()["fuel_used"], 20_000_000);
    server.call("p_hoard", json!({"mebibytes": 32})).expect("out_of_memory");
    server.call("p_crash", json!({})).expect("crashed");
    let long = server.call("p_repeat", json!({"text": "z", "times": 5000})).expect("ok").text();
    assert!((500..=1024).contains(&long.matches('z').count()), "{long}");

    site.paste("limits = { fuel = 1_000_000_000_000, timeout = '100ms' }");
    drop(server);
    site.serve().call("p_spin", json!({})).expect("timeout");
}

#[test]
fn check_lists_what_a_plain_component_is_granted() {
    let report = site("plain_reach", "").run(&["check"]).expect(0).stdout;
    assert_says(&report, "[plugins.p]  a plain component, sha256:");
    assert_says(&report, "cannot say what it needs, and is granted nothing");

    let settings = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]
                    http = ['https://api.example.com']\nkv = true\ntranscript = true";
    let site = site("plain_reach", settings);
    assert_says(&site.run(&["check"]).expect(0).stdout, "granted   write /data");
    let report: Value = serde_json::from_str(&site.run(&["check", "--json"]).expect(0).stdout).unwrap();
    let plugin = &report["plugins"][0];
    assert_eq!(
        plugin["granted"],
        json!(["write /data", "requests to https://api.example.com", "key-value storage"])
    );
    assert_eq!(plugin["unused"], json!(["the conversation"]));
}
