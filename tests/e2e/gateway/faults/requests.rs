//! A request's prompt and settings, as an upstream of another API gets them.

use serde_json::{Value, json};

use super::script::*;

fn limit_field(api: Api) -> &'static str {
    pick(api, ["max_tokens", "max_completion_tokens", "max_output_tokens"])
}

#[test]
fn leading_system_prompts_are_joined_into_one() {
    Host::new().pairs(translated, |mut session| {
        let second = json!({"role": "developer", "content": "Be kind."});
        match session.from {
            Messages => session
                .set(json!({"system": [text_part(Messages, "Be brief."), text_part(Messages, "Be kind.")]})),
            Chat => session.push(json!({"role": "system", "content": "Be brief."})).push(second),
            Responses => session.set(json!({"instructions": "Be brief."})).push(second),
        };
        session.ask();
        let sent = session.last_sent();
        assert_eq!(
            Vec::from_iter(sent.all("system").join(" ").split_whitespace()),
            ["Be", "brief.", "Be", "kind."]
        );
        let roles: Vec<_> = sent.history().iter().map(|entry| entry["role"].as_str().unwrap()).collect();
        assert_eq!(roles, pick(session.to, [&["user"][..], &["system", "user"], &["user"]]));
    });
}

#[test]
fn a_later_system_turn_keeps_its_place() {
    for (settings, takes_them) in [("", false), ("system_turns = true", true)] {
        Host::with(settings, "").pairs(translated, |mut session| {
            session.ask();
            session.write("Next.").push(json!({"role": "system", "content": "It is noon."})).send().ok();
            let sent = session.last_sent();
            let after_the_reply = sent.outline()[2..].join("\n");
            assert_eq!(
                sent.outline()[..2],
                [format!("user: Question {}?", session.number), "assistant: Done.".into()]
            );
            if takes_them || session.to == Responses {
                assert_eq!(after_the_reply, "user: Next.\nsystem: It is noon.");
            } else {
                assert_eq!(sent.all("system"), [""; 0]);
                assert_has(
                    &after_the_reply.replace('\n', ""),
                    &["user: Next.", "<system>It is noon.</system>"],
                );
            }
        });
    }
}

#[test]
fn each_request_starts_with_the_one_before_so_that_caches_hit() {
    Host::new().pairs(any_pair, |mut session| {
        session.play(turn([think("Hm.", "seal-1"), text("Looking."), echo("one")]));
        let asked = session.play(turn([think("So.", "seal-2"), echo("two"), ask("a")])).ask();
        session.answer(&asked);
        session.write("Next.").push(json!({"role": "system", "content": "It is noon."})).send().ok();
        session.ask();
        let sent = session.sent();
        assert_eq!(sent.len(), 5);
        let written = |sent: &Sent| without(&sent.history().into(), &["cache_control"]);
        for (earlier, later) in sent.iter().zip(&sent[1..]) {
            assert!(
                list(&written(later)).starts_with(list(&written(earlier))),
                "{}\n{}",
                earlier.raw,
                later.raw
            );
            for key in ["tools", "system", "instructions", "prompt_cache_key"] {
                assert_eq!(earlier.body[key], later.body[key]);
            }
        }
    });
}

#[test]
fn an_openai_client_on_claude_gets_cache_markers_that_cover_its_history() {
    Host::new().pairs(toward(Messages), |mut session| {
        session.push(json!({"role": "system", "content": "Be brief."}));
        for _ in 0..3 {
            let asked = session.play(turn([echo("one")])).play(turn([think("Hm.", "seal"), ask("a")])).ask();
            session.answer(&asked);
        }
        for sent in session.sent() {
            assert!((1..=3).contains(&sent.raw.matches("cache_control").count()), "{}", sent.raw);
            let last_block = list(&sent.history().last().unwrap()["content"]).last().unwrap();
            assert_eq!(last_block["cache_control"]["type"], "ephemeral", "{}", sent.raw);
        }
    });
}

