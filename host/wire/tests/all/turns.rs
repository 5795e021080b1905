use serde_json::{Value, json};
use toolcell_wire::Format::{Anthropic, OpenAiChat, OpenAiResponses};
use toolcell_wire::{Format, Halt, Turn, TurnError, parse_turn, read_turn_text};

/// Reads `body` as a value and as text, which must come to the same.
fn read_turn(format: Format, body: Value) -> Result<Turn, TurnError> {
    let from_text = read_turn_text(format, body.to_string().as_bytes()).unwrap();
    assert_eq!(from_text, toolcell_wire::read_turn(format, body));
    from_text
}

/// A whole response that calls `read` once for each id, among things that are not calls.
pub(crate) fn response(format: Format, ids: &[&str]) -> Value {
    let around = |other: Value, call: fn(&str) -> Value| -> Vec<_> {
        std::iter::once(other).chain(ids.iter().map(|id| call(id))).collect()
    };
    match format {
        Anthropic => json!({
            "type": "message", "role": "assistant", "stop_reason": "tool_use",
            "content": around(
                json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}),
                |id| json!({"type": "tool_use", "id": id, "name": "read", "input": {"n": 1}}),
            ),
        }),
        OpenAiChat => {
            let call = |id| json!({"id": id, "type": "function", "function": {"name": "read", "arguments": "{\"n\":1}"}});
            let calls: Vec<_> = ids.iter().map(call).collect();
            let message =
                json!({"role": "assistant", "content": null, "function_call": null, "tool_calls": calls});
            json!({"object": "chat.completion", "choices": [{"finish_reason": "stop", "message": message}]})
        }
        OpenAiResponses => json!({
            "object": "response", "status": "completed", "error": null,
            "output": around(
                json!({"type": "reasoning", "id": "rs_1", "summary": []}),
                |id| json!({"type": "function_call", "id": "fc", "call_id": id, "name": "read", "arguments": "{\"n\":1}"}),
            ),
        }),
    }
}

fn edited(format: Format, pointer: &str, value: Value) -> Value {
    let mut body = response(format, &["a"]);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    body.pointer_mut(parent).unwrap()[key] = value;
    body
}

fn input_from(arguments: Value) -> Result<Value, String> {
    let body = edited(OpenAiResponses, "/output/1/arguments", arguments);
    read_turn(OpenAiResponses, body).unwrap().calls.remove(0).input
}

#[test]
fn every_call_is_read_in_order() {
    for format in Format::ALL {
        let turn = read_turn(format, response(format, &["b", "a"])).unwrap();
        let calls: Vec<_> =
            turn.calls.iter().map(|call| (&*call.id, &*call.name, call.input.clone())).collect();
        assert_eq!(
            calls,
            [("b", "read", Ok(json!({"n": 1}))), ("a", "read", Ok(json!({"n": 1})))],
            "{format}"
        );
        assert_eq!(turn.halt, None);
    }
}

#[test]
fn a_part_of_a_response_reads_like_the_whole() {
    let parts = [
        (OpenAiChat, "/choices/0"),
        (OpenAiChat, "/choices/0/message"),
        (OpenAiResponses, "/output"),
        (OpenAiResponses, "/output/1"),
    ];
    for (format, pointer) in parts {
        let whole = response(format, &["a"]);
        assert_eq!(read_turn(format, whole.pointer(pointer).unwrap().clone()), read_turn(format, whole));
    }
}

#[test]
fn a_turn_without_calls_is_not_an_error() {
    for format in Format::ALL {
        assert_eq!(read_turn(format, response(format, &[])).unwrap().calls, []);
        assert_eq!(read_turn(format, json!({"role": "assistant", "content": "Hello"})).unwrap().calls, []);
    }
}

#[test]
fn blank_arguments_mean_none_and_an_object_is_accepted() {
    for blank in [json!(""), json!(" \n"), Value::Null] {
        assert_eq!(input_from(blank), Ok(json!({})));
    }
    assert_eq!(input_from(json!({"n": 2})), Ok(json!({"n": 2})));
}

