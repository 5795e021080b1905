//! `Toolcell-Show`: the host's calls in each API's own types, and their removal from later histories.

use serde_json::{Value, json};

use crate::doors::support::{RAW, claiming};
use crate::gateway::faults::script::*;
use crate::operating::{approve, waiting};

/// The blocks or items of this type.
fn of_type<'a>(answer: &'a Answer, kind: &str) -> Vec<&'a Value> {
    list(&answer.body["content"])
        .iter()
        .chain(list(&answer.body["output"]))
        .filter(|it| it["type"] == kind)
        .collect()
}

fn chat_list(answer: &Answer, key: &str) -> Vec<Value> {
    list(&answer.body["choices"][0]["message"][key]).to_vec()
}

#[derive(Debug)]
struct ShownCall {
    name: String,
    input: Value,
    has_failed: bool,
    output: String,
}

fn shown_calls(api: Api, answer: &Answer) -> Vec<ShownCall> {
    let mut ids = Vec::new();
    let mut shown = |call: &Value, input: Value, has_failed, output: &Value| {
        let id = call["id"].as_str().unwrap().to_owned();
        assert!(id.contains("_toolcell_") && !ids.contains(&id), "{call}");
        ids.push(id);
        ShownCall {
            name: call["name"].as_str().unwrap().to_owned(),
            input,
            has_failed,
            output: output.to_string(),
        }
    };
    let parsed = |call: &Value| serde_json::from_str(call["arguments"].as_str().unwrap()).unwrap();
    let has_failed = |call: &Value| {
        assert!(call["status"] == "completed" || call["status"] == "failed", "{call}");
        call["status"] == "failed"
    };
    match api {
        Messages => Vec::from_iter(of_type(answer, "mcp_tool_use").into_iter().map(|call| {
            let result = of_type(answer, "mcp_tool_result")
                .into_iter()
                .find(|it| it["tool_use_id"] == call["id"])
                .unwrap();
            assert_eq!(call["server_name"], "toolcell");
            assert!(list(&result["content"]).iter().all(|block| block["type"] == "text"), "{result}");
            shown(call, call["input"].clone(), result["is_error"].as_bool().unwrap(), &result["content"])
        })),
        Chat => {
            let entries = chat_list(answer, "toolcell_calls");
            assert!(entries.iter().enumerate().all(|(at, entry)| entry["index"] == at), "{entries:?}");
            let calls = entries.iter().filter(|entry| entry["type"] == "call");
            calls.map(|call| shown(call, parsed(call), has_failed(call), &call["output"])).collect()
        }
        Responses => Vec::from_iter(of_type(answer, "mcp_call").into_iter().map(|call| {
            assert_eq!(call["server_label"], "toolcell");
            shown(
                call,
                parsed(call),
                has_failed(call),
                &call[if has_failed(call) { "error" } else { "output" }],
            )
        })),
    }
}

#[track_caller]
fn ask_showing(session: &mut Session) -> Answer {
    session.header("toolcell-show", "calls").ask()
}

/// Goes on with the journal's record and without it, and with the header and without it.
fn assert_taken_back(session: &Session, results: usize) {
    for (has_record, show) in [(true, "calls"), (true, "none"), (false, "calls"), (false, "none")] {
        let mut session = session.clone();
        if !has_record {
            session.header("toolcell-user", "another");
        }
        let answer = session.header("toolcell-show", show).write(format!("Go on with {show}.")).send().ok();
        assert_eq!(answer.header("toolcell-history").contains("missing=0"), has_record);
        let sent = session.last_sent();
        assert_lacks(
            &sent.raw,
            &[
                "mcp_",
                "server_tool_use",
                "web_search_",
                "image_generation_call",
                "url_citation",
                "\"images\"",
            ],
        );
        assert_eq!(sent.all("result").len(), if has_record { results } else { 0 }, "{}", sent.raw);
        assert!(sent.said().ends_with("Done."), "{}", sent.raw);
    }
}

fn saying(content: Value) -> Part {
    call("raw_say", json!({"content": content}))
}

fn picture() -> Part {
    saying(json!([{"text": "A cat."}, {"image": ["image/png", png()]}]))
}

fn sources() -> Part {
    saying(
        json!([{"search_result": ["https://a.test/", "Page A", ["Words."]]}, {"search_result": ["https://b.test/", "Page B", ["More."]]}]),
    )
}

