//! A retry runs nothing twice and loses no result, whatever else the journal takes and however long a host stalls.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::doors::support::{RAW, mark, wait_for_mark};
use crate::gateway::{Api, Client, Stage, Unanswered, assert_has, call, open_all, runs, streamed_text};
use crate::harness::{Server, Site, wait_until};
use crate::operating::records;
use crate::replicas::share;

const RETRY: (&str, &str) = ("x-stainless-retry-count", "1");
const SMALL_JOURNAL: &str = "retries = 0\n[gateway]\njournal_size = '1MiB'";

on_both_databases! {
    a_retry_gets_the_result_of_a_deferred_call_that_still_runs(with_slow_tool());
    a_paused_host_loses_no_result_and_nothing_runs_twice(with_slow_tool());
    no_call_runs_without_its_checkpoint(Stage::new(SMALL_JOURNAL));
    other_traffic_cannot_make_a_retry_run_a_tool_again(Stage::new(SMALL_JOURNAL));
    failures_with_nothing_to_resume_do_not_fill_the_journal(Stage::new(SMALL_JOURNAL));
    answered_requests_do_not_fill_the_journal(Stage::new(SMALL_JOURNAL));
}

fn with_slow_tool() -> Stage {
    let stage = Stage::bare(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    stage.site.write("data/board", "");
    stage
}

/// Leaves `word` on the board, and ends once `go` is there.
fn slow_input(word: &str) -> Value {
    json!({"mark": word, "wait_for": "go", "content": [{"text": "the real result"}]})
}

/// A streaming client whose next request runs the slow tool.
fn about_to_run(server: &Server, api: Api, word: &str, is_deferred: bool) -> Client {
    let mut client = Client::new(server, api, true);
    let mut calls = vec![json!(["raw_act", slow_input(word)])];
    calls.extend(is_deferred.then(|| call("ask", "a")));
    client.write(json!([{"calls": calls}, {"recite": true}]));
    if is_deferred {
        let asked = client.send().ok();
        client.write_results(&asked);
    }
    client
}

fn sent_to(server: &Server, client: &Client, headers: &[(&'static str, &'static str)]) -> Client {
    Client { address: server.address, headers: headers.to_vec(), ..client.clone() }
}

#[track_caller]
fn assert_all_recite_the_result(clients: &[Client], streams: Vec<ureq::Body>) {
    for (client, stream) in clients.iter().zip(streams) {
        let text = streamed_text(stream);
        assert!(text.contains("the real result"), "{:?} {:?}: {text}", client.api, client.headers);
    }
}

fn board(site: &Site) -> Vec<String> {
    let mut words: Vec<_> = site.read("data/board").split_whitespace().map(str::to_owned).collect();
    words.sort();
    words
}

fn a_retry_gets_the_result_of_a_deferred_call_that_still_runs(stage: &Stage) {
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let first = about_to_run(&one, Api::Anthropic, "begun", true);
    std::thread::scope(|threads| {
        let answer = threads.spawn(|| first.clone().send().ok());
        wait_for_mark(&stage.site, "begun");
        let kinds = [(&one, &[RETRY][..]), (&two, &[RETRY]), (&one, &[]), (&two, &[])];
        let retries = kinds.map(|(server, headers)| sent_to(server, &first, headers));
        let streams = open_all(&retries);
        mark(&stage.site, "go");
        assert_all_recite_the_result(&retries, streams);
        assert_has(&answer.join().unwrap().text(), &["the real result"]);
    });
    assert_eq!(board(&stage.site), ["begun", "go"]);
}

/// Stops the process at a moment when it is not writing to SQLite, since no other could write until it went on.
fn pause(site: &Site, server: &Server) {
    let is_writable = || {
        let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
        database.busy_timeout(Duration::from_millis(200)).unwrap();
        database.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_ok()
    };
    signal(server, Signal::STOP);
    while !is_writable() {
        signal(server, Signal::CONT);
        std::thread::sleep(Duration::from_millis(10));
        signal(server, Signal::STOP);
    }
}

fn signal(server: &Server, signal: Signal) {
    kill_process(Pid::from_raw(server.pid() as i32).unwrap(), signal).unwrap();
}

fn a_paused_host_loses_no_result_and_nothing_runs_twice(stage: &Stage) {
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let unanswered = Unanswered::send(stage, &one);
    let firsts =
        [about_to_run(&one, Api::Chat, "round", false), about_to_run(&one, Api::Responses, "deferred", true)];
    let keyed = |server: &Server| {
        let input = slow_input("keyed").to_string();
        server.request("POST", "/v1/tools/raw_act", &[("idempotency-key", "k")], input.as_bytes())
    };
    std::thread::scope(|threads| {
        for first in &firsts {
            threads.spawn(|| first.open().into_body().read_to_string().unwrap());
        }
        let reply = threads.spawn(|| keyed(&one));
        ["round", "deferred", "keyed"].into_iter().for_each(|word| wait_for_mark(&stage.site, word));
        pause(&stage.site, &one);
        let replayed = threads.spawn(|| keyed(&two));
        let retries = firsts.each_ref().map(|first| sent_to(&two, first, &[RETRY]));
        let streams = open_all(&retries);
        unanswered.take_over_on(&two);
        signal(&one, Signal::CONT);
        mark(&stage.site, "go");
        assert_all_recite_the_result(&retries, streams);
        assert_eq!(replayed.join().unwrap().ok(), reply.join().unwrap().ok());
    });
    assert_eq!(board(&stage.site), ["deferred", "go", "keyed", "round"]);
}

fn no_call_runs_without_its_checkpoint(stage: &Stage) {
    let server = stage.site.serve();
    let send = |calls: Value, bytes: usize, name: usize| {
        let plan = json!([{"text": "x".repeat(bytes), "calls": calls}, {"fail": [529], "name": name}]);
        Client::new(&server, Api::Chat, false).write(plan).send()
    };
    let count = call("net_count", "saved");
    send(json!([count]), 1_100_000, 0).fails(507, "Raise `journal_size`");
    send(json!([count, call("ask", "a")]), 1_100_000, 0).fails(507, "Raise `journal_size`");
    assert_eq!(runs(&server, "saved"), 0);

    // Each of these fails after its call, so the journal holds its round for a retry.
    for name in 0..3 {
        send(json!([call("net_count", "held")]), 300_000, name).fails(529, "Overloaded");
    }
    send(json!([call("net_count", "held")]), 300_000, 3).fails(503, "journal is full");
    assert_eq!(runs(&server, "held"), 3);
}

fn other_traffic_cannot_make_a_retry_run_a_tool_again(stage: &Stage) {
    let server = stage.site.serve();
    let counting = |key: &str, fail: Value| {
        let mut client = Client::new(&server, Api::Anthropic, false);
        client.write(json!([{"calls": [call("net_count", key)]}, {"recite": true, "fail": fail}]));
        client
    };
    let keyed = |tool: &str, key: &str, input: Value| {
        let (path, input) = (format!("/v1/tools/{tool}"), input.to_string());
        server.request("POST", &path, &[("idempotency-key", key)], input.as_bytes())
    };
    let (mut failed, answered) = (counting("failed", json!([529])), counting("answered", json!([])));
    let with_key = sent_to(&server, &counting("with key", json!([])), &[("idempotency-key", "g")]);
    failed.send().fails(529, "Overloaded");
    answered.clone().send().ok();
    with_key.clone().send().ok();
    keyed("net_count", "k", json!({"key": "call"})).ok();

    for at in 0..6 {
        let large = json!({"text": at.to_string(), "times": 200_000});
        Client::new(&server, Api::Anthropic, false).say(json!([{"calls": [["echo", large]]}]));
        keyed("echo", &at.to_string(), large).ok();
    }

    assert_has(&failed.send().ok().text(), &["\n1\n"]);
    for mut retry in [sent_to(&server, &answered, &[RETRY]), with_key] {
        assert_eq!(retry.send().fails(409, "Nothing ran again").header("x-should-retry"), "false");
    }
    assert_eq!(keyed("net_count", "k", json!({"key": "call"})).status, 409);
    assert_eq!(keyed("net_count", "k", json!({"key": "another"})).status, 422);
    assert_eq!(["failed", "answered", "with key", "call"].map(|key| runs(&server, key)), [1; 4]);
}

/// Leaves about 56 kB of a small journal, so that a short flood is enough.
fn hold_most_of_the_journal(server: &Server) {
    let plan = json!([{"text": "x".repeat(990_000), "calls": [call("net_count", "large")]}, {"fail": [529]}]);
    Client::new(server, Api::Chat, false).write(plan).send().fails(529, "Overloaded");
}

fn failures_with_nothing_to_resume_do_not_fill_the_journal(stage: &Stage) {
    let server = stage.site.serve();
    hold_most_of_the_journal(&server);
    let mut conversation = Client::new(&server, Api::Chat, false);
    conversation.say(json!([{"calls": [call("net_count", "kept")]}]));
    let fail =
        |plan: Value| Client::new(&server, Api::Chat, false).write(plan).send().fails(429, "Overloaded");
    for name in 0..75 {
        fail(json!([{"fail": [429], "name": name}]));
    }
    assert_has(conversation.say(json!([])).header("toolcell-history"), &["restored=1"]);
    for name in 0..50 {
        fail(json!([{"calls": [["datetime", {}]]}, {"fail": [429], "name": name}]));
    }
}

fn answered_requests_do_not_fill_the_journal(stage: &Stage) {
    let server = stage.site.serve();
    hold_most_of_the_journal(&server);
    for call in [json!(["datetime", {}]), call("net_count", "flood")] {
        for name in 0..60 {
            Client::new(&server, Api::Chat, false).say(json!([{"calls": [call], "name": name}]));
        }
    }
}

#[test]
fn nothing_stays_held_for_a_request_that_was_answered_with_a_key_or_twice() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let input = json!({"key": "call"}).to_string();
    server.request("POST", "/v1/tools/net_count", &[("idempotency-key", "k")], input.as_bytes()).ok();
    for headers in [&[("idempotency-key", "g")][..], &[], &[], &[RETRY]] {
        let mut client = sent_to(&server, &Client::new(&server, Api::Chat, false), headers);
        client.say(json!([{"calls": [call("net_count", "round")]}]));
    }
    let database = rusqlite::Connection::open(stage.site.path(".toolcell/toolcell.db")).unwrap();
    let held = "SELECT count(*) FROM journal_use
        WHERE used_at > (unixepoch() + 600) * 1000 AND caller != 'gateway:presence'";
    assert_eq!(database.query_row(held, [], |row| row.get::<_, i64>(0)).unwrap(), 0);
}

