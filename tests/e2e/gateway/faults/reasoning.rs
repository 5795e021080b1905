//! Reasoning is asked for, shown, and given back only to the upstream that did it.

use serde_json::{Value, json};

use super::script::*;

fn effort(api: Api, level: &str) -> Value {
    match api {
        Messages => json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}),
        Chat => json!({"reasoning_effort": level}),
        Responses => json!({"reasoning": {"effort": level}}),
    }
}

fn effort_in(sent: &Sent) -> &Value {
    let body = &sent.body;
    pick(
        sent.api,
        [&body["output_config"]["effort"], &body["reasoning_effort"], &body["reasoning"]["effort"]],
    )
}

fn is_thinking(sent: &Sent) -> bool {
    sent.body["thinking"]["type"].as_str().is_some_and(|kind| kind != "disabled")
}

#[test]
fn effort_is_carried_as_an_open_string() {
    Host::new().pairs(translated, |session| {
        for level in ["low", "high", "a_new_level"] {
            let sent = session.sent_for(effort(session.from, level));
            assert_eq!(effort_in(&sent), level);
            assert_eq!(sent.body["thinking"]["type"] == "adaptive", session.to == Messages);
        }
        let unasked = session.sent_for(json!({}));
        assert!(effort_in(&unasked).is_null() && !is_thinking(&unasked), "{}", unasked.raw);
        if session.to == Messages {
            assert_eq!(effort_in(&session.sent_for(effort(session.from, "minimal"))), "low");
            let none = session.sent_for(effort(session.from, "none"));
            assert!(effort_in(&none).is_null() && !is_thinking(&none), "{}", none.raw);
        }
        if session.from == Messages {
            let level = |budget| {
                effort_in(&session.sent_for(
                    json!({"thinking": {"type": "enabled", "budget_tokens": budget}, "max_tokens": 64_000}),
                ))
                .clone()
            };
            assert_eq!([level(1024), level(32_000)], ["low", "high"]);
        }
    });
}

#[test]
fn an_upstream_with_thinking_off_is_never_asked_to_reason() {
    Host::with("thinking = 'off'", "").pairs(translated, |session| {
        let sent = session.sent_for(effort(session.from, "high"));
        assert!(effort_in(&sent).is_null() && !is_thinking(&sent), "{}", sent.raw);
    });
}

#[test]
fn a_thinking_budget_is_at_least_1024_and_below_the_limit_or_is_not_sent() {
    Host::with("thinking = 'budget'", "").pairs(toward(Messages), |session| {
        let field = pick(session.from, ["", "max_completion_tokens", "max_output_tokens"]);
        for (limit, level) in
            [(1, "low"), (512, "high"), (1024, "low"), (2000, "minimal"), (2000, "high"), (32_000, "high")]
        {
            let sent = session.sent_for(with(effort(session.from, level), &json!({field: limit})));
            assert_eq!(
                (is_thinking(&sent), &sent.body["max_tokens"]),
                (limit > 1024, &json!(limit)),
                "{}",
                sent.raw
            );
            let budget = sent.body["thinking"]["budget_tokens"].as_u64();
            assert!(
                limit <= 1024 || budget.is_some_and(|budget| (1024..limit).contains(&budget)),
                "{}",
                sent.raw
            );
        }
    });
}

#[test]
fn budgeted_thinking_is_turned_off_for_a_tool_turn_that_lacks_its_thinking() {
    Host::with("thinking = 'budget'", "").pairs(toward(Messages), |mut session| {
        session.set(effort(session.from, "high"));
        for (first, has_thinking) in [(Messages, true), (session.from, false)] {
            let mut session = session.another();
            let asked = session.switch_to(first).play(turn([think("Hm.", "seal"), ask("a")])).ask();
            session.switch_to(Messages).answer(&asked);
            assert_eq!(is_thinking(&session.last_sent()), has_thinking);
            session.ask();
            assert!(is_thinking(&session.last_sent()), "a new question may be thought about again");
        }
    });
}

