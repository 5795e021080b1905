//! The caller's parameters and the counters, through the gateway.

use serde_json::{Value, json};

use super::shapes::Engine;
use super::stand_in::{KEY, StandIn, config};
use crate::gateway::{Api, Client, Stage, assert_has, drive};
use crate::harness::Server;
use crate::network::origin::Origin;

fn stage<const N: usize>(engines: [Engine; N]) -> (Stage, [StandIn; N]) {
    let stand_ins = engines.map(StandIn::start);
    (Stage::bare(&config(&stand_ins, KEY)), stand_ins)
}

fn tools(parameters: Value) -> Value {
    json!([{"type": "toolcell:web_search", "parameters": parameters}])
}

fn client(server: &Server, parameters: Value) -> Client {
    Client::new(server, Api::Anthropic, false).with("tools", tools(parameters))
}

/// A step of a plan, with one call for each query.
fn round(queries: &[&str]) -> Value {
    json!({"calls": queries.iter().map(|query| json!(["web_search", {"query": query}])).collect::<Value>()})
}

/// The searches, results and extra results in `usage.server_tool_use`.
fn counts(counters: &Value) -> [&Value; 3] {
    ["requests", "results", "extra_results"].map(|name| &counters[format!("web_search_{name}")])
}

#[test]
fn the_official_sdks_get_results_and_counters() {
    let (stage, _engines) = stage([Engine::Exa]);
    let server = stage.site.serve();
    let plan = json!([round(&["tides {n}"]), {"recite": true}]);
    for (n, driven) in drive(&server, tools(json!({"max_results": 12})), plan).iter().enumerate() {
        assert_has(&driven.text, &["https://b.test/11", "Page 11", &format!("About tides {n}.")]);
        assert_eq!(counts(&driven.counters), [1, 12, 2]);
    }
}

#[test]
fn anthropic_gets_blocks_that_it_can_cite() {
    let (stage, _engines) = stage([Engine::Exa]);
    let server = stage.site.serve();
    client(&server, json!({})).say(json!([round(&["tides"])]));
    let sent = stage.vendor.bodies().pop().unwrap();
    let first = &sent["messages"][2]["content"][0]["content"][0];
    assert_eq!([&first["type"], &first["source"]], ["search_result", "https://a.test/0"]);
}

#[test]
fn each_engine_accepts_every_option_and_its_results_are_still_filtered() {
    let (stage, stand_ins) = stage(Engine::ALL);
    let server = stage.site.serve();
    for (engine, stand_in) in Engine::ALL.into_iter().zip(&stand_ins) {
        let mut parameters = match engine {
            Engine::Exa | Engine::Firecrawl => json!({"include_text": true}),
            Engine::Parallel => json!({"search_context_size": "high"}),
            Engine::Tinyfish | Engine::Searxng => json!({"language": "pt-BR", "page": 10}),
        };
        parameters["engine"] = engine.name().into();
        parameters["max_results"] = 25.into();
        parameters["allowed_domains"] = json!(["*.a.test", "bücher.test"]);
        parameters["excluded_domains"] = json!(["ads.a.test"]);
        let calls = json!([["web_search", {"query": engine.name(), "recency": "year"}]]);
        let answer = client(&server, parameters).say(json!([{"calls": calls}, {"recite": true}]));

        let text = answer.text();
        assert_eq!(counts(&answer.body["usage"]["server_tool_use"]), [1, 5, 0], "{text}");
        assert!(!text.contains("//ads.a.test") && !text.contains("//b.test"), "{text}");
        assert_has(&stand_in.last().to_string(), &["a.test", "xn--bcher-kva.test"]);
    }
}

#[test]
fn the_total_holds_across_rounds_and_starts_again_with_each_request() {
    let (stage, [exa]) = stage([Engine::Exa]);
    let server = stage.site.serve();
    let mut client = client(&server, json!({"max_total_results": 8}));
    for request in 1..=2 {
        let answer =
            client.say(json!([round(&["one"]), round(&["two"]), round(&["three"]), {"recite": true}]));
        assert_eq!(counts(&answer.body["usage"]["server_tool_use"]), [2, 8, 0]);
        assert_has(&answer.text(), &["`max_total_results` is 8"]);
        assert_eq!((exa.origin.requests().len(), &exa.last()["numResults"]), (2 * request, &json!(3)));
    }
}

