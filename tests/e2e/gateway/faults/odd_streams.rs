//! However a server streams a reply, the client and the next round get what the whole reply would have given them.

use serde_json::{Value, json};

use super::script::*;

/// Changes a well-formed stream into what some server sends.
type Oddity = fn(&mut Vec<Value>);

fn is(event: &Value, suffix: &str) -> bool {
    event["type"].as_str().is_some_and(|kind| kind.ends_with(suffix))
}

fn remove(events: &mut [Value], keys: &[&str]) {
    events.iter_mut().for_each(|event| *event = without(event, keys));
}

fn each(events: &mut [Value], pointer: &str, change: impl FnMut(&mut Value)) {
    events.iter_mut().filter_map(|event| event.pointer_mut(pointer)).for_each(change);
}

const DELTA: &str = "/choices/0/delta";
const FRAGMENT: &str = "/choices/0/delta/tool_calls/0";

/// Gives each later fragment of a Chat call what `copy` takes from the call's first.
fn repeat(events: &mut [Value], copy: fn(&Value, &mut Value)) {
    let mut first = Value::Null;
    each(events, FRAGMENT, |it| if it["id"].is_string() { first = it.clone() } else { copy(&first, it) });
}

/// Alternates the events of the last two calls, which have `count` each, and are followed by `after` more.
fn interleave(events: &mut [Value], count: usize, after: usize) {
    let start = events.len() - after - 2 * count;
    let calls = events[start..].to_vec();
    (0..2 * count).for_each(|at| events[start + at] = calls[at / 2 + at % 2 * count].clone());
}

const CHAT: &[(&str, Oddity)] = &[
    ("nothing odd", |_| {}),
    ("no call ids", |events| each(events, FRAGMENT, |it| *it = without(it, &["id"]))),
    ("no indexes", |events| remove(events, &["index"])),
    ("neither ids nor indexes", |events| {
        each(events, FRAGMENT, |it| *it = without(it, &["id", "index", "type"]))
    }),
    ("one index for all calls", |events| each(events, FRAGMENT, |it| it["index"] = 0.into())),
    ("one index and no ids", |events| {
        each(events, FRAGMENT, |it| *it = with(without(it, &["id"]), &json!({"index": 0})))
    }),
    ("indexes from 3", |events| {
        each(events, FRAGMENT, |it| it["index"] = (it["index"].as_u64().unwrap() + 3).into())
    }),
    ("the id in every fragment", |events| repeat(events, |first, it| it["id"] = first["id"].clone())),
    ("the id, type and name in every fragment", |events| {
        repeat(events, |first, it| {
            (it["id"], it["type"]) = (first["id"].clone(), first["type"].clone());
            it["function"]["name"] = first["function"]["name"].clone();
        });
    }),
    ("an empty id, type and name in later fragments", |events| {
        repeat(events, |_, it| {
            (it["id"], it["type"], it["function"]["name"]) = ("".into(), "".into(), "".into())
        });
    }),
    ("the name after the first arguments", |events| {
        let mut name = Value::Null;
        each(events, FRAGMENT, |it| std::mem::swap(&mut name, &mut it["function"]["name"]));
    }),
    ("interleaved calls", |events| interleave(events, 3, 3)),
    ("the role in every delta", |events| each(events, DELTA, |it| it["role"] = "assistant".into())),
    ("no role", |events| remove(events, &["role"])),
    ("null fields", |events| {
        let nulls = json!({"role": null, "content": null, "reasoning_content": null, "tool_calls": null, "refusal": null});
        each(events, DELTA, |it| *it = with(nulls.clone(), it));
    }),
    ("empty fields", |events| {
        each(events, DELTA, |it| {
            *it = with(json!({"content": "", "reasoning_content": "", "tool_calls": []}), it)
        });
        each(events, "/choices/0/finish_reason", |it| *it = it.as_str().unwrap_or_default().into());
    }),
    ("a first chunk with no id and no choices", |events| {
        events.insert(0, json!({"id": "", "object": "", "created": 0, "model": "", "choices": [], "prompt_filter_results": []}));
    }),
    ("a new id for each chunk", |events| {
        each(events, "/id", |it| *it = format!("chunk_{}", fastrand::u64(..)).into())
    }),
    ("usage with the finish", |events| {
        let at = events.len() - 2;
        events[at - 1]["usage"] = events.remove(at)["usage"].take();
    }),
    ("running usage in every chunk", |events| {
        let at = events.len() - 2;
        let early = with(events[at]["usage"].clone(), &json!({"completion_tokens": 1}));
        events[..at].iter_mut().for_each(|event| event["usage"] = early.clone());
    }),
    ("the finish again with the usage", |events| {
        let at = events.len() - 2;
        events[at]["choices"] = events[at - 1]["choices"].clone();
    }),
    ("calls that finish with stop", |events| {
        each(events, "/choices/0/finish_reason", |it| *it = it.as_str().map(|_| "stop").into());
    }),
    ("no [DONE] after the finish", |events| _ = events.pop()),
];

