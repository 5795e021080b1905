//! Who shares a session. The servers' tool `count` counts its calls in each.

use serde_json::json;

use crate::bridges::servers::{Service, call_with, site, stage};
use crate::gateway::vendor::items;
use crate::gateway::{Api, Client, assert_has};
use crate::harness::{Outcome, Server, wait_until};

/// The one line of a result that is a number.
#[track_caller]
fn number_in(text: &str) -> u32 {
    text.lines().rev().find_map(|line| line.parse().ok()).unwrap_or_else(|| panic!("{text}"))
}

/// An empty user or conversation is not named.
#[track_caller]
fn count_as(server: &Server, user: &str, conversation: &str) -> Outcome {
    let mut headers = vec![("toolcell-user", user), ("toolcell-conversation", conversation)];
    headers.retain(|(_, value)| !value.is_empty());
    call_with(server, &headers, "notes_count", json!({})).expect("ok")
}

#[test]
fn a_session_lasts_through_a_conversation_and_is_never_shared_between_users() {
    let (site, service) = (site(""), Service::typescript_mcp(&[]));
    service.add_to(&site, "notes", &[]);
    assert_eq!(service.seen()["sessions"], 0, "`add` ends its own session");
    let callers = [
        ("one", "chat"),
        ("two", "chat"),
        ("", "chat"),
        ("one", "other"),
        ("one", ""),
        ("two", ""),
        ("", ""),
    ];
    // The second round is on another host, which finds the sessions in the database.
    for round in 1..=2 {
        let server = site.serve();
        for (user, conversation) in callers {
            let count = number_in(&count_as(&server, user, conversation).text());
            assert_eq!(count, round, "{user:?} in {conversation:?}");
        }
    }
    assert_eq!(service.seen()["sessions"], callers.len());
}

#[test]
fn two_chats_that_name_no_conversation_have_a_session_each() {
    let (stage, service) = (stage(), Service::typescript_mcp(&[]));
    service.add_to(&stage.site, "notes", &[]);
    let server = stage.site.serve();
    let mut chats = [(); 2].map(|()| Client::between(&server, Api::Chat, Api::Chat, false));
    for turn in 1..=2 {
        for chat in &mut chats {
            let answer = chat.say(json!([{"calls": [["notes_count", {}]]}, {"recite": true}]));
            assert_eq!(number_in(&answer.text()), turn);
        }
    }
    assert_eq!(service.seen()["sessions"], 2);
}

#[test]
fn an_expired_session_is_replaced_and_the_model_is_told() {
    // One answers 404 for a session that it does not know, and the other 400.
    for service in [Service::python_mcp(&["--generation", "sessions"]), Service::typescript_mcp(&[])] {
        let site = site("");
        service.add_to(&site, "notes", &[]);
        let server = site.serve();
        let count = || count_as(&server, "one", "chat").text();
        assert_eq!([number_in(&count()), number_in(&count())], [1, 2]);
        service.change(json!({"expire": true}));
        let (first, second) = (count(), count());
        assert_eq!([number_in(&first), number_in(&second)], [1, 2]);
        assert_has(&first, &["had ended this conversation's session"]);
        assert!(!second.contains("session"), "{second}");
        assert_eq!(items(&service.seen()["calls"]).len(), 4, "no call ran twice");
    }
}

#[test]
fn without_conversation_state_each_call_has_a_session_that_ends_with_it() {
    let (site, service) = (site(""), Service::typescript_mcp(&[]));
    service.add_to(&site, "notes", &[]);
    site.paste("conversation_state = false");
    let server = site.serve();
    for _ in 0..2 {
        assert_eq!(number_in(&count_as(&server, "one", "chat").text()), 1);
        assert_eq!(service.seen()["sessions"], 0);
    }
    let connection = server.begin_call("notes_slow", json!({}));
    wait_until("the tool starts", || service.seen()["started"] == 1);
    assert_eq!(service.seen()["sessions"], 1);
    drop(connection);
    wait_until("the stopped call's session ends", || service.seen()["sessions"] == 0);
}