#[test]
fn reasoning_is_shown_apart_from_the_text_in_a_reply_that_starts_once() {
    Host::new().pairs(any_pair, |mut session| {
        session.play(turn([think("Let me see.", "seal-1"), echo("one")]));
        let answer = session.play(turn([think("I see.", "seal-2"), text("Yes.")])).ask();
        assert_eq!(
            (answer.all("thinking").concat().replace('\n', ""), answer.said()),
            ("Let me see.I see.".into(), "Yes.".into())
        );
        let mut open = &Value::Null;
        for event in answer.events.iter().filter(|_| session.from == Messages) {
            open = event["content_block"].get("type").unwrap_or(open);
            if let Some(kind) = event["delta"]["type"].as_str() {
                assert_eq!(open, if kind == "text_delta" { "text" } else { "thinking" }, "{event}");
            }
        }
        let is_start = |event: &&Value| {
            event["type"] == "message_start"
                || event["type"] == "response.created"
                || event["choices"][0]["delta"]["role"].is_string()
        };
        assert_eq!(answer.events.iter().filter(is_start).count(), usize::from(session.client.streams()));
    });
}

#[test]
fn a_second_stretch_of_reasoning_gets_a_block_of_its_own() {
    Host::new().pairs(
        |from, _| from != Chat,
        |mut session| {
            let answer = session
                .play(turn([think("One.", "seal-1"), text("Two."), think("Three.", "seal-2"), text("Four.")]))
                .ask();
            if session.to == Chat && !session.client.streams() {
                assert_eq!(answer.outline(), ["thinking: One.Three.", "assistant: Two.Four."]);
            } else {
                assert_eq!(
                    answer.outline(),
                    ["thinking: One.", "assistant: Two.", "thinking: Three.", "assistant: Four."]
                );
            }
        },
    );
}

#[test]
fn either_name_for_chats_reasoning_becomes_thinking_once() {
    Host::new().pairs(toward(Chat), |session| {
        for keys in [&["reasoning_content"][..], &["reasoning"], &["reasoning", "reasoning_content"]] {
            let (reply, fields) =
                (turn([text("Yes.")]), |text: &str| Value::from_iter(keys.iter().map(|key| (*key, text))));
            let mut whole = reply.whole(Chat);
            whole["choices"][0]["message"] =
                with(fields("Let me see."), &json!({"role": "assistant", "content": "Yes."}));
            let deltas = vec![
                with(fields("Let me"), &json!({"role": "assistant", "content": ""})),
                fields(" see."),
                json!({"content": "Yes."}),
            ];
            let answer = session.another().play(Reply::Either(whole, reply.chunks(deltas))).ask();
            assert_eq!(answer.outline(), ["thinking: Let me see.", "assistant: Yes."], "{keys:?}");
        }
    });
}

#[test]
fn thinking_goes_back_to_its_issuer_unchanged_and_in_its_order() {
    Host::new().pairs(
        |_, to| to != Chat,
        |mut session| {
            let hidden = match session.to {
                Messages => Part::Exact(json!({"type": "redacted_thinking", "data": "seal-3"})),
                _ => think("", "seal-3"),
            };
            let reply = turn([
                think("One.", "seal-1"),
                text("Two."),
                think("", "seal-2"),
                ask("a"),
                hidden,
                ask("b"),
            ]);
            let asked = session.play(reply.clone()).ask();
            if session.from != session.to {
                assert!(asked.seals().iter().all(|seal| seal.starts_with("toolcell1.")), "{}", asked.body);
                assert_eq!(asked.seals().is_empty(), session.from == Chat);
            }
            // Most clients of Chat do not return reasoning.
            session.client.history[1].as_object_mut().unwrap().remove("reasoning_content");
            session.answer(&asked);
            let (sent, whole) = (session.last_sent(), reply.whole(session.to));
            match session.to {
                Messages => {
                    assert_eq!(without(&sent.history()[1]["content"], &["cache_control"]), whole["content"])
                }
                _ => assert_eq!(sent.history()[1..7], *list(&whole["output"])),
            }
        },
    );
}