#[test]
fn nothing_is_shown_unless_the_request_or_its_caller_asks() {
    let callers = "[callers.plain]\nkey = 'plain'\ntools = ['*']\n[callers.curious]\nkey = 'curious'\ntools = ['*']\nshow = 'calls'";
    Host::with("", &format!("{RAW}{callers}")).pairs(any_pair, |session| {
        for (key, show, is_shown) in [
            ("plain", None, false),
            ("plain", Some("calls"), true),
            ("curious", None, true),
            ("curious", Some("none"), false),
        ] {
            let mut session = session.another();
            show.map(|show| session.header("toolcell-show", show));
            let answer = session.header("x-api-key", key).play(turn([picture(), sources()])).ask();
            assert_eq!(
                shown_calls(session.from, &answer).len(),
                if is_shown { 2 } else { 0 },
                "{key} {show:?}"
            );
            if !is_shown {
                assert_lacks(
                    &json!([answer.body, answer.events]).to_string(),
                    &["_toolcell_", "toolcell_calls", &png(), "a.test"],
                );
            }
        }
        let mut session = session;
        session
            .header("x-api-key", "plain")
            .header("toolcell-show", "everything")
            .write_question()
            .send()
            .fails(400, "Toolcell-Show");
        assert_eq!(session.sent().len(), 0);
    });
}

#[test]
fn calls_and_failures_are_shown_between_the_rounds_texts_and_taken_back() {
    Host::with("", RAW).pairs(any_pair, |mut session| {
        let failing = json!({"fail": ["failed", "Out of paper."]});
        session.play(turn([
            think("Hm.", "seal-1"),
            text("Looking."),
            echo("one"),
            call("raw_say", &failing),
        ]));
        let answer = ask_showing(session.play(turn([echo("two")])));
        assert_eq!(
            (answer.said().as_str(), answer.ending(), answer.calls()),
            ("Looking.\n\nDone.", "done", vec![])
        );
        let shown = shown_calls(session.from, &answer);
        let expected = [
            ("echo", json!({"text": "one"}), false, "one"),
            ("raw_say", failing, true, "Out of paper."),
            ("echo", json!({"text": "two"}), false, "two"),
        ];
        assert_eq!(shown.len(), 3, "{shown:?}");
        for (call, (name, input, has_failed, output)) in shown.iter().zip(expected) {
            assert_eq!((call.name.as_str(), &call.input, call.has_failed), (name, &input, has_failed));
            assert_has(&call.output, &[output]);
        }
        if session.from != Chat {
            let outline = answer.outline();
            assert!(
                outline[1] == "assistant: Looking."
                    && outline[2].starts_with("mcp_")
                    && outline.last().unwrap().ends_with("Done."),
                "{outline:?}"
            );
        }
        assert_taken_back(&session, 3);
    });
}

#[test]
fn an_image_is_shown_and_taken_back() {
    Host::with("", RAW).pairs(any_pair, |mut session| {
        let answer = ask_showing(session.play(turn([picture()])));
        match session.from {
            Messages => assert_eq!(
                of_type(&answer, "mcp_tool_result")[0]["images"],
                json!([image_part(Messages, &png_url())])
            ),
            Chat => assert_eq!(
                without(&chat_list(&answer, "images").into(), &["index"]),
                json!([image_part(Chat, &png_url())])
            ),
            Responses => assert_eq!(
                Vec::from_iter(of_type(&answer, "image_generation_call").iter().map(|it| &it["result"])),
                [&png()]
            ),
        }
        assert_has(&shown_calls(session.from, &answer)[0].output, &["A cat."]);
        assert_taken_back(&session, 1);
    });
}

#[test]
fn sources_are_shown_and_taken_back() {
    Host::with("", RAW).pairs(any_pair, |mut session| {
        let answer = ask_showing(session.play(turn([sources()])));
        let sources: Vec<Value> = match session.from {
            Messages => {
                let (call, result) =
                    (of_type(&answer, "server_tool_use")[0], of_type(&answer, "web_search_tool_result")[0]);
                assert_eq!([&call["name"], &call["id"]], [&json!("web_search"), &result["tool_use_id"]]);
                list(&result["content"]).to_vec()
            }
            Chat => chat_list(&answer, "annotations").iter().map(|it| it["url_citation"].clone()).collect(),
            Responses => list(&of_type(&answer, "web_search_call")[0]["action"]["sources"]).to_vec(),
        };
        assert_eq!(
            Vec::from_iter(sources.iter().map(|it| &it["url"])),
            ["https://a.test/", "https://b.test/"]
        );
        assert!(session.from == Responses || sources[0]["title"] == "Page A", "{sources:?}");
        assert_taken_back(&session, 1);
    });
}

