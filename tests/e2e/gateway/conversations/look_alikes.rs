//! Conversations that look alike never get each other's hidden results.

use std::collections::HashSet;

use serde_json::json;

use super::{
    BOTH, CONVERSATION, NONE, counting, counts_seen, history_of, marks_of, set_system, trim, without_ids,
};
use crate::gateway::{Api, Client, Stage, call};

/// More than the journal lists under one reply, then under its question, and then under its history.
const MANY: u32 = 30;

#[test]
fn of_two_replies_that_nothing_tells_apart_neither_is_restored() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for (at, client) in Client::all(&server).into_iter().enumerate() {
        // One user can have two conversations that look alike, too.
        let client = client.with("user", if at % 2 == 0 { json!("user-1") } else { json!(null) });
        let plan = json!([{"calls": [call("echo", &client.name())]}, {"text": "Noted."}]);
        let mut pair = [client.clone(), client];
        let ids = pair.each_mut().map(|client| client.say(plan.clone()).conversation().to_owned());
        for mut client in pair {
            without_ids(&mut client);
            assert_eq!(marks_of(&stage, &client), BOTH);
            let answer = client.say(json!([{"recite": true}]));
            assert_eq!(answer.text(), "Results: ");
            assert!(history_of(&answer).starts_with("restored=0, missing=1"));
            assert!(!ids.iter().any(|id| id == answer.conversation()));
        }
    }
}

#[test]
fn a_header_a_system_prompt_a_signature_or_an_id_tells_look_alikes_apart() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let (chat, user) = (Client::new(&server, Api::Chat, false), json!("user-1"));
    let with_system = |text| {
        let mut client = chat.clone().with("user", user.clone());
        set_system(&mut client, text);
        client
    };
    let thinking = json!([{"calls": [call("net_count", "signed")]}, {"think": true, "text": "Noted."}]);
    let cases = [
        (counting("header"), ["first", "second"].map(|id| chat.clone().with_header(CONVERSATION, id))),
        (counting("system"), ["First.", "Second."].map(with_system)),
        (thinking, [false, true].map(|streams| Client::new(&server, Api::Anthropic, streams))),
        (counting("ids"), [false, true].map(|streams| Client::new(&server, Api::Responses, streams))),
    ];
    for (plan, mut pair) in cases {
        pair.iter_mut().for_each(|client| _ = client.say(plan.clone()));
        assert_eq!(pair.each_ref().map(counts_seen), [[1], [2]], "{plan}");
    }
}

#[test]
fn a_conversation_that_has_gone_on_keeps_its_rounds_when_a_look_alike_begins() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let [mut first, mut second] = [false, true].map(|streams| Client::new(&server, Api::Chat, streams));
    first.say(counting("a"));
    first.say(json!([{"text": "Only here."}]));
    second.say(counting("a"));
    assert_eq!((counts_seen(&first), counts_seen(&second)), (vec![1], vec![]));
}

#[test]
fn a_trimmed_history_is_not_taken_for_a_conversation_that_began_that_way() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    // The second time, the lists for this reply and this question are full.
    for (key, crowd) in [("few", 0), ("many", MANY)] {
        let [mut short, mut long] = [false, true].map(|streams| Client::new(&server, Api::Chat, streams));
        for at in 0..crowd {
            let mut other = long.clone();
            set_system(&mut other, &at.to_string());
            other.say(counting(key));
        }
        short.say(counting(key));
        long.say(json!([{"text": key}]));
        long.say(counting(key));
        assert_eq!(counts_seen(&long), [crowd + 2]);
        trim(&mut long, 1);
        assert_eq!(counts_seen(&long), [0; 0]);
    }
}

#[test]
fn look_alikes_that_hide_nothing_are_neither_marked_nor_merged() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let hello = json!([{"text": "Hello!"}]);
    for api in Api::ALL {
        let mut marked = Client::new(&server, api, false);
        marked.say(counting(&marked.name()));
        marked.say(hello.clone());
        let mut clients = vec![Client::new(&server, api, false); MANY as usize];
        clients.iter_mut().for_each(|client| _ = client.say(hello.clone()));
        let mut conversations = HashSet::new();
        for (at, client) in clients.iter_mut().enumerate() {
            without_ids(client);
            let answer = client.say(json!([{"text": at.to_string()}]));
            assert_eq!(history_of(&answer), "restored=1, missing=0, thinking-dropped=0");
            assert!(conversations.insert(answer.conversation().to_owned()));
        }
        assert_eq!(
            [&clients[0], &clients[29], &marked].map(|client| marks_of(&stage, client)),
            [NONE, NONE, BOTH]
        );
    }
}

#[test]
fn any_number_of_look_alikes_keep_their_rounds_by_header_or_system_prompt() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for by_header in [true, false] {
        let clients = (1..=MANY).map(|at| {
            let mut client = Client::new(&server, Api::Anthropic, false);
            if by_header {
                client = client.with_header(CONVERSATION, &at.to_string());
            } else {
                set_system(&mut client, &at.to_string());
            }
            client.say(counting(&by_header.to_string()));
            client
        });
        let seen: Vec<_> = clients.collect::<Vec<_>>().iter().flat_map(counts_seen).collect();
        assert_eq!(seen, Vec::from_iter(1..=MANY));
    }
}

on_both_databases! {
    look_alikes_that_are_recorded_at_once_on_two_replicas_are_all_noticed(Stage::new(""));
}

fn look_alikes_that_are_recorded_at_once_on_two_replicas_are_all_noticed(stage: &Stage) {
    let servers = [stage.site.serve(), stage.site.serve()];
    for pair in 0..20 {
        let mut clients = servers.each_ref().map(|server| Client::new(server, Api::Chat, true));
        let plan =
            json!([{"calls": [call("echo", "hidden")]}, {"text": format!("Noted {pair}."), "hold": true}]);
        stage.vendor.set_released(false);
        stage.vendor.take_bodies();
        std::thread::scope(|threads| {
            for client in &mut clients {
                threads.spawn(|| client.say(plan.clone()));
            }
            crate::harness::wait_until("both are in their last round", || stage.vendor.bodies().len() == 4);
            stage.vendor.set_released(true);
        });
        assert_eq!(clients[0].say(json!([{"recite": true}])).text(), "Results: ");
    }
}
