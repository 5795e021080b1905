//! `advisor`, and the `models` and `transcript` grants.

use serde_json::{Value, json};

use super::{KEY, Provider};
use crate::gateway::{Api, Client, assert_has, drive};

const ADVISOR: &str = "[plugins.advisor]\nsource = 'builtin:advisor'\n";

fn selector(parameters: Value) -> Value {
    json!({"type": "toolcell:advisor", "parameters": parameters})
}

fn asking(name: &str, input: Value) -> Value {
    json!([{"calls": [[name, input]]}, {"recite": true}])
}

#[test]
fn the_official_sdks_get_advice_and_its_tokens() {
    let provider = Provider::start();
    let stage = provider.stage(&format!("{ADVISOR}models = ['anthropic']"));
    let tools = json!([selector(json!({"model": "anthropic"}))]);
    for driven in drive(&stage.site.serve(), tools, asking("advisor", json!({"prompt": "Well?"}))) {
        assert_has(&driven.text, &["\nAdvice.\n"]);
        let counted = ["requests", "input_tokens", "output_tokens"]
            .map(|name| &driven.counters[format!("advisor_{name}")]);
        assert_eq!(counted, [1, 20, 5]);
    }
}

#[test]
fn each_api_is_asked_in_its_own_words() {
    let provider = Provider::start();
    let stage = provider.stage(&format!("{ADVISOR}models = ['*']"));
    let server = stage.site.serve();
    let user = json!({"role": "user", "content": "Well?"});
    for (api, mut expected) in [
        ("anthropic", json!({"system": "Be blunt.", "messages": [user], "max_tokens": 9})),
        (
            "openai-chat",
            json!({"messages": [{"role": "system", "content": "Be blunt."}, user], "max_completion_tokens": 9}),
        ),
        (
            "openai-responses",
            json!({"instructions": "Be blunt.", "input": [user], "max_output_tokens": 9, "store": false}),
        ),
    ] {
        let model = format!("{api}-short");
        let parameters =
            json!({"model": model, "instructions": "Be blunt.", "max_tokens": 9, "temperature": 0.5});
        let mut client = Client::new(&server, Api::Chat, false).with("tools", json!([selector(parameters)]));
        let answer = client.say(asking("advisor", json!({"prompt": "Well?", "model": "overruled"})));
        assert_has(&answer.text(), &["\nAdvice.\n\n[The advice was cut off"]);
        assert_eq!(answer.body["usage"]["server_tool_use"]["advisor_input_tokens"], 20);
        (expected["model"], expected["temperature"]) = (model.into(), 0.5.into());
        assert_eq!(provider.take_bodies(), [expected]);
    }
    Client::new(&server, Api::Chat, false).say(asking("advisor", json!({"prompt": "Myself?"})));
    let asked = stage.vendor.take_bodies().into_iter().rev().nth(1).unwrap();
    assert_eq!([&asked["model"], &asked["messages"][0]["content"]], ["model", "Myself?"]);
}

#[test]
fn only_granted_models_on_granted_upstreams_are_reached() {
    let provider = Provider::start();
    let stage = provider.stage(&format!("{ADVISOR}models = [{{ upstream = 'anthropic', model = '*-a' }}]"));
    let ask = |model: &str| stage.site.serve().call("advisor", json!({"prompt": "Well?", "model": model}));
    assert_has(&ask("openai-chat-a").expect("denied").text(), &["no granted upstream serves the model"]);
    let refused = ask("anthropic-b").expect("denied");
    assert_has(&refused.text(), &["Those granted are: *-a."]);
    assert_eq!(provider.take_bodies().len(), 0);

    stage.site.paste(refused.receipt()["refusals"][0]["fix"].as_str().unwrap());
    assert_eq!(["anthropic-a", "anthropic-b"].map(|model| ask(model).expect("ok").text()), ["Advice."; 2]);
    assert_eq!(ask("").expect("ok").receipt()["requests"][0]["status"], 200);
    assert_eq!(provider.take_bodies()[2]["model"], "anthropic-b");
}

#[test]
fn a_plugin_needs_to_declare_models_and_can_send_nothing_but_a_prompt() {
    let provider = Provider::start();
    let stage =
        provider.stage("[plugins.net]\nsource = '${GUESTS}/net.wasm'\nhttp = ['*']\nmodels = ['anthropic']");
    let server = stage.site.serve();
    for (path, body, words) in [
        ("text", json!({"prompt": "Well?", "model": "anthropic"}), ["403", "does not declare this need"]),
        ("text", json!({"prompt": "Well?", "tools": []}), ["400", "unknown field `tools`"]),
        ("messages", json!({"model": "anthropic"}), ["400", "The routes are"]),
    ] {
        let post =
            json!({"url": format!("http://models.toolcell.invalid/v1/{path}"), "body": body.to_string()});
        assert_has(&server.call("net_post", post).text(), &words);
    }
    assert_has(&stage.site.run(&["check"]).stdout, &["unused    requests to models"]);
    assert_eq!(provider.take_bodies().len(), 0);
}

#[test]
fn a_failure_says_what_to_do_and_holds_no_key() {
    let provider = Provider::start();
    let stage =
        provider.stage(&format!("{ADVISOR}models = ['anthropic*']\nlimits = {{ http_bytes = '2KiB' }}"));
    let server = stage.site.serve();
    let ask = |input| server.call("advisor", input);
    let busy = ask(json!({"prompt": "Well?", "model": "anthropic-busy"})).expect("tool_error");
    assert_has(&busy.text(), &["429: Slow down, [upstream key]", "Try again in 7 s."]);
    assert!(!(busy.0.to_string() + &server.log()).contains(KEY));
    let mute = ask(json!({"prompt": "Well?", "model": "anthropic-mute"})).expect("tool_error");
    assert_eq!(mute.receipt()["usage"]["advisor_input_tokens"], 20);
    assert_has(&ask(json!({"prompt": "Well?"})).expect("invalid_input").text(), &["Name a model"]);
    assert_has(&ask(json!({"prompt": " "})).expect("invalid_input").text(), &["Give a `prompt`"]);
    assert_has(
        &ask(json!({"prompt": "x".repeat(3000), "model": "anthropic"})).expect("denied").text(),
        &["too large"],
    );
}

