//! What real providers send, though the vendors' own documents do not describe it.

use serde_json::{Value, json};

use super::script::*;

fn on_chat(_: Api, to: Api) -> bool {
    to == Chat
}

/// A Chat reply with `message` when whole and `deltas` when streamed. It ends as `like` does.
fn chat_reply(like: &Turn, message: &Value, deltas: Vec<Value>) -> Reply {
    let mut whole = like.whole(Chat);
    whole["choices"][0]["message"] = message.clone();
    Reply::Either(whole, like.chunks(deltas))
}

/// Plays a round that calls `echo` and has these further fields. Gives the client's reply, the whole
/// message, and the message that went back to the upstream.
fn round_with(session: &mut Session, fields: Value, mut deltas: Vec<Value>) -> (Answer, Value, Value) {
    let like = turn([echo("one")]);
    let message = with(like.whole(Chat)["choices"][0]["message"].clone(), &fields);
    deltas[0]["role"] = "assistant".into();
    deltas.push(json!({"tool_calls": [with(message["tool_calls"][0].clone(), &json!({"index": 0}))]}));
    let answer = session.play(chat_reply(&like, &message, deltas)).ask();
    (answer, without(&message, &[]), without(&session.last_sent().history()[1], &[]))
}

#[test]
fn chat_content_as_a_list_of_parts_is_kept_both_ways() {
    Host::new().pairs(on_chat, |mut session| {
        let thinking = |text| json!({"type": "thinking", "thinking": [text_part(Chat, text)]});
        let parts = |texts: [&str; 2]| texts.map(|text| text_part(Chat, text));
        let deltas = [
            json!([thinking("Let me")]),
            json!([thinking(" see.")]),
            json!(parts(["Look", "ing"])),
            json!("."),
        ];
        let first = json!({"content": [thinking("Let me see."), text_part(Chat, "Looking.")]});
        let (answer, whole, returned) =
            round_with(&mut session, first, deltas.map(|it| json!({"content": it})).into());
        assert_eq!(returned, whole);
        assert_eq!(answer.said(), "Looking.\n\nDone.");

        let last = json!({"role": "assistant", "content": parts(["It is ", "noon."])});
        let answer = session
            .play(turn([text("Again."), echo("two")]))
            .play(chat_reply(&turn([]), &last, vec![last.clone()]))
            .ask();
        assert_eq!(answer.said(), "Again.\n\nIt is noon.");
        assert_has(session.ask().header("toolcell-history"), &["restored=2, missing=0"]);
        assert_eq!(session.last_sent().said(), "Looking.Done.Again.It is noon.");
    });
}

#[test]
fn a_label_that_every_delta_repeats_goes_back_as_in_the_whole_reply() {
    Host::new().pairs(on_chat, |session| {
        // Groq has the channel only in its deltas, and refuses a message that has one.
        let deltas = ["ha", "ha"].map(|text| json!({"reasoning": text, "channel": "analysis"}));
        let (_, whole, returned) =
            round_with(&mut session.another(), json!({"reasoning": "haha"}), deltas.into());
        assert_eq!(returned, whole);

        let labels = json!({"role": "assistant", "name": "helper"});
        let deltas = ["ha", "ha"].map(|text| with(json!({"content": text}), &labels));
        let (_, whole, returned) =
            round_with(&mut session.another(), with(json!({"content": "haha"}), &labels), deltas.into());
        assert_eq!(returned, whole);
    });
}

