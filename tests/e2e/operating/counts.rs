//! Rates and slots outlast reloads.

use serde_json::json;

use super::{amend, call_as, edit};
use crate::doors::support::*;
use crate::harness::{Outcome, Server, Site};

fn version(description: &str) -> Vec<u8> {
    claiming(&json!([{"name": "say", "description": description}]))
}

/// With a `models` grant, a plugin is set up anew at every reload.
fn site(limits: &str) -> Site {
    let upstream = "[upstreams.unused]\napis = ['anthropic']\nbase_url = 'http://127.0.0.1:9'\n";
    let grants = "models = ['m']\ndirs = [{ host = 'data', guest = '/data', access = 'write' }]";
    let site = with_board(&format!(
        "{upstream}[plugins.p]\nsource = 'p.wasm'\n{grants}\nlimits = {{ timeout = '1h', {limits} }}\n"
    ));
    site.write("p.wasm", version("one"));
    site
}

fn reload_in_every_way(site: &Site, server: &Server) {
    amend(site, server, "[plugins.p]", "# A comment.\n[plugins.p]");
    amend(site, server, "timeout = '1h'", "timeout = '59m'");
    edit(site, server, "p.wasm", version("two"));
}

#[test]
fn a_plugins_rate_keeps_its_count_through_every_reload() {
    let site = site("rate = '2/h'");
    let server = site.serve();
    let codes = || [(); 2].map(|()| server.call("p_say", json!({})).code().to_owned());
    assert_eq!(codes(), ["ok", "ok"]);
    reload_in_every_way(&site, &server);
    assert_eq!(codes(), ["rate_limited", "rate_limited"]);
    amend(&site, &server, "2/h", "3/h");
    assert_eq!(codes(), ["ok", "rate_limited"]);
}

#[test]
fn a_callers_rate_keeps_its_count_when_it_is_changed() {
    let site = Site::new(&format!("{ECHO}[callers.a]\nkey = 'a'\ntools = ['*']\nrate = '2/h'"));
    let server = site.serve();
    let codes = || [(); 2].map(|()| call_as(&server, "a", "echo", json!({"text": "hi"})).code().to_owned());
    assert_eq!(codes(), ["ok", "ok"]);
    amend(&site, &server, "2/h", "3/h");
    assert_eq!(codes(), ["ok", "rate_limited"]);
}

#[test]
fn running_calls_count_against_the_concurrency_through_every_reload() {
    let site = site("concurrency = 1");
    // With no queue, a call that finds no slot is answered at once.
    site.write("toolcell.toml", format!("queue = 0\n{}", site.read("toolcell.toml")));
    let server = site.serve();
    let begin = |word: &str| {
        let running = server.begin_call("p_say", json!({"mark": word, "wait_for": format!("end-{word}")}));
        wait_for_mark(&site, word);
        running
    };
    let end = |word: &str, running| {
        mark(&site, &format!("end-{word}"));
        Outcome(read_reply(running).ok()).expect("ok");
    };
    let first = begin("first");
    reload_in_every_way(&site, &server);
    server.call("p_say", json!({})).expect("overloaded");

    amend(&site, &server, "concurrency = 1", "concurrency = 2");
    let second = begin("second");
    server.call("p_say", json!({})).expect("overloaded");
    amend(&site, &server, "concurrency = 2", "concurrency = 1");
    end("first", first);
    server.call("p_say", json!({})).expect("overloaded");
    end("second", second);
    server.call("p_say", json!({})).expect("ok");
}
