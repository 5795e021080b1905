//! What `/metrics` counts, and who may read it.

use serde_json::json;

use super::scrape::{assert_samples, fetch, scrape, scrape_at};
use super::{CALLER, KEY, TOOLS};
use crate::gateway::{Api, Client, Stage, call};
use crate::harness::Site;
use crate::network::origin::Origin;

/// The first request to it marks a conversation, and a rule then holds each later one.
const NET: &str = "[plugins.net]\nsource = '${GUESTS}/net.wasm'\nhttp = ['http://127.0.0.1:*']\n";

#[test]
fn calls_are_counted_by_tool_and_outcome_with_their_fuel_and_refusals() {
    let site = Site::new(TOOLS);
    let server = site.serve();
    let fuel = |_| server.call("echo", json!({"text": "hi"})).expect("ok").receipt()["fuel_used"].as_u64();
    let fuel: u64 = (0..3).filter_map(fuel).sum();
    server.call("echo", json!({})).expect("invalid_input");
    server.call("probe_demand", json!({"what": "udp"})).expect("denied");
    let samples = scrape_at(&server, "calls_total{plugin=probe,tool=probe_demand,outcome=denied}", 1.0);
    let expected = [
        ("calls_total{plugin=echo,tool=echo,outcome=ok}", 3),
        ("calls_total{plugin=echo,tool=echo,outcome=invalid_input}", 1),
        ("call_duration_seconds_count{plugin=echo,tool=echo}", 4),
        ("fuel_total{plugin=echo,tool=echo}", fuel),
        ("refusals_total{plugin=probe,tool=probe_demand,kind=sockets}", 1),
        ("http_requests_total{route=/v1/tools/{name},status=200}", 5),
        ("http_request_duration_seconds_count{route=/v1/tools/{name}}", 5),
    ];
    assert_samples(&samples, &expected);
    assert!(samples["call_duration_seconds_sum{plugin=echo,tool=echo}"] > 0.0);
}

#[test]
fn holds_are_counted_by_outcome_and_no_label_names_a_user_or_a_conversation() {
    let origin = Origin::plain(|_, peer| peer.reply(200, "", "page"));
    let input = json!({"url": origin.url}).to_string();
    for (mode, outcome) in [("ask", "undecided"), ("refuse", "refused"), ("report", "reported")] {
        let site = Site::new(&format!("[approvals]\ntimeout = '1ms'\n[flow]\nmode = '{mode}'\n{NET}"));
        let server = site.serve();
        let named = [("toolcell-user", "user-1"), ("toolcell-conversation", "conversation-1")];
        (0..3)
            .for_each(|_| drop(server.request("POST", "/v1/tools/net_fetch", &named, input.as_bytes()).ok()));
        scrape_at(&server, &format!("holds_total{{plugin=net,tool=net_fetch,outcome={outcome}}}"), 2.0);
        let text = fetch(&server, &[]).2;
        assert!(named.iter().all(|(_, name)| !text.contains(name)), "{text}");
    }
}

#[test]
fn a_client_that_leaves_is_counted() {
    let site = Site::new(&format!("{TOOLS}approval = ['sleep']\n"));
    let server = site.serve();
    let waiting = server.begin_call("probe_sleep", json!({"ms": 1}));
    scrape_at(&server, "approvals_pending", 1.0);
    drop(waiting);
    scrape_at(&server, "calls_total{plugin=probe,tool=probe_sleep,outcome=cancelled}", 1.0);
    scrape_at(&server, "http_requests_total{route=/v1/tools/{name},status=499}", 1.0);
}

#[test]
fn rounds_and_tokens_are_counted_by_upstream() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut output = 0;
    for mut client in Client::all(&server) {
        let answer = client.say(json!([{"calls": [call("echo", "one")]}]));
        output += answer.output_tokens().as_u64().unwrap();
    }
    assert_eq!(Client::new(&server, Api::Chat, false).write(json!([{"fail": [500]}])).send().status, 500);
    let samples = scrape(&server);
    let expected = [
        ("gateway_requests_total{upstream=vendor}", 7),
        ("gateway_rounds_total{upstream=vendor,outcome=ok}", 12),
        ("gateway_rounds_total{upstream=vendor,outcome=error}", 1),
        ("gateway_round_duration_seconds_count{upstream=vendor}", 13),
        ("gateway_tokens_total{upstream=vendor,direction=output}", output),
        ("http_requests_total{route=/v1/chat/completions,status=500}", 1),
    ];
    assert_samples(&samples, &expected);
    assert!(samples["gateway_tokens_total{upstream=vendor,direction=input}"] > 0.0);
}

