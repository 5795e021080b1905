//! Servers that depart from the vendors' formats, or from any format.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::gateway::client::{assert_has, runs};
use crate::gateway::{Api, Client, Stage, call};
use crate::harness::Site;
use crate::network::origin::Origin;

#[test]
fn compatible_servers_hold_a_conversation() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let models = ["one-index", "no-ids", "mislabels", "gemini"].map(|model| (Api::Chat, model));
    for (api, model) in models.into_iter().chain([(Api::Responses, "llama")]) {
        for streams in [false, true] {
            let mut client = Client::new(&server, api, streams).with("model", model.into());
            let asked = client.say(json!([
                {"text": "Looking.", "calls": [call("echo", "one"), call("echo", "two"), ["datetime", ""]]},
                {"calls": [call("ask", "a"), call("echo", "three"), ["ask", ""]]},
                {"recite": true},
            ]));
            assert_eq!(asked.call_names(), ["ask", "ask"], "{model}");
            assert_has(
                &client.write_results(&asked).send().ok().text(),
                &["\none\n", "\ntwo\n", "\nthree\n", "+00:00"],
            );
        }
    }
}

#[test]
fn cut_off_arguments_are_never_run_whatever_the_label() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for (api, model) in [(Api::Chat, "mislabels"), (Api::Responses, "llama")] {
        let mut client = Client::new(&server, api, true).with("model", model.into());
        let answer =
            client.say(json!([{"calls": [call("net_count", "half")], "stop": "length"}, {"recite": true}]));
        assert_has(&answer.text(), &["could not be read as JSON"]);
    }
    assert_eq!(runs(&server, "half"), 0);
}

fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
    let child = match value {
        _ if random.u8(..5) == 0 => None,
        Value::Array(items) => random.choice(items.iter_mut()),
        Value::Object(fields) => random.choice(fields.values_mut()),
        _ => None,
    };
    match child {
        Some(child) => mutate(child, random),
        None => {
            *value = random
                .choice([
                    json!(null),
                    json!(-1),
                    json!("é\n"),
                    json!([]),
                    json!([[]]),
                    json!({}),
                    json!(true),
                ])
                .unwrap();
        }
    }
}

#[test]
fn no_damaged_request_or_reply_makes_the_host_panic_or_hang() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let plan = json!([{"think": true, "text": "Hi.", "calls": [call("echo", "x"), call("ask", "y")]}]);
    let mut samples = Vec::new();
    for client in Client::all(&server) {
        // With no tool of the host's selected, its stream is the vendor's own.
        let mut client = client
            .with("tools", json!([{"type": "toolcell:datetime"}]))
            .with("tool_choice", json!("toolcell:datetime"));
        let answer = client.say(plan.clone());
        client.write_results(&answer).settings["tools"]
            .as_array_mut()
            .unwrap()
            .push(json!({"type": "toolcell:echo", "strict": true}));
        samples.push((client.clone(), if client.streams() { answer.events.into() } else { answer.body }));
    }

    let next = Arc::new(Mutex::new(String::new()));
    let served = Arc::clone(&next);
    let upstream = Origin::plain(move |_, peer| peer.reply(200, "", &served.lock().unwrap()));
    let site = Site::new(
        &stage
            .site
            .read("toolcell.toml")
            .replace(&stage.vendor.origin.url, &upstream.url)
            .replace("api_key", "retries = 0\n#"),
    );
    site.write("toolcell.toml", site.read("toolcell.toml") + "[gateway]\nrounds = 2");
    let (server, mut random) = (site.serve(), fastrand::Rng::with_seed(4));
    for _ in 0..150 {
        for (client, reply) in &samples {
            let (mut client, mut reply) =
                (Client { address: server.address, ..client.clone() }, reply.clone());
            match random.u8(..4) {
                0 => mutate(random.choice(client.history.iter_mut()).unwrap(), &mut random),
                1 => mutate(
                    random.choice(client.settings.as_object_mut().unwrap().values_mut()).unwrap(),
                    &mut random,
                ),
                _ => (0..3).for_each(|_| mutate(&mut reply, &mut random)),
            }
            let event = |event: &Value| {
                format!("data: {}\n\n", event.as_str().map_or(event.to_string(), str::to_owned))
            };
            *next.lock().unwrap() =
                reply.as_array().map_or(reply.to_string(), |events| events.iter().map(event).collect());
            let mut response = client.open();
            assert!(!response.body_mut().read_to_string().unwrap().is_empty());
            assert!(
                [200, 400, 404, 502].contains(&response.status().as_u16()),
                "{} {}",
                response.status(),
                client.body()
            );
        }
    }
    assert!(!server.log().contains("panicked"), "{}", server.log());
}