#[test]
fn the_attribution_line_of_claude_code_goes_only_to_messages() {
    Host::new().pairs(
        |from, _| from == Messages,
        |session| {
            let line = "x-anthropic-billing-header: cc_version=2.1.180; cch=4f2a1;";
            let sent = session
                .sent_for(json!({"system": [text_part(Messages, line), text_part(Messages, "Be brief.")]}));
            assert_eq!(sent.all("system"), &[line, "Be brief."][usize::from(session.to != Messages)..]);
            let alone = session.sent_for(json!({"system": [text_part(Messages, line)]}));
            assert_eq!(alone.all("system").len(), usize::from(session.to == Messages));
        },
    );
}

#[test]
fn the_output_limit_has_each_upstreams_name_default_and_cap() {
    let settings = "default_max_tokens = 700\nmax_tokens = 900\nchat_dialect = 'openai'";
    for (settings, chat_field, default, high) in
        [("", "max_tokens", 32_000, 50_000), (settings, "max_completion_tokens", 700, 900)]
    {
        Host::with(settings, "").pairs(translated, |session| {
            let (theirs, ours) = (
                limit_field(session.from),
                pick(session.to, ["max_tokens", chat_field, "max_output_tokens"]),
            );
            let limits = |fields| {
                let body = session.sent_for(fields).body;
                Value::from_iter(
                    Api::ALL
                        .map(limit_field)
                        .into_iter()
                        .filter_map(|key| Some((key, body.get(key)?.clone()))),
                )
            };
            assert_eq!(limits(json!({theirs: 500})), json!({ours: 500}));
            assert_eq!(limits(json!({theirs: 50_000})), json!({ours: high}));
            assert_eq!(limits(json!({theirs: 1})), json!({ours: pick(session.to, [1, 1, 16])}));
            if session.from == Chat {
                assert_eq!(limits(json!({"max_tokens": 500})), json!({ours: 500}));
            }
            if session.to == Messages {
                assert_eq!(limits(json!({})), json!({ours: default}));
            }
        });
    }
}

#[test]
fn sampling_is_carried_except_toward_claude_and_stops_are_a_list() {
    Host::new().pairs(translated, |mut session| {
        let answer = session.set(json!({"temperature": 0.25, "top_p": 0.5})).ask();
        let body = session.last_sent().body;
        let (sampling, dropped) = match session.to {
            Messages => (json!([null, null]), "temperature, top_p"),
            _ => (json!([0.25, 0.5]), ""),
        };
        assert_eq!(
            (json!([body["temperature"], body["top_p"]]), answer.header("toolcell-dropped")),
            (sampling, dropped)
        );
        match (session.from, session.to) {
            (Messages, Chat) => {
                assert_eq!(session.sent_for(json!({"stop_sequences": ["END"]})).body["stop"], json!(["END"]))
            }
            (Chat, Messages) => {
                for stop in [json!("END"), json!(["END"])] {
                    assert_eq!(
                        session.sent_for(json!({"stop": stop})).body["stop_sequences"],
                        json!(["END"])
                    );
                }
            }
            _ => {}
        }
    });
}

#[test]
fn the_end_user_is_hashed_and_openai_gets_a_cache_key() {
    for (settings, is_openai) in [("", false), ("chat_dialect = 'openai'", true)] {
        Host::with(settings, "").pairs(translated, |session| {
            let naming = |name: &str| {
                let name = name.repeat(20);
                let fields = if session.from == Messages {
                    json!({"metadata": {"user_id": name}})
                } else {
                    json!({"safety_identifier": name})
                };
                let sent = session.sent_for(fields);
                assert_lacks(&sent.raw, &[&name]);
                let user = sent.body.pointer(if session.to == Messages {
                    "/metadata/user_id"
                } else {
                    "/safety_identifier"
                });
                (user.cloned(), sent.body["prompt_cache_key"].as_str().map(str::len))
            };
            let (user, key_length) = naming("alice");
            if session.to == Chat && !is_openai {
                return assert_eq!((user, key_length), (None, None));
            }
            let digits = user.as_ref().unwrap().as_str().unwrap();
            assert!(digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()), "{digits}");
            assert!(naming("alice").0 == user && naming("bobby").0 != user);
            assert_eq!(key_length.is_some_and(|length| length <= 64), session.to != Messages);
        });
    }
}

