//! What single providers refuse, and how they word their failures.

use serde_json::{Value, json};

use super::script::*;

fn roles(sent: &Sent) -> Vec<&str> {
    sent.history().iter().map(|message| message["role"].as_str().unwrap()).collect()
}

#[test]
fn mistral_gets_no_stream_options_and_no_users_message_straight_after_a_result() {
    Host::with("chat_dialect = 'mistral'", "").pairs(
        |_, to| to == Chat,
        |mut session| {
            let asked = session.play(turn([ask("a")])).ask();
            session.client.write_results(&asked);
            session.write("And then?").send().ok();
            let sent = session.last_sent();
            assert_eq!(sent.body["stream_options"], session.client.body()["stream_options"]);
            assert_eq!(roles(&sent), ["user", "assistant", "tool", "assistant", "user"]);
        },
    );
}

#[test]
fn the_hosts_note_joins_the_users_message_toward_chat() {
    Host::with("forced_tool_choice = 'instruct'", "").pairs(toward(Chat), |session| {
        let sent = session.sent_for(json!({"tool_choice": pick(session.from, [json!({"type": "any"}), Value::Null, json!("required")])}));
        assert_eq!(roles(&sent), ["user"]);
        assert!(sent.raw.contains(r"?\n\nRespond by calling"), "{}", sent.raw);
    });
}

#[test]
fn neighbouring_replies_do_not_run_together_toward_chat() {
    Host::new().pairs(toward(Chat), |mut session| {
        session.write_question();
        for text in ["First.", "Second."] {
            session.push(json!({"role": "assistant", "content": text}));
        }
        session.ask();
        assert_eq!(session.last_sent().history()[1]["content"], "First.\n\nSecond.");
    });
}

#[test]
fn a_request_with_only_a_system_prompt_gets_a_message_toward_messages() {
    Host::new().pairs(toward(Messages), |mut session| {
        session.push(json!({"role": "system", "content": "Greet."})).send().ok();
        assert_eq!(roles(&session.last_sent()), ["user"]);
    });
}

#[test]
fn responses_is_asked_for_no_encrypted_reasoning_unless_the_client_asks_it_to_reason() {
    Host::new().pairs(toward(Responses), |session| {
        assert_eq!(session.sent_for(json!({})).body["include"], Value::Null);
    });
}

#[test]
fn an_output_limit_that_does_not_fit_is_an_overflow_only_if_a_shorter_prompt_would_help() {
    let refusal = |context: u32, prompt: u32| {
        let message = format!(
            "'max_tokens' or 'max_completion_tokens' is too large: 32000. This model's maximum context length is \
             {context} tokens and your request has {prompt} input tokens (32000 > {context} - {prompt})."
        );
        Reply::Whole(400, json!({"error": {"message": message, "type": "BadRequestError", "code": 400}}))
    };
    Host::new().pairs(
        |from, to| (from, to) == (Messages, Chat),
        |mut session| {
            session.play(refusal(32_768, 1500)).play(refusal(131_072, 100_000)).write_question();
            let answer = session.send().fails(400, "set `max_tokens` on the upstream");
            assert_lacks(&answer.body.to_string(), &["prompt is too long"]);
            session.send().fails(400, "prompt is too long: 132000 tokens > 131072 maximum");
        },
    );
}

#[test]
fn a_finish_reason_that_names_a_failure_is_one() {
    Host::with("retries = 0", "").pairs(
        |_, to| to == Chat,
        |session| {
            for reason in ["error", "network_error", "insufficient_system_resource"] {
                let mut session = session.another();
                let answer = session.play(turn([text("Half")]).ending(reason)).write_question().send();
                answer.fails(if session.client.streams() { 200 } else { 502 }, "failed in the middle");
            }
        },
    );
}

#[test]
fn choices_in_an_object_fail_cleanly() {
    Host::with("retries = 0", "").pairs(
        |_, to| to == Chat,
        |mut session| {
            let body = |key: &str| json!({"id": "a", "choices": {"0": {key: {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}}});
            let answer = session.play(Reply::Either(body("message"), vec![body("delta")])).write_question().send();
            answer.fails(if session.client.streams() { 200 } else { 502 }, "upstream");
        },
    );
}

#[test]
fn a_filters_verdicts_on_each_chunk_are_not_joined() {
    Host::new().streamed_pairs(
        |from, to| (from, to) == (Chat, Chat),
        |mut session| {
            let chunk = |severity: &str, reason: Value| {
                let verdict = json!({"hate": {"severity": severity}});
                let choice = json!({"index": 0, "delta": {"content": "a"}, "content_filter_results": verdict, "finish_reason": reason});
                json!({"id": "a", "object": "chat.completion.chunk", "choices": [choice]})
            };
            let events = vec![chunk("safe", Value::Null), chunk("low", "stop".into()), "[DONE]".into()];
            let seen = Value::from_iter(session.play(Reply::Events(events)).write_question().watch()).to_string();
            assert!(seen.contains("\"low\"") && !seen.contains("safelow"), "{seen}");
        },
    );
}