#[test]
fn an_attempt_that_was_pushed_out_before_its_first_call_still_resumes() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, true);
    let first = json!({"fail": [429], "text": "Held.", "hold": true, "calls": [call("net_count", "once")]});
    client.write(json!([first, {"fail": [529], "recite": true}])).send().fails(429, "Overloaded");
    let mut second = client.open();
    push_out(&stage.site, "caller = ''");
    stage.vendor.set_released(true);
    assert_has(&second.body_mut().read_to_string().unwrap(), &["Overloaded"]);
    assert_has(&client.send().ok().text(), &["\n1\n"]);
    assert_eq!(runs(&server, "once"), 1);
}

#[test]
fn only_a_request_with_effects_waits_for_the_disk() {
    let stage = Stage::new("");
    let cluster = share(&stage.site);
    let server = stage.site.serve();
    let config = stage.site.read("toolcell.toml");
    let sql = |sql| cluster.sql(config.split('\'').nth(1).unwrap(), sql);
    sql("ALTER TABLE journal ADD COLUMN waited text DEFAULT current_setting('synchronous_commit')");
    let records =
        r#"SELECT waited FROM journal WHERE position('"showed_thinking"' IN value) > 0 ORDER BY id"#;
    Client::new(&server, Api::Chat, false).say(json!([{"calls": [["datetime", {}]]}]));
    Client::new(&server, Api::Chat, false).say(json!([{"calls": [call("net_count", "a")]}]));
    assert_eq!(Vec::from_iter(sql(records).split_whitespace()), ["off", "on"]);
}

