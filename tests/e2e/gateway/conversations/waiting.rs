//! A deferred call is found by its call ids and runs once, or else the model is told. The audit has it either way.

use serde_json::{Value, json};

use super::{CONVERSATION, counts_seen, database, history_of, set_system, trim};
use crate::gateway::{Api, Client, Stage, assert_has, call, runs};
use crate::harness::wait_until;
use crate::operating::records;

const TOLD: &str = "those calls may never have run";

fn mixed(key: &str) -> Value {
    json!([{"think": true, "text": "One moment.", "calls": [call("ask", "a"), call("net_count", key)]}])
}

/// Leaves the client with its own result written, and the host's call waiting.
fn defer(client: &mut Client, key: &str) {
    let asked = client.say(mixed(key));
    client.write_results(&asked);
}

fn is_model_told(stage: &Stage) -> bool {
    stage.vendor.take_bodies().pop().unwrap().to_string().contains(TOLD)
}

#[test]
fn a_waiting_call_runs_once_after_its_history_is_trimmed_or_edited() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    type Change = fn(&mut Client);
    let trimmed: Change = |client| trim(client, 1);
    let other_question: Change = |client| client.history[2]["content"] = "Another question.".into();
    let other_reply: Change = |client| {
        let edited = json!(client.history[3..]).to_string().replace("One moment.", "Edited.");
        client.history.splice(3.., serde_json::from_str::<Vec<Value>>(&edited).unwrap());
    };
    let cases = [
        ("long-ids", false, trimmed),
        ("long-ids", false, |client| set_system(client, "It is noon.")),
        ("long-ids", false, other_question),
        ("long-ids", false, other_reply),
        ("model", false, trimmed),
        ("model", true, other_question),
        ("model", true, other_reply),
    ];
    for (at, (model, has_header, change)) in cases.into_iter().enumerate() {
        for client in Client::all(&server) {
            let key = format!("{} {at}", client.name());
            let mut client = client.with("model", json!(model));
            if has_header {
                client = client.with_header(CONVERSATION, &key);
            }
            client.say(json!([{"text": key}]));
            defer(&mut client, &key);
            change(&mut client);
            assert_eq!(counts_seen(&client), [1], "{key}");
            let sent = stage.vendor.take_bodies().pop().unwrap()[client.api.history_key()].to_string();
            assert_eq!(sent.contains("Edited."), client.body().to_string().contains("Edited."), "{key}");
            client.send().ok();
            assert_eq!((counts_seen(&client), runs(&server, &key)), (vec![1], 1), "{key}");
        }
    }
}

#[test]
fn a_numbered_call_id_never_starts_another_conversations_call() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for api in Api::ALL {
        let new = Client::new(&server, api, false).with("model", json!("same-ids"));
        let keys = ["first", "second"].map(|which| format!("{api:?} {which}"));
        let mut pair = [new.clone(), new];
        for (client, key) in pair.iter_mut().zip(&keys) {
            client.say(json!([{"text": key}]));
            defer(client, key);
        }
        let mut edited = pair[0].clone();
        edited.history[2]["content"] = "Another question.".into();
        edited.send().ok();
        assert!(is_model_told(&stage));

        trim(&mut pair[1], 1);
        assert_eq!(counts_seen(&pair[1]), [1]);
        assert!(!is_model_told(&stage));
        assert_eq!(keys.map(|key| runs(&server, &key)), [0, 1]);
    }
}

#[test]
fn the_model_is_told_of_a_waiting_call_that_the_journal_has_lost_and_the_audit_has_it() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let key = client.name();
        client = client.with_header(CONVERSATION, &key);
        defer(&mut client, &key);
        let story = || records(&stage.site, &["--conversation", &key]);
        // The record does not depend on the client's return.
        wait_until("the call is in the audit", || !story().is_empty());
        database(&stage).execute("DELETE FROM journal_use WHERE caller = ''", []).unwrap();

        assert_has(history_of(&client.send().ok()), &["missing=1"]);
        assert!(is_model_told(&stage));
        client.say(json!([{"think": true, "text": "Later."}]));
        assert_eq!(stage.vendor.take_bodies()[0].to_string().matches(TOLD).count(), 1);
        let outcomes: Vec<_> = story().iter().map(|it| format!("{} {}", it["tool"], it["outcome"])).collect();
        assert_eq!((outcomes, runs(&server, &key)), (vec![r#""net_count" "deferred""#.to_owned()], 0));
    }
}

#[test]
fn the_model_is_told_if_only_the_record_was_evicted_or_a_look_alike_waits_too() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let new = Client::new(&server, Api::Chat, false).with("model", json!("same-ids"));
    let mut evicted = new.clone();
    defer(&mut evicted, "evicted");
    let records = "SELECT id FROM journal WHERE key LIKE 'reply%'";
    assert_eq!(
        database(&stage).execute(&format!("DELETE FROM journal_use WHERE id IN ({records})"), []),
        Ok(1)
    );
    let mut pair = [new.clone(), new];
    pair.iter_mut().for_each(|client| defer(client, "alike"));
    for mut client in pair.into_iter().chain([evicted]) {
        client.send().ok();
        assert!(is_model_told(&stage));
    }
    assert_eq!(["evicted", "alike"].map(|key| runs(&server, key)), [0, 0]);
}
