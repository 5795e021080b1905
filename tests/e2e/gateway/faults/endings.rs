//! Why a reply ended, what it cost, and how it failed, in the client's own words.

use serde_json::{Value, json};

use super::script::*;

fn reason(answer: &Answer) -> &str {
    let body = &answer.body;
    let places = [
        &body["stop_reason"],
        &body["choices"][0]["finish_reason"],
        &body["incomplete_details"]["reason"],
        &body["status"],
    ];
    places.into_iter().find_map(Value::as_str).unwrap()
}

const LIMIT: [&str; 3] = ["max_tokens", "length", "max_output_tokens"];

#[test]
fn a_reply_ends_for_tool_use_if_and_only_if_it_has_a_call() {
    Host::new().pairs(translated, |session| {
        let ending = |turn: Turn| session.another().play(turn).ask().ending().to_owned();
        assert_eq!([ending(turn([text("Yes.")])), ending(turn([ask("a")]))], ["done", "calls"]);
        if session.to != Responses {
            assert_eq!(ending(turn([ask("a")]).ending(pick(session.to, ["end_turn", "stop", ""]))), "calls");
            assert_eq!(
                ending(turn([text("Yes.")]).ending(pick(session.to, ["tool_use", "tool_calls", ""]))),
                "done"
            );
        }
        if session.to == Messages {
            assert_eq!(ending(turn([text("Yes.")]).ending("stop_sequence")), "done");
        }
    });
}

#[test]
fn a_limit_a_refusal_and_an_unknown_reason_are_never_a_success() {
    Host::new().pairs(translated, |session| {
        let end = |theirs| session.another().play(turn([text("So"), echo("one")]).ending(theirs)).ask();
        let refusal = ["refusal", "content_filter", "content_filter"];
        for words in [LIMIT, refusal] {
            let answer = end(pick(session.to, words));
            assert_eq!((reason(&answer), answer.said().as_str()), (pick(session.from, words), "So"));
        }
        if session.to == Messages {
            assert_eq!(reason(&end("model_context_window_exceeded")), pick(session.from, LIMIT));
        }
        let answer = end(pick(
            session.to,
            ["schema_enforcement_failed", "out_of_patience", "reasoning_deadline_exceeded"],
        ));
        assert!(!["done", "calls"].contains(&answer.ending()) && answer.said() == "So", "{}", answer.body);
    });
}

