//! Random conversations, with every mishap that a real one can have, never make the vendor say 400.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Api, Client, Stage, call};

fn step(random: &mut Rng, api: Api) -> Value {
    let mut step =
        json!({"think": random.bool(), "blank": random.u8(..6) == 0, "stubborn": random.u8(..4) == 0});
    if random.bool() {
        step["text"] = format!("Text {} ü.", random.u32(..)).into();
    }
    let calls: Vec<_> = (0..random.usize(..4))
        .map(|_| match random.u8(..8) {
            0 | 1 => call("ask", "a"),
            2 => json!(["echo", {"text": " ", "times": random.u8(..2)}]),
            3 => json!(["datetime", {}]),
            _ => call(random.choice(["echo", "net_count"]).unwrap(), "x"),
        })
        .collect();
    match random.u8(..12) {
        0 => step["stop"] = "length".into(),
        1 if api == Api::Anthropic && calls.is_empty() => step["stop"] = "pause".into(),
        2 => step["fail"] = json!([529]),
        _ => {}
    }
    if !calls.is_empty() {
        step["calls"] = calls.into();
    }
    step
}

/// What clients do to their histories, and what happens to records.
fn disturb(client: &mut Client, random: &mut Rng) {
    let anthropic = client.api == Api::Anthropic;
    match random.u8(..14) {
        0 => {
            client.settings[if anthropic { "system" } else { "instructions" }] =
                format!("Mood {}", random.u8(..2)).into()
        }
        1 => {
            client.settings["tools"] =
                json!([client.api.tool("ask"), client.api.tool(&format!("t{}", random.u8(..2)))])
        }
        // Each end user has records of their own, so this loses some and finds others again.
        2 | 3 => client.settings["user"] = random.u8(..2).to_string().into(),
        4 => {
            let at = random.usize(..client.history.len());
            if let Some(blocks) = client.history[at].get_mut("content").and_then(Value::as_array_mut) {
                blocks.retain(|block| block["type"] != "thinking");
            }
        }
        5 if anthropic => {
            let marks = client.body().to_string().matches("cache_control").count();
            let at = random.usize(..client.history.len());
            let last = client.history[at]["content"].as_array_mut().and_then(|blocks| blocks.last_mut());
            if let Some(block) = last.filter(|block| marks < 4 && block["type"] != "thinking") {
                block["cache_control"] = json!({"type": "ephemeral"});
            }
        }
        6 => client.settings["tool_choice"] = random.choice([json!(null), json!("toolcell:echo")]).unwrap(),
        7 => client.settings["stream"] = random.bool().into(),
        _ => {}
    }
}

#[test]
fn random_conversations_are_never_refused() {
    let (mut requests, mut restored, mut lost) = (0, 0, 0);
    for (seeds, lines) in [(0..90, ""), (90..150, "forced_tool_choice = 'instruct'")] {
        let stage = Stage::new(&format!("{lines}\n[gateway]\nrounds = 4\ncalls = 6"));
        let server = stage.site.serve();
        for seed in seeds {
            let (mut random, api) = (Rng::with_seed(seed), Api::ALL[seed as usize % 3]);
            let mut client = Client::new(&server, api, random.bool());
            let mut is_waiting = false;
            for _ in 0..6 {
                if !is_waiting {
                    client.write((0..random.usize(1..6)).map(|_| step(&mut random, api)).collect());
                }
                disturb(&mut client, &mut random);
                let mut answer = client.send();
                if answer.status == 529 {
                    answer = client.send();
                }
                assert_eq!(
                    (stage.vendor.take_refusals(), answer.status),
                    (vec![], 200),
                    "seed {seed}: {}",
                    answer.body
                );
                let answer = answer.ok();
                assert!(answer.call_names().iter().all(|name| name == "ask"), "seed {seed}: {}", answer.body);
                assert!(answer.ending() != "calls" || !answer.calls().is_empty(), "seed {seed}");
                is_waiting = !answer.calls().is_empty() || answer.ending() == "pause_turn";
                if !answer.calls().is_empty() {
                    client.write_results(&answer);
                }
                let history = answer.header("toolcell-history");
                restored += usize::from(!history.is_empty() && !history.contains("restored=0"));
                lost += usize::from(!history.is_empty() && !history.contains("missing=0"));
            }
            requests += stage.vendor.take_bodies().len();
        }
    }
    assert!(requests > 1200 && restored > 400 && lost > 80, "{requests} {restored} {lost}");
}

/// Without this, the test above could pass because the stand-in accepts anything.
#[test]
fn the_stand_in_refuses_what_the_vendors_do() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    type Damage = fn(&mut Vec<Value>);
    let cases: [(Api, Damage, &str); 9] = [
        (Api::Anthropic, |messages| _ = messages.drain(1..3), "bound to a different conversation"),
        (
            Api::Anthropic,
            |messages| _ = messages[3]["content"].as_array_mut().unwrap().remove(0),
            "bound to a different",
        ),
        (Api::Anthropic, |messages| _ = messages.remove(2), "must answer exactly"),
        (Api::Anthropic, |messages| messages[0]["content"] = " ".into(), "must not be blank"),
        (Api::Chat, |messages| _ = messages.remove(2), "must be answered"),
        (Api::Chat, |messages| _ = messages.remove(1), "must answer a call"),
        (Api::Responses, |items| _ = items.remove(1), "without its required reasoning"),
        (Api::Responses, |items| _ = items.drain(2..4), "without its required following"),
        (Api::Responses, |items| _ = items.remove(3), "No tool output found"),
    ];
    for (api, damage, words) in cases {
        let mut client = Client::new(&server, api, false);
        client.say(vec![json!({"think": true, "calls": [call("echo", "x")]}); 3].into());
        let mut sent = stage.vendor.take_bodies().pop().unwrap();
        client.history = sent
            .as_object_mut()
            .unwrap()
            .shift_remove(api.history_key())
            .unwrap()
            .as_array()
            .unwrap()
            .clone();
        damage(&mut client.history);
        client.address = stage.vendor.origin.authority().parse().unwrap();
        client.settings = sent;
        client.headers = vec![("x-api-key", super::vendor::KEY), ("authorization", super::vendor::KEY)];
        client.headers.extend((api == Api::Anthropic).then_some(("anthropic-version", "2023-06-01")));
        client.send().fails(400, words);
        stage.vendor.take_refusals();
    }
}