/// Removes the journal's entries that match, as eviction would once they are no longer held.
fn push_out(site: &Site, condition: &str) {
    let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
    let sql = format!("DELETE FROM journal_use WHERE id IN (SELECT id FROM journal WHERE {condition})");
    assert_ne!(database.execute(&sql, []).unwrap(), 0);
}

#[test]
fn a_deferred_call_whose_result_was_pushed_out_does_not_run_again() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    let asked =
        client.say(json!([{"calls": [call("net_count", "once"), call("ask", "a")]}, {"recite": true}]));
    assert_has(&client.write_results(&asked).clone().send().ok().text(), &["\n1\n"]);
    push_out(&stage.site, r#"CAST(value AS TEXT) LIKE '{"version":2,"answers"%'"#);
    assert_has(&client.send().ok().text(), &["may or may not have taken effect"]);
    assert_eq!(runs(&server, "once"), 1);
}

#[test]
fn read_only_rounds_that_were_pushed_out_are_made_anew_and_those_after_them_are_not_reused() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    let round = |text: &str, fail: Value| json!({"text": text, "calls": [["datetime", {}]], "fail": fail});
    client.write(json!([round("First.", json!([])), round("Second.", json!([null, 529])), {"fail": [529]}]));
    client.send().fails(529, "Overloaded");
    push_out(&stage.site, "CAST(value AS TEXT) LIKE '%First.%'");
    client.send().fails(529, "Overloaded");
    assert_eq!(client.send().ok().text().trim_end(), "Second.");
}