#[test]
fn a_call_that_was_cut_off_is_not_handed_to_the_client_as_finished() {
    Host::new().pairs(translated, |mut session| {
        let cut =
            turn([text("Writing."), call("ask", r#"{"text":"half of"#)]).ending(pick(session.to, LIMIT));
        let answer = session.play(cut).ask();
        assert_eq!(
            (reason(&answer), answer.outline()),
            (pick(session.from, LIMIT), vec!["assistant: Writing.".into()])
        );
        session.ask();
        assert_eq!(session.last_sent().said(), "Writing.");
    });
}

#[test]
fn broken_arguments_under_a_normal_ending_never_become_a_call_with_other_arguments() {
    const BROKEN: &str = r#"{"text":"half of"#;
    Host::new().pairs(
        |from, to| from != to && to != Messages,
        |mut session| {
            let answer = session.play(turn([call("ask", BROKEN)])).ask();
            match answer.all("call").as_slice() {
                [] => assert_ne!(answer.ending(), "calls"),
                calls => assert_eq!(calls, [format!("ask {BROKEN}")]),
            }
        },
    );
}

#[test]
fn the_words_of_a_refusal_reach_the_client_as_text() {
    Host::new().pairs(
        |from, to| from != to && to != Messages,
        |mut session| {
            let content = json!([{"type": "refusal", "refusal": "I cannot."}]);
            let reply = if session.to == Chat {
                let (like, message) =
                    (turn([]), json!({"role": "assistant", "content": null, "refusal": "I cannot."}));
                let mut whole = like.whole(Chat);
                whole["choices"][0]["message"] = message.clone();
                Reply::Either(whole, like.chunks(vec![message]))
            } else {
                turn([Part::Exact(
                    json!({"type": "message", "id": "msg_1", "role": "assistant", "content": content}),
                )])
                .into()
            };
            assert_eq!(session.play(reply).ask().said(), "I cannot.");
        },
    );
}

#[test]
fn cached_tokens_are_counted_once() {
    Host::new().pairs(any_pair, |mut session| {
        let tokens = Tokens { fresh: 100, read: 5000, written: 700, output: 40, reasoning: 30 };
        let usage = session.play(turn([text("Yes.")]).counting(tokens)).ask().body["usage"].take();
        let mut expected = turn([]).counting(tokens).whole(session.from)["usage"].take();
        if session.to == Messages {
            expected = without(&expected, &["completion_tokens_details", "output_tokens_details"]);
        }
        for (key, count) in expected.as_object().unwrap() {
            assert_eq!(usage[key], *count, "{key} in {usage}");
        }
        if session.from == Responses {
            assert!(usage["output_tokens_details"]["reasoning_tokens"].is_u64(), "Codex needs it: {usage}");
        }
    });
}

#[test]
fn counts_that_are_missing_or_do_not_add_up_are_never_below_zero() {
    Host::new().pairs(
        |from, to| from != to && to != Messages,
        |session| {
            let input = pick(session.to, ["", "prompt_tokens", "input_tokens"]);
            for usage in [Value::Null, json!({input: 10, format!("{input}_details"): {"cached_tokens": 50}})]
            {
                let usage = session
                    .another()
                    .play(turn([text("Yes.")]).with(json!({"usage": usage})))
                    .ask()
                    .body["usage"]
                    .take();
                let count = &usage[pick(session.from, ["input_tokens", "prompt_tokens", "input_tokens"])];
                assert!(
                    count
                        .as_u64()
                        .is_some_and(|count| count <= 50 && (count == 0 || session.from != Messages)),
                    "{usage}"
                );
            }
        },
    );
}

fn failing(session: &Session, status: u16, body: Value) -> Answer {
    session.another().play(Reply::Whole(status, body)).write_question().send()
}

fn error(api: Api, kind: &str, message: &str) -> Value {
    match api {
        Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
        _ => json!({"error": {"message": message, "type": kind, "param": null, "code": null}}),
    }
}

#[test]
fn an_error_gets_the_clients_shape_and_keeps_its_status_words_and_advice() {
    Host::new().pairs(translated, |session| {
        for (status, kind, body) in [
            (400, "invalid_request_error", error(session.to, "invalid_request_error", "No luck.")),
            (
                401,
                "authentication_error",
                json!({"error": {"message": "No luck.", "code": "invalid_api_key"}}),
            ),
            (
                403,
                "permission_error",
                json!([{"error": {"code": 403, "message": "No luck.", "status": "PERMISSION_DENIED"}}]),
            ),
            (404, "not_found_error", json!({"error": "No luck."})),
            (422, "invalid_request_error", json!({"object": "error", "message": "No luck.", "code": 422})),
            (429, "rate_limit_error", json!({"error": {"message": "No luck.", "code": 429}})),
            (500, "api_error", json!("<html>No luck.</html>")),
            (529, "overloaded_error", error(session.to, "overloaded_error", "No luck.")),
        ] {
            let answer = failing(&session, status, body).fails(status, "No luck.");
            let (body, error) = (&answer.body, &answer.body["error"]);
            assert_eq!(answer.header("retry-after"), "7");
            if session.from == Messages {
                assert_eq!([&body["type"], &error["type"]], ["error", kind]);
            } else {
                let has_code = error.get("code").is_some_and(|code| code.is_string() || code.is_null());
                assert!(body["type"].is_null() && error["type"].is_string() && has_code, "{body}");
            }
        }
    });
}

#[test]
fn an_error_within_one_api_is_relayed_as_it_is() {
    Host::new().pairs(same_api, |session| {
        let body = with(error(session.to, "a_new_kind", "No luck."), &json!({"request_id": "req_1"}));
        assert_eq!(failing(&session, 400, body.clone()).fails(400, "No luck.").body, body);
    });
}

#[test]
fn an_error_inside_a_stream_becomes_the_clients_error_event() {
    Host::new().streamed_pairs(translated, |mut session| {
        let mut events = turn([text("It is noon.")]).events(session.to);
        events.truncate(pick(session.to, [3, 2, 4]));
        events.push(match session.to {
            Responses => json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": "server_error", "message": "No luck."}}}),
            api => error(api, "overloaded_error", "No luck."),
        });
        let answer = session.play(Reply::Events(events)).write_question().send().fails(200, "No luck.");
        let kinds: Vec<_> = answer.events.iter().filter_map(|event| event["type"].as_str()).collect();
        assert_eq!(kinds.last().copied(), pick(session.from, [Some("error"), None, Some("response.failed")]));
    });
}

/// How servers of `api` say that 210,000 tokens do not fit in 200,000, and whether they give those numbers.
fn overflows(api: Api) -> Vec<(Value, bool)> {
    if api == Messages {
        return vec![(
            error(api, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"),
            true,
        )];
    }
    let counted = "This model's maximum context length is 200000 tokens. However, your messages resulted in 210000 tokens.";
    let prose = "This model's maximum context length is 200000 tokens. However, you requested 210000 tokens (209000 in the messages, 1000 in the completion).";
    let llama = json!({
        "code": 400, "type": "exceed_context_size_error", "n_prompt_tokens": 210_000, "n_ctx": 200_000,
        "message": "the request exceeds the available context size, try increasing it",
    });
    vec![
        (json!({"error": {"message": counted, "code": "context_length_exceeded"}}), true),
        (
            json!({"error": {"message": "Your input exceeds the context window of this model.", "code": "context_length_exceeded"}}),
            false,
        ),
        (json!({"error": llama}), true),
        (json!({"object": "error", "type": "BadRequestError", "message": prose, "code": 400}), true),
    ]
}

#[test]
fn an_overflow_is_told_in_the_words_by_which_the_client_recovers() {
    Host::new().pairs(any_pair, |session| {
        // A server of one API may relay the words of a model behind another.
        for (body, has_numbers) in [Messages, Chat].into_iter().flat_map(overflows) {
            let answer = failing(&session, 400, body);
            match session.from {
                Messages if has_numbers => {
                    _ = answer.fails(400, "prompt is too long: 210000 tokens > 200000 maximum")
                }
                Messages => _ = answer.fails(400, "prompt is too long"),
                _ => assert_eq!(answer.fails(400, "").body["error"]["code"], "context_length_exceeded"),
            }
        }
    });
}

#[test]
fn another_error_about_a_length_is_not_taken_for_an_overflow() {
    Host::new().pairs(translated, |session| {
        for message in [
            "Invalid 'tools[0].name': string too long. Expected a string with maximum length 64, but got a string with length 70.",
            "max_tokens: 50000 > 8192, which is the maximum allowed number of output tokens",
        ] {
            let answer = failing(&session, 400, error(session.to, "invalid_request_error", message)).fails(400, message);
            assert_lacks(&answer.body.to_string(), &["prompt is too long", "context_length_exceeded"]);
        }
    });
}

#[test]
fn codex_gets_an_overflow_and_a_rate_limit_as_a_failed_response() {
    Host::new().pairs(
        |from, _| from == Responses,
        |mut session| {
            session.header("originator", "codex_cli_rs");
            for (status, body, code) in [
                (400, overflows(session.to).remove(0).0, Some("context_length_exceeded")),
                (429, error(session.to, "rate_limit_error", "Slow down."), Some("rate_limit_exceeded")),
                (401, error(session.to, "authentication_error", "No key."), None),
            ] {
                let answer = failing(&session, status, body);
                let Some(code) = code.filter(|_| session.client.streams()) else {
                    assert_eq!(answer.status, status);
                    continue;
                };
                let last = answer.events.last().unwrap();
                assert_eq!(
                    (answer.status, &last["type"], &last["response"]["error"]["code"]),
                    (200, &json!("response.failed"), &json!(code))
                );
            }
        },
    );
}