#[test]
fn gauges_show_failed_plugins_and_a_bad_edit() {
    let site =
        Site::new("[plugins.echo]\nsource = '${GUESTS}/echo.wasm'\n[plugins.bad]\nsource = 'bad.wasm'\n");
    site.write("bad.wasm", "not a component");
    let server = site.serve();
    let expected = [
        ("plugins{state=loaded}", 1),
        ("plugins{state=failed}", 1),
        ("plugins{state=loading}", 0),
        ("tools", 1),
        ("ready", 1),
        ("config_bad_edit", 0),
        (concat!("build_info{version=", env!("CARGO_PKG_VERSION"), "}"), 1),
    ];
    assert_samples(&scrape(&server), &expected);
    site.write("toolcell.toml", "[plugins");
    scrape_at(&server, "config_bad_edit", 1.0);
}

#[test]
fn a_scrape_works_while_the_database_does_not() {
    let site = Site::new(TOOLS);
    let server = site.serve();
    assert_samples(&scrape(&server), &[("store_up", 1), ("approvals_pending", 0)]);
    let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
    database.execute_batch("DROP TABLE approvals; DROP TABLE audit").unwrap();
    for calls in [1.0, 2.0] {
        server.call("echo", json!({"text": "hi"})).expect("ok");
        let samples = scrape_at(&server, "calls_total{plugin=echo,tool=echo,outcome=ok}", calls);
        assert_eq!((samples["store_up"], samples.get("approvals_pending")), (0.0, None));
        server.wait_for_log("cannot write the audit");
    }
}

#[test]
fn without_callers_metrics_are_for_this_machine_only() {
    let site = Site::new(TOOLS);
    let server = site.serve();
    let (status, kind, _) = fetch(&server, &[]);
    assert_eq!((status, &*kind), (200, "text/plain; version=0.0.4; charset=utf-8"));
    assert_eq!(fetch(&server, &[("origin", "https://example.com")]).0, 403);
    assert_samples(&scrape(&server), &[("http_requests_total{route=/metrics,status=403}", 1)]);
}

#[test]
fn with_callers_metrics_need_the_operators_token() {
    let token = "operator-0123456789abcdef0123456789abcdef";
    let site = Site::new(&format!("[admin]\ntoken = '${{TOKEN}}'\n{CALLER}{TOOLS}")).env("TOKEN", token);
    let server = site.serve();
    for header in [("accept", "*/*"), ("x-api-key", KEY), ("authorization", &format!("Bearer {KEY}"))] {
        let (status, _, text) = fetch(&server, &[header]);
        assert_eq!((status, text.contains("toolcell_")), (401, false));
    }
    let (status, _, text) = fetch(&server, &[("authorization", &format!("Bearer {token}"))]);
    assert_eq!((status, text.contains(r#"{route="/metrics",status="401"} 3"#)), (200, true), "{text}");
}

#[test]
fn the_docs_list_every_metric_and_no_other() {
    let stage = Stage::bare(&format!("[flow]\nmode = 'report'\n{TOOLS}{NET}"));
    let (server, origin) = (stage.site.serve(), Origin::plain(|_, peer| peer.reply(200, "", "page")));
    (0..2).for_each(|_| drop(server.call("net_fetch", json!({"url": origin.url}))));
    Client::new(&server, Api::Anthropic, false).say(json!([{"calls": [["probe_demand", {"what": "udp"}]]}]));
    scrape_at(&server, "refusals_total{plugin=probe,tool=probe_demand,kind=sockets}", 1.0);
    // Only a caller can have a budget.
    let (site, token) = (
        Site::new("[callers.one]\nkey = 'a-key'\ntools = []\nbudget = '1/day'\n[admin]\ntoken = '${TOKEN}'"),
        "t".repeat(32),
    );
    let site = site.env("TOKEN", &token);
    let text =
        fetch(&server, &[]).2 + &fetch(&site.serve(), &[("authorization", &format!("Bearer {token}"))]).2;
    let mut served: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    let rows = include_str!("../../../docs/observability.md").lines();
    let mut listed: Vec<_> =
        rows.filter(|row| row.starts_with("| `toolcell_")).filter_map(|row| row.split('`').nth(1)).collect();
    served.sort_unstable();
    served.dedup();
    listed.sort_unstable();
    assert_eq!(served, listed);
}
