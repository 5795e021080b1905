//! Data that the first release wrote opens whole. `released/README.md` says how it was made.

mod site;

use serde_json::{Value, json};

use self::site::{Database, Upgraded};
use crate::gateway::assert_has;
use crate::harness::Outcome;
use crate::operating::{approve, records, waiting};

#[test]
fn sqlite_data_of_the_first_release_opens_whole() {
    everything_is_whole(&Upgraded::from(Database::Sqlite));
}

#[test]
fn postgresql_data_of_the_first_release_opens_whole() {
    everything_is_whole(&Upgraded::from(Database::Postgres));
}

fn everything_is_whole(upgraded: &Upgraded) {
    the_audit_is_whole(upgraded);
    let host = upgraded.serve();
    a_user_has_none_of_it_and_is_erased_alone(upgraded, &host);
    notes_are_whole(upgraded, &host);
    stored_replies_are_replayed(upgraded, &host);
    hidden_rounds_are_restored(upgraded, &host);
    stored_responses_are_found(upgraded, &host);
    an_unfinished_request_resumes(upgraded, &host);
    approvals_stand(upgraded, &host);
    drop(host);
    the_lock_file_still_pins(upgraded);
}

fn list(value: &Value) -> &[Value] {
    value.as_array().filter(|list| !list.is_empty()).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Fields may have been added since. Times were moved by whole days.
#[track_caller]
fn assert_same_records(found: &[Value], released: &Value) {
    assert_eq!(found.len(), list(released).len());
    for (found, released) in found.iter().zip(list(released)) {
        assert_keeps(found, released, "");
    }
}

#[track_caller]
fn assert_keeps(found: &Value, released: &Value, key: &str) {
    match released {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| assert_keeps(&found[key], value, key)),
        Value::String(time) if key == "time" || key.ends_with("_at") => {
            assert_eq!(text(found)[10..], time[10..])
        }
        _ => assert_eq!(found, released, "{key}"),
    }
}

fn the_audit_is_whole(upgraded: &Upgraded) {
    assert_same_records(&records(&upgraded.site, &[]), &upgraded.facts["audit"]);
    for added in ["user", "conversation", "parent_id"] {
        assert!(records(&upgraded.site, &[]).iter().all(|it| it.get(added) == Some(&Value::Null)), "{added}");
    }
    assert_eq!(records(&upgraded.site, &["--caller", "agent", "--outcome", "approval_required"]).len(), 4);
}

/// This runs before the other checks, which then show that it took nothing away.
fn a_user_has_none_of_it_and_is_erased_alone(upgraded: &Upgraded, host: &site::Host) {
    let user = ("toolcell-user", "user-1");
    let call = |tool: &str, input: Value| {
        let reply = host.post_with(&format!("/v1/tools/{tool}"), &[user], &input.to_string());
        Outcome(serde_json::from_str(&reply.body).unwrap())
    };
    assert_has(
        &call("memory", json!({"command": "view", "path": "/memories/user.md"})).text(),
        &["does not exist"],
    );
    call("memory", json!({"command": "create", "path": "/memories/user.md", "file_text": "Another."}))
        .expect("ok");
    call("scale_double", json!({"value": 2.5})).expect("approval_required");
    let stored = &upgraded.facts["replies"][0];
    let other_request =
        host.post_with(text(&stored["path"]), &[user, ("idempotency-key", text(&stored["key"]))], "{}");
    assert_ne!(other_request.status, 422, "the key is the user's own");
    assert_has(
        &upgraded.site.run(&["forget", "--user", "user-1"]).expect(0).stdout,
        &["of caller agent", "Approvals: 1."],
    );
    assert!(records(&upgraded.site, &[]).len() >= list(&upgraded.facts["audit"]).len());
}

fn notes_are_whole(upgraded: &Upgraded, host: &site::Host) {
    let view = |path: &str| json!({"command": "view", "path": format!("/memories{path}")});
    let read = |path: &str| host.call("memory", view(path)).expect("ok").text();
    assert_has(&read(""), &["user.md", "projects/boat", "chat-0.md"]);
    assert_has(&read("/user.md"), &["Prefers metric units.", "Café ☕"]);
    let edit = json!({
        "command": "str_replace", "path": "/memories/projects/boat/plan.md",
        "old_str": "Sand.\nPrime.\nPaint.\n", "new_str": "Sail.\n",
    });
    host.call("memory", edit).expect("ok");
    assert_has(&read("/projects/boat/plan.md"), &["Sail."]);
    let local = upgraded.site.run(&["call", "memory", &view("/user.md").to_string()]).expect(0).stdout;
    assert_has(&local, &["The local user."]);
}

