//! A request that reaches a limit still ends in an answer.

use serde_json::{Value, json};

use crate::gateway::client::{assert_has, runs};
use crate::gateway::{Api, Client, Stage, call};
use crate::harness::wait_until;

#[test]
fn the_last_round_forbids_calls_and_keeps_the_tools() {
    let stage = Stage::new("[gateway]\nrounds = 3");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let answer =
            client.say(vec![json!({"think": true, "calls": [call("net_count", &client.name())]}); 9].into());
        assert_eq!(
            (answer.text().as_str(), answer.calls(), answer.ending()),
            ("I must stop here.", vec![], "done")
        );
        let bodies = stage.vendor.take_bodies();
        assert_eq!(
            (bodies.len(), &bodies[2]["tools"], runs(&server, &client.name())),
            (3, &bodies[0]["tools"], 2)
        );
    }
}

#[test]
fn a_model_that_will_not_stop_shows_no_call_and_can_be_spoken_to_again() {
    let stage = Stage::new("[gateway]\nrounds = 2");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let step = json!({"think": true, "stubborn": true, "calls": [call("net_count", &client.name())]});
        let answer = client.say(vec![step; 9].into());
        assert_has(&answer.text(), &["reached its limit"]);
        assert_eq!((answer.calls(), answer.ending(), runs(&server, &client.name())), (vec![], "done", 1));
        assert_has(&client.say(json!([{"think": true, "recite": true}])).text(), &["\n1\n", "was not run"]);
    }
}

#[test]
fn a_pause_in_the_last_round_is_the_clients_to_resume() {
    let stage = Stage::new("[gateway]\nrounds = 2");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, true);
    assert_eq!(client.say(vec![json!({"think": true, "stop": "pause"}); 3].into()).ending(), "pause_turn");
    assert_eq!(client.send().ok().text(), "Done.");
}

#[test]
fn calls_past_the_limit_are_answered_and_not_run() {
    let stage = Stage::new("[gateway]\ncalls = 3");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let step = json!({"calls": vec![call("net_count", &client.name()); 2]});
        assert_eq!(client.say(vec![step; 9].into()).text(), "I must stop here.");
        assert_has(&stage.vendor.take_bodies()[2].to_string(), &["reached its limit on tool use"]);
        assert_eq!(runs(&server, &client.name()), 3);
    }
}

#[test]
fn after_the_timeout_no_call_starts_and_the_model_answers() {
    let stage = Stage::new("[gateway]\ntimeout = '20ms'");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, true);
    let step = json!({"text": "Slowly.", "hold": true, "calls": [call("net_count", "late")]});
    let answer = std::thread::scope(|scope| {
        let answer = scope.spawn(|| client.say(vec![step; 9].into()));
        wait_until("the request arrives", || stage.vendor.bodies().len() == 1);
        std::thread::sleep(std::time::Duration::from_millis(30));
        stage.vendor.set_released(true);
        answer.join().unwrap()
    });
    assert_eq!((answer.text().as_str(), runs(&server, "late")), ("Slowly.\n\nI must stop here.", 0));
}

#[test]
fn requests_past_the_concurrency_are_refused_until_one_ends() {
    let stage = Stage::new("[gateway]\nconcurrency = 1");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, true);
    let held = client.clone().write(json!([{"text": "Wait.", "hold": true}])).open();
    let refused = client.write(json!([])).send().fails(503, "Try again");
    assert_eq!(refused.body["error"]["type"], "overloaded_error");
    drop(held);
    wait_until("the place is free", || client.send().status == 200);
    stage.vendor.set_released(true);
}

#[test]
fn images_are_limited_over_the_whole_conversation() {
    let stage =
        Stage::bare("[plugins.files]\nsource = 'builtin:files'\ndirs = [{ host = 'data', guest = '/data' }]");
    image::GrayImage::new(2001, 1).save(stage.site.path("data/wide.png")).unwrap();
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false);
    let step = json!({"calls": vec![json!(["files_view", {"path": "/data/wide.png"}]); 8]});
    client.say(json!([step, step]));
    client.say(json!([step]));
    let sent = stage.vendor.take_bodies().pop().unwrap().to_string();
    assert_eq!((sent.matches("base64").count(), sent.matches("one request holds").count()), (20, 4));
}

#[test]
fn a_history_of_too_many_replies_is_refused() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    client.history = vec![json!({"role": "assistant", "content": Value::Null}); 10_001];
    client.send().fails(413, "over 10000 replies");
}
