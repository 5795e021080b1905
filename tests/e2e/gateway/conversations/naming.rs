//! The conversation is the header's, or else the history's, or else a new one. Every reply names it.

use serde_json::json;

use super::{BOTH, CONVERSATION, counting, counts_seen, marks_of, probe};
use crate::gateway::{Api, Client, Stage, assert_has, call, runs};

#[test]
fn a_reply_names_the_conversation_of_the_header_or_the_history_and_so_does_the_audit() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut minted = Vec::new();
    for mut client in Client::all(&server) {
        let first = client.say(json!([{"text": client.name()}])).conversation().to_owned();
        assert!(first.starts_with("conv_") && !minted.contains(&first), "{first}");
        assert_eq!(client.say(counting(&client.name())).conversation(), first);
        assert_eq!(probe(&stage, &client)["conversation"], first);
        assert_eq!(probe(&stage, &client.with_header(CONVERSATION, "my own"))["conversation"], "my own");
        minted.push(first);
    }
}

#[test]
fn a_previous_response_brings_its_conversation_and_its_marks() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let new = Client::new(&server, Api::Responses, true);
    let first = new.clone().say(counting("a"));
    let next = new.with("previous_response_id", first.body["id"].clone());
    assert_eq!(probe(&stage, &next)["conversation"], first.conversation());
    assert_eq!(marks_of(&stage, &next.with_header(CONVERSATION, "another")), BOTH);
}

#[test]
fn an_error_names_the_conversation_and_a_retry_goes_on_in_it() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    for (at, mut client) in Client::all(&server).into_iter().enumerate() {
        let key = client.name();
        let failed = client.write(json!([{"calls": [call("net_count", &key)]}, {"fail": [529]}])).send();
        assert_has(&failed.body.to_string(), &["Overloaded"]);
        // Some clients send back the header that they were given.
        let mut retry = if at < 3 { client } else { client.with_header(CONVERSATION, failed.conversation()) };
        assert_eq!(retry.send().ok().conversation(), failed.conversation());
        assert_eq!(runs(&server, &key), 1);
    }
    let mut bad =
        Client::new(&server, Api::Chat, false).with("n", json!(2)).with_header(CONVERSATION, "named");
    assert_eq!(bad.send().fails(400, "`n` must be 1").conversation(), "named");
}

#[test]
fn an_equal_request_of_another_conversation_is_not_a_retry() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    let mut unnamed = Client::new(&server, Api::Chat, false);
    unnamed.write(json!([{"calls": [call("net_count", "a")]}, {"fail": [529], "text": "Noted."}]));
    let [mut first, second] = ["first", "second"].map(|id| unnamed.clone().with_header(CONVERSATION, id));
    first.send().fails(529, "Overloaded");
    let mut second = second.with_header("x-stainless-retry-count", "1");
    second.send().ok();
    assert_has(&unnamed.send().ok().text(), &["Noted."]);
    first.send().ok();
    assert_eq!((counts_seen(&first), counts_seen(&second), runs(&server, "a")), (vec![1], vec![2], 3));
}

#[test]
fn a_request_that_failed_before_any_call_shares_its_conversation_only_with_a_declared_retry() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    let failed =
        client.write(json!([{"fail": [429, 429], "text": "Hello!"}])).send().fails(429, "Overloaded");
    let retried = client.clone().with_header("x-stainless-retry-count", "1").send().fails(429, "Overloaded");
    assert_eq!(retried.conversation(), failed.conversation());
    assert_ne!(client.send().ok().conversation(), failed.conversation());
}

#[test]
fn a_look_alike_that_only_a_signature_tells_apart_does_not_resume_the_others_attempt() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    let [mut first, mut second] = [(); 2].map(|()| Client::new(&server, Api::Anthropic, false));
    let opening = json!([{"calls": [call("net_count", "opening")]}, {"think": true, "text": "Noted."}]);
    first.say(opening.clone());
    let own = second.say(opening).conversation().to_owned();
    let next = json!([{"calls": [call("net_count", "next")]}, {"fail": [529], "text": "Counted."}]);
    first.write(next.clone()).send().fails(529, "Overloaded");
    assert_eq!((second.say(next).conversation(), runs(&server, "next")), (&*own, 2));
}
