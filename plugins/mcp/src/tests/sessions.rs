use toolcell_sdk::__private::bindings::toolcell::plugin::types::Extension;
use toolcell_sdk::conversation_state;
use toolcell_sdk::testing::deny_conversation_state;

use super::*;
use crate::saved_session::{load, save_or_join_with};
use crate::transport::{Client, Endpoint, open_session};

const OPENING: [&str; 4] =
    ["initialize", "notifications/initialized s1", "?notifications/cancelled s1", "tools/call s1"];

#[test]
fn a_conversation_keeps_its_session_and_each_call_can_be_cancelled_alone() {
    let log = with_sessions("s", 404, says_done);
    for id in ["first", "second", "third"] {
        assert_eq!(call_with("work", SESSIONS, "{}", id).unwrap().to_text(), "done");
    }
    let calls = log.all("tools/call");
    assert_ne!(calls[1].json["id"], calls[2].json["id"]);
    for (call, cancellation) in calls.iter().zip(log.all("notifications/cancelled")) {
        assert_eq!(call.json["id"], cancellation.json["params"]["requestId"]);
        assert_eq!((call.http.header("mcp-name"), call.json["params"].get("_meta")), (None, None));
    }
    assert_eq!(log.take(), [&OPENING[..], &OPENING[2..], &OPENING[2..]].concat());
}

#[test]
fn without_the_grant_each_call_ends_its_own_session() {
    deny_conversation_state();
    let log = with_sessions("s", 404, |seen| seen.error(200, -32603, "Failed"));
    assert_has(&call_error(SESSIONS), "Failed");
    assert_eq!(log.take(), [&OPENING[..3], &["?DELETE s1", "tools/call s1", "DELETE s1"]].concat());
}

#[test]
fn a_session_goes_to_no_other_url_and_the_url_is_not_stored() {
    let log = with_sessions("s", 404, says_done);
    call_text(SESSIONS);
    let saved = String::from_utf8(conversation_state::load().unwrap().unwrap()).unwrap();
    assert!(saved.contains("s1") && !saved.contains("hidden") && !saved.contains("mcp.test"), "{saved}");
    log.take();
    set_config("url", "https://mcp.test/mcp?key=other");
    call_text(SESSIONS);
    assert_eq!(log.take(), OPENING.map(|step| step.replace("s1", "s2")));
}

#[test]
fn an_expired_session_is_replaced_and_the_model_is_told() {
    for status in [404, 400] {
        conversation_state::save("not a session").unwrap();
        with_sessions("old", status, says_done);
        assert_eq!(call_text(SESSIONS), "done");
        let log = with_sessions("s", status, says_done);
        assert_has(&call_text(SESSIONS), "done\n[The MCP server had ended this conversation's session");
        let refused = ["?notifications/cancelled old1", "tools/call old1", "tools/list old1"];
        assert_eq!(log.take(), [&refused[..], &OPENING].concat());
        assert_eq!(call_text(SESSIONS), "done");
    }
}

#[test]
fn a_program_gets_the_text_without_the_note() {
    with_sessions("old", 404, says_done);
    call_text(SESSIONS);
    with_sessions("s", 404, says_done);
    let mut context = host_context("call");
    context.extensions.push(Extension { name: "read-by-code".into(), value: "true".into() });
    let context = Context::__from_host(context).unwrap();
    let output = Bridge::call(Call { name: "work", binding: SESSIONS, input: "{}", context });
    assert_eq!(output.unwrap().to_text(), "done");
}

#[test]
fn a_tools_own_404_does_not_run_it_again() {
    let log = with_sessions("s", 404, |seen| match seen.method() {
        "tools/call" => seen.error(404, -32000, "No such note"),
        _ => says_done(seen),
    });
    for _ in 0..2 {
        assert_has(&call_error(SESSIONS), "No such note");
    }
    assert_eq!((log.all("tools/call").len(), log.all("initialize").len()), (2, 1));
}

#[test]
fn a_server_that_forgets_every_session_gets_one_retry() {
    with_sessions("s", 404, says_done);
    call_text(SESSIONS);
    let log = with_sessions("s", 404, |_| HttpResponse::new(404));
    assert_has(&call_error(SESSIONS), "status 404");
    assert_eq!(log.all("tools/call").len(), 2);
}

#[test]
fn a_tool_works_on_as_its_server_moves_between_generations() {
    let log = with_sessions("s", 404, says_done);
    assert_eq!(call_text(STATELESS), "done");
    assert_eq!(log.take(), [&["tools/call", "server/discover"][..], &OPENING].concat());
    call_text(STATELESS);
    assert_eq!(log.take(), OPENING[2..]);

    let log = stateless(says_done);
    assert_has(&call_text(SESSIONS), "done\n[The MCP server had ended");
    assert_eq!(
        log.take()[1..],
        ["tools/call s1", "tools/list s1", "initialize", "server/discover", "tools/call"]
    );
    call_text(SESSIONS);
    assert_eq!(log.take(), ["tools/call"]);

    deny_conversation_state();
    assert_eq!(call_text(SESSIONS), "done");
    assert_eq!(log.take(), ["initialize", "server/discover", "tools/call"]);
}

fn client_in_new_session() -> Client {
    let mut client = Client::new(Endpoint::from_config().unwrap(), "late");
    open_session(&mut client).unwrap();
    client
}

#[test]
fn a_call_that_loses_the_race_ends_its_session_and_joins_the_winners() {
    let log = with_sessions("s", 404, says_done);
    let mut client = client_in_new_session();
    call_text(SESSIONS);
    log.take();
    assert!(save_or_join_with(&mut client, None, |_| Ok(false)));
    assert_eq!((client.session.id.as_deref(), log.take()), (Some("s2"), vec!["DELETE s1".to_owned()]));
}

#[test]
fn a_lost_session_is_never_joined() {
    with_sessions("s", 404, says_done);
    call_text(SESSIONS);
    let mut client = client_in_new_session();
    let lost = load(&mut client.endpoint);
    assert!(!save_or_join_with(&mut client, lost.as_ref(), |_| Ok(false)));
    assert_eq!(client.session.id.as_deref(), Some("s2"));
}

#[test]
fn a_cancellation_goes_where_an_earlier_call_was_redirected() {
    let moved = "https://mcp.test/mcp/?key=hidden";
    let log = serve(move |seen| match (seen.http.url.as_str(), seen.method()) {
        (URL, _) => HttpResponse::new(307).header("location", moved),
        (_, "initialize") => {
            seen.result(json!({"protocolVersion": "2025-06-18"})).header("mcp-session-id", "a")
        }
        _ => says_done(seen),
    });
    assert_eq!([call_text(SESSIONS), call_text(SESSIONS)], ["done"; 2]);
    let urls = |method| Vec::from_iter(log.all(method).into_iter().map(|seen| seen.http.url));
    assert_eq!([urls("notifications/cancelled"), urls("tools/call")], [[moved; 2]; 2]);
}
