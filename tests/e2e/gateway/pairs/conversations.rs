//! What a conversation keeps on its way through another API.

use serde_json::{Value, json};

use super::{PNG, asking_to_think, name, recite};
use crate::gateway::conversations::set_system;
use crate::gateway::{Api, Client, Stage, assert_has, call, runs};

#[test]
fn a_mixed_turn_runs_the_hosts_calls_once_and_the_model_remembers_them() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for (client, _) in Client::pairs(&server) {
        let (key, mut client) = (name(&client), asking_to_think(client));
        let mixed =
            json!([call("net_count", &key), call("ask", "a"), call("echo", "ours"), call("ask", "b")]);
        let asked = client.say(json!([
            {"think": true, "text": "First é.", "calls": [call("echo", "earlier")]},
            {"think": true, "text": "Second.", "calls": mixed},
            {"think": true, "recite": true},
        ]));
        assert_eq!(
            (asked.text().as_str(), asked.call_names(), asked.ending(), &asked.body["model"]),
            ("First é.\n\nSecond.", vec!["ask".into(); 2], "calls", &client.settings["model"]),
            "{key}"
        );
        assert_eq!(asked.body.to_string().matches("Hmm").count(), 2, "{key}: {}", asked.body);
        assert_eq!(runs(&server, &key), 0);

        let results = ["earlier", "\n2\n", "\nours\n", "theirs"];
        assert_has(&client.write_results(&asked).send().ok().text(), &results);
        let last = client.say(recite());
        assert_has(&last.text(), &results);
        assert_eq!(last.header("toolcell-history"), "restored=2, missing=0, thinking-dropped=0", "{key}");
        assert_eq!(runs(&server, &key), 2);
        let sent = stage.vendor.take_bodies().pop().unwrap().to_string();
        assert_eq!(sent.matches("Hmm").count(), 3, "{key} did not get its reasoning back: {sent}");
    }
}

#[test]
fn each_request_to_the_model_starts_with_the_one_before() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for (client, upstream) in Client::pairs(&server) {
        let (key, mut client) = (name(&client), asking_to_think(client));
        let mixed = json!({"think": true, "calls": [call("echo", "y"), call("ask", "a")]});
        let asked = client.say(json!([{"think": true, "text": "So.", "calls": [call("echo", &key)]}, mixed]));
        client.write_results(&asked).send().ok();
        client.say(recite());
        // A cache marker moves on with each request, and is no part of what is cached.
        let unmarked =
            |part: &Value| part.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
        let bodies = stage.vendor.take_bodies();
        assert_eq!(bodies.len(), 4, "{key}");
        for pair in bodies.windows(2) {
            let [before, after] = [&pair[0], &pair[1]].map(|body| unmarked(&body[upstream.history_key()]));
            assert!(after.starts_with(before.trim_end_matches(']')), "{key}:\n{before}\n{after}");
            assert_eq!(unmarked(&pair[0]["tools"]), unmarked(&pair[1]["tools"]), "{key}");
        }
    }
}

#[test]
fn the_model_sees_the_images_of_the_user_and_of_both_sides_tools() {
    let stage = Stage::one_api_each(
        "",
        "[plugins.files]\nsource = 'builtin:files'\ndirs = [{ host = 'data', guest = '/data' }]",
    );
    image::GrayImage::new(3, 2).save(stage.site.path("data/a.png")).unwrap();
    let server = stage.site.serve();
    for (mut client, upstream) in Client::pairs(&server) {
        let (api, url) = (client.api, format!("data:image/png;base64,{PNG}"));
        let image = match api {
            Api::Anthropic => {
                json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}})
            }
            Api::Chat => json!({"type": "image_url", "image_url": {"url": url}}),
            Api::Responses => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        };
        client.history.push(json!({"role": "user", "content": [image]}));
        let view = json!(["files_view", {"path": "/data/a.png"}]);
        let asked = client.say(json!([{"calls": [call("ask", &name(&client)), view]}, {"look": true}]));
        let results = client.write_results(&asked).history.last_mut().unwrap();
        match api {
            Api::Anthropic => results["content"][0]["content"] = json!([image]),
            Api::Chat => {}
            Api::Responses => results["output"] = json!([image]),
        }
        // A Chat client has no way to put an image in a result, and the host adds none for it on a Chat model.
        let images = match (api, upstream) {
            (Api::Chat, Api::Chat) => 1,
            (Api::Chat, _) => 2,
            _ => 3,
        };
        assert_eq!(client.send().ok().text(), format!("Images: {images}"), "{}", name(&client));
    }
}

