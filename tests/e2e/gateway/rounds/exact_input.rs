//! Through the gateway, its streams, approvals and the audit, a tool gets what the model sent or the call fails.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::doors::exact::{NUMBERS, REFUSED, payments};
use crate::doors::support::{verbatim, written};
use crate::gateway::{Api, Client, Stage, assert_has};
use crate::harness::{Site, wait_until};
use crate::network::origin::Origin;
use crate::operating::{approve, records, waiting};

const PLUGIN: &str = "[plugins.p]\nsource = 'p.wasm'\n";

fn stage(lines: &str) -> Stage {
    let stage = Stage::bare(&format!("{PLUGIN}{lines}"));
    stage.site.write("p.wasm", payments());
    stage
}

#[test]
fn numbers_keep_their_digits_to_the_tool_the_client_and_the_next_round() {
    let stage = stage("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let plan = json!([{"calls": [["p_pay", NUMBERS]]}, {"recite": true, "calls": [["ask", NUMBERS]]}]);
        let answer = client.say(plan);
        assert_has(&answer.text(), &[NUMBERS]);
        assert_eq!(answer.body.to_string().replace('\\', "").matches(NUMBERS).count(), 2, "{}", answer.body);
        client.write_results(&answer).send().ok();
        // In the plan, the hidden call and its result, the recital, and the client's call.
        let sent = stage.vendor.take_bodies().pop().unwrap().to_string().replace('\\', "");
        assert_eq!(sent.matches(NUMBERS).count(), 6, "{}: {sent}", client.name());
    }
}

#[test]
fn an_approval_is_for_the_very_number_that_was_shown() {
    let stage = stage("[approvals]\ntimeout = '1ms'\n[audit]\ninput = true");
    let server = stage.site.serve();
    let ask = |input: &str| {
        Client::new(&server, Api::Anthropic, true)
            .say(json!([{"calls": [["p_wire", input]]}, {"recite": true}]))
            .text()
    };
    assert_has(&ask(NUMBERS), &["approval_required"]);
    let approval = waiting(&stage.site, 1).remove(0);
    assert_eq!(approval["input"].to_string(), NUMBERS);
    assert_has(
        &stage.site.run(&["approvals"]).expect(0).stdout,
        &["25000000000000000001", "12345678901234567.89", "1.10"],
    );
    approve(&stage.site, &approval);
    for (digits, near) in [("000001", "000002"), ("567.89", "567.88")] {
        assert_has(&ask(&NUMBERS.replace(digits, near)), &["approval_required"]);
    }
    assert_has(&ask(NUMBERS), &[NUMBERS]);
    let has_ran = |record: &Value| record["outcome"] == "ok";
    wait_until("the call is recorded", || records(&stage.site, &[]).iter().any(has_ran));
    assert_eq!(records(&stage.site, &[]).into_iter().find(has_ran).unwrap()["input"].to_string(), NUMBERS);
}

/// A string of JSON that holds `escaped` as it stands.
fn string(escaped: &str) -> Value {
    verbatim(&format!("\"{escaped}\""))
}

/// A model's reply as one value or as events. `text` and `arguments` are pieces of JSON strings, without quotes.
fn reply(api: Api, streams: bool, text: &[&str], call: Option<(&Value, &[&str])>) -> Vec<Value> {
    let (whole_text, pieces) = (string(&text.concat()), call.map_or(&[][..], |(_, pieces)| pieces));
    let arguments = string(&pieces.concat());
    let mut events = Vec::new();
    match api {
        Api::Anthropic => {
            let reason = if call.is_some() { "tool_use" } else { "end_turn" };
            let using =
                |input: &Value| json!({"type": "tool_use", "id": "toolu_1", "name": "p_pay", "input": input});
            let mut message =
                json!({"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": {}});
            if !streams {
                let blocks = [json!({"type": "text", "text": whole_text})].into_iter();
                message["content"] = blocks.chain(call.map(|(input, _)| using(input))).collect();
                message["stop_reason"] = reason.into();
                return vec![message];
            }
            events.push(json!({"type": "message_start", "message": message}));
            let blocks = [
                (json!({"type": "text", "text": ""}), "text_delta", "text", text),
                (using(&json!({})), "input_json_delta", "partial_json", pieces),
            ];
            for (index, (block, kind, key, pieces)) in
                blocks.into_iter().enumerate().take(1 + call.iter().len())
            {
                events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
                let delta = |piece: &&str| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: string(piece)}});
                events.extend(pieces.iter().map(delta));
                events.push(json!({"type": "content_block_stop", "index": index}));
            }
            events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {}}));
            events.push(json!({"type": "message_stop"}));
        }
        _ => {
            let reason = json!(if call.is_some() { "tool_calls" } else { "stop" });
            let choice = |key: &str, part: Value, reason: &Value| json!({"id": "c_1", "choices": [{"index": 0, key: part, "finish_reason": reason}]});
            let calling = |arguments: Value| json!([{"index": 0, "id": "call_1", "type": "function", "function": {"name": "p_pay", "arguments": arguments}}]);
            if !streams {
                let message = json!({"role": "assistant", "content": whole_text, "tool_calls": call.map(|_| calling(arguments))});
                return vec![choice("message", message, &reason)];
            }
            let more = |piece: &&str| json!({"tool_calls": [{"index": 0, "function": {"arguments": string(piece)}}]});
            let deltas = text.iter().map(|piece| json!({"role": "assistant", "content": string(piece)}));
            let deltas = deltas
                .chain(call.map(|_| json!({"tool_calls": calling("".into())})))
                .chain(pieces.iter().map(more));
            events.extend(deltas.map(|delta| choice("delta", delta, &Value::Null)));
            events.extend([choice("delta", json!({}), &reason), verbatim("[DONE]")]);
        }
    }
    events
}