#[test]
fn a_deferred_call_is_shown_once_in_the_reply_for_which_it_ran() {
    Host::new().pairs(any_pair, |mut session| {
        let asked = ask_showing(session.play(turn([echo("deferred"), ask("a")])));
        assert_eq!((shown_calls(session.from, &asked).len(), asked.call_names()), (0, vec!["ask".into()]));
        let shown = shown_calls(session.from, &session.answer(&asked));
        assert!(shown.len() == 1 && shown[0].output.contains("deferred"), "{shown:?}");
        let later = session.ask();
        assert_eq!(
            (shown_calls(session.from, &later).len(), session.last_sent().all("result").len()),
            (0, 2)
        );
        assert_has(later.header("toolcell-history"), &["restored=2, missing=0"]);
    });
}

#[test]
fn a_reply_that_shows_calls_and_says_nothing_is_taken_back_without_leaving_an_empty_message() {
    Host::new().pairs(any_pair, |mut session| {
        ask_showing(session.play(turn([echo("one")])).play(turn([])));
        session.header("toolcell-user", "another").ask();
        let sent = session.last_sent();
        assert_eq!(sent.all("user").concat().matches("Question").count(), 2);
        assert_eq!(sent.said(), "[The model's turn ended without an answer.]");
        assert_lacks(&sent.raw, &["mcp_", "\"content\":[]"]);
    });
}

/// The id of the approval that `event` shows.
fn approval_in(event: &Value) -> Option<&str> {
    let in_chat = &event["choices"][0]["delta"]["toolcell_calls"][0]["approval_id"];
    let in_responses = event["item"].get("id").filter(|_| event["item"]["type"] == "mcp_approval_request");
    let in_messages = [&event["delta"]["partial_json"], &event["content_block"]["input"]["approval_id"]];
    in_messages.into_iter().chain([in_chat]).chain(in_responses).find_map(Value::as_str)
}

fn with_destructive_tool(config: &str) -> Host {
    let host = Host::with(
        "",
        &format!(
            "{config}\n[plugins.p]\nsource = 'p.wasm'\ndirs = [{{ host = 'data', guest = '/data', access = 'write' }}]"
        ),
    );
    host.site.write(
        "p.wasm",
        claiming(&json!([{"name": "erase", "acts": true, "destroys": true}, {"name": "say"}])),
    );
    host
}

#[test]
fn an_approval_is_streamed_while_the_call_still_waits() {
    let host = with_destructive_tool("");
    let server = host.site.serve();
    for (from, to) in [(Messages, Chat), (Chat, Responses), (Responses, Messages)] {
        let mut session = host.session(&server, from, to, true);
        let word = format!("erased{}", session.number);
        session.header("toolcell-show", "calls").play(turn([call("p_erase", json!({"mark": word}))]));
        let mut stream = session.write_question().watch();
        let event = stream.find(|event| approval_in(event).is_some()).expect("no approval was shown");
        let approval = waiting(&host.site, 1).remove(0);
        assert_has(approval_in(&event).unwrap(), &[approval["id"].as_str().unwrap()]);
        assert_has(&event.to_string(), &["p_erase"]);
        assert_lacks(&host.site.read("data/board"), &[&word]);
        approve(&host.site, &approval);
        assert_has(&Value::from_iter(stream).to_string(), &["p_erase", &word, "ne."]);
        assert_has(&host.site.read("data/board"), &[&word]);
    }
}

#[test]
fn an_approval_that_nobody_gave_is_shown_and_the_client_cannot_give_it() {
    let host = with_destructive_tool("[approvals]\ntimeout = '1ms'");
    host.pairs(same_api, |mut session| {
        let erase = call("p_erase", json!({"mark": format!("erased{}", session.number)}));
        let answer = ask_showing(session.play(turn([erase.clone()])));
        let shown = shown_calls(session.from, &answer);
        assert!(shown.iter().any(|call| call.name == "p_erase" && call.has_failed), "{shown:?}");
        let id = match session.from {
            Messages => {
                assert_eq!(
                    (shown[0].name.as_str(), &shown[0].input["tool"]),
                    ("toolcell_approval", &json!("p_erase"))
                );
                shown[0].input["approval_id"].clone()
            }
            Chat => chat_list(&answer, "toolcell_calls").remove(0)["approval_id"].take(),
            Responses => of_type(&answer, "mcp_approval_request")[0]["id"].clone(),
        };
        let awaited: Value =
            serde_json::from_str(&session.host.site.run(&["approvals", "--json"]).expect(0).stdout).unwrap();
        assert!(
            list(&awaited).iter().any(|it| id.as_str().unwrap().ends_with(it["id"].as_str().unwrap())),
            "{id} {awaited}"
        );
        if session.from == Responses {
            session
                .push(json!({"type": "mcp_approval_response", "approval_request_id": id, "approve": true}));
        }
        assert_taken_back(&session, 1);
        session.play(turn([erase.with_id("again")])).ask();
        assert_has(session.last_sent().all("result").last().unwrap(), &["approval_required"]);
    });
    assert_eq!(host.site.read("data/board"), "");
}