#[test]
fn broken_arguments_are_reported_briefly_and_never_repaired() {
    let unclosed = format!("{{\"text\":\"{}", "x".repeat(100_000));
    for broken in [&unclosed, &"[".repeat(100_000), "{} {}", "[1]", "null", "\"{}\""] {
        let message = input_from(json!(broken)).unwrap_err();
        assert!(message.len() < 250 && message.contains("Call the tool again"), "{message}");
    }
}

#[test]
fn an_unfinished_or_refused_turn_halts_but_keeps_its_calls() {
    let cases = [
        (Anthropic, "/stop_reason", "max_tokens model_context_window_exceeded", Halt::CutOff),
        (Anthropic, "/stop_reason", "refusal schema_enforcement_failed", Halt::Refused),
        (OpenAiChat, "/choices/0/finish_reason", "length", Halt::CutOff),
        (OpenAiChat, "/choices/0/finish_reason", "content_filter", Halt::Refused),
        (OpenAiChat, "/choices/0/message/refusal", "No.", Halt::Refused),
        (OpenAiResponses, "/status", "incomplete failed cancelled in_progress", Halt::CutOff),
        (OpenAiResponses, "/output/1/status", "incomplete", Halt::CutOff),
    ];
    for (format, pointer, reasons, halt) in cases {
        for reason in reasons.split(' ') {
            let turn = read_turn(format, edited(format, pointer, json!(reason))).unwrap();
            assert_eq!((turn.halt, turn.calls.len()), (Some(halt), 1), "{reason}");
        }
    }
    let filtered =
        json!({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []});
    assert_eq!(read_turn(OpenAiResponses, filtered).unwrap().halt, Some(Halt::Refused));
    let just_started =
        json!({"type": "function_call", "call_id": "a", "name": "read", "status": "in_progress"});
    assert_eq!(read_turn(OpenAiResponses, just_started).unwrap().halt, Some(Halt::CutOff));
}

#[test]
fn calls_to_other_kinds_of_tool_have_a_toolset() {
    let custom = json!([{"id": "a", "type": "custom", "custom": {"name": "read", "input": "x"}}]);
    let cases = [
        (Anthropic, "/content/1/toolset_name", json!("browser"), "browser"),
        (OpenAiChat, "/choices/0/message/tool_calls", custom, "custom"),
        (OpenAiResponses, "/output/1/namespace", json!("crm"), "crm"),
        (OpenAiResponses, "/output/1/type", json!("custom_tool_call"), "custom"),
        (OpenAiResponses, "/output/1/type", json!("apply_patch_call"), "apply_patch"),
    ];
    for (format, pointer, value, toolset) in cases {
        let turn = read_turn(format, edited(format, pointer, value)).unwrap();
        assert_eq!(turn.calls[0].toolset.as_deref(), Some(toolset));
    }
}

#[test]
fn ids_must_be_present_and_unique() {
    let paths = ["$.content[2].id", "$.choices[0].message.tool_calls[1].id", "$.output[2].call_id"];
    for (format, path) in Format::ALL.into_iter().zip(paths) {
        let error = |ids| read_turn(format, response(format, ids)).unwrap_err();
        assert_eq!(error(&["a", ""]), TurnError::MissingId { path: path.into() });
        assert_eq!(error(&["a", "a"]), TurnError::DuplicateId { path: path.into(), id: "a".into() });
    }
}

#[test]
fn a_body_in_another_format_names_the_format_to_use() {
    let mut bodies = Format::ALL.map(|format| (format, response(format, &["a"]))).to_vec();
    bodies.push((Anthropic, json!({"role": "assistant", "content": bodies[0].1["content"]})));
    bodies.push((OpenAiChat, bodies[1].1["choices"][0]["message"].clone()));
    bodies.push((OpenAiResponses, bodies[2].1["output"].clone()));
    bodies.push((OpenAiResponses, bodies[2].1["output"][1].clone()));
    for (actual, body) in bodies {
        for format in Format::ALL.into_iter().filter(|&format| format != actual) {
            let message = read_turn(format, body.clone()).unwrap_err().to_string();
            assert!(message.ends_with(&format!("use format={actual}")), "{message}");
        }
    }
}

