//! A reply is known however its client prints numbers, and a retry only if it has the same digits.

use serde_json::{Value, json};

use crate::gateway::{Api, Client, Stage, assert_has, call, runs};

const WRITTEN: &str = "[1.10,1e+3,1.0,-0,-0.0,25000000000000000001,12345678901234567.89]";
const BY_JAVASCRIPT: &str = "[1.1,1000,1,0,0,25000000000000000000,12345678901234568]";
const BY_PYTHON: &str = "[1.1,1000.0,1.0,0,-0.0,25000000000000000001,1.2345678901234568e+16]";

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_reply_is_known_after_its_client_has_reprinted_its_numbers_and_the_model_gets_its_own_back() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let mixed = json!([call("echo", "waited"), ["ask", format!(r#"{{"n":{WRITTEN}}}"#)]]);
        let asked =
            client.say(json!([{"calls": [call("echo", "hidden")]}, {"calls": mixed}, {"recite": true}]));
        let reply = client.history.pop().unwrap().to_string();
        assert_has(&reply, &[WRITTEN]);
        for reprinted in [WRITTEN, BY_JAVASCRIPT, BY_PYTHON] {
            let mut client = client.clone();
            client.history.push(parse(&reply.replace(WRITTEN, reprinted)));
            assert_has(&client.write_results(&asked).send().ok().text(), &["hidden", "waited"]);
            assert_has(client.say(json!([])).header("toolcell-history"), &["restored=2, missing=0"]);
            let sent = stage.vendor.take_bodies().pop().unwrap()[client.api.history_key()].take();
            assert_has(&json!(sent.as_array().unwrap()[1..]).to_string(), &[WRITTEN]);
        }
    }
}

#[test]
fn requests_that_differ_only_in_digits_are_not_retries_of_each_other() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    for (first, second) in [("25000000000000000001", "25000000000000000002"), ("1.10", "1.1")] {
        let mut client = Client::new(&server, Api::Chat, false).with("novelty", parse(first));
        client.write(json!([{"calls": [call("net_count", first)]}, {"recite": true, "fail": [529]}]));
        client.send().fails(529, "Overloaded");
        let other = client.clone().with("novelty", parse(second)).send().ok();
        assert_has(&other.text(), &["\n2\n"]);
        assert_eq!(other.body["novelty"].to_string(), second);
        assert_has(&client.send().ok().text(), &["\n1\n"]);
        assert_eq!(runs(&server, first), 2);
    }
}