const MESSAGES: &[(&str, Oddity)] = &[
    ("nothing odd", |_| {}),
    ("no block is stopped", |events| events.retain(|event| !is(event, "block_stop"))),
    ("no indexes", |events| remove(events, &["index"])),
    ("one index for all blocks", |events| each(events, "/index", |it| *it = 0.into())),
    ("indexes with gaps", |events| each(events, "/index", |it| *it = (it.as_u64().unwrap() * 2 + 1).into())),
    ("no call ids", |events| each(events, "/content_block", |it| *it = without(it, &["id"]))),
    ("interleaved calls", |events| interleave(events, 4, 2)),
    ("each block whole in its start", |events| {
        while let Some(at) = events.iter().position(|event| is(event, "block_delta")) {
            let delta = events.remove(at)["delta"].take();
            let (key, more) = delta.as_object().unwrap().iter().next_back().unwrap();
            let field =
                &mut events[at - 1]["content_block"][if key == "partial_json" { "input" } else { key }];
            let text = format!("{}{}", field.as_str().unwrap_or_default(), more.as_str().unwrap());
            *field = serde_json::from_str(&text).unwrap_or(text.into());
        }
    }),
    ("empty deltas and pings", |events| {
        let padded = |event: &Value| {
            let mut empty = if is(event, "block_delta") { event.clone() } else { json!({"type": "ping"}) };
            if let Some(Value::Object(delta)) = empty.get_mut("delta").filter(|_| is(event, "block_delta")) {
                *delta.values_mut().next_back().unwrap() = "".into();
            }
            [empty, event.clone()]
        };
        *events = events.iter().flat_map(padded).collect();
    }),
    ("all usage at the end", |events| {
        let (at, none) = (events.len() - 2, json!({"input_tokens": 0, "output_tokens": 0}));
        events[at]["usage"] =
            with(std::mem::replace(&mut events[0]["message"]["usage"], none), &events[at]["usage"]);
    }),
    ("null counts at the end", |events| each(events, "/usage", |it| it["input_tokens"] = Value::Null)),
    ("the same start twice", |events| events.insert(0, events[0].clone())),
    ("no message_stop after the stop reason", |events| _ = events.pop()),
    ("[DONE] at the end", |events| events.push("[DONE]".into())),
];

const RESPONSES: &[(&str, Oddity)] = &[
    ("nothing odd", |_| {}),
    ("no indexes or numbers", |events| {
        remove(events, &["output_index", "content_index", "summary_index", "sequence_number"])
    }),
    ("no item_id", |events| remove(events, &["item_id"])),
    ("neither item_id nor indexes", |events| remove(events, &["item_id", "output_index"])),
    ("one index for all items", |events| each(events, "/output_index", |it| *it = 0.into())),
    ("indexes from 3", |events| each(events, "/output_index", |it| *it = (it.as_u64().unwrap() + 3).into())),
    ("only items are done", |events| events.retain(|event| !is(event, ".done") || is(event, "item.done"))),
    ("no part is added", |events| events.retain(|event| !is(event, "part.added"))),
    ("no deltas", |events| events.retain(|event| !is(event, ".delta"))),
    ("only done items", |events| {
        events.retain(|event| event["response"].is_object() || is(event, "item.done"))
    }),
    ("no output in the final event", |events| each(events, "/response/output", |it| *it = json!([]))),
    ("only the final event", |events| _ = events.drain(..events.len() - 1)),
    ("no response.created", |events| _ = events.remove(0)),
    ("[DONE] at the end", |events| events.push("[DONE]".into())),
];

/// Streams of Responses in which an item starts before the last one is done.
const OVERLAPPING: &[(&str, Oddity)] = &[
    ("interleaved calls", |events| interleave(events, 5, 1)),
    ("nothing is done", |events| events.retain(|event| !is(event, ".done"))),
];