#[test]
fn an_upstream_that_is_not_one_gets_a_clear_error() {
    let upstream = Origin::plain(|request, peer| match request.target().split_once('?').unwrap().1 {
        "page" => peer.reply(200, "content-type: text/html\r\n", "<html>"),
        "moved" => peer.reply(307, "location: /v1/messages?page\r\n", ""),
        "long" => peer.reply(200, "", &format!("data: {}", "x".repeat(33 << 20))),
        _ => peer.hang_up(),
    });
    let site = Site::new(&format!("[upstreams.odd]\napis = ['anthropic']\nbase_url = '{}'", upstream.url));
    let server = site.serve();
    for (query, words) in
        [("page", "Check its `base_url`"), ("moved", "redirect"), ("long", "32 MiB"), ("gone", "connection")]
    {
        let reply = server.post(&format!("/v1/messages?{query}"), &json!({"model": "m", "messages": []}));
        assert_eq!(reply.status, 502);
        assert_has(&reply.body["error"]["message"].to_string(), &[words]);
    }
    assert_eq!(upstream.requests().len(), 4);
}

/// A host with `echo`, whose upstream gives these replies in turn.
fn replaying(api: &str, replies: Vec<Value>) -> (Site, Origin) {
    let replies = Mutex::new(replies.into_iter());
    let upstream = Origin::plain(move |_, peer| {
        peer.reply(200, "", &replies.lock().unwrap().next().unwrap().to_string())
    });
    let table = format!("[upstreams.u]\napis = ['{api}']\nbase_url = '{}'", upstream.url);
    (Site::new(&format!("{table}\n[plugins.echo]\nsource = '${{GUESTS}}/echo.wasm'")), upstream)
}

fn last_body(upstream: &Origin) -> Value {
    serde_json::from_slice(&upstream.last().body).unwrap()
}

#[test]
fn spaces_between_cited_passages_are_kept_and_never_sent_back_as_blank_blocks() {
    let blocks = ["Rome", " ", "is old."].map(|text| json!({"type": "text", "text": text}));
    let too_many = json!({"content": vec![&blocks[0]; 4097]});
    let (site, upstream) = replaying("anthropic", vec![json!({"content": blocks}), too_many]);
    let server = site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false);
    assert_eq!(client.say(json!([])).body["content"], json!(blocks));
    client.write(json!([])).send().fails(502, "4096 parts");
    assert_eq!(
        last_body(&upstream)["messages"][1]["content"],
        json!([{"type": "text", "text": "Rome "}, blocks[2]])
    );
}

#[test]
fn a_reply_with_the_vendors_own_outputs_and_a_random_call_id_is_restored_under_new_instructions() {
    let output = json!([
        {"type": "reasoning", "id": "rs_1"},
        {"type": "shell_call", "call_id": "sh", "environment": {"type": "container_reference"}},
        {"type": "shell_call_output", "call_id": "sh", "output": []},
        {"type": "computer_call", "id": "cu_1", "call_id": "call_0123456789abcdefghijklmn"},
        {"type": "function_call", "call_id": "ours", "name": "echo", "arguments": "{\"text\": \"waited\"}"},
        {"type": "function_call", "call_id": "theirs", "name": "ask", "arguments": ""},
    ]);
    let (site, upstream) = replaying("openai-responses", vec![json!({"id": "r", "output": output}); 2]);
    let server = site.serve();
    let mut client = Client::new(&server, Api::Responses, false);
    let asked = client.say(json!([]));
    client.history.last_mut().unwrap()["arguments"] = "{}".into();
    client.write_results(&asked).settings["instructions"] = "It is noon.".into();
    assert_has(client.send().ok().header("toolcell-history"), &["restored=1, missing=0"]);
    assert_has(&last_body(&upstream).to_string(), &["\\nwaited\\n", "rs_1", "cu_1"]);
}