#[test]
fn the_total_holds_across_parallel_calls() {
    let (stage, _engines) = stage([Engine::Searxng]);
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let plan = json!([round(&[&client.name(), "two", "three", "four"]), {"recite": true}]);
        let answer = client.with("tools", tools(json!({"max_total_results": 7}))).say(plan);
        assert_eq!(counts(&answer.body["usage"]["server_tool_use"]), [2, 7, 0]);
        assert_eq!(answer.text().matches("About ").count(), 7);
    }
}

#[test]
fn max_uses_holds_across_parallel_calls_and_counts_only_answered_searches() {
    let (stage, [exa]) = stage([Engine::Exa]);
    let server = stage.site.serve();
    let answer =
        client(&server, json!({"max_uses": 2})).say(json!([round(&["busy", "nothing", "one", "two"])]));
    assert_eq!(counts(&answer.body["usage"]["server_tool_use"]), [2, 5, 0]);
    assert_eq!(exa.origin.requests().len(), 3);
}

#[test]
fn max_uses_holds_for_a_programs_calls_which_add_to_the_counters() {
    let (stage, [exa]) = stage([Engine::Exa]);
    stage.site.warm_code();
    stage.site.write(
        "toolcell.toml",
        stage.site.read("toolcell.toml") + "\n[plugins.code]\nsource = 'builtin:code'",
    );
    let server = stage.site.serve();
    let tools =
        json!([{"type": "toolcell:code"}, {"type": "toolcell:web_search", "parameters": {"max_uses": 2}}]);
    let program =
        "await asyncio.gather(*(web_search(query=str(n)) for n in range(5)), return_exceptions=True)";
    let answer = client(&server, json!({}))
        .with("tools", tools)
        .say(json!([{"calls": [["code", {"code": program}]]}]));
    assert_eq!(answer.ok().body["usage"]["server_tool_use"]["web_search_requests"], 2);
    assert_eq!(exa.origin.requests().len(), 2);
}

#[test]
fn a_search_that_a_program_cancels_counts_against_max_uses() {
    let silent = Origin::plain(|_, peer| peer.stay_silent());
    let stage = Stage::bare(&format!(
        "[plugins.code]\nsource = 'builtin:code'\n[plugins.web_search]\nsource = 'builtin:web_search'\nhttp = ['{0}']\n\
         config = {{ engines = 'searxng', searxng_url = '{0}' }}",
        silent.url
    ));
    let server = stage.site.serve();
    let tools =
        json!([{"type": "toolcell:code"}, {"type": "toolcell:web_search", "parameters": {"max_uses": 1}}]);
    let program = "for _ in range(3):\n    await asyncio.gather(asyncio.wait_for(web_search(query='a'), 2), return_exceptions=True)";
    let answer = client(&server, json!({}))
        .with("tools", tools)
        .say(json!([{"calls": [["code", {"code": program}]]}]));
    assert_eq!(answer.body["usage"]["server_tool_use"]["stopped_calls"], 1);
    assert!(silent.requests().len() <= 1);
}

#[test]
fn a_bad_parameter_is_a_400_that_names_it_before_any_model_is_asked() {
    let (stage, _engines) = stage([Engine::Exa]);
    let server = stage.site.serve();
    for (name, value) in [
        ("engine", json!("bing")),
        ("max_results", json!(0)),
        ("max_results", json!(26)),
        ("max_total_results", json!(0)),
        ("max_uses", json!(0)),
        ("search_context_size", json!("huge")),
        ("max_characters", json!(0)),
        ("allowed_domains", json!(["https://a.test"])),
        ("excluded_domains", json!(["a.test/docs"])),
        ("include_highlights", json!("yes")),
        ("language", json!("German")),
        ("page", json!(11)),
        ("blocked_domains", json!(["a.test"])),
    ] {
        client(&server, json!({name: value})).write(json!([])).send().fails(400, name);
    }
    assert!(stage.vendor.origin.requests().is_empty());
}

#[test]
fn a_parameter_that_the_operators_engines_cannot_honour_is_a_400() {
    let (stage, [exa]) = stage([Engine::Exa]);
    let server = stage.site.serve();
    for (name, value) in [("engine", json!("parallel")), ("language", json!("de")), ("page", json!(1))] {
        client(&server, json!({name: value})).write(json!([])).send().fails(400, &format!("`{name}`"));
    }
    assert!(stage.vendor.origin.requests().is_empty() && exa.origin.requests().is_empty());
}