/// Plays a round of the host's calls and one of the client's. Gives all that must not depend on how they were sent.
fn observe(mut session: Session, turns: &[Turn; 2], send: impl Fn(&Turn) -> Reply) -> Value {
    let asked = session.play(send(&turns[0])).play(send(&turns[1])).ask();
    session.answer(&asked);
    let sent = session.last_sent();
    let mut history = without(&sent.history()[1..].into(), &[]).to_string();
    for (at, id) in sent.call_ids().iter().enumerate() {
        history = history.replace(&format!("\"{id}\""), &format!("\"call {at}\""));
    }
    // The fence around each result has a random mark.
    let history = without(&serde_json::from_str(&history).unwrap(), &["output"]);
    let replies = list(&history).iter().filter(|entry| entry["role"] != "user" && entry["role"] != "tool");
    json!({
        "shown": asked.outline(), "ending": asked.ending(), "usage": without(&asked.body["usage"], &[]),
        "returned": Vec::from_iter(replies), "outline": sent.outline()[1..],
    })
}

fn turns() -> [Turn; 2] {
    [
        turn([think("Let me see.", "seal-1"), text("Looking é."), echo("one"), echo("two")]),
        turn([think("I see.", "seal-2"), text("Asking."), ask("a"), ask("b")]),
    ]
}

/// Compares each way of streaming with whole replies, for each pair that `applies` to.
fn assert_as_if_whole(applies: impl Fn(Api, Api) -> bool, ways: &[(&str, impl Fn(&Turn) -> Reply + Sync)]) {
    Host::new().streamed_pairs(applies, |session| {
        let (turns, mut whole) = (turns(), session.another());
        whole.set(json!({"stream": false, "stream_options": null}));
        let expected = observe(whole, &turns, |turn| turn.clone().into());
        assert_eq!(expected["outline"].as_array().unwrap().len(), 12, "{expected}");
        let cases =
            ways.iter().map(|(name, send)| (format!("{:?} on {:?}, {name}", session.from, session.to), send));
        each_case(cases, |send| {
            let mut session = session.another();
            // The cases share their call ids, by which the journal would otherwise find each other's replies.
            session.header("toolcell-user", &format!("user {}", session.number));
            let observed = observe(session, &turns, send);
            for (key, expected) in expected.as_object().unwrap() {
                assert!(observed[key] == *expected, "{key}:\n{}\nwhole:\n{expected}", observed[key]);
            }
        });
    });
}

fn assert_oddities_change_nothing(clients: &[Api], to: Api, oddities: &[(&str, Oddity)]) {
    let way = |&(name, change): &(_, Oddity)| {
        (name, move |turn: &Turn| {
            let mut events = turn.events(to);
            change(&mut events);
            Reply::Events(events)
        })
    };
    assert_as_if_whole(
        |from, api| clients.contains(&from) && api == to,
        &Vec::from_iter(oddities.iter().map(way)),
    );
}

#[test]
fn an_odd_chat_stream_adds_up_to_the_whole_reply() {
    assert_oddities_change_nothing(&Api::ALL, Chat, CHAT);
}

#[test]
fn an_odd_messages_stream_adds_up_to_the_whole_reply() {
    assert_oddities_change_nothing(&Api::ALL, Messages, MESSAGES);
}

#[test]
fn an_odd_responses_stream_adds_up_to_the_whole_reply() {
    assert_oddities_change_nothing(&Api::ALL, Responses, RESPONSES);
    assert_oddities_change_nothing(&[Messages, Chat], Responses, OVERLAPPING);
}

/// Holding an item back would stop the streaming of a server that finishes none before the end.
#[test]
fn overlapping_items_reach_a_client_of_responses_as_they_came_and_each_is_done_in_the_end() {
    Host::new().streamed_pairs(
        |from, to| from == Responses && to == Responses,
        |session| {
            for (name, change) in OVERLAPPING {
                let (mut session, turns) = (session.another(), turns());
                for turn in &turns {
                    let mut events = turn.events(Responses);
                    change(&mut events);
                    session.play(Reply::Events(events));
                }
                let events: Vec<_> = session.write_question().watch().collect();
                let output = list(&events.last().unwrap()["response"]["output"]);
                assert_eq!(
                    (output.len(), &output[4..]),
                    (6, &list(&turns[1].whole(Responses)["output"])[2..]),
                    "{name}"
                );
                for (index, item) in output.iter().enumerate() {
                    let own: Vec<_> = events.iter().filter(|event| event["output_index"] == index).collect();
                    assert!(
                        is(own[0], "item.added") && is(own[own.len() - 1], "item.done"),
                        "{name}: {own:?}"
                    );
                    assert_eq!(own[own.len() - 1]["item"], *item, "{name}");
                    let deltas = String::from_iter(own.iter().filter_map(|event| event["delta"].as_str()));
                    let whole =
                        [&item["arguments"], &item["content"][0]["text"], &item["summary"][0]["text"]];
                    assert_eq!(whole.into_iter().find_map(Value::as_str), Some(deltas.as_str()), "{name}");
                }
                assert_eq!(
                    session.last_sent().history()[1..5],
                    *list(&turns[0].whole(Responses)["output"]),
                    "{name}"
                );
            }
        },
    );
}

