//! A request that narrows its caller's tools, among requests that do not.

use std::sync::Arc;

use serde_json::json;
use toolcell_engine::schema::{Allowance, Schema};
use toolcell_engine::{Catalog, ConversationId, Definition, Tool};
use toolcell_policy::{Access, Caller, Capability, Need, ToolPatterns};

use crate::fake::{Fake, Host, config, said};

const SEARCH: &str = "[tool_search]\n[callers.a]\nkey = 'a'\ntools = ['*']";

fn ask_as(host: &mut Host, caller: &Caller) {
    host.requester = host.engine.requester_in(caller.clone(), None, ConversationId::mint());
}

#[tokio::test]
async fn a_search_finds_only_the_requests_tools_whoever_searched_first() {
    let mut host = Host::new(SEARCH);
    let whole = host.requester.caller.clone();
    let narrowed = whole.narrowed("read").unwrap();
    for (caller, finds_write) in [(&narrowed, false), (&whole, true), (&narrowed, false)] {
        ask_as(&mut host, caller);
        let found = format!("{:?}", host.call("toolcell_search", json!({"query": "fake"})).await.content());
        assert_eq!((found.contains("read"), found.contains("write")), (true, finds_write), "{found}");
    }
}

#[tokio::test]
async fn a_tool_that_was_left_out_does_not_run_directly_or_through_the_wrapper() {
    let mut host = Host::new(SEARCH);
    let narrowed = host.requester.caller.narrowed("read").unwrap();
    ask_as(&mut host, &narrowed);
    assert_eq!(said(&host.call("write", json!({})).await), "invalid_input");
    for name in ["write", "read"] {
        host.call("toolcell_call", json!({"name": name, "input": {}})).await;
    }
    assert_eq!(host.started(0).await, ["read"]);
}

#[tokio::test]
async fn none_takes_away_tool_search_too() {
    let host = Host::new(SEARCH);
    let count = |header| host.engine.catalog().listings(&Caller::LOCAL.narrowed(header).unwrap()).count();
    assert_eq!((count("read"), count("none")), (2, 0));
}

#[tokio::test]
async fn a_program_is_told_of_only_the_requests_tools_whoever_listed_first() {
    let (host, config) = (Host::new(""), config("[plugins.code]\nsource = 'code.wasm'\ncalls = ['*']"));
    let capability = Capability::Calls(ToolPatterns::all());
    let needs = vec![Need { capability, reason: "to call".into(), optional: false }];
    let runner = Fake::with(Access::new(config.plugins[0].grants.clone(), needs));
    let mut definition = Definition::new(
        "run",
        "Runs.",
        Schema::compile(r#"{"type": "object"}"#, &mut Allowance::default()).unwrap(),
    );
    definition.runs_programs = true;
    let mut catalog = Catalog::empty(&config);
    host.engine.catalog().tools(&Caller::LOCAL).for_each(|tool| catalog.insert(tool.clone()));
    let plugin = Arc::new(host.engine.new_plugin("code", "sha256:1".into(), runner));
    catalog.insert(Tool { plugin, definition: Arc::new(definition) });

    let narrowed = Caller::LOCAL.narrowed("run, read").unwrap();
    for (caller, has_write) in [(&narrowed, false), (&Caller::LOCAL, true), (&narrowed, false)] {
        let run = catalog.listings(caller).find(|listing| listing.definition().name == "run").unwrap();
        let text = run.definition().description;
        assert_eq!((text.contains("- read("), text.contains("- write(")), (true, has_write), "{text}");
    }
}