#[test]
fn after_a_change_of_model_reasoning_reaches_only_its_issuer() {
    Host::new().pairs(any_pair, |session| {
        let issuer = session.to;
        for other in Api::ALL.into_iter().filter(|api| *api != issuer) {
            let mut session = session.another();
            session.play(turn([think("Private one.", "seal-1"), echo("ours")]));
            let asked =
                session.play(turn([think("Private two.", "seal-2"), text("Asking."), ask("a")])).ask();
            session
                .switch_to(other)
                .play(turn([think("Foreign.", "foreign-seal"), text("Fine.")]))
                .answer(&asked);
            let sent = session.last_sent();
            assert_lacks(&sent.raw, &["seal-", "Private"]);
            assert_eq!(sent.all("result"), ["ours", "theirs"], "{other:?}");
            session.switch_to(issuer).ask();
            let sent = session.last_sent();
            assert_lacks(&sent.raw, &["foreign-seal", "Foreign"]);
            assert_eq!(sent.all("thinking"), ["Private one.", "Private two."], "after {other:?}");
        }
    });
}

#[test]
fn another_upstream_of_the_same_api_is_not_the_issuer() {
    let second = |(name, api)| {
        format!("[upstreams.{name}]\napis = ['{api}']\nbase_url = '${{UPSTREAM}}'\nmodels = ['{name}-*']\n")
    };
    let config = [("second", "anthropic"), ("third", "openai-responses")].map(second).concat();
    Host::with("", &config).pairs(
        |from, to| from != to && to != Chat,
        |mut session| {
            let asked = session.play(turn([think("Private.", "seal-1"), ask("a")])).ask();
            let model = format!("{}-{}", pick(session.to, ["second", "", "third"]), session.number);
            session.set(json!({"model": model})).answer(&asked);
            assert_lacks(&session.last_sent().raw, &["seal-1"]);
        },
    );
}

