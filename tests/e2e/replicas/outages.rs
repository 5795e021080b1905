//! A lost database and a full disk.

use serde_json::json;

use super::cluster::PASSWORD;
use super::share;
use crate::doors::support::{ECHO, RAW, assert_has, assert_refused, mark, wait_for_mark, with_board};
use crate::gateway::{Api, Client, Stage, call, runs};
use crate::harness::{Outcome, Reply, Server, wait_until};
use crate::network::origin::Origin;
use crate::operating::records;

/// Its requests are the side effects, since no fault of the host's own can hide one.
fn witness() -> Origin {
    Origin::plain(|_, peer| peer.answer(200, "", "seen"))
}

fn stage(witness: &Origin) -> Stage {
    let net = format!(
        "source = '${{GUESTS}}/net.wasm'\nhttp = ['{}']\nkv = true\napproval = ['count']",
        witness.url
    );
    Stage::bare(&format!("{ECHO}[plugins.net]\n{net}\n[approvals]\ntimeout = '1ms'"))
}

fn weather_an_outage(stage: &Stage, server: &Server, witness: &Origin, set_broken: impl Fn(bool)) {
    let fetch = |path: &str| json!({"url": witness.at(path)});
    let keyed = || -> Reply {
        let input = fetch("/keyed").to_string();
        server.request("POST", "/v1/tools/net_fetch", &[("idempotency-key", "k")], input.as_bytes())
    };
    let mut client = Client::new(server, Api::Anthropic, false);
    client.say(json!([{"calls": [call("echo", "earlier")]}]));
    client.write(json!([{"calls": [["net_fetch", fetch("/gateway")]]}, {"recite": true}]));
    server.call("net_set", json!({"key": "k", "value": "kept"})).expect("ok");
    wait_until("all is recorded", || records(&stage.site, &["--outcome", "ok"]).len() == 2);

    set_broken(true);
    assert_has(&server.call("net_fetch", fetch("/refused")).expect("overloaded").text(), "so it did not run");
    assert_has(
        &server.call("net_count", json!({"key": "n"})).expect("overloaded").text(),
        "so it did not run",
    );
    assert_refused(&keyed(), 503, "database");
    client.send().fails(503, "cannot use its journal");
    let read_only = [(); 3].map(|()| server.call("echo", json!({"text": "meanwhile"})).expect("ok"));
    server.wait_for_log("cannot write the audit, and will keep trying: the database failed");
    assert_eq!((&server.get("/readyz")["status"], witness.requests().len()), (&json!("ok"), 0));

    set_broken(false);
    server.wait_for_log("the audit is being written again");
    for call in read_only {
        assert_eq!(records(&stage.site, &["--call", call.receipt()["call_id"].as_str().unwrap()]).len(), 1);
    }
    assert_eq!(records(&stage.site, &["--outcome", "overloaded"]).len(), 2);
    assert_eq!(server.call("net_get", json!({"key": "k"})).expect("ok").text(), "kept");
    server.call("net_count", json!({"key": "n"})).expect("approval_required");
    assert_eq!(keyed().ok(), keyed().ok());
    assert_has(&client.send().ok().text(), "earlier");
    let seen: Vec<_> = witness.requests().iter().map(|request| request.path().to_owned()).collect();
    assert_eq!(seen, ["/keyed", "/gateway"]);
}

#[test]
fn a_lost_database_stops_side_effects_only_and_is_used_again_when_it_returns() {
    let witness = witness();
    let stage = stage(&witness);
    let database = share(&stage.site);
    let server = stage.site.serve();
    weather_an_outage(
        &stage,
        &server,
        &witness,
        |is_broken| if is_broken { database.stop() } else { database.start() },
    );
    assert!(!server.log().contains(PASSWORD));
}

// Only Linux can change the limits of another process.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_stops_side_effects_only_and_is_written_again_when_it_has_room() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let witness = witness();
    let stage = stage(&witness);
    // With that signal ignored, a write past the limit on file size fails as one to a full disk does.
    let server = Server::start(&stage.site, stage.site.command_after("trap '' XFSZ"));
    weather_an_outage(&stage, &server, &witness, |is_broken| {
        let usual = getrlimit(Resource::Fsize);
        let limit = if is_broken { Rlimit { current: Some(0), ..usual } } else { usual };
        prlimit(Pid::from_raw(server.pid() as i32), Resource::Fsize, limit).unwrap();
    });
}

#[test]
fn a_loop_that_loses_its_database_runs_no_further_tool_and_resumes_afterwards() {
    let stage = Stage::new("");
    let database = share(&stage.site);
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, true);
    let second = json!({"text": "Held.", "hold": true, "calls": [call("net_count", "second")]});
    let mut first = client.write(json!([{"calls": [call("net_count", "first")]}, second])).open();
    wait_until("the second round starts", || stage.vendor.bodies().len() == 2);
    // This waits for the disk, so the journal's earlier writes outlast the crash.
    runs(&server, "durable");
    database.stop();
    stage.vendor.set_released(true);
    assert_has(&first.body_mut().read_to_string().unwrap(), "cannot use its journal");
    database.start();
    client.send().ok();
    assert_eq!(["first", "second"].map(|key| runs(&server, key)), [1, 1]);
}

#[test]
fn a_call_that_ends_during_an_outage_gets_its_record_and_its_kept_reply_afterwards() {
    end_a_call_during_an_outage("off", "ok");
}

#[test]
fn a_result_whose_marks_cannot_be_stored_is_withheld_and_its_call_does_not_run_again() {
    let reply = end_a_call_during_an_outage("ask", "overloaded");
    assert_has(&reply.text(), "The call has run");
}

fn end_a_call_during_an_outage(flow_mode: &str, outcome: &str) -> Outcome {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}\n[flow]\nmode = '{flow_mode}'"));
    let database = share(&site);
    let (server, input) = (site.serve(), json!({"mark": "begun", "wait_for": "go"}).to_string());
    let send =
        || server.request("POST", "/v1/tools/raw_act", &[("idempotency-key", "k")], input.as_bytes()).ok();
    let first = std::thread::scope(|threads| {
        let first = threads.spawn(send);
        wait_for_mark(&site, "begun");
        database.stop();
        mark(&site, "go");
        first.join().unwrap()
    });
    database.start();
    assert_eq!(send(), first);
    wait_until("its end is recorded", || records(&site, &["--outcome", outcome]).len() == 1);
    assert_eq!((records(&site, &[]).len(), site.read("data/board").as_str()), (1, "begun go "));
    Outcome(first).expect(outcome)
}