fn stored_replies_are_replayed(upgraded: &Upgraded, host: &site::Host) {
    for stored in list(&upgraded.facts["replies"]) {
        let (path, key) = (text(&stored["path"]), stored["key"].as_str());
        let replayed = host.post(path, key, text(&stored["body"]));
        assert_eq!((replayed.status, replayed.header("idempotent-replayed")), (200, "true"));
        assert_eq!(replayed.body, text(&stored["reply"]));
        assert_eq!(host.post(path, key, "{}").status, 422);
    }
    assert_eq!(upgraded.take_sent(), "");
}

/// Each conversation has a hidden round, a deferred call that has run, and one that waits.
fn hidden_rounds_are_restored(upgraded: &Upgraded, host: &site::Host) {
    for conversation in list(&upgraded.facts["conversations"]) {
        let [name, path, body] = ["name", "path", "body"].map(|key| text(&conversation[key]));
        // The second time, the call that waited must not run again: its note would exist.
        for _ in 0..2 {
            let answer = host.post(path, None, body);
            assert_eq!(answer.header("toolcell-history"), "restored=2, missing=0, thinking-dropped=0");
            let sent = upgraded.take_sent();
            assert_has(&sent, &["scale_half", "0.55"]);
            for turn in 0..2 {
                assert_has(&sent, &[&format!("Created /memories/{name}-{turn}.md")]);
            }
        }
    }
}

fn stored_responses_are_found(upgraded: &Upgraded, host: &site::Host) {
    let mut body: Value = serde_json::from_str(text(&upgraded.facts["conversations"][2]["body"])).unwrap();
    let input = body["input"].as_array_mut().unwrap();
    for item in input.iter_mut().filter(|item| item["id"].is_string()) {
        *item = json!({"type": "item_reference", "id": item["id"]});
    }
    let last_result = input.last().cloned();
    let answer = host.post("/v1/responses", None, &body.to_string());
    assert_has(answer.header("toolcell-history"), &["restored=2"]);
    assert_has(&upgraded.take_sent(), &["0.55"]);

    (body["input"], body["previous_response_id"]) =
        (json!([last_result]), upgraded.facts["response_id"].clone());
    assert_eq!(host.post("/v1/responses", None, &body.to_string()).status, 200);
    assert_has(&upgraded.take_sent(), &["Created /memories/responses-1.md"]);
}

fn an_unfinished_request_resumes(upgraded: &Upgraded, host: &site::Host) {
    let request = &upgraded.facts["unfinished"];
    let answer = host.post(text(&request["path"]), request["key"].as_str(), text(&request["body"]));
    assert_eq!(answer.status, 200, "{}", answer.body);
    assert_has(&upgraded.take_sent(), &["4.25"]);
}

fn approvals_stand(upgraded: &Upgraded, host: &site::Host) {
    let double = |value: Value| host.call("scale_double", json!({"value": value}));
    let pending = waiting(&upgraded.site, 1);
    assert_same_records(&pending, &upgraded.facts["approvals"]);
    assert_has(&double(json!(7)).expect("approval_required").text(), &[text(&pending[0]["id"])]);
    approve(&upgraded.site, &pending[0]);
    assert_has(&double(json!(7)).expect("ok").text(), &["14"]);
    assert_has(&double(json!(9)).expect("denied").text(), &["Too large."]);
    assert_has(&double(json!(2.5)).expect("ok").text(), &["5"]);
    double(json!(2.5)).expect("approval_required");
    // An approval is for one plugin's exact code, and a built-in's code changes with toolcell.
    host.call("datetime", json!({})).expect("approval_required");
}

fn the_lock_file_still_pins(upgraded: &Upgraded) {
    let call = || upgraded.site.run(&["call", "scale_half", r#"{"value": 3}"#]);
    assert_has(&call().expect(0).stdout, &["1.5"]);
    let changed = include_str!("released/scale.wat").replace("f64.div", "f64.add");
    upgraded.site.write("scale.wasm", wat::parse_str(changed).unwrap());
    let refused = call();
    assert_ne!(refused.code, Some(0));
    assert_has(&refused.stderr, &["toolcell update scale"]);
    assert_eq!(upgraded.site.read("toolcell.lock"), include_str!("released/toolcell.lock"));
}
