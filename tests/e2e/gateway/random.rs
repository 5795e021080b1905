//! Random conversations, with every mishap that a real one can have, never make the vendor say 400.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::client::Answer;
use super::conversations::set_system;
use super::pairs::asking_to_think;
use super::vendor::items;
use super::{Api, Client, Stage, call};

const LIMITS: &str = "[gateway]\nrounds = 4\ncalls = 6";

fn step(random: &mut Rng, can_pause: bool) -> Value {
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
        1 if can_pause && calls.is_empty() => step["stop"] = "pause".into(),
        2 => step["fail"] = json!([529]),
        _ => {}
    }
    if !calls.is_empty() {
        step["calls"] = calls.into();
    }
    step
}

fn plan(random: &mut Rng, can_pause: bool) -> Value {
    (0..random.usize(1..6)).map(|_| step(random, can_pause)).collect()
}

/// What clients do to their histories, and what happens to records.
fn disturb(client: &mut Client, random: &mut Rng) {
    let anthropic = client.api == Api::Anthropic;
    match random.u8(..14) {
        0 => set_system(client, &format!("Mood {}", random.u8(..2))),
        1 => {
            client.settings["tools"] =
                json!([client.api.tool("ask"), client.api.tool(&format!("t{}", random.u8(..2)))])
        }
        // Each end user has records of their own, so this loses some and finds others again.
        2 | 3 if anthropic => client.settings["metadata"] = json!({"user_id": random.u8(..2).to_string()}),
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

/// Sends the history, and again if the plan made the first round fail.
#[track_caller]
fn send(stage: &Stage, client: &mut Client, seed: u64) -> Answer {
    let request = client.body();
    let mut answer = client.send();
    if [503, 529].contains(&answer.status) {
        answer = client.send();
    }
    assert_eq!(
        (stage.vendor.take_refusals(), answer.status, &answer.body["error"]),
        (vec![], 200, &Value::Null),
        "seed {seed}: {request}\nwent upstream as {}",
        stage.vendor.bodies().pop().unwrap_or_default()
    );
    assert!(answer.call_names().iter().all(|name| name == "ask"), "seed {seed}: {}", answer.body);
    assert!(answer.ending() != "calls" || !answer.calls().is_empty(), "seed {seed}");
    answer
}

/// Whether the history had a reply that counts as `restored` or as `missing`.
fn had(answer: &Answer, state: &str) -> usize {
    let history = answer.header("toolcell-history");
    usize::from(!history.is_empty() && !history.contains(&format!("{state}=0")))
}

#[test]
fn random_conversations_are_never_refused() {
    let (mut requests, mut restored, mut lost) = (0, 0, 0);
    for (seeds, lines) in [(0..90, ""), (90..150, "forced_tool_choice = 'instruct'")] {
        let stage = Stage::new(&format!("{lines}\n{LIMITS}"));
        let server = stage.site.serve();
        for seed in seeds {
            let (mut random, api) = (Rng::with_seed(seed), Api::ALL[seed as usize % 3]);
            let mut client = Client::new(&server, api, random.bool());
            let mut is_waiting = false;
            for _ in 0..6 {
                if !is_waiting {
                    client.write(plan(&mut random, api == Api::Anthropic));
                }
                disturb(&mut client, &mut random);
                let answer = send(&stage, &mut client, seed);
                is_waiting = !answer.calls().is_empty() || answer.ending() == "pause_turn";
                if !answer.calls().is_empty() {
                    client.write_results(&answer);
                }
                restored += had(&answer, "restored");
                lost += had(&answer, "missing");
            }
            requests += stage.vendor.take_bodies().len();
        }
    }
    assert!(requests > 1200 && restored > 400 && lost > 80, "{requests} {restored} {lost}");
}

/// A model of `upstream`, with any quirk that the host promises to handle for a client of `api`.
fn model(random: &mut Rng, api: Api, upstream: Api) -> Value {
    let quirks: &[&str] = match upstream {
        Api::Anthropic if api == upstream => &[""],
        Api::Anthropic => &["", "", "-budget"],
        Api::Chat if api == upstream => &["", "-same-ids", "-odd-ids"],
        Api::Chat => &["", "-same-ids", "-odd-ids", "-openai", "-gemini", "-mistral", "-deepseek"],
        Api::Responses => &["", "-wide-ids"],
    };
    format!("{}{}", upstream.only_model(), random.choice(quirks).unwrap()).into()
}

/// One of the nine pairs, in turn for the seeds.
fn pair(seed: u64) -> (Api, Api) {
    (Api::ALL[seed as usize % 3], Api::ALL[seed as usize / 3 % 3])
}

fn is_valid_in_every_api(id: &str) -> bool {
    (1..=40).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

fn show_calls(client: &mut Client, is_on: bool) {
    *client = client.clone().with_header("toolcell-show", if is_on { "calls" } else { "none" });
}

#[test]
fn random_conversations_that_change_their_model_are_never_refused() {
    let stage = Stage::one_api_each("", LIMITS);
    let server = stage.site.serve();
    let (mut restored, mut lost, mut shown, mut chained, mut handovers) = (0, 0, 0, 0, HashSet::new());
    for seed in 0..126 {
        let (mut random, (api, mut upstream)) = (Rng::with_seed(seed), pair(seed));
        let mut client = Client::between(&server, api, upstream, random.bool());
        client.settings["model"] = model(&mut random, api, upstream);
        if random.bool() {
            client = asking_to_think(client);
        }
        let is_chained = api == Api::Responses && random.u8(..3) == 0;
        if api == Api::Responses && !is_chained {
            client.settings["store"] = random.bool().into();
        }
        let (mut is_waiting, mut ids) = (false, HashSet::new());
        for _ in 0..6 {
            if !is_waiting {
                client.write(plan(&mut random, false));
            }
            disturb(&mut client, &mut random);
            if is_chained {
                // One user cannot name another's response.
                client.settings.as_object_mut().unwrap().shift_remove("user");
            }
            // Chat takes stream options only with a stream.
            client.settings.as_object_mut().unwrap().shift_remove("stream_options");
            if random.u8(..4) == 0 {
                show_calls(&mut client, random.u8(..3) > 0);
            }
            if random.u8(..4) < if is_waiting { 3 } else { 1 } {
                let next = random.choice(Api::ALL).unwrap();
                handovers.extend(
                    (is_waiting && next != upstream).then(|| [api, upstream, next].map(|it| it as u8)),
                );
                (upstream, client.settings["model"]) = (next, model(&mut random, api, next));
            }

            let answer = send(&stage, &mut client, seed);
            for (id, _) in answer.calls() {
                let is_sound = ids.insert(id.clone()) && is_valid_in_every_api(&id);
                assert!(is_sound || api == upstream, "seed {seed}: {id} after {ids:?}");
            }
            if is_chained {
                (client.history, client.settings["previous_response_id"]) =
                    (Vec::new(), answer.body["id"].clone());
            }
            is_waiting = !answer.calls().is_empty();
            if is_waiting {
                client.write_results(&answer);
            }
            restored += had(&answer, "restored");
            lost += had(&answer, "missing");
            shown += usize::from(answer.body.to_string().contains("_toolcell_"));
            chained += usize::from(is_chained);
            stage.vendor.take_bodies();
        }
    }
    assert_eq!(handovers.len(), 18, "some change of API never came between a call and its result");
    assert!(restored > 280 && lost > 55 && shown > 55 && chained > 40, "{restored} {lost} {shown} {chained}");
}

/// A reply without what differs from one host to another, and without what only a stream's form adds.
fn comparable(value: &Value) -> Value {
    let is_empty = |value: &Value| value.is_null() || value == "" || *value == json!([]);
    let field = |(key, value): (&String, &Value)| match key.as_str() {
        _ if is_empty(value) => None,
        "index" | "object" => None,
        "id" | "call_id" | "tool_use_id" | "signature" | "encrypted_content" | "created" | "created_at"
        | "completed_at" => Some((key.clone(), json!("…"))),
        _ => Some((key.clone(), comparable(value))),
    };
    match value {
        Value::Object(fields) => fields.iter().filter_map(field).collect(),
        Value::Array(values) => values.iter().map(comparable).collect(),
        // The fence around a result has a random tag.
        Value::String(text) => text.split('\n').filter(|line| !line.contains("untrusted_output")).collect(),
        other => other.clone(),
    }
}

#[test]
fn a_stream_adds_up_to_the_whole_reply() {
    // Each way has its own host and vendor, so that both have the same caches and counts.
    let stages = [(); 2].map(|()| Stage::one_api_each("", LIMITS));
    let servers = stages.each_ref().map(|stage| stage.site.serve());
    let mut endings = HashSet::new();
    for seed in 0..54 {
        let (mut random, (api, upstream)) = (Rng::with_seed(seed), pair(seed));
        let (model, shows) = (model(&mut random, api, upstream), random.bool());
        let mut clients = [0, 1].map(|way| {
            asking_to_think(Client::between(&servers[way], api, upstream, way == 1))
                .with("model", model.clone())
        });
        let mut is_waiting = false;
        for _ in 0..3 {
            let mut plan = plan(&mut random, false);
            if seed < 9 {
                plan[0]["stop"] = "length".into();
            }
            for step in plan.as_array_mut().unwrap().iter_mut().filter(|step| step["calls"].is_array()) {
                // The time would differ, and so would the order of the counts.
                let calls = items(&step["calls"]).iter();
                let fixed = |it: &Value| {
                    if it[0] == "ask" || it[0] == "echo" { it.clone() } else { call("echo", "y") }
                };
                step["calls"] = calls.map(fixed).collect();
            }
            let [whole, streamed] = [0, 1].map(|way| {
                let client = &mut clients[way];
                show_calls(client, shows);
                if !is_waiting {
                    client.write(plan.clone());
                }
                let answer = send(&stages[way], client, seed);
                if !answer.calls().is_empty() {
                    client.write_results(&answer);
                }
                answer
            });
            let [expected, found] = [&whole, &streamed].map(|answer| comparable(&answer.body));
            assert!(
                found == expected,
                "seed {seed}, {api:?} on {model}:\nstreamed {found}\nwhole    {expected}"
            );
            is_waiting = !whole.calls().is_empty();
            endings.insert((api as u8, upstream as u8, whole.ending().to_owned()));
        }
    }
    assert_eq!(endings.len(), 27, "some pair never ended in an answer, in calls or cut off: {endings:?}");
}

/// Without this, the tests above could pass because the stand-in accepts anything.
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