/// The replies that are still to come, and the requests so far.
type Exchanges = (Vec<Vec<Value>>, Vec<Value>);

/// An upstream that writes what no well-behaved encoder would. It takes only requests that are well formed.
struct Script {
    origin: Origin,
    state: Arc<Mutex<Exchanges>>,
}

impl Script {
    fn start() -> Self {
        let state = Arc::<Mutex<(Vec<Vec<Value>>, Vec<Value>)>>::default();
        let shared = Arc::clone(&state);
        let origin = Origin::plain(move |_, peer| {
            let request: Value = serde_json::from_slice(&peer.body()?)?;
            let mut state = shared.lock().unwrap();
            let events = state.0.remove(0);
            state.1.push(request.clone());
            if request["stream"] != true {
                return peer.answer(200, "content-type: application/json\r\n", &written(&events[0]));
            }
            let line = |event: &Value| {
                let name = event["type"].as_str().map(|name| format!("event: {name}\n"));
                format!("{}data: {}\n\n", name.unwrap_or_default(), written(event))
            };
            peer.answer(
                200,
                "content-type: text/event-stream\r\n",
                &events.iter().map(line).collect::<String>(),
            )
        });
        Self { origin, state }
    }

    fn site(&self) -> Site {
        let upstream = format!("apis = ['anthropic', 'openai-chat']\nbase_url = '{}'", self.origin.url);
        let site = Site::new(&format!("[upstreams.vendor]\n{upstream}\n{PLUGIN}"));
        site.write("p.wasm", payments());
        site
    }

    /// Has the model make one call. Gives the client's text, and the messages that the model gets next.
    fn run(&self, mut client: Client, text: &[&str], input: &Value, arguments: &[&str]) -> (String, Value) {
        let (api, streams) = (client.api, client.streams());
        self.state.lock().unwrap().0 =
            vec![reply(api, streams, text, Some((input, arguments))), reply(api, streams, &["Done."], None)];
        client.history.push(json!({"role": "user", "content": "Pay."}));
        let shown = client.send().ok().text();
        let messages = self.state.lock().unwrap().1.pop().unwrap()["messages"].take();
        (shown, messages)
    }
}

#[test]
fn a_models_input_with_no_single_meaning_fails_its_call_and_the_conversation_goes_on() {
    let script = Script::start();
    let site = script.site();
    let server = site.serve();
    for client in Client::all(&server).into_iter().filter(|client| client.api != Api::Responses) {
        for (input, reason) in REFUSED {
            let escaped = input.replace('\\', r"\\").replace('"', "\\\"");
            // The second is how a server in JavaScript writes the half that its model's arguments hold.
            for arguments in [escaped.clone(), escaped.replace(r"\\ud83d", r"\ud83d")] {
                let (shown, messages) =
                    script.run(client.clone(), &["Paying."], &verbatim(input), &[&arguments]);
                assert_has(&shown, &["Done."]);
                assert_has(&messages[2].to_string(), &["invalid_input", reason]);
                let is_object =
                    client.api != Api::Anthropic || messages[1]["content"][1]["input"].is_object();
                assert!(is_object, "{}: {messages}", client.name());
            }
        }
    }
}

#[test]
fn a_character_that_a_stream_splits_is_whole_again() {
    let script = Script::start();
    let site = script.site();
    let server = site.serve();
    for client in Client::all(&server).into_iter().filter(|client| client.api != Api::Responses) {
        let (text, arguments) = ([r"Hi \ud83d", r"\ude00 \ude00"], [r#"{\"any\":\"\ud83d"#, r#"\ude00\"}"#]);
        let (shown, messages) = script.run(client, &text, &json!({"any": "😀"}), &arguments);
        assert_has(&shown, &["Hi 😀 \u{FFFD}"]);
        assert_has(&messages[2].to_string(), &[r#"{\"any\":\"😀\"}"#]);
    }
}

#[test]
fn half_a_surrogate_pair_in_the_history_is_replaced() {
    let stage = stage("");
    let server = stage.site.serve();
    for mut client in Api::ALL.map(|api| Client::new(&server, api, false)) {
        client.history.push(json!({"role": "user", "content": string(r"cut \ud83d")}));
        server.request("POST", client.path(), &[], written(&client.body()).as_bytes()).ok();
        assert_has(&stage.vendor.take_bodies()[0].to_string(), &["cut \u{FFFD}"]);
    }
}
