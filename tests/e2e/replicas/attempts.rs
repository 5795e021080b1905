//! A gateway request that reaches one replica while an equal one is, or was, on the other.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::share;
use crate::gateway::{Api, Client, Stage, Unanswered, assert_has, call, open_all, runs, streamed_text};
use crate::harness::{Server, wait_until};

/// Counts under `first`, stops in its second round until the test lets it go on, and counts under `second`.
fn held(server: &Server) -> Client {
    let mut client = Client::new(server, Api::Chat, true);
    let second = json!({"text": "Held.", "hold": true, "calls": [call("net_count", "second")]});
    client.write(json!([{"calls": [call("net_count", "first")]}, second, {"recite": true}]));
    client
}

fn retry(server: &Server) -> Client {
    Client { headers: vec![("x-stainless-retry-count", "1")], ..held(server) }
}

fn wait_for_rounds(stage: &Stage, count: usize) {
    wait_until("the model is asked", || stage.vendor.bodies().len() == count);
}

fn counts(server: &Server) -> [u64; 2] {
    ["first", "second"].map(|key| runs(server, key))
}

#[test]
fn an_equal_request_does_not_take_over_an_attempt_that_runs_on_another_replica() {
    let stage = Stage::new("");
    let _database = share(&stage.site);
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let (mut first, mut second) = (held(&one), held(&two));
    std::thread::scope(|threads| {
        threads.spawn(|| first.send().ok());
        wait_for_rounds(&stage, 2);
        threads.spawn(|| second.send().ok());
        wait_for_rounds(&stage, 4);
        stage.vendor.set_released(true);
    });
    assert_eq!(counts(&one), [2, 2]);
}

#[test]
fn retries_wait_for_an_attempt_that_runs_on_another_replica() {
    let stage = Stage::new("");
    let _database = share(&stage.site);
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let killed = stage.site.serve();
    let unanswered = Unanswered::send(&stage, &killed);
    drop(killed);
    let first = held(&one).open().into_body();
    wait_for_rounds(&stage, 2);
    let retries = open_all(&[retry(&two), retry(&two), retry(&one)]);
    // A retry that does not wait, or that takes a live replica for a dead one, would have asked the model by now.
    unanswered.take_over_on(&two);
    let rounds = stage.vendor.bodies().len();
    stage.vendor.set_released(true);
    assert_eq!(rounds, 3);
    for stream in [first].into_iter().chain(retries) {
        assert_has(&streamed_text(stream), &["\n1\n"]);
    }
    assert_eq!(counts(&one), [1, 1]);
}

#[test]
fn requests_with_one_key_that_reach_both_replicas_at_once_run_each_tool_once() {
    let stage = Stage::new("");
    let _database = share(&stage.site);
    let (one, two) = (stage.site.serve(), stage.site.serve());
    stage.vendor.set_released(true);
    for key in ["a", "b", "c"] {
        std::thread::scope(|threads| {
            for server in [&one, &two, &one, &two] {
                let mut client = Client { headers: vec![("idempotency-key", key)], ..held(server) };
                threads.spawn(move || client.send().ok());
            }
        });
    }
    assert_eq!(counts(&one), [3, 3]);
}

#[test]
fn an_attempt_that_failed_on_one_replica_resumes_on_the_other() {
    let stage = Stage::new("retries = 0");
    let _database = share(&stage.site);
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let mut client = Client::new(&one, Api::Anthropic, false);
    client.write(json!([{"calls": [call("net_count", "first")]}, {"recite": true, "fail": [529]}]));
    client.send().fails(529, "Overloaded");
    client.address = two.address;
    assert_has(&client.send().ok().text(), &["\n1\n"]);
    assert_eq!(runs(&two, "first"), 1);
}

#[test]
fn an_attempt_whose_replica_was_killed_resumes_on_the_other() {
    let stage = Stage::new("");
    let _database = share(&stage.site);
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let _first = held(&one).open();
    wait_for_rounds(&stage, 2);
    drop(one);
    stage.vendor.set_released(true);
    assert_has(&held(&two).send().ok().text(), &["\n1\n"]);
    assert_eq!(counts(&two), [1, 1]);
}

#[test]
fn a_replica_that_stalled_runs_no_tool_of_an_attempt_that_was_taken_from_it() {
    let stage = Stage::new("");
    let _database = share(&stage.site);
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let signal = |signal| kill_process(Pid::from_raw(one.pid() as i32).unwrap(), signal).unwrap();
    let mut first = held(&one).open();
    wait_for_rounds(&stage, 2);
    signal(Signal::STOP);
    stage.vendor.set_released(true);
    retry(&two).send().ok();
    signal(Signal::CONT);
    assert_has(&first.body_mut().read_to_string().unwrap(), &["a retry of it has taken over"]);
    assert_eq!(counts(&two), [1, 1]);
}
