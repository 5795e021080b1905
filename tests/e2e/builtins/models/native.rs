//! The `native` engine, which is the upstream's own tool.

use serde_json::{Value, json};

use crate::gateway::{Api, Client, Stage};

fn native(tool: &str, mut parameters: Value) -> Value {
    parameters["engine"] = "native".into();
    json!([{"type": format!("toolcell:{tool}"), "parameters": parameters}])
}

#[test]
fn a_selector_becomes_the_vendors_tool_and_selects_nothing_else() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let domains = json!(["example.com"]);
    for (api, tool, parameters, expected, choice) in [
        (
            Api::Anthropic,
            "web_search",
            json!({"excluded_domains": domains, "max_uses": 2}),
            json!({"type": "web_search_20250305", "name": "web_search", "blocked_domains": domains, "max_uses": 2}),
            json!({"type": "tool", "name": "web_search"}),
        ),
        (
            Api::Anthropic,
            "web_fetch",
            json!({"allowed_domains": domains, "max_chars": 400, "max_content_tokens": 9}),
            json!({
                "type": "web_fetch_20260209", "name": "web_fetch", "allowed_callers": ["direct"],
                "allowed_domains": domains, "max_content_tokens": 100,
            }),
            json!({"type": "tool", "name": "web_fetch"}),
        ),
        (
            Api::Responses,
            "web_search",
            json!({"allowed_domains": domains, "search_context_size": "low"}),
            json!({"type": "web_search", "filters": {"allowed_domains": domains}, "search_context_size": "low"}),
            json!({"type": "web_search"}),
        ),
    ] {
        let client = Client::new(&server, api, false).with("tools", native(tool, parameters));
        client.with("tool_choice", format!("toolcell:{tool}").into()).say(json!([]));
        let sent = stage.vendor.take_bodies().remove(0);
        assert_eq!([&sent["tools"], &sent["tool_choice"]], [&json!([expected]), &choice]);
    }
}

#[test]
fn what_the_vendors_tool_cannot_do_is_refused() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for (api, tool, parameters, words) in [
        (
            Api::Chat,
            "web_search",
            json!({}),
            "Set `engine` to auto, exa, parallel, firecrawl, tinyfish or searxng",
        ),
        (Api::Responses, "web_fetch", json!({}), "Set `engine` to auto, direct"),
        (
            Api::Responses,
            "web_search",
            json!({"excluded_domains": ["a.com"]}),
            "cannot keep to `excluded_domains`",
        ),
        (Api::Anthropic, "web_search", json!({"max_total_results": 5}), "cannot keep to `max_total_results`"),
        (
            Api::Anthropic,
            "web_fetch",
            json!({"allowed_domains": "a.com"}),
            "`allowed_domains` must be a list",
        ),
        (
            Api::Anthropic,
            "web_fetch",
            json!({"allowed_domains": ["a.com"], "blocked_domains": ["b.com"]}),
            "not both",
        ),
    ] {
        Client::new(&server, api, false)
            .with("tools", native(tool, parameters))
            .write(json!([]))
            .send()
            .fails(400, words);
    }
    assert_eq!(stage.vendor.bodies().len(), 0);
}

#[test]
fn the_hosts_search_results_have_citations_if_the_clients_do() {
    let stage = Stage::bare("[plugins.raw]\nsource = '${GUESTS}/raw.wasm'");
    let server = stage.site.serve();
    let text = json!([{"type": "text", "text": "Found."}]);
    let theirs = json!({"type": "search_result", "source": "s", "title": "t", "content": text, "citations": {"enabled": true}});
    let mut client = Client::new(&server, Api::Anthropic, false);
    client.say(json!([{"think": true, "calls": [["raw_say", {"content": [{"search_result": ["s", "t", ["one"]]}]}]]}, {"think": true, "text": "Seen."}]));
    client.history.push(json!({"role": "user", "content": [theirs]}));
    client.send().ok();
    let counts = |body: &Value| {
        ["\"type\":\"search_result\"", "\"citations\""].map(|word| body.to_string().matches(word).count())
    };
    assert_eq!(stage.vendor.take_bodies()[1..].iter().map(counts).collect::<Vec<_>>(), [[1, 0], [2, 2]]);
}