/// A reply that the host never gave, with `seal` on its reasoning.
fn write_unknown_reply(session: &mut Session, seal: &str) {
    session.write_question();
    if session.from == Messages {
        let thinking = json!({"type": "thinking", "thinking": "Private.", "signature": seal});
        session.push(json!({"role": "assistant", "content": [thinking, {"type": "redacted_thinking", "data": seal}, text_part(Messages, "Hello.")]}));
    } else {
        session.push(json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Private."}], "encrypted_content": seal}));
        session.push(json!({"role": "assistant", "content": "Hello."}));
    }
}

#[test]
fn a_made_up_or_damaged_envelope_and_a_foreign_signature_are_dropped() {
    Host::new().pairs(
        |from, _| from != Chat,
        |session| {
            let mut issuing = session.another();
            issuing.switch_to(if session.from == Messages { Responses } else { Messages });
            let real = issuing.play(turn([think("Hm.", "seal-1"), text("Yes.")])).ask().seals().remove(0);
            let mut seals = vec!["toolcell1.", "toolcell1.!!é", "toolcell1.e30", &real[..real.len() - 3]];
            seals.extend((session.from != session.to).then_some("seal-of-a-vendor"));
            seals.extend((session.to != issuing.to).then_some(real.as_str()));
            // With the host's tools, an unknown reply loses all its thinking anyway.
            for (seal, tools) in seals.into_iter().flat_map(|seal| [(seal, "*"), (seal, "none")]) {
                let mut session = session.another();
                session.header("toolcell-tools", tools);
                write_unknown_reply(&mut session, seal);
                session.ask();
                let sent = session.last_sent();
                assert_lacks(&sent.raw, &["seal-", "Private."]);
                assert_eq!(sent.said(), "Hello.", "{seal}");
            }
        },
    );
}

#[test]
fn a_conversation_goes_on_without_envelopes_once_its_record_is_lost() {
    Host::with("", "[gateway]\njournal_keep = '1ms'").pairs(translated, |mut session| {
        let asked = session.play(turn([think("Private.", "seal-1"), text("Asking."), ask("a")])).ask();
        std::thread::sleep(std::time::Duration::from_millis(5));
        for to in Api::ALL {
            let mut later = session.clone();
            assert_has(later.switch_to(to).answer(&asked).header("toolcell-history"), &["missing=1"]);
            let sent = later.last_sent();
            assert_eq!((sent.said(), sent.all("result")), ("Asking.".into(), vec!["theirs".into()]));
            if to != session.to {
                assert_lacks(&sent.raw, &["seal-1"]);
            }
        }
    });
}

fn signature_in(call: &Value) -> &Value {
    &call["extra_content"]["google"]["thought_signature"]
}

#[test]
fn geminis_signature_comes_back_on_the_call_that_had_it() {
    Host::with("chat_dialect = 'gemini'", "").pairs(
        |_, to| to == Chat,
        |mut session| {
            let signed = |call: Part, seal| {
                call.with(json!({"extra_content": {"google": {"thought_signature": seal}}}))
            };
            let asked = session
                .play(turn([signed(echo("one"), "seal-1")]))
                .play(turn([signed(ask("a"), "seal-2"), ask("b")]))
                .ask();
            assert_lacks(&asked.call_ids().concat(), &["seal"]);
            session.client.history =
                session.client.history.iter().map(|entry| without(entry, &["extra_content"])).collect();
            session.answer(&asked);
            let sent = session.last_sent();
            let calls = sent.history().iter().flat_map(|entry| list(&entry["tool_calls"]));
            assert_eq!(Value::from_iter(calls.map(signature_in).cloned()), json!(["seal-1", "seal-2", null]));
        },
    );
}

/// The Chat message that the upstream gets for a turn with a call, which another model made.
fn turn_of_another_model(session: &Session) -> Value {
    let mut session = session.another();
    let asked = session.switch_to(Messages).play(turn([think("Private.", "seal-1"), ask("a")])).ask();
    session.switch_to(Chat).answer(&asked);
    session.last_sent().history()[1].clone()
}

#[test]
fn gemini_is_told_to_skip_its_check_for_a_call_that_it_did_not_make() {
    for (settings, expected) in
        [("chat_dialect = 'gemini'", json!("skip_thought_signature_validator")), ("", Value::Null)]
    {
        Host::with(settings, "").pairs(toward(Chat), |session| {
            assert_eq!(*signature_in(&turn_of_another_model(&session)["tool_calls"][0]), expected);
        });
    }
}

#[test]
fn deepseek_gets_reasoning_content_on_every_turn_with_calls() {
    Host::with("chat_dialect = 'deepseek'", "").pairs(
        |_, to| to == Chat,
        |mut session| {
            session.play(turn([think("One.", ""), echo("ours")]));
            let asked = session.play(turn([think("Two.", ""), text("Asking."), ask("a"), ask("b")])).ask();
            session.answer(&asked);
            let sent = session.last_sent();
            let turns = sent.history().iter().filter(|entry| entry["role"] == "assistant");
            let brief = |entry: &Value| json!([entry["reasoning_content"], list(&entry["tool_calls"]).len()]);
            assert_eq!(Value::from_iter(turns.map(brief)), json!([["One.", 1], ["Two.", 2]]));
            if session.from != Chat {
                let foreign = turn_of_another_model(&session);
                assert!(
                    foreign["reasoning_content"].as_str().is_some_and(|it| !it.contains("Private")),
                    "{foreign}"
                );
            }
        },
    );
}

#[test]
fn a_client_that_turned_thinking_off_gets_none() {
    Host::new().pairs(out_of(Messages), |mut session| {
        session.set(json!({"thinking": {"type": "disabled"}}));
        let answer = session.play(turn([think("Hm.", "seal"), text("Yes.")])).ask();
        assert_eq!(answer.body["content"], json!([{"type": "text", "text": "Yes."}]));
    });
}