#[test]
fn a_reply_that_was_cut_off_shows_no_call_and_runs_none() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for (mut client, _) in Client::pairs(&server) {
        let (key, calls) = (name(&client), json!([call("net_count", "cut"), call("net_count", "cut")]));
        let cut = client.say(json!([{"think": true, "text": key, "calls": calls, "stop": "length"}]));
        assert_eq!((cut.text(), cut.calls(), cut.ending()), (key, vec![], "cut off"));
        assert_has(&client.say(recite()).text(), &["the response was cut off"]);
    }
    assert_eq!(runs(&server, "cut"), 0);
}

#[test]
fn the_prompt_the_limit_the_effort_and_the_tool_choice_reach_the_model() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for (client, upstream) in
        Client::pairs(&server).into_iter().filter(|(client, upstream)| client.api != *upstream)
    {
        let client = asking_to_think(client);
        let mut client = match client.api {
            Api::Anthropic => client.with("max_tokens", json!(777)).with(
                "tool_choice",
                json!({"type": "tool", "name": "ask", "disable_parallel_tool_use": true}),
            ),
            Api::Chat => client
                .with("max_completion_tokens", json!(777))
                .with("tool_choice", json!({"type": "function", "function": {"name": "ask"}}))
                .with("parallel_tool_calls", json!(false)),
            Api::Responses => client
                .with("max_output_tokens", json!(777))
                .with("tool_choice", json!({"type": "function", "name": "ask"}))
                .with("parallel_tool_calls", json!(false)),
        };
        set_system(client.write(json!([])), "Be brief.");
        client.send().ok();
        let sent = stage.vendor.take_bodies().pop().unwrap();
        let (places, system, is_serial) = match upstream {
            Api::Anthropic => (
                ["/max_tokens", "/output_config/effort", "/tool_choice/name"],
                sent["system"].to_string(),
                sent["tool_choice"]["disable_parallel_tool_use"] == true,
            ),
            Api::Chat => (
                ["/max_tokens", "/reasoning_effort", "/tool_choice/function/name"],
                sent["messages"][0].to_string(),
                sent["parallel_tool_calls"] == false,
            ),
            Api::Responses => (
                ["/max_output_tokens", "/reasoning/effort", "/tool_choice/name"],
                json!([sent["instructions"], sent["input"][0]]).to_string(),
                sent["parallel_tool_calls"] == false,
            ),
        };
        let found = json!([places.map(|place| sent.pointer(place)), is_serial]);
        assert_eq!(found, json!([[777, "high", "ask"], true]), "{}: {sent}", name(&client));
        assert_has(&system, &["Be brief."]);
        assert!(upstream != Api::Responses || sent["store"] == false, "{sent}");
    }
}

#[test]
fn a_choice_that_a_selector_forces_turns_budgeted_thinking_off() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for api in [Api::Chat, Api::Responses] {
        let client = asking_to_think(Client::between(&server, api, Api::Anthropic, false));
        for (choice, thinks) in [("auto", true), ("toolcell:echo", false)] {
            let client = client.clone().with("model", json!("messages-only-budget"));
            client.with("tool_choice", json!(choice)).say(json!([{"calls": [call("echo", choice)]}]));
            assert_eq!(stage.vendor.take_bodies()[0]["thinking"]["type"] == "enabled", thinks, "{api:?}");
        }
    }
}
