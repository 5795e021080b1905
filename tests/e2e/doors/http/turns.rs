//! `POST /v1/execute`: which calls run, in what order, and that each is answered.

use serde_json::json;

use crate::doors::support::*;
use crate::harness::Site;

#[test]
fn every_id_is_answered_in_order_from_a_response_or_its_message() {
    let site = Site::new(ECHO);
    let server = site.serve();
    let calls =
        [("ecko", json!({})), ("echo", json!({"text": "hi"})), ("echo", json!({})), ("echo", json!([1]))];
    for (format, message) in FORMATS.into_iter().zip(["", "/choices/0/message", "/output"]) {
        let whole = response(format, &calls);
        for body in [&whole, whole.pointer(message).unwrap()] {
            let answers = answers(format, &server.post(&format!("/v1/execute?format={format}"), body).ok());
            let summary: Vec<_> = answers.iter().map(|answer| (&*answer.id, answer.is_error)).collect();
            assert_eq!(summary, [("id0", true), ("id1", false), ("id2", true), ("id3", true)]);
            assert_has(&answers[0].text, "There is no tool named `ecko`. Did you mean `echo`?");
            assert_eq!(unfence("echo", &answers[1].text), ("hi", ""));
            assert_has(&answers[2].text, "`text`: expected a string");
            assert_has(&answers[3].text, "must be a JSON object, not an array");
        }
    }
}

#[test]
fn blank_arguments_mean_none_and_broken_ones_are_not_repaired() {
    let site = with_board(RAW);
    let mut body = response("openai-responses", &[("raw_say", json!({})), ("raw_act", json!({}))]);
    body["output"][0]["arguments"] = "".into();
    body["output"][1]["arguments"] = r#"{"mark": "hal"#.into();
    let reply = site.serve().post("/v1/execute?format=openai-responses", &body).ok();
    let answers = answers("openai-responses", &reply);
    assert_eq!(unfence("raw_say", &answers[0].text), ("{}", ""));
    assert_has(&answers[1].text, "could not be read as JSON");
    assert_eq!(site.read("data/board"), "");
}

#[test]
fn unknown_skip_leaves_the_clients_own_tools_to_it() {
    let site = Site::new(ECHO);
    let server = site.serve();
    for format in FORMATS {
        let body = response(format, &[("mine", json!({})), ("echo", json!({"text": "hi"}))]);
        let reply = server.post(&format!("/v1/execute?format={format}&unknown=skip"), &body).ok();
        assert_eq!(answers(format, &reply).iter().map(|answer| &answer.id).collect::<Vec<_>>(), ["id1"]);
    }
}

#[test]
fn a_toolsets_member_is_not_our_tool_of_that_name_and_its_toolset_is_echoed() {
    let site = with_board(RAW);
    let server = site.serve();
    let mut body = response("anthropic", &[("raw_act", json!({"mark": "ran"})), ("raw_say", json!({}))]);
    body["content"][0]["toolset_name"] = "browser".into();
    let reply = server.post("/v1/execute", &body).ok();
    assert_eq!(reply["content"][0]["toolset_name"], "browser");
    assert_eq!(reply["content"][1].get("toolset_name"), None);
    assert_has(&answers("anthropic", &reply)[0].text, "There is no tool named `browser.raw_act`");
    assert_eq!(answers("anthropic", &server.post("/v1/execute?unknown=skip", &body).ok())[0].id, "id1");
    assert_eq!(site.read("data/board"), "");
}

#[test]
fn a_response_that_was_cut_off_or_refused_runs_nothing() {
    let site = with_board(RAW);
    let server = site.serve();
    for (format, field, reason) in [
        ("anthropic", "/stop_reason", "max_tokens"),
        ("anthropic", "/stop_reason", "model_context_window_exceeded"),
        ("anthropic", "/stop_reason", "refusal"),
        ("openai-chat", "/choices/0/finish_reason", "length"),
        ("openai-chat", "/choices/0/finish_reason", "content_filter"),
        ("openai-responses", "/status", "incomplete"),
    ] {
        let mut body = response(format, &["raw_act", "raw_say"].map(|tool| (tool, json!({"mark": reason}))));
        *body.pointer_mut(field).unwrap() = reason.into();
        let answers = answers(format, &server.post(&format!("/v1/execute?format={format}"), &body).ok());
        let not_run = answers.iter().filter(|answer| answer.is_error && answer.text.contains("was not run"));
        assert_eq!(not_run.count(), 2, "{answers:?}");
    }
    assert_eq!(site.read("data/board"), "");
}

#[test]
fn read_only_calls_run_side_by_side() {
    let site = with_board(RAW);
    // Each call ends only once the other has begun.
    let calls =
        [("a", "b"), ("b", "a")].map(|(own, other)| ("raw_say", json!({"mark": own, "wait_for": other})));
    let answers = execute(&site.serve(), "anthropic", &calls);
    assert_eq!([answers[0].is_error, answers[1].is_error], [false; 2], "{answers:?}");
}

#[test]
fn a_call_with_side_effects_waits_for_those_before_it_and_holds_back_those_after() {
    let site = with_board(RAW);
    let server = site.serve();
    let calls = [
        ("raw_say", json!({"mark": "read", "wait_for": "first"})),
        ("raw_act", json!({"mark": "write", "wait_for": "second"})),
        ("raw_act", json!({"mark": "rewrite"})),
        ("raw_say", json!({"mark": "reread"})),
    ];
    std::thread::scope(|scope| {
        scope.spawn(|| execute(&server, "anthropic", &calls));
        for (started, release) in [("read", "first"), ("write", "second")] {
            wait_for_mark(&site, started);
            // The mark is left by a call to the host, so that any call that was wrongly started has run by then.
            server.call("raw_say", json!({"mark": release})).expect("ok");
        }
    });
    assert_eq!(site.read("data/board"), "read first write second rewrite reread ");
}

#[test]
fn a_wide_turn_does_not_overload_itself_and_an_endless_one_is_bounded() {
    let site = Site::new(&format!("concurrency = 1\nqueue = 0\n{RAW}{ECHO}"));
    let server = site.serve();
    let calls = |count| {
        let tools = ["echo", "raw_say"].into_iter().cycle().take(count);
        tools.map(|tool| (tool, json!({"text": "hi"}))).collect::<Vec<_>>()
    };
    let answers = execute(&server, "anthropic", &calls(130));
    assert_eq!(answers.iter().position(|answer| answer.is_error), Some(128));
    assert_has(&answers[129].text, "overloaded: Only the first 128 calls");
    assert_refused(&server.post("/v1/execute", &response("anthropic", &calls(1001))), 413, "1000 tool calls");
}
