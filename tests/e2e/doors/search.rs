//! Tool search, on every door.

use serde_json::{Value, json};

use super::mcp::Mcp;
use super::support::*;
use crate::gateway::{Client, Stage, drive};
use crate::harness::{Server, Site};

const HOSTS: [&str; 2] = ["toolcell_search", "toolcell_call"];

/// Fifty tools, as one service's plugin might have them.
fn service() -> Vec<u8> {
    let verbs = ["create", "delete", "list", "rename", "archive"];
    let nouns = "invoice customer ticket event contact folder report comment label webhook".split(' ');
    let tools = nouns.flat_map(|noun| {
        verbs.map(|verb| {
            let key = if (verb, noun) == ("list", "event") { "attendeeEmail" } else { "id" };
            let input = json!({"type": "object", "properties": {key: {"type": "string", "description": "Which one."}}});
            let description = format!("Lets you {verb} a {noun} in the workspace.");
            json!({"name": format!("{verb}_{noun}"), "description": description, "input": input.to_string()})
        })
    });
    claiming(&tools.collect())
}

fn found(text: &str) -> Vec<String> {
    let definitions = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    definitions.map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

fn search(server: &Server, query: &str) -> Vec<String> {
    found(&server.call("toolcell_search", json!({"query": query})).expect("ok").text())
}

#[test]
fn with_a_thousand_tools_the_model_is_sent_under_5_percent() {
    let plugins: String =
        (0..20).map(|n| format!("[plugins.service{n}]\nsource = 'service.wasm'\n")).collect();
    let stage = Stage::bare(&plugins);
    stage.site.write("service.wasm", service());
    let sizes = |count: usize| {
        let server = stage.site.serve();
        let mut lists = FORMATS.map(|format| server.get(&format!("/v1/tools?format={format}"))).to_vec();
        lists.push(Mcp::with_key(&server, "").tools());
        lists.push(serde_json::from_str(&stage.site.run(&["tools", "--json"]).expect(0).stdout).unwrap());
        Client::all(&server).remove(0).with("tools", json!([])).say(json!([{"text": "hi"}]));
        lists.push(stage.vendor.take_bodies()[0]["tools"].take());
        assert!(lists.iter().all(|list| list.as_array().unwrap().len() == count));
        (lists.iter().map(|list| list.to_string().len()).collect::<Vec<_>>(), server)
    };
    let (full, _) = sizes(1000);
    stage.site.write("toolcell.toml", format!("tool_search = true\n{}", stage.site.read("toolcell.toml")));
    let (small, server) = sizes(2);
    let result = server.call("toolcell_search", json!({"query": "service7: archiving invoices"})).text();
    assert_eq!(found(&result)[0], "service7_archive_invoice");
    println!("all: {full:?}; with search: {small:?}; one search: {}", result.len());
    assert!(full.iter().zip(small).all(|(full, small)| (small + result.len()) * 20 < *full));
}

#[test]
fn names_descriptions_and_parameters_are_ranked() {
    let site = Site::new(
        "tool_search = true\n[plugins.crm]\nsource = 'crm.wasm'\n[plugins.datetime]\nsource = 'builtin:datetime'",
    );
    site.write("crm.wasm", service());
    let server = site.serve();
    for (query, best) in [
        ("Deleting customers", "crm_delete_customer"),
        ("what time is it in Tokyo?", "datetime"),
        ("attendee email", "crm_list_event"),
        ("`crm_rename_label`, not a ticket to archive or any other ticket", "crm_rename_label"),
    ] {
        assert_eq!(search(&server, query)[0], best, "{query}");
    }
    let verbs = ["archive", "create", "delete", "list", "rename"];
    assert_eq!(search(&server, "webhook"), verbs.map(|verb| format!("crm_{verb}_webhook")));
    let one = server.call("toolcell_search", json!({"query": "webhook", "limit": "1"})).text();
    assert_has(&one, r#""input_schema":{"type":"object","properties":{"id""#);
    assert_has(&one, "not shown: 4.");
    for query in ["", "zebra", "properties"] {
        assert_has(
            &server.call("toolcell_search", json!({"query": query})).expect("ok").text(),
            "crm (50), datetime (1).",
        );
    }
    for input in [json!({}), json!({"query": "a".repeat(501)}), json!({"query": "a", "limit": 21})] {
        server.call("toolcell_search", input).expect("invalid_input");
    }
}

#[test]
fn a_result_of_search_is_bounded() {
    let plugins: String = (0..9).map(|n| format!("[plugins.p{n}]\nsource = 'p.wasm'\n")).collect();
    let site = Site::new(&format!("tool_search = true\n{plugins}"));
    site.write("p.wasm", claiming(&json!([{"name": "t", "description": "word ".repeat(3000)}])));
    let text = site.serve().call("toolcell_search", json!({"query": "word", "limit": 20})).text();
    assert_eq!(found(&text).len(), 4);
}

#[test]
fn a_caller_finds_and_calls_only_what_it_may() {
    let site = Site::new(&format!(
        "tool_search = {{ always = ['ech*'] }}\n{ECHO}{RAW}[callers.a]\nkey = 'a'\ntools = ['*']\n[callers.b]\nkey = 'b'\ntools = ['raw_say']"
    ));
    let server = site.serve();
    let (mut all, mut few) = (Mcp::with_key(&server, "a"), Mcp::with_key(&server, "b"));
    assert_eq!(
        (names(&all.tools()), names(&few.tools())),
        ([&HOSTS[..], &["echo"]].concat(), HOSTS.to_vec())
    );
    let text = |result: Value| result["content"][0]["text"].as_str().unwrap().to_owned();
    assert_eq!(found(&text(all.call(HOSTS[0], json!({"query": "raw raw_act"})))), ["raw_act", "raw_say"]);
    assert_eq!(found(&text(few.call(HOSTS[0], json!({"query": "raw raw_act"})))), ["raw_say"]);
    assert_has(&text(few.call(HOSTS[0], json!({"query": "echo"}))), "groups of tools: raw (1).");

    let echo = json!({"name": "echo", "input": {"text": "hi"}});
    assert_eq!(text(all.call(HOSTS[1], echo.clone())), "hi");
    let refusal = "There is no tool named `echo`. Find one with `toolcell_search`.";
    assert_has(&text(few.call(HOSTS[1], echo.clone())), refusal);
    let turn = response("anthropic", &[(HOSTS[1], echo)]).to_string();
    let reply = server.request("POST", "/v1/execute", &[("x-api-key", "b")], turn.as_bytes()).ok();
    assert_has(&answers("anthropic", &reply)[0].text, refusal);
    assert_eq!(text(few.call("raw_say", json!({}))), "{}");
}

#[test]
fn a_wrapped_call_is_checked_fenced_and_ordered_as_any_other() {
    let site = with_board(&format!("tool_search = true\n{ECHO}{RAW}"));
    let server = site.serve();
    let wrapped = |name: &str, input: Value| (HOSTS[1], json!({"name": name, "input": input}));
    for format in FORMATS {
        site.write("data/board", "");
        let calls = [
            (HOSTS[0], json!({"query": "echo"})),
            wrapped("echo", json!(r#"{"text": "as text"}"#)),
            wrapped("echo", json!({"txt": "hi"})),
            (HOSTS[1], json!({"name": "echo", "text": "beside"})),
            wrapped(HOSTS[1], json!({"name": "echo"})),
            // These two finish only if they run side by side.
            wrapped("raw_say", json!({"mark": "a", "wait_for": "b"})),
            wrapped("raw_say", json!({"mark": "b", "wait_for": "a"})),
        ];
        let answers = execute(&server, format, &calls);
        assert_eq!(
            answers.iter().map(|answer| answer.is_error).collect::<Vec<_>>(),
            [false, false, true, true, true, false, false]
        );
        assert_eq!(found(unfence(HOSTS[0], &answers[0].text).0), ["echo"]);
        assert_eq!(unfence("echo", &answers[1].text).0, "as text");
        assert_has(&answers[2].text, "does not fit `echo`");
        assert_has(&answers[3].text, "does not fit `toolcell_call`");
        assert_has(&answers[4].text, "cannot call itself");
    }
    let strict = server.get("/v1/tools?format=openai-responses&strict=true");
    assert_eq!([&strict[0]["strict"], &strict[1]["strict"]], [true, false]);
    assert_eq!(site.run(&["call", HOSTS[1], r#"{"name": "raw_say"}"#]).expect(0).stdout, "{}\n");
}

fn stage() -> Stage {
    let stage = Stage::new("");
    stage.site.write("toolcell.toml", format!("tool_search = true\n{}", stage.site.read("toolcell.toml")));
    stage
}

#[test]
fn the_official_sdks_search_and_call_with_one_list_throughout() {
    let stage = stage();
    let plan = json!([
        {"think": true, "calls": [[HOSTS[0], {"query": "current time"}]]},
        {"think": true, "calls": [[HOSTS[1], {"name": "datetime", "input": {"timezones": ["Asia/Tokyo"]}}]]},
        {"recite": true},
    ]);
    for driven in drive(&stage.site.serve(), json!([]), plan) {
        assert_has(&driven.text, r#"{"name":"datetime","description""#);
        assert_has(&driven.text, "+09:00");
        assert_eq!(driven.counters["datetime_requests"], 1);
    }
    for rounds in stage.vendor.take_bodies().chunks(3) {
        assert_eq!(rounds[0]["tools"].as_array().unwrap().len(), 2);
        assert!(rounds.iter().all(|body| body["tools"] == rounds[0]["tools"]));
    }
}

#[test]
fn a_request_that_selects_tools_gets_no_search() {
    let stage = stage();
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let mut client = client.with("tools", json!([{"type": "toolcell:echo"}]));
        let plan = json!([{"calls": [["echo", {"text": "hi"}]]}, {"recite": true}]);
        assert_has(&client.say(plan).text(), "\nhi\n");
        assert_eq!(stage.vendor.take_bodies()[0]["tools"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn it_is_off_unless_turned_on_and_no_plugin_can_take_its_names() {
    let site = Site::new(&format!("tool_search = false\n{ECHO}"));
    assert_eq!(site.serve().post("/v1/tools/toolcell_call", &json!({"name": "echo"})).status, 404);
    for name in ["toolcell", HOSTS[0], HOSTS[1]] {
        let site = Site::cold(&format!("tool_search = true\n[plugins.{name}]\nsource = 'builtin:datetime'"));
        assert_has(&site.run(&["tools"]).expect(2).stderr, "`tool_search` needs this name");
    }
}

#[test]
fn small_words_tell_opposite_tools_apart() {
    let site = Site::new("tool_search = true\n[plugins.light]\nsource = 'p.wasm'");
    let tools =
        ["off", "on", "light"].map(|name| json!({"name": name, "description": format!("Turns it {name}.")}));
    site.write("p.wasm", claiming(&json!(tools)));
    let server = site.serve();
    for (query, best) in [("turn on the light", "light_on"), ("light off", "light_off"), ("light", "light")] {
        assert_eq!(search(&server, query)[0], best);
    }
}

#[test]
fn in_the_gateway_an_unlisted_tool_is_the_hosts_unless_the_client_has_its_name() {
    let stage = stage();
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let own = client.api.tool("echo");
        let mut client = client.with("tools", json!([own]));
        let calls = json!([["datetime", {}], [HOSTS[1], {"name": "echo", "input": {"text": "hi"}}]]);
        let answer = client.say(json!([{"calls": calls}, {"recite": true}]));
        assert_eq!(answer.calls(), []);
        assert_has(&answer.text(), "+00:00");
        assert_has(&answer.text(), "There is no tool named `echo`");
    }
}
