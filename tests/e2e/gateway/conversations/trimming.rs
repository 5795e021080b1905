//! A client that drops its oldest turns, or has the time in its system prompt, keeps the rounds of the replies that remain.

use serde_json::json;

use super::{BOTH, CONVERSATION, NONE, counting, counts_seen, history_of, marks_of, set_system, trim};
use crate::gateway::{Api, Client, Stage, call};

#[test]
fn a_conversation_id_keeps_the_rounds_in_a_sliding_window_under_a_changing_system_prompt() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let key = client.name();
        for turn in 1..=12 {
            set_system(&mut client, &format!("It is {turn} o'clock."));
            let hidden = json!({"think": true, "turn": turn, "calls": [call("net_count", &key)]});
            let answer = client.say(json!([hidden, {"think": client.streams(), "text": "Noted."}]));
            // The first request has no header, and the client keeps the id that it is given.
            client = client.with_header(CONVERSATION, answer.conversation());
            if turn > 2 {
                trim(&mut client, 1);
                set_system(&mut client, "Later.");
                assert_eq!(counts_seen(&client), [turn - 1, turn], "{key}");
            }
        }
    }
}

#[test]
fn a_call_id_keeps_the_rounds_of_its_reply_and_of_those_before_it() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let (key, mut client) = (client.name(), client.with("model", json!("long-ids")));
        let first = client.say(json!([{"text": key}]));
        client.say(counting(&key));
        let asked = client
            .say(json!([{"calls": [call("net_count", &key)]}, {"think": true, "calls": [call("ask", "a")]}]));
        trim(client.write_results(&asked), 1);
        set_system(&mut client, "It is noon.");
        assert_eq!(counts_seen(&client), [1, 2]);
        assert_eq!(client.send().ok().conversation(), first.conversation());
    }
}

#[test]
fn a_history_may_be_cut_between_a_question_and_its_reply() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false).with_header(CONVERSATION, "cut");
    for turn in 1..=12 {
        client.say(json!([{"turn": turn, "calls": [call("net_count", "a")]}, {"text": "Noted."}]));
    }
    client.history.drain(..21);
    assert_eq!(counts_seen(&client), [11, 12]);
}

#[test]
fn equal_replies_of_one_conversation_are_not_mixed_up() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false).with_header(CONVERSATION, "repeating");
    for turns in 1..=30 {
        client.say(counting("a"));
        assert_eq!(counts_seen(&client), Vec::from_iter(1..=turns));
        if turns > 1 {
            // What is left could as well be the start of the conversation as its end.
            let mut trimmed = client.clone();
            trim(&mut trimmed, 1);
            assert_eq!(counts_seen(&trimmed), [0; 0], "{turns}");
        }
    }
    client.say(json!([{"text": "Something else."}]));
    trim(&mut client, 28);
    assert_eq!(counts_seen(&client), [29, 30]);
}

#[test]
fn with_nothing_to_tell_it_by_a_trimmed_reply_is_missing_unless_it_hides_nothing() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    let first = client.say(json!([{"text": "One."}]));
    client.say(json!([{"text": "Two."}]));
    trim(&mut client, 1);
    set_system(&mut client, "It is noon.");
    assert_eq!(marks_of(&stage, &client), NONE);
    assert_eq!(client.say(json!([{"calls": [call("echo", "x")]}])).conversation(), first.conversation());
    trim(&mut client, 1);
    assert!(history_of(&client.clone().say(json!([]))).starts_with("restored=0, missing=1"));
    assert_eq!(marks_of(&stage, &client), BOTH);
}