#[test]
fn a_whole_reply_to_a_streamed_request_is_streamed_by_the_host() {
    for to in Api::ALL {
        assert_as_if_whole(
            |_, api| api == to,
            &[("whole JSON", |turn: &Turn| Reply::Whole(200, turn.whole(to)))],
        );
    }
}

/// The events of a reply with one part, up to its first delta.
fn beginning(api: Api, part: Part) -> Vec<Value> {
    let mut events = turn([part]).events(api);
    let is_delta = |event: &Value| {
        let delta = &event["choices"][0]["delta"];
        is(event, "delta")
            || delta["content"].is_string()
            || delta["tool_calls"][0]["id"].is_null() && delta["tool_calls"].is_array()
    };
    events.truncate(events.iter().position(is_delta).unwrap() + 1);
    events
}

#[test]
fn a_restart_is_followed_if_nothing_of_the_round_was_shown() {
    for to in Api::ALL {
        let after = |abandoned: Vec<Value>| {
            move |turn: &Turn| Reply::Events([abandoned.clone(), turn.events(to)].concat())
        };
        let start = turn([]).events(to)[..1].to_vec();
        assert_as_if_whole(
            |_, api| api == to,
            &[
                ("after the start", after(start)),
                ("inside a hidden call", after(beginning(to, echo("abandoned")))),
            ],
        );
    }
}

#[test]
fn a_restart_after_text_was_shown_is_an_error() {
    Host::new().streamed_pairs(any_pair, |mut session| {
        let events = [
            beginning(session.to, text("It is noon.")),
            turn([text("Midnight."), echo("one")]).events(session.to),
        ];
        let answer = session.play(Reply::Events(events.concat())).write_question().send();
        assert!(answer.body["error"].is_object(), "{}", answer.body);
        assert_lacks(&json!(answer.events).to_string(), &["Midn"]);
        assert_eq!(session.sent().len(), 1);
    });
}

#[test]
fn a_stream_that_just_stops_is_an_error_and_none_of_its_calls_runs() {
    Host::with("retries = 0", "").streamed_pairs(any_pair, |session| {
        let mut whole_call = turn([text("Looking."), echo("one")]).events(session.to);
        whole_call.truncate(whole_call.len() - pick(session.to, [2, 3, 1]));
        for events in [
            Vec::new(),
            beginning(session.to, text("It is noon.")),
            beginning(session.to, ask("a")),
            whole_call,
        ] {
            let mut session = session.another();
            let answer = session.play(Reply::Events(events)).write_question().send();
            assert!(answer.body["error"].is_object(), "{}", answer.body);
            assert_eq!(session.sent().len(), 1);
        }
    });
}

#[test]
fn text_after_a_call_starts_only_once_the_calls_block_is_closed() {
    Host::new().pairs(any_pair, |mut session| {
        // The client's assembler refuses a stream with two open blocks.
        let asked = session.play(turn([text("Before."), ask("a"), text("After."), ask("b")])).ask();
        assert_eq!(asked.said(), "Before.After.");
        assert_eq!(asked.all("call"), [r#"ask {"text":"a"}"#, r#"ask {"text":"b"}"#]);
        assert_has(session.answer(&asked).header("toolcell-history"), &["restored=1, missing=0"]);
        assert_eq!(session.last_sent().said(), "Before.After.");
    });
}

#[test]
fn text_in_the_middle_of_a_calls_arguments_spoils_neither() {
    Host::new().streamed_pairs(
        |_, to| to == Chat,
        |mut session| {
            let mut events = turn([ask("a"), text("Meanwhile.")]).events(Chat);
            events.swap(3, 4);
            let asked = session.play(Reply::Events(events)).ask();
            assert_eq!(
                (asked.said(), asked.all("call")),
                ("Meanwhile.".into(), vec![r#"ask {"text":"a"}"#.into()])
            );
        },
    );
}
