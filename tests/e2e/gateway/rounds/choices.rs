//! `tool_choice` and `strict`.

use serde_json::{Value, json};

use crate::gateway::client::{assert_has, runs};
use crate::gateway::vendor::items;
use crate::gateway::{Api, Client, Stage, call};

fn named(api: Api, name: &str) -> Value {
    match api {
        Api::Anthropic => json!({"type": "tool", "name": name}),
        Api::Chat => json!({"type": "function", "function": {"name": name}}),
        Api::Responses => json!({"type": "function", "name": name}),
    }
}

fn is_strict(tool: &Value) -> bool {
    tool["strict"] == true || tool["function"]["strict"] == true
}

#[test]
fn a_choice_is_forced_in_the_first_round_only() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let (api, echo) = (client.api, named(client.api, "echo"));
        let auto = if api == Api::Anthropic { json!({"type": "auto"}) } else { json!("auto") };
        let allowed = |mode: &str, tool: &Value| match api {
            Api::Chat => json!({"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [tool]}}),
            _ => json!({"type": "allowed_tools", "mode": mode, "tools": [tool]}),
        };
        let one_call = |kind: &str| json!({"type": kind, "disable_parallel_tool_use": true});
        let mut cases = vec![
            [Value::Null, Value::Null, Value::Null],
            [auto.clone(), auto.clone(), auto.clone()],
            [echo.clone(), echo.clone(), auto.clone()],
            [json!("toolcell:echo"), echo.clone(), auto.clone()],
            [json!({"type": "gateway:echo"}), echo.clone(), auto.clone()],
        ];
        cases.extend(match api {
            Api::Anthropic => vec![[one_call("any"), one_call("any"), one_call("auto")]],
            _ => vec![
                [json!("required"), json!("required"), auto],
                [
                    allowed("required", &json!({"type": "toolcell:echo"})),
                    allowed("required", &echo),
                    allowed("auto", &echo),
                ],
            ],
        });
        for [given, first, later] in cases {
            client.clone().with("tool_choice", given).say(json!([{"calls": [call("echo", "x")]}]));
            let sent: Vec<_> =
                stage.vendor.take_bodies().iter().map(|body| body["tool_choice"].clone()).collect();
            assert_eq!(sent, [first, later]);
        }
        client.with("tool_choice", json!("toolcell:absent")).write(json!([])).send().fails(400, "`absent`");
    }
}

#[test]
fn none_runs_nothing_even_if_the_model_calls() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let none = if client.api == Api::Anthropic { json!({"type": "none"}) } else { json!("none") };
        let mut client = client.with("tool_choice", none);
        let answer =
            client.say(json!([{"text": "Anyway.", "stubborn": true, "calls": [call("net_count", "none")]}]));
        assert_eq!((answer.text().as_str(), answer.calls(), answer.ending()), ("Anyway.", vec![], "done"));
        let asked =
            client.say(json!([{"stubborn": true, "calls": [call("net_count", "none"), call("ask", "a")]}]));
        client.write_results(&asked).send().ok();
    }
    assert_eq!(runs(&server, "none"), 0);
}

#[test]
fn a_vendors_refusal_of_forcing_reaches_the_client_as_it_is() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let mut client =
            client.with("model", json!("unforceable")).with("tool_choice", json!("toolcell:echo"));
        client.write(json!([])).send().fails(400, "this model does not support forced tool use");
        assert_eq!(stage.vendor.take_refusals().len(), 1);
    }
}

#[test]
fn an_upstream_can_be_instructed_instead_and_its_thinking_stays_valid() {
    let stage = Stage::new("forced_tool_choice = 'instruct'");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let mut client =
            client.with("model", json!("unforceable")).with("tool_choice", json!("toolcell:echo"));
        client.say(json!([{"think": true, "calls": [call("echo", &client.name())]}, {"think": true, "text": "Said."}]));
        let first = &stage.vendor.take_bodies()[0];
        assert_has(&first.to_string(), &["Respond by calling the `echo` tool"]);
        assert_eq!(
            items(&first["tools"]).iter().map(is_strict).collect::<Vec<_>>(),
            [true, true, true, false]
        );

        client.settings["tool_choice"] = Value::Null;
        assert_eq!(
            client.say(json!([])).header("toolcell-history"),
            "restored=1, missing=0, thinking-dropped=0"
        );

        client.settings["tool_choice"] = named(client.api, "ask");
        client.say(json!([]));
        assert!(is_strict(&stage.vendor.take_bodies()[1]["tools"][3]));
    }
}

#[test]
fn a_strict_selector_gets_no_corrections_and_shares_the_clients_budget() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let plan = json!([{"calls": [["echo", {"text": "ab", "times": "2"}]]}, {"recite": true}]);
    let selector = json!({"type": "toolcell:echo", "strict": true});
    for client in Client::all(&server) {
        assert_has(&client.clone().say(plan.clone()).text(), &["abab"]);
        assert_has(
            &client.with("tools", json!([selector])).say(plan.clone()).text(),
            &["`times`: expected an integer"],
        );
    }
    let schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
    for (theirs, is_ours_strict) in [(19, true), (20, false)] {
        let tools =
            (0..theirs).map(|at| json!({"name": format!("t{at}"), "strict": true, "input_schema": schema}));
        let tools = [selector.clone()].into_iter().chain(tools).collect();
        Client::new(&server, Api::Anthropic, false).with("tools", tools).say(json!([]));
        assert_eq!(is_strict(&stage.vendor.take_bodies().pop().unwrap()["tools"][0]), is_ours_strict);
    }
}
