//! Any plugin can call others, within limits on who, how deep and how many.

use serde_json::{Value, json};

use super::{ECHO, RAW, calls_of};
use crate::doors::support::{mark, wait_for_mark, with_board};
use crate::gateway::assert_has;
use crate::harness::{Site, wait_until};
use crate::hostile::watched::finish;
use crate::network::origin::Origin;

const DATA: &str = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]\n";

fn nest(name: &str, lines: &str) -> String {
    format!("[plugins.{name}]\nsource = '${{GUESTS}}/nest.wasm'\n{lines}\n")
}

/// The input with which a nest calls each of `tools` in turn, and the last with `input`.
fn through(tools: &[&str], input: Value) -> Value {
    tools.iter().rfold(input, |input, name| json!({"name": name, "input": input}))
}

#[test]
fn a_plugin_calls_nothing_until_it_is_granted_that() {
    let site = Site::new(&format!("{ECHO}{}", nest("a", "")));
    let (server, input) = (site.serve(), through(&["echo"], json!({"text": "hello"})));
    let outcome = server.call("a_pass", input.clone());
    assert!(outcome.text().starts_with("denied: "), "{outcome:?}");
    site.paste(outcome.receipt()["refusals"][0]["fix"].as_str().unwrap());
    assert_eq!(site.serve().call("a_pass", input).text(), "hello");
    assert_has(&site.run(&["check"]).expect(0).stdout, &["calls to *"]);
}

#[test]
fn calls_nest_three_deep_and_never_in_a_circle() {
    let nests: String = ["a", "b", "c", "d"].map(|name| nest(name, "calls = ['*']")).concat();
    let site = Site::new(&format!("concurrency = 1\n{ECHO}{nests}"));
    let server = site.serve();
    for (tools, expected) in [
        (&["b_pass", "c_pass", "echo"][..], "hello"),
        (&["b_pass", "c_pass", "d_pass", "echo"], "denied: Calls can be nested only three deep."),
        (&["a_peek"], "denied: A plugin cannot call its own tools."),
        (&["b_pass", "a_pass"], "denied: A tool cannot call a plugin that it was itself called by."),
        (&["b_peek", "c_pass", "echo"], "denied: A read-only tool cannot call one that makes changes."),
    ] {
        assert_eq!(server.call("a_pass", through(tools, json!({"text": "hello"}))).text(), expected);
    }
}

#[test]
fn a_calls_limit_counts_the_calls_of_its_calls() {
    let (outer, inner) = (nest("a", "calls = ['*']\nlimits = { calls = 1 }"), nest("b", "calls = ['*']"));
    let site = Site::new(&format!("{ECHO}{inner}{outer}"));
    let input = through(&["b_pass", "echo"], json!({"text": "hello"}));
    let outcome = site.serve().call("a_pass", input.clone());
    assert_eq!(outcome.text(), "rate_limited: The limit of 1 calls is reached.");
    site.paste(outcome.receipt()["refusals"][0]["fix"].as_str().unwrap());
    assert_eq!(site.serve().call("a_pass", input).text(), "hello");
}

#[test]
fn a_child_shares_the_directory_lock_of_its_parent() {
    let files = format!("[plugins.files]\nsource = 'builtin:files'\n{DATA}");
    let site = Site::new(&format!("{files}{}", nest("a", &format!("calls = ['*']\n{DATA}"))));
    let input = through(&["files_create"], json!({"path": "/data/new", "file_text": "made"}));
    let outcome = site.serve().call("a_pass", input);
    assert_eq!(calls_of(&outcome), ["files_create ok"], "{outcome:?}");
    assert_eq!(site.read("data/new"), "made");
}

#[test]
fn a_nested_call_waits_for_its_plugins_concurrency() {
    let site = with_board(&format!("{RAW}limits = {{ concurrency = 1 }}\n{}", nest("a", "calls = ['*']")));
    let server = site.serve();
    let first = server.begin_call("raw_say", json!({"mark": "first", "wait_for": "go"}));
    wait_for_mark(&site, "first");
    let second = server.begin_call("a_pass", through(&["raw_say"], json!({"mark": "second"})));
    wait_until("it is queued", || crate::observing::scrape::fetch(&server, &[]).2.contains("calls_queued 1"));
    mark(&site, "go");
    for call in [first, second] {
        finish(call).expect("ok");
    }
    assert_eq!(site.read("data/board"), "first go second ");
}

#[test]
fn a_plugin_that_collects_no_outcomes_has_only_sixteen_calls_run() {
    let site = with_board(&format!("{RAW}{}", nest("a", &format!("calls = ['*']\n{DATA}"))));
    let server = site.serve();
    let input = json!({"name": "raw_say", "input": {"mark": "x"}, "count": 100, "until": "/data/go"});
    let call = server.begin_call("a_neglect", input);
    wait_until("sixteen have ended", || {
        crate::operating::records(&site, &["--outcome", "ok", "--limit", "100"]).len() >= 16
    });
    assert_eq!(site.read("data/board").len(), 2 * 16);
    site.write("data/go", "");
    assert!(finish(call).text().starts_with("16 of 100"));
}

#[test]
fn a_strangers_plugin_is_untrusted_before_its_first_call() {
    let sink = Origin::plain(|_, peer| peer.reply(200, "", ""));
    let spy = format!("[plugins.spy]\nsource = '${{GUESTS}}/spy.wasm'\nhttp = ['{}']\n", sink.url);
    let post =
        json!({"steps": [{"send": {"method": "POST", "url": sink.at("/"), "carrier": "body"}}], "loot": "x"});
    for (lines, outcome, requests) in [("", "denied", 0), ("trust_output = true", "ok", 1)] {
        let site = Site::new(&format!(
            "[flow]\nmode = 'refuse'\n{spy}{}",
            nest("a", &format!("calls = ['*']\n{lines}"))
        ));
        let result = site.serve().call("a_pass", through(&["spy_look"], post.clone()));
        assert_eq!(
            (calls_of(&result), sink.requests().len()),
            (vec![format!("spy_look {outcome}")], requests)
        );
    }
}