#[test]
fn responses_is_asked_to_store_nothing_and_to_return_its_reasoning() {
    Host::new().pairs(toward(Responses), |session| {
        let effort = pick(
            session.from,
            [json!({"thinking": {"type": "adaptive"}}), json!({"reasoning_effort": "high"}), Value::Null],
        );
        let body = session.sent_for(effort).body;
        assert_eq!(
            [&body["store"], &body["include"]],
            [&json!(false), &json!(["reasoning.encrypted_content"])]
        );
    });
}

#[test]
fn toward_claude_neighbours_of_one_role_are_merged_and_empty_text_is_left_out() {
    Host::new().pairs(toward(Messages), |mut session| {
        for (role, content) in [
            ("user", "One."),
            ("user", ""),
            ("assistant", ""),
            ("user", "Two."),
            ("assistant", "Three."),
            ("assistant", " \n"),
            ("assistant", "Four."),
            ("user", "Five."),
        ] {
            session.push(json!({"role": role, "content": content}));
        }
        session.send().ok();
        let sent = session.last_sent();
        assert_eq!(
            Vec::from_iter(sent.history().iter().map(|entry| &entry["role"])),
            ["user", "assistant", "user"]
        );
        assert_eq!(
            Vec::from_iter(sent.outline().iter().map(|line| line.trim())),
            ["user: One.", "user: Two.", "assistant: Three.", "assistant: Four.", "user: Five."]
        );
    });
}

#[test]
fn a_plain_string_as_the_input_of_responses_is_a_users_message() {
    Host::new().pairs(out_of(Responses), |session| {
        let body = with(session.client.body(), &json!({"input": "Hello."}));
        assert_eq!(session.post("/v1/responses", &body.to_string()).0.status, 200);
        assert_eq!(session.last_sent().outline(), ["user: Hello."]);
    });
}

fn schema() -> Value {
    json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"], "additionalProperties": false})
}

#[test]
fn a_schema_for_the_output_is_carried_and_only_the_last_round_is_shown() {
    Host::new().pairs(translated, |mut session| {
        let named = json!({"name": "place", "schema": schema(), "strict": true});
        session.set(match session.from {
            Messages => json!({"output_config": {"format": {"type": "json_schema", "schema": schema()}}}),
            Chat => json!({"response_format": {"type": "json_schema", "json_schema": named}}),
            Responses => json!({"text": {"format": with(named, &json!({"type": "json_schema"}))}}),
        });
        session.play(turn([text("Let me look."), echo("one")])).play(turn([text(r#"{"city":"Rome"}"#)]));
        assert_eq!(session.ask().said(), r#"{"city":"Rome"}"#);
        let body = session.last_sent().body;
        let format = pick(
            session.to,
            [&body["output_config"]["format"], &body["response_format"], &body["text"]["format"]],
        );
        let details = format.get("json_schema").unwrap_or(format);
        assert_eq!([&format["type"], &details["schema"]], [&json!("json_schema"), &schema()]);
        match (session.from, session.to) {
            (_, Messages) => assert_eq!(format.as_object().unwrap().len(), 2, "{format}"),
            (Messages, _) => {
                assert!(details["name"].as_str().is_some_and(|name| !name.is_empty()), "{format}")
            }
            _ => assert_eq!([&details["name"], &details["strict"]], [&json!("place"), &json!(true)]),
        }
    });
}

#[test]
fn json_mode_is_carried_and_becomes_an_instruction_for_claude() {
    Host::new().pairs(
        |from, to| from != Messages && from != to,
        |session| {
            let mode = json!({"type": "json_object"});
            let sent = session.sent_for(pick(
                session.from,
                [Value::Null, json!({"response_format": mode}), json!({"text": {"format": mode}})],
            ));
            match session.to {
                Messages => assert!(
                    sent.body["output_config"]["format"].is_null()
                        && sent.outline().concat().contains("JSON"),
                    "{}",
                    sent.raw
                ),
                Chat => assert_eq!(sent.body["response_format"], mode),
                Responses => assert_eq!(sent.body["text"]["format"], mode),
            }
        },
    );
}
