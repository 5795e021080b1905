//! The host's calls are run, and the client's are left to it.

use serde_json::json;

use crate::gateway::client::{assert_has, names, runs};
use crate::gateway::{Api, Client, Stage, call};

#[test]
fn many_rounds_of_parallel_calls_come_back_as_one_reply() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let answer = client.say(json!([
            {"think": true, "text": "First é.", "calls": [call("echo", "one"), ["datetime", {"timezones": ["Asia/Tokyo"]}]]},
            {"think": true, "blank": true, "calls": [["datetime", {}], ["echo", {"text": 7}]]},
            {"think": true, "recite": true},
        ]));
        assert!(
            answer.text().starts_with("First é.\n\nResults: <untrusted_output tool=\"echo\""),
            "{}",
            answer.text()
        );
        assert_has(&answer.text(), &["\none\n", "+09:00", "+00:00", "`text`: expected a string"]);
        assert_eq!((answer.calls(), answer.ending()), (vec![], "done"));
        assert_eq!(
            (answer.output_tokens(), &answer.body["usage"]["server_tool_use"]["datetime_requests"]),
            (&json!(9), &json!(2))
        );
        assert_eq!(
            answer.body.to_string().matches("Hmm").count(),
            if client.api == Api::Responses { 0 } else { 3 }
        );
        let bodies = stage.vendor.take_bodies();
        assert_eq!(
            (bodies.len(), names(&bodies[0]["tools"])),
            (3, vec!["datetime", "echo", "net_count", "ask"])
        );
    }
}

#[test]
fn in_a_mixed_turn_the_hosts_calls_wait_for_the_clients_results_and_run_once() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let key = client.name();
        let mixed = json!({"think": true, "calls": [call("net_count", &key), call("ask", "a"), call("echo", "ours"), call("ask", "b")]});
        let asked =
            client.say(json!([{"calls": [call("echo", "earlier")]}, mixed, {"think": true, "recite": true}]));
        assert_eq!((asked.call_names(), asked.ending()), (vec!["ask".into(); 2], "calls"));
        assert_eq!(runs(&server, &key), 0);

        client.write_results(&asked);
        for _ in 0..2 {
            assert_has(&client.clone().send().ok().text(), &["earlier", "\n2\n", "\nours\n", "theirs"]);
        }
        client.send().ok();
        assert_has(&client.say(json!([{"recite": true}])).text(), &["\n2\n", "\nours\n"]);
        assert_eq!(runs(&server, &key), 2);
    }
}

#[test]
fn a_client_tool_wins_a_name_clash_and_a_toolset_is_not_a_clash() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let (api, editor) = (client.api, json!({"type": "text_editor_20250728", "name": "edit"}));
        for tools in
            [json!([api.tool("echo"), editor]), json!([{"type": "toolcell:echo"}, api.tool("echo"), editor])]
        {
            let answer = client.clone().with("tools", tools).say(json!([{"calls": [call("echo", "x")]}]));
            assert_eq!(answer.call_names(), ["echo"]);
            assert!(
                stage.vendor.take_bodies()[0]["tools"]
                    .as_array()
                    .unwrap()
                    .ends_with(&[api.tool("echo"), editor.clone()])
            );
        }
        if api != Api::Chat {
            assert_eq!(
                client.clone().say(json!([{"calls": [call("browser.echo", "x")]}])).call_names(),
                ["echo"]
            );
            stage.vendor.take_bodies();
        }
    }
}

#[test]
fn selectors_choose_tools_in_their_place_and_give_them_parameters() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let marker = json!({"type": "ephemeral"});
        let datetime = json!({"type": "phaseo:datetime", "parameters": {"timezones": ["Asia/Kolkata"]}, "cache_control": marker});
        let tools = json!([{"type": "gateway:net"}, client.api.tool("ask"), datetime]);
        let mut client = client.with("tools", tools);
        let answer = client
            .say(json!([{"calls": [["datetime", {}]]}, {"calls": [call("echo", "x")]}, {"recite": true}]));
        assert_has(&answer.text(), &["+05:30", "There is no tool named `echo`"]);
        assert_eq!(answer.calls(), []);
        let tools = stage.vendor.take_bodies()[0]["tools"].clone();
        assert_eq!(
            (names(&tools), &tools[2]["cache_control"]),
            (vec!["net_count", "ask", "datetime"], &marker)
        );
    }
}

#[test]
fn a_bad_selector_is_refused_before_any_model_is_asked() {
    let stage = Stage::new("[callers.a]\nkey = 'key-a'\ntools = ['datetime', 'echo']");
    let server = stage.site.serve();
    for (selector, words) in [
        (
            json!({"type": "toolcell:datetim"}),
            "tools[1]: the host has no tool `datetim`. Did you mean `toolcell:datetime`?",
        ),
        (json!({"type": "toolcell:net_count"}), "the host has no tool `net_count`"),
        (
            json!({"type": "toolcell:datetime", "parameters": {"timezones": 5}}),
            "`timezones`: expected an array",
        ),
        (json!({"type": "toolcell:datetime", "parameters": {"zone": "UTC"}}), "`zone`"),
        (json!({"type": "toolcell:datetime", "paramters": {}}), "no field `paramters`"),
        (json!({"type": "toolcell:datetime", "strict": "yes"}), "`strict` must be true or false"),
        (json!({"type": "toolcell:echo", "parameters": {"a": 1}}), "takes no `parameters`"),
        (json!({"type": "toolcell:echo"}), "selected twice"),
    ] {
        for client in Client::all(&server) {
            let mut client = client.with("tools", json!([{"type": "toolcell:echo"}, selector]));
            client.headers.push(("x-api-key", "key-a"));
            client.write(json!([])).send().fails(400, words);
        }
    }
    assert_eq!(stage.vendor.bodies().len(), 0);
}

