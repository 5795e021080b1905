//! A seeded fuzzer: random rounds in one API, cut into random fragments and then damaged, for a client of any API.
//!
//! `FUZZ_SECONDS` makes it go on past its usual seeds.

use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::json::fields;
use crate::{Profile, Target};

const OURS: &str = "host_tool";
const THEIRS: &str = "client_tool";

#[derive(Clone, Debug, PartialEq)]
enum Said {
    Text(String),
    Call { id: String, name: String, input: String },
}

/// `check` gets the client's API and the upstream's.
fn each_seed(check: fn(Format, Format, &mut Rng)) {
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (end, mut seed) = (Instant::now() + Duration::from_secs(seconds), 0);
    while seed < 1800 || Instant::now() < end {
        let run =
            || check(Format::ALL[seed % 3], Format::ALL[seed / 3 % 3], &mut Rng::with_seed(seed as u64));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
        seed += 1;
    }
    println!("{seed} conversations");
}

fn assembler(client: Format, upstream: Format) -> Assembler {
    let tool = json!({"type": "function", "name": THEIRS, "function": {"name": THEIRS}});
    let tool = if client == Format::Anthropic { json!({"name": THEIRS}) } else { tool };
    let request = Request::new(client, (&json!({"model": "m", "stream": true, "tools": [tool]})).into());
    let target = Target { format: upstream, name: "u", profile: &Profile::default() };
    let (translation, mut assembler) =
        (Translation::new(&request, [].iter(), target).unwrap(), Assembler::new(&request));
    assembler.adapt(&translation, &request, [].iter(), [OURS].into_iter(), &request.tool_choice());
    assembler
}

/// None if the round failed.
fn feed(assembler: &mut Assembler, events: Vec<Value>, holds_text: bool) -> Option<Reply> {
    let is_hosts = &|call: &CallName| call.name != THEIRS;
    assembler.begin_round(holds_text);
    let mut pushed = events.into_iter().map(|event| assembler.push(event, is_hosts).transpose());
    let reply =
        pushed.find_map(|outcome| outcome).unwrap_or_else(|| assembler.end_stream(false, is_hosts)).ok()?;
    assembler.end_round(&[], holds_text);
    Some(reply)
}

fn events(assembler: &mut Assembler) -> Vec<Value> {
    let signals = assembler.take_signals().into_iter();
    signals.filter_map(|it| if let Signal::Event(event) = it { Some(event) } else { None }).collect()
}

fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

fn random_parts(rng: &mut Rng, round: usize) -> Vec<Said> {
    let part = |at| {
        let words: String = (0..rng.usize(1..4)).map(|_| pick(rng, &["a", " ", "語", "\"", "}"])).collect();
        match pick(rng, &["", OURS, THEIRS]) {
            "" => Said::Text(words),
            name => Said::Call {
                id: format!("{name}_{round}_{at}_as_if_random"),
                name: name.into(),
                input: json!({"q": words}).to_string(),
            },
        }
    };
    let mut parts: Vec<_> = (0..4).map(part).collect();
    parts.truncate(rng.usize(..5));
    parts
}

fn fragments<'a>(rng: &mut Rng, mut text: &'a str) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(rng.usize(..12)));
        pieces.push(piece);
    }
    pieces
}

/// One round as an upstream streams it. Parts start in order, and their fragments may interleave.
fn stream(format: Format, rng: &mut Rng, parts: &[Said]) -> Vec<Value> {
    let (first, interleaves) = (rng.usize(..3), rng.f64() < 0.3);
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
        let at = if interleaves { rng.usize(..queues.len()) } else { 0 };
        events.push(queues[at].remove(0));
        queues.retain(|queue| !queue.is_empty());
    }
    [events, ending].concat()
}

