//! Which of a model's calls the host answers itself, and what the client is left with then.

use serde_json::{Value, json};

use super::script::*;

fn results(sent: &Sent) -> Vec<String> {
    sent.items()
        .into_iter()
        .filter_map(|it| if let Item::Result { text, .. } = it { Some(text) } else { None })
        .collect()
}

fn with_patch(session: &mut Session) {
    session.set(json!({"tools": [Responses.tool("ask"), {"type": "custom", "name": "patch"}]}));
}

#[test]
fn a_faulty_call_beside_a_good_one_is_told_its_fault_with_the_clients_result() {
    Host::new().pairs(out_of(Responses), |mut session| {
        with_patch(&mut session);
        let asked = session.play(turn([ask("a"), call("patch", json!({"x": 1}))])).ask();
        assert_eq!(asked.call_names(), ["ask"]);
        session.answer(&asked);
        let told = results(&session.last_sent()).concat();
        assert!(told.contains("`input` is required") && !told.contains("no tool named"), "{told}");
    });
}

#[test]
fn a_tool_that_allowed_tools_leaves_out_neither_runs_nor_reaches_the_client() {
    Host::new().pairs(out_of(Responses), |mut session| {
        let choice =
            json!({"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "ask"}]});
        session
            .set(json!({"tools": [Responses.tool("ask"), Responses.tool("other")], "tool_choice": choice}));
        let answer = session.play(turn([echo("ran"), call("other", "{}")])).ask();
        assert_eq!((answer.call_names().len(), answer.said()), (0, "Done.".to_owned()));
        let told = results(&session.last_sent());
        assert!(told.len() == 2 && told.iter().all(|it| it.contains("no tool named")), "{told:?}");
    });
}

#[test]
fn a_tool_that_an_earlier_stored_response_was_given_is_still_the_clients() {
    Host::new().pairs(
        |from, to| (from, to) == (Responses, Responses),
        |mut session| {
            session.set(json!({"tools": null, "store": true}));
            session.push(
                json!({"type": "additional_tools", "role": "developer", "tools": [Responses.tool("ask")]}),
            );
            let first = session.play(turn([text("Hello.")]).with(json!({"store": true}))).ask();
            session.client.history.clear();
            let asked =
                session.set(json!({"previous_response_id": first.body["id"]})).play(turn([ask("a")])).ask();
            assert_eq!(asked.call_names(), ["ask"]);
        },
    );
}

#[test]
fn a_freeform_call_and_its_result_are_of_one_kind_after_the_tool_is_gone() {
    Host::new().pairs(
        |from, to| (from, to) == (Responses, Chat),
        |mut session| {
            with_patch(&mut session);
            let asked = session.play(turn([call("patch", json!({"input": "a"}))])).ask();
            let id = &asked.call_ids()[0];
            session.switch_to(Responses).set(json!({"tools": null}));
            session
                .push(json!({"type": "custom_tool_call_output", "call_id": id, "output": "b"}))
                .send()
                .ok();
            let sent = session.last_sent();
            assert_eq!(
                Vec::from_iter(sent.history()[1..].iter().map(|it| &it["type"])),
                ["function_call", "function_call_output"]
            );
        },
    );
}

#[test]
fn hidden_rounds_behind_a_reply_without_words_are_restored() {
    Host::new().pairs(any_pair, |session| {
        for show in ["calls", "none"] {
            let mut session = session.another();
            session.header("toolcell-show", show).play(turn([echo("hidden")])).play(turn([])).ask();
            let answer = session.ask();
            assert!(answer.header("toolcell-history").starts_with("restored=1, missing=0"), "{show}");
            assert!(results(&session.last_sent()).concat().contains("hidden"), "{show}");
        }
    });
}

#[test]
fn a_shown_call_that_comes_back_without_its_id_is_still_taken_out() {
    Host::new().pairs(
        |from, _| from == Responses,
        |mut session| {
            let shown = json!({"type": "mcp_call", "server_label": "toolcell", "name": "echo", "arguments": "{}", "output": "Unfenced."});
            let answer = session.write_question().push(shown).ask();
            assert_lacks(&session.last_sent().raw, &["Unfenced."]);
            assert!(!answer.headers.contains_key("toolcell-dropped"));
        },
    );
}

#[test]
fn namespaces_cannot_multiply_a_requests_size() {
    let namespace = |name: &str, description: &str, count: usize| {
        let tools =
            Value::from_iter((0..count).map(|at| json!({"type": "function", "name": format!("t{at}")})));
        json!({"tools": [{"type": "namespace", "name": name, "description": description, "tools": tools}]})
    };
    let long = "a".repeat(10_000);
    Host::new().pairs(
        |from, _| from == Responses,
        |session| {
            let send = |fields| session.another().set(fields).write_question().send();
            send(namespace("n", "", 10_001)).fails(400, "over 10000 tools");
            send(namespace(&long, "", 500)).fails(400, "over 4 MiB");
            let described = send(namespace("n", &long, 500));
            _ = if session.to == Responses { described.ok() } else { described.fails(400, "over 4 MiB") };
        },
    );
}

#[test]
fn structured_text_before_a_call_to_an_unknown_name_is_never_part_of_an_answer() {
    Host::new().pairs(
        |from, _| from == Chat,
        |mut session| {
            let schema =
                json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
            let format = json!({"type": "json_schema", "json_schema": {"name": "a", "schema": schema}});
            session.header("toolcell-tools", "none").set(json!({"response_format": format}));
            session.play(turn([text("Looking."), call("absent", "{}")])).play(turn([text("{}")]));
            let answer = session.write_question().send();
            if session.client.streams() {
                answer.fails(200, "called a tool that nobody offered");
            } else {
                assert_eq!(answer.ok().said(), "{}");
            }
        },
    );
}
