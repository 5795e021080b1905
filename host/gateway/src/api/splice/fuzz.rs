//! A seeded fuzzer: random rounds, cut into random fragments, and then damaged.
//!
//! `FUZZ_SECONDS` makes it go on past its usual seeds.

use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use toolcell_wire::Format;

use super::tests::{OURS, events, feed, offers};
use crate::api::dialect::{self, Hidden};
use crate::json::{Loose, fields};

#[derive(Clone, Debug, PartialEq)]
enum Said {
    Text(String),
    Call { id: String, name: String, input: String },
}

fn each_seed(check: fn(Format, &mut SmallRng)) {
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (end, mut seed) = (Instant::now() + Duration::from_secs(seconds), 0);
    while seed < 1500 || Instant::now() < end {
        let run = || check(Format::ALL[seed % 3], &mut SmallRng::seed_from_u64(seed as u64));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
        seed += 1;
    }
    println!("{seed} conversations");
}

fn pick<T: Clone>(rng: &mut SmallRng, items: &[T]) -> T {
    items[rng.random_range(0..items.len())].clone()
}

fn random_parts(rng: &mut SmallRng, round: usize) -> Vec<Said> {
    let part = |at| {
        let words: String =
            (0..rng.random_range(1..4)).map(|_| pick(rng, &["a", " ", "語", "\"", "\n"])).collect();
        match pick(rng, &["", OURS, "client_tool"]) {
            "" => Said::Text(words),
            name => Said::Call {
                id: format!("{name}_{round}_{at}"),
                name: name.into(),
                input: json!({"q": words}).to_string(),
            },
        }
    };
    let mut parts: Vec<_> = (0..4).map(part).collect();
    parts.truncate(rng.random_range(0..5));
    parts
}

fn fragments<'a>(rng: &mut SmallRng, mut text: &'a str) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(rng.random_range(0..12)));
        pieces.push(piece);
    }
    pieces
}

