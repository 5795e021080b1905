//! One plugin cannot keep the others from running.

use std::net::TcpStream;

use serde_json::json;

use super::watched::{Watched, finish, probe, site, site_with_slots};
use crate::harness::{Site, wait_until};

const ENDLESS: &str = "fuel = 9_000_000_000_000_000_000, timeout = '1h'";
const WRITABLE: &str = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]";

/// Starts a call of `probe` that keeps its slot until the stream is dropped.
fn occupy(site: &Site, host: &Watched<'_>, marker: &str) -> TcpStream {
    let input = json!({"op": "list_many", "path": ".", "to": marker, "size": 0});
    let call = host.server.begin_call("probe_file", input);
    wait_until("the call is running", || site.path("data").join(marker).exists());
    call
}

#[test]
fn a_plugin_gets_half_of_the_slots_unless_it_is_given_a_number() {
    for (limits, share) in [("", 2), ("concurrency = 3", 3)] {
        let table = probe("probe", &format!("{WRITABLE}\nlimits = {{ {ENDLESS}, {limits} }}"));
        let site = site_with_slots(4, &format!("queue = 0\n{table}"));
        let host = Watched::start(&site);
        let calls: Vec<_> = (0..share).map(|n| occupy(&site, &host, &n.to_string())).collect();
        host.server.call("probe_sleep", json!({"ms": 0})).expect("overloaded");
        host.expect_healthy();
        drop(calls);
        wait_until("a slot is free", || host.server.call("probe_sleep", json!({"ms": 0})).code() == "ok");
        host.expect_recovery();
    }
}

#[test]
fn a_queued_call_gives_up_when_no_slot_comes_free() {
    let brief = probe("brief", "limits = { timeout = '1s' }");
    let site = site(&(probe("probe", &format!("{WRITABLE}\nlimits = {{ {ENDLESS} }}")) + &brief));
    let host = Watched::start(&site);
    let _call = occupy(&site, &host, "marker");
    let outcome = host.server.call("brief_sleep", json!({"ms": 0})).expect("overloaded");
    assert_eq!(outcome.receipt()["fuel_used"], 0);
}

#[test]
fn a_plugin_over_its_rate_is_refused_and_others_are_not() {
    let site = site(&probe("probe", "limits = { rate = '2/h' }"));
    let host = Watched::start(&site);
    host.case("probe_sleep", json!({"ms": 0}), "ok");
    host.case("probe_panic", json!({}), "crashed");
    assert!(host.case("probe_sleep", json!({"ms": 0}), "rate_limited").text().contains("Try again in"));
}

#[test]
fn more_spinners_than_threads_stall_no_other_call_and_end_with_their_clients() {
    let endless = probe("endless", &format!("limits = {{ {ENDLESS}, concurrency = 6 }}"));
    let brief = probe("brief", "limits = { fuel = 9_000_000_000_000_000_000, timeout = '200ms' }");
    let site = site_with_slots(16, &format!("queue = 0\n{endless}{brief}")).env("TOKIO_WORKER_THREADS", "2");
    let host = Watched::start(&site);
    let spin = |plugin: &str, n: usize| match n % 2 {
        0 => host.server.begin_call(&format!("{plugin}_spin"), json!({})),
        _ => {
            host.server.begin_call(&format!("{plugin}_demand"), json!({"what": "random_for_ever", "n": 4096}))
        }
    };
    // One more than its share, so that a refusal shows that the rest are running.
    let spinners: Vec<_> = (0..7).map(|n| spin("endless", n)).collect();
    host.server.wait_for_log("call failed: overloaded");
    host.expect_healthy();
    for call in (0..6).map(|n| spin("brief", n)).collect::<Vec<_>>() {
        finish(call).expect("timeout");
    }
    drop(spinners);
    wait_until("all six slots are free", || {
        let calls: Vec<_> =
            (0..6).map(|_| host.server.begin_call("endless_sleep", json!({"ms": 200}))).collect();
        calls.into_iter().map(finish).filter(|outcome| outcome.code() == "ok").count() == 6
    });
    host.expect_recovery();
}