#[test]
fn a_key_outlasts_the_attempt_that_it_began() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    let mut client = sent_to(&server, &Client::new(&server, Api::Chat, false), &[("idempotency-key", "k")]);
    client
        .write(json!([{"calls": [call("net_count", "once")]}, {"fail": [529]}]))
        .send()
        .fails(529, "Overloaded");
    push_out(&stage.site, "caller = ''");
    client.send().fails(409, "Nothing ran again");
    assert_eq!(runs(&server, "once"), 1);
}

#[test]
fn a_reply_whose_hidden_rounds_cannot_be_recorded_fails_and_a_retry_records_them() {
    let stage = Stage::new("");
    let database = share(&stage.site);
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, true);
    let plan = json!([{"calls": [call("net_count", "once")]}, {"text": "Held.", "hold": true}]);
    let mut first = client.write(plan).open();
    wait_until("the last round starts", || stage.vendor.bodies().len() == 2);
    database.stop();
    stage.vendor.set_released(true);
    assert_has(&first.body_mut().read_to_string().unwrap(), &["cannot use its journal"]);
    database.start();
    client.send().ok();
    assert_has(&client.say(json!([{"recite": true}])).text(), &["\n1\n"]);
    assert_eq!(runs(&server, "once"), 1);
}

#[test]
fn a_call_on_a_replica_that_was_killed_is_not_waited_for_as_if_it_were_paused() {
    let stage = with_slow_tool();
    let _database = share(&stage.site);
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let client = about_to_run(&one, Api::Chat, "begun", false);
    let _first = client.open();
    wait_for_mark(&stage.site, "begun");
    drop(one);
    assert_has(&sent_to(&two, &client, &[RETRY]).send().ok().text(), &["may or may not have taken effect"]);
    assert_eq!(board(&stage.site), ["begun"]);
}

#[test]
fn a_deferred_call_that_the_conversation_has_passed_by_is_recorded_once_and_never_runs() {
    let stage = Stage::new("");
    let mut server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    let asked = client.say(json!([{"calls": [call("net_count", "passed"), call("ask", "a")]}]));
    let mut at_the_results = client.write_results(&asked).clone();
    client.history.push(json!({"role": "assistant", "content": "An answer from elsewhere."}));
    client.say(json!([]));
    client.say(json!([]));
    at_the_results.send().ok();
    assert_eq!(runs(&server, "passed"), 0);
    server.terminate();
    server.wait_for_exit();
    assert_eq!(records(&stage.site, &["--tool", "net_count", "--outcome", "denied"]).len(), 1);
}
