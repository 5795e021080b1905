use std::time::{Duration, Instant};

use super::*;

const DONE: &str = r#"{"content":[{"type":"text","text":"done"}]}"#;

#[test]
fn only_the_answer_is_taken_from_a_stream_and_nothing_is_read_after_it() {
    stateless(|seen| {
        let events = [
            "\u{feff}: a comment",
            "id: 1\r\ndata:",
            "data: not JSON",
            r#"data: {"jsonrpc":"2.0","method":"notifications/progress","params":{}}"#,
            r#"data: {"jsonrpc":"2.0","id":"another","result":{"content":[]}}"#,
            r#"data: {"jsonrpc":"2.0","id":"another","error":{"code":1}}"#,
            &format!("event: other\r\ndata: {}", seen.answer("{}")),
            &format!("event: message\r\ndata: [\r\ndata: {}]\r\n\r\n", seen.answer(DONE)),
        ];
        event_stream(events.join("\r\n\r\n")).cut_short()
    });
    assert_eq!(call_text(STATELESS), "done");
}

#[test]
fn a_ping_is_answered_and_other_requests_are_refused() {
    let log = with_sessions("s", 404, |seen| match seen.method() {
        "tools/call" => event_stream(format!(
            "data: {}\n\ndata: {}\n\ndata: {}\n\n",
            r#"{"id":7,"method":"ping"}"#,
            json!({"id": seen.json["id"], "method": "sampling/createMessage"}),
            seen.answer(DONE)
        )),
        _ => HttpResponse::new(202),
    });
    assert_eq!(call_text(SESSIONS), "done");
    let [pong, refusal] = &log.all("POST")[..] else { panic!() };
    assert_eq!((&pong.json, pong.session()), (&json!({"jsonrpc": "2.0", "id": 7, "result": {}}), Some("s1")));
    assert_eq!(refusal.json["error"]["code"], -32601);
}

#[test]
fn a_stream_is_resumed_where_it_ended_and_not_before_its_retry_time() {
    let mut answer = String::new();
    let log = with_sessions("s", 404, move |seen| match seen.http.header("last-event-id") {
        None => {
            answer = seen.answer(DONE);
            event_stream("id: a\nretry: 20\ndata:\n\n")
        }
        Some("a") => event_stream("id: b\ndata:\n\nid: c\ndata: {\"half").cut_short(),
        Some("b") => event_stream(format!("id: c\ndata: {answer}\n\n")),
        Some(other) => panic!("{other}"),
    });
    let start = Instant::now();
    assert_eq!(call_text(SESSIONS), "done");
    assert!(start.elapsed() >= Duration::from_millis(40));
    assert_eq!(log.take()[3..], ["tools/call s1", "GET s1", "GET s1"]);
}

#[test]
fn a_call_with_no_answer_is_cancelled_and_never_sent_again() {
    let cases = [
        (event_stream("data:\n\n"), "ended its stream before it answered. The tool may have run.", 0),
        (event_stream("data:\n\n").cut_short(), "the connection ended", 0),
        (event_stream("id: a\nretry: 0\ndata:\n\n"), "ended its stream", 60),
        (event_stream("data: {\"id\":1,\"method\":\"ping\"}\n\n".repeat(26)), "requests of its own", 0),
        (HttpResponse::new(200).body("{").cut_short(), "the connection ended", 0),
        (HttpResponse::new(200).body(r#"{"id":"another","result":{}}"#), "does not answer the request", 0),
    ];
    for (response, error, resumes) in cases {
        let log = with_sessions("s", 404, move |_| response.clone());
        assert_has(&call_error(SESSIONS), error);
        assert_eq!((log.all("tools/call").len(), log.all("GET").len()), (1, resumes));
        assert_eq!(log.take().last().unwrap(), "notifications/cancelled s1");
    }
}

#[test]
fn a_stateless_stream_is_not_resumed() {
    let log = stateless(|_| event_stream("id: a\nretry: 0\ndata:\n\n"));
    assert_has(&call_error(STATELESS), "ended its stream");
    assert_eq!(log.take(), ["tools/call"]);
}

#[test]
fn a_flood_is_cut_off() {
    stateless(|seen| seen.result(format!("{DONE}{}", " ".repeat(16 << 20))));
    assert_has(&call_error(STATELESS), "more than 16 MiB");
    stateless(|seen| {
        let comments = format!(":{}\n", "x".repeat(1 << 20)).repeat(16);
        event_stream(format!("{comments}data: {}\n\n", seen.answer(DONE)))
    });
    assert_has(&call_error(STATELESS), "more than 16 MiB");
}