#[test]
fn errors_requests_and_user_messages_are_not_turns() {
    for format in Format::ALL {
        let error = |body| read_turn(format, body).unwrap_err();
        let vendor_error = TurnError::VendorError { message: "Busy".into() };
        assert_eq!(error(json!({"type": "error", "error": {"message": "Busy"}})), vendor_error);
        assert_eq!(error(json!({"error": {"message": "Busy", "code": 503}})), vendor_error);
        assert_eq!(
            error(json!({"model": "m", "messages": []})),
            TurnError::Request { path: "$.messages".into() }
        );
        assert_eq!(
            error(json!({"model": "m", "input": "Hi"})),
            TurnError::Request { path: "$.input".into() }
        );
        assert!(matches!(error(json!({"role": "user", "content": "Hi"})), TurnError::NotAssistant { .. }));
        for junk in [json!({}), json!(null), json!("text"), json!([1]), json!({"type": "response.completed"})]
        {
            assert!(matches!(error(junk), TurnError::Malformed { .. }));
        }
    }
}

#[test]
fn a_responses_history_is_not_run_again() {
    let call = response(OpenAiResponses, &["a"])["output"][1].clone();
    let history = json!([call, {"type": "function_call_output", "call_id": "a", "output": "done"}]);
    assert_eq!(read_turn(OpenAiResponses, history), Err(TurnError::Request { path: "$[1]".into() }));
}

#[test]
fn chat_needs_one_choice_with_answerable_calls() {
    assert_eq!(
        read_turn(OpenAiChat, json!({"choices": [{}, {}]})),
        Err(TurnError::SeveralChoices { count: 2 })
    );
    let legacy = json!({"role": "assistant", "function_call": {"name": "read", "arguments": "{}"}});
    assert!(matches!(read_turn(OpenAiChat, legacy), Err(TurnError::LegacyFunctionCall { .. })));
    let chunk = read_turn(OpenAiChat, json!({"choices": [{"delta": {}}]})).unwrap_err().to_string();
    assert!(chunk.starts_with("$.choices[0].message: expected an object, found nothing"), "{chunk}");
}

#[test]
fn a_damaged_turn_is_read_from_its_text_as_from_its_value() {
    let pieces = [
        "",
        "\u{feff}",
        "1e999",
        "123456789012345678901234567890.5",
        r"\ud83d",
        r"\u0069",
        r#""type":1.5,"#,
        r#""role":"user","#,
        r#""id":"a","#,
        r#""n":2,"#,
        r#""input":null,"#,
        r#""caller":{"n":-0.0},"#,
        r#""$serde_json::private::Number":"1","#,
        "[",
        "\"",
    ];
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(7), [0; 3]);
    for format in [Anthropic, OpenAiChat, OpenAiResponses] {
        let whole = response(format, &["a", "b"]).to_string();
        let places: Vec<_> =
            whole.match_indices(['{', ',', ':', '"']).map(|(at, _)| at + 1).chain([0]).collect();
        for (at, piece) in places.iter().flat_map(|at| pieces.map(|piece| (*at, piece))) {
            let mut text = whole.clone().into_bytes();
            text.splice(at..at, piece.bytes());
            if random.usize(..10) == 0 {
                let at = random.usize(..text.len());
                text[at] = random.u8(..);
            }
            let from_text = read_turn_text(format, &text).map_err(|error| error.to_string());
            let value = parse_turn(&text).map_err(|error| error.to_string());
            let from_value = value.map(|body| toolcell_wire::read_turn(format, body));
            assert_eq!(from_text, from_value, "{}", String::from_utf8_lossy(&text));
            outcomes[from_text.map_or(0, |turn| 1 + usize::from(turn.is_ok()))] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 50), "{outcomes:?}");
}