#[test]
fn the_vendors_own_tools_and_pauses_go_on_without_the_client() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for streams in [false, true] {
        let search = json!({"type": "web_search_20250305", "name": "web_search"});
        let mut client = Client::new(&server, Api::Anthropic, streams).with("tools", json!([search]));
        let answer = client.say(json!([
            {"think": true, "text": "Searching.", "stop": "pause"},
            {"think": true, "search": true, "calls": [call("echo", "beside")]},
            {"think": true, "recite": true},
        ]));
        let kinds: Vec<_> =
            answer.body["content"].as_array().unwrap().iter().map(|block| &block["type"]).collect();
        let (call, result) = ("server_tool_use", "web_search_tool_result");
        assert_eq!(kinds, ["thinking", "text", call, result, "thinking", call, result, "thinking", "text"]);
        assert_eq!(
            (answer.ending(), &answer.body["usage"]["server_tool_use"]["web_search_requests"]),
            ("done", &json!(2))
        );
        assert_has(&client.say(json!([{"think": true, "recite": true}])).text(), &["beside"]);
    }
}

#[test]
fn a_reply_that_was_cut_off_runs_nothing_and_the_conversation_goes_on() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let calls = json!([call("net_count", "cut"), call("net_count", "cut")]);
        let answer =
            client.say(json!([{"think": true, "text": "Writing.", "calls": calls, "stop": "length", "name": client.name()}]));
        assert_eq!(
            (answer.calls(), answer.ending(), answer.text().as_str()),
            (vec![], "cut off", "Writing.")
        );
        assert_has(&client.say(json!([{"recite": true}])).text(), &["the response was cut off"]);
    }
    assert_eq!(runs(&server, "cut"), 0);
}

#[test]
fn structured_output_shows_only_the_last_rounds_text() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let format = json!({"type": "json_schema", "schema": {"type": "object", "properties": {}}});
        let mut client = match client.api {
            Api::Anthropic => client.with("output_config", json!({"format": format})),
            Api::Chat => client.with("response_format", format),
            Api::Responses => client.with("text", json!({"format": format})),
        };
        let mut plan = json!([{"think": true, "text": "{\"draft\": 1}", "calls": [call("echo", &client.name())]}, {"think": true, "text": "{}"}]);
        if client.api == Api::Anthropic {
            plan.as_array_mut().unwrap().insert(0, json!({"text": "Let me search.", "stop": "pause"}));
        }
        assert_eq!(client.say(plan).text(), "{}");
        assert_eq!(
            client.say(json!([])).header("toolcell-history"),
            "restored=1, missing=0, thinking-dropped=0"
        );
    }
}

#[test]
fn a_plugin_checks_parameters_without_its_grants() {
    let stage = Stage::bare(
        "[plugins.probe]\nsource = '${GUESTS}/probe.wasm'\nenv = { UNITS = 'metric' }\n\
         dirs = [{ host = 'data', guest = '/data', access = 'write' }]",
    );
    stage.site.write("data/a", "");
    let server = stage.site.serve();
    assert_has(&server.call("probe_env", json!({})).text(), &["metric"]);
    let tools = json!([{"type": "toolcell:probe_env", "parameters": {"check": true}}]);
    let mut client = Client::new(&server, Api::Chat, false).with("tools", tools);
    let refusal = client.write(json!([])).send().fails(400, "[] [] None and 0 directories");
    assert_has(refusal.body["error"]["message"].as_str().unwrap(), &[r"\u{1B}[2J\u{202E}"]);
}

#[test]
fn a_plugins_parameters_go_to_those_of_its_tools_that_take_them() {
    let stage =
        Stage::bare("[plugins.files]\nsource = 'builtin:files'\ndirs = [{ host = 'data', guest = '/data' }]");
    stage.site.write("data/long.txt", "word\n".repeat(400) + "the end");
    let server = stage.site.serve();
    let selecting = |parameters| {
        Client::new(&server, Api::Chat, false)
            .with("tools", json!([{"type": "toolcell:files", "parameters": parameters}]))
    };
    let calls = json!([["files_view", {"path": "/data/long.txt"}], ["files_glob", {"pattern": "*.txt"}]]);
    let text =
        selecting(json!({"max_characters": 1000})).say(json!([{"calls": calls}, {"recite": true}])).text();
    assert!(text.contains("word") && text.contains("long.txt") && !text.contains("the end"), "{text}");
    selecting(json!({"max_characters": 1000, "of_no_tool": 1}))
        .write(json!([]))
        .send()
        .fails(400, "`parameters`");
}
