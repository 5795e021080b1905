//! Each end user has their own journal, attempts and storage, however the request names them.

use serde_json::json;

use super::{counting, counts_seen, probe};
use crate::gateway::{Api, Client, Stage, assert_has, call};

const USER: &str = "toolcell-user";

#[test]
fn the_header_or_else_the_body_names_the_user() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Responses, true);
    assert!(probe(&stage, &client)["user"].is_null());
    for (field, value, user) in [
        ("user", json!("user-1"), "user-1"),
        ("safety_identifier", json!("user-2"), "user-2"),
        ("metadata", json!({"user_id": "user-3"}), "user-3"),
    ] {
        client = client.with(field, value);
        assert_eq!(probe(&stage, &client)["user"], user);
    }
    assert_eq!(probe(&stage, &client.clone().with_header(USER, "user-4"))["user"], "user-4");
    let too_long = json!({"user_id": "u".repeat(1025)});
    client.with("metadata", too_long).send().fails(400, "`metadata.user_id` cannot name a user");
}

#[test]
fn claude_code_keeps_its_storage_and_its_rounds_in_a_new_session() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let metadata = |device: &str, session: &str| json!({"user_id": json!({"device_id": device, "account_uuid": "", "session_id": session}).to_string()});
    let mut client = Client::new(&server, Api::Anthropic, true).with("metadata", metadata("0a", "one"));
    client.say(counting("a"));
    client = client.with("metadata", metadata("0a", "two"));
    client.say(counting("a"));
    assert_eq!(counts_seen(&client), [1, 2]);
    assert_eq!(counts_seen(&client.with("metadata", metadata("0b", "two"))), [0; 0]);
}

#[test]
fn no_user_gets_anothers_rounds_waiting_calls_or_attempts() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    for nobody in Client::all(&server) {
        let nobody = nobody.with("model", json!("long-ids"));
        let (key, mut owner) = (nobody.name(), nobody.clone().with_header(USER, "user-1"));
        let others = [nobody.clone().with_header(USER, "user-2"), nobody];
        let count = call("net_count", &key);
        let asked = owner.say(json!([{"calls": [count]}, {"calls": [count, call("ask", "a")]}]));
        owner.write_results(&asked);
        for other in &others {
            assert_eq!(counts_seen(&Client { history: owner.history.clone(), ..other.clone() }), [0; 0]);
        }
        assert_eq!(counts_seen(&owner), [1, 2]);

        owner.history.clear();
        let failing = json!([{"calls": [count]}, {"fail": [529], "recite": true}]);
        owner = owner.with_header("idempotency-key", &key);
        assert_has(&owner.write(failing.clone()).send().body.to_string(), &["Overloaded"]);
        for other in others {
            assert_has(&other.with_header("idempotency-key", &key).say(failing.clone()).text(), &["\n1\n"]);
        }
        assert_has(&owner.send().ok().text(), &["\n3\n"]);
    }
}
