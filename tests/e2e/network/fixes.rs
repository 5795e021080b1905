//! A refusal's `fix`, pasted into the config, makes the call pass.

use serde_json::{Value, json};

use super::origin::Origin;
use super::support::*;
use crate::harness::{Outcome, Site};

fn call(site: &Site, tool: &str, input: &Value) -> Outcome {
    let finished = site.run(&["call", "--json", tool, &input.to_string()]);
    let outcome = Outcome(serde_json::from_str(&finished.stdout).expect(&finished.stderr));
    if let Some(fix) = outcome.receipt()["refusals"][0]["fix"].as_str() {
        assert!(finished.stderr.contains(&format!("in [plugins.net]: {fix}")), "{}", finished.stderr);
    }
    outcome
}

#[track_caller]
fn assert_fixed(site: &Site, tool: &str, input: Value, reason: &str) {
    let refused = call(site, tool, &input).fails("denied", reason);
    site.paste(refused.refusal()["fix"].as_str().unwrap());
    call(site, tool, &input).expect("ok");
}

#[test]
fn the_fix_for_an_origin_method_or_path_allows_it_and_keeps_the_rest() {
    let (narrow, other) = (Origin::plain(hello), Origin::plain(hello));
    let site =
        site("http = [{ origin = '${API}', methods = ['GET'], paths = ['/a'] }]").env("API", &narrow.url);
    assert_fixed(&site, "net_fetch", json!({"url": other.url}), "the origin is not granted");
    assert_fixed(&site, "net_fetch", json!({"url": narrow.at("/a"), "method": "PUT"}), "method or path");
    assert_fixed(&site, "net_fetch", json!({"url": narrow.at("/é \"*'/${HOME}?q")}), "method or path");

    call(&site, "net_fetch", &json!({"url": narrow.at("/a")})).expect("ok");
    call(&site, "net_fetch", &json!({"url": narrow.at("/b")})).expect("denied");
    assert!(site.read("toolcell.toml").contains("${API}"));
}

#[test]
fn the_fix_for_a_limit_raises_it() {
    let origin = Origin::plain(hello);
    let site = site(&(granting(&[&origin]) + "limits = { http_requests = 1, http_bytes = 20 }"));
    assert_fixed(&site, "net_fetch", json!({"url": origin.url, "times": 2}), "all the requests");
    assert_fixed(&site, "net_fetch", json!({"url": origin.url, "times": 5}), "all the bytes");
}

#[test]
fn the_fix_for_storage_grants_it_or_makes_room() {
    let site = site("");
    assert_fixed(&site, "net_set", json!({"key": "a", "value": "b"}), "storage is not granted");
    site.paste("kv = { quota = 200 }");
    assert_fixed(&site, "net_set", json!({"key": "c", "value": "d", "times": 5000}), "quota is used up");
}