#[test]
fn fragments_of_reasoning_details_go_back_as_one_entry_for_each_index() {
    Host::new().pairs(on_chat, |mut session| {
        let entry = |fields| {
            with(json!({"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}), &fields)
        };
        let sealed = json!({"type": "reasoning.encrypted", "data": "seal-2", "id": "rs_1", "index": 1});
        let fragments = [
            entry(json!({"text": "Let me", "signature": ""})),
            entry(json!({"text": " see."})),
            entry(json!({"signature": "seal-1"})),
            sealed.clone(),
        ];
        let deltas = fragments.map(|it| json!({"reasoning": it["text"], "reasoning_details": [it]}));
        let details = [entry(json!({"text": "Let me see.", "signature": "seal-1"})), sealed];
        let (answer, whole, returned) = round_with(
            &mut session,
            json!({"reasoning": "Let me see.", "reasoning_details": details}),
            deltas.into(),
        );
        assert_eq!(returned, whole);
        assert_eq!(answer.all("thinking"), ["Let me see."]);
    });
}

#[test]
fn parallel_calls_with_neither_index_nor_id_stay_apart() {
    Host::new().pairs(on_chat, |session| {
        for is_one_delta in [false, true] {
            let mut session = session.another();
            for like in [turn([echo("one"), echo("one"), echo("two")]), turn([ask("a"), ask("b")])] {
                let message = without(&like.whole(Chat)["choices"][0]["message"], &["id"]);
                let each = list(&message["tool_calls"]).iter().map(|call| json!({"tool_calls": [call]}));
                session.play(chat_reply(
                    &like,
                    &message,
                    if is_one_delta { vec![message.clone()] } else { each.collect() },
                ));
            }
            let asked = session.ask();
            assert_eq!(asked.all("call"), [r#"ask {"text":"a"}"#, r#"ask {"text":"b"}"#]);
            session.answer(&asked);
            assert_eq!(session.last_sent().all("result"), ["one", "one", "two", "theirs", "theirs"]);
        }
    });
}

#[test]
fn a_chat_reply_without_a_finish_reason_ends_cleanly() {
    Host::new().pairs(on_chat, |mut session| {
        for like in [turn([echo("one")]), turn([text("Asking."), ask("a")]), turn([text("Yes.")])] {
            let bare = |value: &Value| without(value, &["finish_reason"]);
            session
                .play(Reply::Either(bare(&like.whole(Chat)), like.events(Chat).iter().map(bare).collect()));
        }
        let asked = session.ask();
        assert_eq!((asked.said().as_str(), asked.ending()), ("Asking.", "calls"));
        let answer = session.answer(&asked);
        assert_eq!((answer.said().as_str(), answer.ending()), ("Yes.", "done"));
    });
}

#[test]
fn a_call_to_a_name_that_nobody_offered_is_answered_with_the_nearest() {
    Host::new().pairs(any_pair, |session| {
        for (name, nearest, tools) in [
            ("echo<|channel|>commentary", Some("echo"), Value::Null),
            ("functions.echo", Some("echo"), Value::Null),
            ("Echo", Some("echo"), Value::Null),
            ("read_fiel", Some("read_file"), json!([session.from.tool("read_file")])),
            ("launch_rockets", None, Value::Null),
        ] {
            let mut session = session.another();
            let answer = session.set(json!({"tools": tools})).play(turn([call(name, "{}")])).ask();
            assert_eq!(
                (answer.outline(), answer.ending()),
                (vec!["assistant: Done.".into()], "done"),
                "{name}"
            );
            let result = session.last_sent().all("result").remove(0);
            assert_has(&result, &["There is no tool named `"]);
            assert_has(
                &result,
                &[&nearest.map(|nearest| format!("Did you mean `{nearest}`?")).unwrap_or_default()],
            );
        }
    });
}

#[test]
fn a_call_to_an_unknown_name_beside_one_of_the_clients_is_answered_with_its_result() {
    Host::new().pairs(any_pair, |mut session| {
        let asked = session.play(turn([call("ecko", "{}"), ask("a")])).ask();
        assert_eq!(asked.call_names(), ["ask"]);
        session.answer(&asked);
        assert_has(&session.last_sent().all("result").concat(), &["There is no tool named `ecko`", "theirs"]);
    });
}

#[test]
fn a_deferred_host_tool_runs_when_its_call_has_its_own_name_as_the_namespace() {
    Host::new().pairs(|_, to| to == Responses, |mut session| {
        session.set(json!({"tools": [{"type": "toolcell:echo", "defer_loading": true}]}));
        let answer = session.play(turn([echo("one").with(json!({"namespace": "echo"}))])).ask();
        assert_eq!(answer.outline(), ["assistant: Done."]);
        let sent = session.last_sent();
        assert_eq!((sent.all("result"), &sent.history()[1]["namespace"]), (vec!["one".into()], &json!("echo")));
        if session.from == Responses {
            let theirs = json!({"type": "namespace", "name": "agents", "description": "Theirs.", "tools": [Responses.tool("echo")]});
            let mut session = session.another();
            session.set(json!({"tools": [theirs]})).play(turn([echo("one").with(json!({"namespace": "agents"}))]));
            assert_eq!(session.ask().call_names(), ["echo"], "a namespace of the client's is not the host's");
        }
    });
}

#[test]
fn a_stream_error_with_a_status_as_its_code_is_retried_if_that_status_would_be() {
    Host::new().streamed_pairs(any_pair, |session| {
        let codes = [(json!(502), true), (json!("503"), true), (json!(429), true), (json!(400), false)];
        each_case(codes.map(|case| (format!("{:?} on {:?}, {}", session.from, session.to, case.0), case)), |(code, is_retried)| {
            let error = json!({"code": code, "message": "The provider failed."});
            let event = match session.to {
                Messages => json!({"type": "error", "error": error}),
                Chat => json!({"error": error, "choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": "error"}]}),
                Responses => with(error, &json!({"type": "error"})),
            };
            let mut session = session.another();
            let start = turn([]).events(session.to).remove(0);
            let answer = session.play(turn([echo("one")])).play(Reply::Events(vec![start, event])).write_question().send();
            assert_eq!(session.sent().len(), 2 + usize::from(is_retried));
            if is_retried {
                assert_eq!(answer.ok().said(), "Done.");
            } else {
                assert_has(&answer.body["error"].to_string(), &["The provider failed."]);
            }
        });
    });
}

#[test]
fn streamed_chat_is_always_asked_for_usage_and_the_client_gets_it_only_if_it_asked() {
    Host::new().streamed_pairs(on_chat, |session| {
        let options = [Value::Null, json!({"include_usage": false, "include_obfuscation": false})];
        for options in &options[..if session.from == Chat { 2 } else { 1 }] {
            let mut session = session.another();
            let answer = session.set(json!({"stream_options": options})).ask();
            assert_eq!(
                session.last_sent().body["stream_options"],
                with(with(json!({}), options), &json!({"include_usage": true}))
            );
            match session.from {
                Chat => assert!(
                    answer.events.iter().all(|it| it["usage"].is_null() && it["choices"] != json!([])),
                    "{:?}",
                    answer.events
                ),
                _ => assert_eq!(answer.output_tokens(), 3),
            }
        }
        assert_eq!(
            session.sent_for(json!({"stream": false, "stream_options": null})).body.get("stream_options"),
            None
        );
    });
}

#[test]
fn the_native_web_fetch_is_for_direct_calls_unless_the_client_says_otherwise() {
    Host::new().pairs(
        |_, to| to == Messages,
        |session| {
            let selector = json!({"type": "toolcell:web_fetch", "parameters": {"engine": "native"}});
            let sent = session.sent_for(json!({"tools": [selector]}));
            assert_eq!(sent.tool("web_fetch")["allowed_callers"], json!(["direct"]));
            if session.from == Messages {
                let chosen = with(selector, &json!({"allowed_callers": ["code_execution_20260120"]}));
                assert_eq!(
                    session.sent_for(json!({"tools": [chosen]})).tool("web_fetch")["allowed_callers"],
                    chosen["allowed_callers"]
                );
            }
        },
    );
}

#[test]
fn the_hosts_counters_come_with_the_fields_that_anthropics_type_requires() {
    let host = Host::with("", "[plugins.datetime]\nsource = 'builtin:datetime'");
    host.pairs(
        |from, _| from == Messages,
        |mut session| {
            let answer = session.play(turn([call("datetime", "{}")])).ask();
            let expected = json!({"datetime_requests": 1, "web_search_requests": 0, "web_fetch_requests": 0});
            assert_eq!(answer.body["usage"]["server_tool_use"], expected);
        },
    );
}