/// One round as an upstream streams it. Parts start in order, and their fragments may interleave.
fn stream(format: Format, rng: &mut SmallRng, parts: &[Said]) -> Vec<Value> {
    let (first, interleaves) = (rng.random_range(0..3), rng.random_bool(0.3));
    let mut queues: Vec<_> =
        parts.iter().zip(first..).map(|(part, index)| events_of(format, rng, part, index)).collect();
    let (mut events, ending) = match format {
        Format::Anthropic => (
            vec![json!({"type": "message_start", "message": {"id": "m", "content": []}})],
            vec![
                json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 1}}),
                json!({"type": "message_stop"}),
            ],
        ),
        Format::OpenAiChat => (
            vec![chunk(json!({"role": "assistant"}))],
            vec![json!({"id": "m", "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]})],
        ),
        Format::OpenAiResponses => (
            vec![json!({"type": "response.created", "response": {"id": "m", "tools": [{"name": OURS}]}})],
            vec![json!({"type": "response.completed", "response": {"id": "m", "output": []}})],
        ),
    };
    // Chat's text has no index, and a call there is numbered only once it has arguments.
    let interleaves = interleaves && format != Format::OpenAiChat;
    if interleaves {
        events.extend(queues.iter_mut().map(|queue| queue.remove(0)));
    }
    while !queues.is_empty() {
        let at = if interleaves { rng.random_range(0..queues.len()) } else { 0 };
        events.push(queues[at].remove(0));
        queues.retain(|queue| !queue.is_empty());
    }
    [events, ending].concat()
}

fn chunk(delta: Value) -> Value {
    json!({"id": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

fn events_of(format: Format, rng: &mut SmallRng, part: &Said, index: usize) -> Vec<Value> {
    let (Said::Text(body) | Said::Call { input: body, .. }) = part;
    let pieces = fragments(rng, body).into_iter();
    match (format, part) {
        (Format::Anthropic, _) => {
            let (block, kind, key) = match part {
                Said::Text(_) => (json!({"type": "text", "text": ""}), "text_delta", "text"),
                Said::Call { id, name, .. } => (
                    json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                    "input_json_delta",
                    "partial_json",
                ),
            };
            let delta =
                |it| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: it}});
            let start = json!({"type": "content_block_start", "index": index, "content_block": block});
            let stop = json!({"type": "content_block_stop", "index": index});
            [start].into_iter().chain(pieces.map(delta)).chain([stop]).collect()
        }
        (Format::OpenAiChat, Said::Text(_)) => pieces.map(|it| chunk(json!({"content": it}))).collect(),
        (Format::OpenAiChat, Said::Call { id, name, .. }) => {
            // Some servers give every call index 0, and some repeat the id or the name.
            let (index, repeated_id) = (pick(rng, &[0, index]), pick(rng, &["", id]));
            let repeated_name = pick(rng, &[None, Some(name)]);
            let call = |id, function| {
                chunk(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
            };
            let names = fragments(rng, name).into_iter().map(|it| call(id.as_str(), json!({"name": it})));
            names
                .chain(pieces.map(|it| call(repeated_id, json!({"name": repeated_name, "arguments": it}))))
                .collect()
        }
        (Format::OpenAiResponses, _) => {
            let (id, index) = (format!("item_{index}"), pick(rng, &[Some(index), Some(index), None]));
            let (item, kind) = match part {
                Said::Text(text) => (
                    json!({"type": "message", "id": id, "content": [{"type": "output_text", "text": text}]}),
                    "output_text",
                ),
                Said::Call { id: call_id, name, input } => (
                    json!({"type": "function_call", "id": id, "call_id": call_id, "name": name, "arguments": input}),
                    "function_call_arguments",
                ),
            };
            let edge = |it| json!({"type": format!("response.output_item.{it}"), "output_index": index, "item": item});
            let delta = |it| json!({"type": format!("response.{kind}.delta"), "output_index": index, "item_id": id, "delta": it});
            [edge("added")].into_iter().chain(pieces.map(delta)).chain([edge("done")]).collect()
        }
    }
}

fn parts_of(format: Format, reply: &Value) -> Vec<Said> {
    let call = |id: &Value, name: &Value, input: String| Said::Call {
        id: id.text().into(),
        name: name.text().into(),
        input,
    };
    let read = |part: &Value| match part["type"].text() {
        "text" => Said::Text(part["text"].text().into()),
        "message" => Said::Text(part["content"][0]["text"].text().into()),
        "tool_use" => call(&part["id"], &part["name"], part["input"].to_string()),
        "function_call" => call(&part["call_id"], &part["name"], part["arguments"].text().into()),
        _ => call(&part["id"], &part["function"]["name"], part["function"]["arguments"].text().into()),
    };
    let message = &reply["choices"][0]["message"];
    let prose = message["content"].as_str().map(|text| Said::Text(text.into()));
    let list = match format {
        Format::Anthropic => &reply["content"],
        Format::OpenAiChat => &message["tool_calls"],
        Format::OpenAiResponses => &reply["output"],
    };
    prose.into_iter().chain(list.items().iter().map(read)).collect()
}

/// A Chat message has one text, before its calls.
fn arranged(format: Format, parts: Vec<Said>, between: &str) -> Vec<Said> {
    if format != Format::OpenAiChat {
        return parts;
    }
    let texts =
        parts.iter().filter_map(|part| if let Said::Text(text) = part { Some(&**text) } else { None });
    let text = Some(texts.collect::<Vec<_>>().join(between)).filter(|text| !text.is_empty()).map(Said::Text);
    text.into_iter().chain(parts.into_iter().filter(|part| matches!(part, Said::Call { .. }))).collect()
}

/// SDKs append each new part to a list, and then index that list with what later events say.
fn assert_gapless(format: Format, events: &[Value]) {
    let mut started = 0;
    for (number, event) in events.iter().enumerate() {
        assert!(event.is_object(), "{event}");
        let parts = match (format, event["type"].text()) {
            (
                Format::Anthropic,
                kind @ ("content_block_start" | "content_block_delta" | "content_block_stop"),
            ) => {
                vec![(&event["index"], kind == "content_block_start")]
            }
            (Format::OpenAiChat, _) => {
                let calls = event["choices"][0]["delta"]["tool_calls"].items();
                calls.iter().map(|call| (&call["index"], call["id"].is_string())).collect()
            }
            (Format::OpenAiResponses, kind) if kind.ends_with("item.added") || kind.ends_with(".delta") => {
                vec![(&event["output_index"], kind.ends_with("item.added"))]
            }
            _ => Vec::new(),
        };
        for (index, starts) in parts {
            let fits =
                index.as_u64().is_some_and(|index| if starts { index == started } else { index < started });
            assert!(fits, "after {started} parts came {event}");
            started += u64::from(starts);
        }
        assert!(format != Format::OpenAiResponses || event["sequence_number"] == number, "{event}");
    }
}

#[test]
fn fuzz_rounds_reach_the_client_as_one_reply_without_the_hosts_calls() {
    each_seed(|format, rng| {
        let (offers, mut splice) = (offers(), super::new(format, &Value::Null));
        let (mut out, mut expected, mut reply) = (Vec::new(), Vec::new(), Value::Null);
        for round in 0..rng.random_range(1..4) {
            let hidden = Hidden { offers: &offers, text: rng.random_bool(0.2) };
            let parts = random_parts(rng, round);
            let upstream = stream(format, rng, &parts);
            if rng.random_bool(0.3) {
                // A broken round is tried again, unless the client has seen some of it.
                let cut = upstream[..rng.random_range(0..upstream.len())].to_vec();
                assert_eq!(feed(&mut *splice, cut, hidden, &mut out), None);
                if splice.has_shown() {
                    return assert_gapless(format, &events(out));
                }
            }
            reply = feed(&mut *splice, upstream, hidden, &mut out).unwrap();
            let parts = arranged(format, parts, "");
            assert_eq!(parts_of(format, &reply), parts);
            expected.extend(parts.into_iter().filter(|part| match part {
                Said::Text(_) => !hidden.text,
                Said::Call { name, .. } => name != OURS,
            }));
        }
        // Without a list of its own, the last event leaves the reader with what was streamed.
        reply.remove("output");
        splice.finish(reply, &mut out);
        let shown = events(out);
        assert_gapless(format, &shown);
        assert!(!json!(shown).to_string().contains(OURS), "{shown:?}");
        let openings = shown.iter().filter(|event| {
            matches!(event["type"].text(), "message_start" | "response.created")
                || event["choices"][0]["delta"]["role"].is_string()
        });
        assert_eq!(openings.count(), 1);
        let nothing = Hidden { offers: &[], text: false };
        let read = feed(&mut *super::new(format, &Value::Null), shown, nothing, &mut Vec::new()).unwrap();
        assert_eq!(parts_of(format, &read), arranged(format, expected, dialect::ROUND_BREAK));
    });
}

/// Replaces or removes one value, at any depth.
fn damage(rng: &mut SmallRng, value: &mut Value) {
    let keys: Vec<_> = fields(value).map(|(key, _)| key.clone()).collect();
    match value {
        Value::Array(items) if !items.is_empty() && rng.random_bool(0.9) => damage(rng, &mut items[0]),
        Value::Object(_) if !keys.is_empty() && rng.random_bool(0.9) => match pick(rng, &keys) {
            key if rng.random_bool(0.2) => _ = value.remove(&key),
            key => damage(rng, &mut value[key]),
        },
        _ => {
            *value =
                pick(rng, json!([null, 0, 1, -1, 1e300, true, "", "é", [], [null], {}, {"index": 0}]).items())
        }
    }
}

#[test]
fn fuzz_a_damaged_stream_fails_or_keeps_its_indexes_gapless() {
    each_seed(|format, rng| {
        let (offers, mut splice) = (offers(), super::new(format, &Value::Null));
        let (hidden, dialect) = (Hidden { offers: &offers, text: false }, dialect::of(format));
        let (mut out, mut last) = (Vec::new(), None);
        for round in 0..2 {
            let parts = random_parts(rng, round);
            let mut upstream = stream(format, rng, &parts);
            for _ in 0..rng.random_range(0..4) {
                let (at, other) = (rng.random_range(0..upstream.len()), rng.random_range(0..upstream.len()));
                match rng.random_range(0..8) {
                    0 => upstream.swap(at, other),
                    1 => upstream.insert(at, upstream[other].clone()),
                    2 if upstream.len() > 1 => _ = upstream.remove(at),
                    _ => damage(rng, &mut upstream[at]),
                }
            }
            last = feed(&mut *splice, upstream, hidden, &mut out);
            last = last.and_then(|mut reply| dialect.accept(&mut reply).ok().map(|()| reply));
            if last.is_none() {
                break;
            }
        }
        if let Some(mut reply) = last {
            dialect.say(&mut reply, "words");
            splice.say(&reply, "words", &mut out);
            splice.finish(reply, &mut out);
        }
        assert_gapless(format, &events(out));
    });
}