#[test]
fn the_conversation_goes_only_where_both_the_operator_and_the_caller_allow() {
    let provider = Provider::start();
    for is_granted in [false, true] {
        let stage = provider.stage(&format!(
            "[plugins.echo]\nsource = '${{GUESTS}}/echo.wasm'\n{ADVISOR}models = ['anthropic']\ntranscript = {is_granted}"
        ));
        let server = stage.site.serve();
        for api in Api::ALL {
            for is_forwarded in [false, true] {
                let advisor = selector(json!({"model": "anthropic", "forward_transcript": is_forwarded}));
                let mut client = Client::new(&server, api, false)
                    .with("tools", json!([advisor, {"type": "toolcell:echo"}]));
                let input = if is_forwarded { json!({}) } else { json!({"prompt": "Well?"}) };
                let echo = json!({"think": true, "calls": [["echo", {"text": "ab", "times": 3}]]});
                if is_forwarded && !is_granted {
                    client.write(json!([])).send().fails(400, "not granted `transcript`");
                    continue;
                }
                client
                    .say(json!([echo, {"text": "Asking.", "calls": [["advisor", input]]}, {"recite": true}]));
                let body = provider.take_bodies().pop().unwrap();
                let sent = body["messages"][0]["content"].as_str().unwrap();
                if is_forwarded {
                    let parts = [
                        "<user>\n[",
                        "[Calls echo with",
                        "<tool>\n<untrusted",
                        "ababab",
                        "<assistant>\nAsking.",
                    ];
                    assert_has(sent, &parts);
                    assert!(!sent.contains("Hmm"));
                } else {
                    assert_eq!(sent, "Well?");
                }
            }
        }
    }
}

#[test]
fn each_named_advisor_is_a_tool_with_its_own_limit_over_rounds_and_parallel_calls() {
    let provider = Provider::start();
    let stage = provider.stage(&format!("{ADVISOR}models = ['*']"));
    let server = stage.site.serve();
    let named = |name: &str, model: &str| selector(json!({"name": name, "model": model, "max_uses": 3}));
    let mut client = Client::new(&server, Api::Anthropic, true);
    client.settings["tools"] = json!([named("Legal team", "anthropic"), named("sre", "openai-chat")]);
    let [legal, sre] = ["advisor_Legal_team", "advisor_sre"].map(|name| json!([name, {"prompt": "Well?"}]));
    let answer = client.say(
        json!([{"calls": [legal, legal, sre]}, {"calls": [legal, legal, legal, sre]}, {"recite": true}]),
    );
    assert_eq!(answer.text().matches("as often as it may be").count(), 2);
    assert_eq!(
        (provider.take_bodies().len(), &answer.body["usage"]["server_tool_use"]["advisor_requests"]),
        (5, &json!(5))
    );
    assert_has(&stage.vendor.take_bodies()[0]["tools"][0].to_string(), &["This one is: Legal team"]);

    for (second, words) in
        [(named("a_b", "anthropic"), "`advisor_a_b` is selected twice"), (named("a/b", "x"), "`name`")]
    {
        let mut client = Client::new(&server, Api::Anthropic, true)
            .with("tools", json!([named("a b", "anthropic"), second]));
        client.write(json!([])).send().fails(400, words);
    }
}

#[test]
fn a_model_that_is_not_granted_is_a_400_before_any_is_asked() {
    let provider = Provider::start();
    let stage = provider.stage(&format!("{ADVISOR}models = ['anthropic']"));
    let server = stage.site.serve();
    let tools = json!([selector(json!({"model": "openai-chat"}))]);
    let mut client = Client::new(&server, Api::Chat, false).with("tools", tools);
    client.write(json!([])).send().fails(400, "`model` is openai-chat, and the model is not granted");
    assert!(stage.vendor.origin.requests().is_empty());
}

#[test]
fn checking_parameters_takes_nothing_from_the_rate() {
    let provider = Provider::start();
    let stage = provider.stage(&format!("{ADVISOR}models = ['anthropic']\nlimits = {{ rate = '1/h' }}"));
    let server = stage.site.serve();
    let tools = json!([selector(json!({"model": "anthropic"}))]);
    let mut client = Client::new(&server, Api::Chat, false).with("tools", tools);
    assert_has(&client.say(asking("advisor", json!({"prompt": "Well?"}))).text(), &["Advice."]);
}

#[test]
fn a_call_that_times_out_is_a_use() {
    let provider = Provider::start();
    let stage = provider.stage(&format!("{ADVISOR}models = ['*']\nlimits = {{ timeout = '1s' }}"));
    let server = stage.site.serve();
    let tools = json!([selector(json!({"model": "anthropic-stuck", "max_uses": 1}))]);
    let ask = json!(["advisor", {"prompt": "Well?"}]);
    let answer = Client::new(&server, Api::Chat, false)
        .with("tools", tools)
        .say(json!([{"calls": [ask]}, {"calls": [ask]}, {"recite": true}]));
    assert_has(&answer.text(), &["timeout:", "as often as it may be"]);
    assert_eq!(answer.body["usage"]["server_tool_use"]["stopped_calls"], 1);
}
