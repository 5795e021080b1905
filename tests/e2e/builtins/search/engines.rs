//! Each engine's adapter, called without a model.

use serde_json::{Value, json};

use super::shapes::Engine;
use super::stand_in::{KEY, StandIn, config};
use crate::gateway::assert_has;
use crate::harness::{Outcome, Site};

fn with_each_engine(key: &str, test: impl Fn(Engine, &dyn Fn(Value) -> Outcome)) {
    for engine in Engine::ALL {
        let stand_ins = [StandIn::start(engine)];
        let site = Site::new(&config(&stand_ins, key));
        let server = site.serve();
        test(engine, &|input| server.call("web_search", input));
    }
}

#[test]
fn each_engine_gives_search_results_with_source_and_title() {
    with_each_engine(KEY, |engine, search| {
        let outcome = search(json!({"query": "潮 & \"tides\" 100%"})).expect("ok");
        let results = outcome.0["content"].as_array().unwrap();
        assert_eq!(results.len(), 5, "{engine:?}");
        assert!(results.iter().all(|result| result["type"] == "search_result"));
        assert_eq!([&results[2]["source"], &results[2]["title"]], ["https://b.test/2", "Page 2"]);
        let text = results[2].to_string();
        assert_has(&text, &[r#"About 潮 & \"tides\" 100%."#]);
        assert_eq!(text.contains("Published: 2026-03-01\""), engine != Engine::Firecrawl, "{text}");
    });
}

#[test]
fn finding_nothing_is_not_an_error() {
    with_each_engine(KEY, |_, search| {
        assert_has(&search(json!({"query": "nothing"})).expect("ok").text(), &["No results. Try"]);
    });
}

#[test]
fn a_wrong_key_is_left_to_the_operator_and_never_shown() {
    with_each_engine("expired-key-9876543210", |engine, search| {
        let outcome = search(json!({"query": "tides"})).expect("tool_error");
        assert_has(&outcome.text(), &[&engine.name(), "401 (Invalid key", "operator to check its key"]);
        assert!(!outcome.0.to_string().contains("9876543210"), "{outcome:?}");
    });
}

#[test]
fn a_rate_limit_gives_its_retry_time() {
    with_each_engine(KEY, |_, search| {
        let outcome = search(json!({"query": "busy"})).expect("tool_error");
        assert_has(&outcome.text(), &["429 (Slow down)", "Try again in 17 s"]);
    });
}

#[test]
fn an_engine_whose_origin_is_not_granted_works_once_the_suggested_line_is_pasted() {
    let stand_ins = [StandIn::start(Engine::Exa)];
    let table = config(&stand_ins, KEY);
    let site = Site::new(table.split("http = ").next().unwrap());
    let refused = site.serve().call("web_search", json!({"query": "tides"})).expect("denied");
    assert_eq!(stand_ins[0].origin.connections(), 0);

    site.paste(refused.receipt()["refusals"][0]["fix"].as_str().expect("a line to paste"));
    site.paste(table.lines().last().unwrap());
    let printed = site.run(&["call", "web_search", r#"{"query": "tides"}"#]).expect(0).stdout;
    assert_has(&printed, &["https://a.test/0", "Page 0", "About tides."]);
}

#[test]
fn the_lines_that_enable_it_pass_the_check() {
    let lines = include_str!("../../../../plugins/web_search/enable.toml");
    Site::new(lines).env("EXA_API_KEY", KEY).run(&["check"]).expect(0);
}
