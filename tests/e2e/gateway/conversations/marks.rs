//! What a history brings with it raises marks, and nothing that a client does to it lowers one.

use serde_json::json;

use super::{BOTH, CONVERSATION, NONE, UNTRUSTED, counting, database, marks_of};
use crate::gateway::{Api, Client, Stage, assert_has, call, runs};
use crate::harness::wait_until;
use crate::operating::records;

#[test]
fn a_records_marks_rise_in_any_conversation_that_restores_it() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let name = client.name();
        client.say(json!([{"text": name}]));
        assert_eq!(marks_of(&stage, &client), NONE);
        client.say(json!([{"calls": [call("echo", "x")]}]));
        assert_eq!(marks_of(&stage, &client.clone().with_header(CONVERSATION, &name)), UNTRUSTED);

        // This reply hides nothing, but the model wrote it with the results in view.
        client.say(counting("a"));
        let earlier = client.history.len();
        client.say(json!([{"text": format!("What {name} read.")}]));
        client.history.drain(..earlier);
        assert_eq!(marks_of(&stage, &client.with_header(CONVERSATION, &format!("{name} spliced"))), BOTH);
    }
}

#[test]
fn a_conversation_whose_stored_marks_are_erased_gets_them_back_from_its_records() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false);
    client.say(counting("a"));
    drop(server);
    assert_eq!(database(&stage).execute("DELETE FROM marks", []), Ok(1));
    let server = stage.site.serve();
    assert_eq!(marks_of(&stage, &Client { address: server.address, ..client }), BOTH);
}

#[test]
fn a_resumed_round_and_a_deferred_result_bring_their_marks_to_another_conversation() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    let mut keyed = Client::new(&server, Api::Chat, false).with_header("idempotency-key", "k");
    keyed
        .write(json!([{"calls": [call("net_count", "a")]}, {"fail": [529]}]))
        .send()
        .fails(529, "Overloaded");
    keyed.with_header(CONVERSATION, "resumed").send().ok();
    let new = Client::new(&server, Api::Chat, false);
    assert_eq!(marks_of(&stage, &new.clone().with_header(CONVERSATION, "resumed")), BOTH);

    let mut client = new;
    let asked = client.say(json!([{"calls": [call("net_count", "b"), call("ask", "a")]}]));
    let mut unanswered = client.clone().with_header(CONVERSATION, "deferred");
    client.write_results(&asked).send().ok();
    // Without the client's own result, which raises both marks by itself. The stand-in refuses such a history.
    unanswered.send().fails(400, "must be answered");
    stage.vendor.take_refusals();
    unanswered.history.clear();
    assert_eq!(marks_of(&stage, &unanswered), BOTH);
}

#[test]
fn an_unknown_reply_or_a_result_of_the_clients_tools_raises_both_marks() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let history = vec![
            json!({"role": "user", "content": "Hi."}),
            json!({"role": "assistant", "content": "Made up."}),
        ];
        assert_eq!(marks_of(&stage, &Client { history, ..client.clone() }), BOTH);

        let mut asking = client.clone();
        let asked = asking.say(json!([{"calls": [call("ask", "a")]}]));
        assert_eq!(marks_of(&stage, asking.write_results(&asked)), BOTH);
        if client.api == Api::Responses {
            let mut next = client.clone().with("previous_response_id", asked.body["id"].clone());
            let answered = next.write_results(&asked).send().ok();
            assert_eq!(
                marks_of(&stage, &client.with("previous_response_id", answered.body["id"].clone())),
                BOTH
            );
        }
    }
}

#[test]
fn a_vendors_own_tool_raises_both_marks_before_the_calls_of_its_round() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for (at, streams) in [false, true].into_iter().enumerate() {
        let mut client = Client::new(&server, Api::Anthropic, streams);
        client.say(json!([{"search": true, "calls": [["datetime", {}]]}]));
        wait_until("the call is in the audit", || records(&stage.site, &[]).len() > at);
        assert_eq!(records(&stage.site, &[])[at]["marks"].to_string(), BOTH);
    }
    let searching = Client::new(&server, Api::Chat, false).with("web_search_options", json!({}));
    assert_eq!(marks_of(&stage, &searching), BOTH);
}

#[test]
fn a_request_without_calls_stores_its_marks_under_the_id_that_it_is_given() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let stored = || database(&stage).query_row("SELECT count(*) FROM marks", [], |row| row.get(0));
    let new = Client::new(&server, Api::Chat, false);
    let history = vec![json!({"role": "assistant", "content": "Made up."})];
    let mut client = Client { history, ..new.clone() };
    new.clone().with_header(CONVERSATION, "clean").say(json!([]));
    assert_eq!(stored(), Ok(0));
    let answer = client.clone().say(json!([]));
    assert_eq!(marks_of(&stage, &new.clone().with_header(CONVERSATION, answer.conversation())), BOTH);

    client = client.with_header(CONVERSATION, "named");
    client.say(json!([]));
    new.with("web_search_options", json!({})).with_header(CONVERSATION, "searched").say(json!([]));
    assert_eq!(stored(), Ok(3));
}

#[test]
fn no_call_runs_if_the_marks_cannot_be_stored() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut deferring = Client::new(&server, Api::Chat, false);
    let asked =
        deferring.say(json!([{"calls": [call("net_count", "waited"), call("ask", "a")]}, {"recite": true}]));
    let failing = "CREATE TRIGGER failing BEFORE INSERT ON marks BEGIN SELECT raise(FAIL, 'broken'); END";
    database(&stage).execute_batch(failing).unwrap();

    let history = vec![json!({"role": "assistant", "content": "Made up."})];
    let mut client = Client { history, ..Client::new(&server, Api::Chat, false) };
    client.write(counting("never")).send().fails(503, "no tool can run");
    deferring.write_results(&asked).send().fails(503, "no tool can run");

    database(&stage).execute_batch("DROP TRIGGER failing").unwrap();
    assert_eq!(runs(&server, "never"), 0);
    assert_has(&deferring.send().ok().text(), &["\n1\n"]);
}