fn chunk(delta: Value) -> Value {
    json!({"id": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

fn events_of(format: Format, rng: &mut Rng, part: &Said, index: usize) -> Vec<Value> {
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

/// Replaces or removes one value, at any depth.
fn damage(rng: &mut Rng, value: &mut Value) {
    let keys: Vec<_> = fields(value).map(|(key, _)| key.clone()).collect();
    match value {
        Value::Array(items) if !items.is_empty() && rng.f64() < 0.9 => damage(rng, &mut items[0]),
        Value::Object(_) if !keys.is_empty() && rng.f64() < 0.9 => match pick(rng, &keys) {
            key if rng.f64() < 0.2 => _ = value.remove(&key),
            key => damage(rng, &mut value[key]),
        },
        _ => {
            *value =
                pick(rng, json!([null, 0, 1, -1, 1e300, true, "", "é", [], [null], {}, {"index": 0}]).items())
        }
    }
}

/// All the text of some parts, and their calls. Only Messages and Responses keep the order between the two.
fn summary(parts: Vec<Said>) -> (String, Vec<Said>) {
    let texts =
        parts.iter().filter_map(|part| if let Said::Text(text) = part { Some(&**text) } else { None });
    (texts.collect(), parts.iter().filter(|part| matches!(part, Said::Call { .. })).cloned().collect())
}

fn summary_of(reply: &Reply) -> (String, Vec<Said>) {
    let said = |piece: Piece| match piece.kind {
        PieceKind::Call(CallName { id, name, .. }) => Said::Call { id, name, input: piece.text },
        _ => Said::Text(piece.text),
    };
    summary(reply.pieces().into_iter().map(said).collect())
}

#[test]
fn fuzz_rounds_reach_the_client_as_one_reply_without_the_hosts_calls() {
    each_seed(|client, upstream, rng| {
        let (mut ours, mut texts, mut calls, mut last) =
            (assembler(client, upstream), Vec::new(), Vec::new(), None);
        for round in 0..rng.usize(1..4) {
            let (parts, hides_text) = (random_parts(rng, round), rng.f64() < 0.2);
            let sent = stream(upstream, rng, &parts);
            if rng.f64() < 0.3 {
                // A broken round is tried again, unless the client has seen some of it.
                let cut =
                    sent[..rng.usize(..sent.len() - usize::from(upstream == Format::Anthropic))].to_vec();
                assert!(feed(&mut ours, cut, hides_text).is_none());
                if ours.has_shown() {
                    return assert_gapless(client, &events(&mut ours));
                }
            }
            let (reply, (text, said_calls)) = (feed(&mut ours, sent, hides_text).unwrap(), summary(parts));
            assert_eq!(summary_of(&reply), (text.clone(), said_calls.clone()));
            texts.extend(Some(text).filter(|text| !hides_text && !text.is_empty()));
            calls.extend(
                said_calls.into_iter().filter(|it| matches!(it, Said::Call { name, .. } if name == THEIRS)),
            );
            last = Some(reply);
        }
        let whole = ours.compose(last.unwrap(), Usage::default(), &[]);
        assert_eq!(summary_of(&whole), (texts.join("\n\n"), calls));
        // Without a list of its own, the last event leaves a reader with what was streamed.
        let mut ending = whole.json().clone();
        ending.remove("output");
        ours.finish(Reply::new(client, ending));
        let shown = events(&mut ours);
        assert_gapless(client, &shown);
        assert!(!json!(shown).to_string().contains(OURS), "{shown:?}");
        let openings = shown.iter().filter(|event| {
            matches!(event["type"].text(), "message_start" | "response.created")
                || event["choices"][0]["delta"]["role"].is_string()
        });
        assert_eq!(openings.count(), 1);
        assert_eq!(
            summary_of(&feed(&mut assembler(client, client), shown, false).unwrap()),
            summary_of(&whole)
        );
    });
}

#[test]
fn fuzz_a_damaged_stream_fails_or_keeps_its_indexes_gapless() {
    each_seed(|client, upstream, rng| {
        let (mut ours, mut last) = (assembler(client, upstream), None);
        for round in 0..2 {
            let parts = random_parts(rng, round);
            let mut sent = stream(upstream, rng, &parts);
            for _ in 0..rng.usize(..4) {
                let (at, other) = (rng.usize(..sent.len()), rng.usize(..sent.len()));
                match rng.u8(..8) {
                    0 => sent.swap(at, other),
                    1 => sent.insert(at, sent[other].clone()),
                    2 if sent.len() > 1 => _ = sent.remove(at),
                    _ => damage(rng, &mut sent[at]),
                }
            }
            last = feed(&mut ours, sent, false);
            if last.is_none() {
                break;
            }
        }
        if let Some(last) = last {
            ours.say("words");
            let whole = ours.compose(last, Usage::default(), &[]);
            ours.finish(whole);
        }
        assert_gapless(client, &events(&mut ours));
    });
}

#[test]
fn an_event_that_is_no_object_is_not_sent_on() {
    for format in Format::ALL {
        let mut ours = assembler(format, format);
        assert!(feed(&mut ours, vec![json!("ping")], false).is_none() && events(&mut ours).is_empty());
    }
}

#[test]
fn a_call_that_lost_the_index_of_a_fragment_does_not_run_without_it() {
    let upstream = vec![
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": OURS}}),
        json!({"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": "{}"}}),
        json!({"type": "message_stop"}),
    ];
    assert!(feed(&mut assembler(Format::Anthropic, Format::Anthropic), upstream, false).is_none());
}
