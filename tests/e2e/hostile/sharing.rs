//! Many calls at once: they wait cheaply, queue, and stay within the host's memory and descriptors together.

use std::net::TcpStream;

use serde_json::{Value, json};

use super::fixture::Fixture;
use super::watched::{Watched, finish, probe};
use crate::harness::{Outcome, Server, Site, begin_call_with, wait_until};
use crate::observing::scrape::fetch;
use crate::operating::amend;

const WRITABLE: &str = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]";
const LONG: &str = "limits = { timeout = '1h' }";
const CALLERS: &str = "[admin]\ntoken = 'the-operators-long-token'\n\
                       [callers.a]\nkey = 'key-a'\ntools = ['*']\n[callers.b]\nkey = 'key-b'\ntools = ['*']\n";

fn site(keys: &str, tables: &str) -> Site {
    Site::new(&format!("{keys}\n{}{tables}", probe("healthy", "tools = ['sleep']")))
}

fn gauge(server: &Server, name: &str) -> u64 {
    let (.., text) = fetch(server, &[("authorization", "Bearer the-operators-long-token")]);
    let line = format!("\ntoolcell_{name} ");
    text.split_once(&line).unwrap().1.lines().next().unwrap().parse().unwrap()
}

#[track_caller]
fn wait_for_calls(server: &Server, running: u64, queued: u64) {
    let counts = || (gauge(server, "calls_running"), gauge(server, "calls_queued"));
    wait_until(&format!("{running} calls run and {queued} are queued"), || counts() == (running, queued));
}

fn begin_as(server: &Server, key: &str, tool: &str, input: Value) -> TcpStream {
    begin_call_with(server.address, &format!("x-api-key: {key}\r\n"), tool, &input).unwrap()
}

fn an_hour() -> Value {
    json!({"ms": 3_600_000})
}

#[test]
fn hundreds_of_waiting_calls_run_at_once_hold_no_thread_and_leave_nothing_behind() {
    let plain = "[plugins.plain]\nsource = '${GUESTS}/plain.wasm'\n";
    let site = site("memory = '4GiB'", &(probe("probe", &format!("{WRITABLE}\n{LONG}")) + plain));
    let host = Watched::start(&site);
    let input = |n: u32| json!({"op": "list_many", "path": ".", "to": n.to_string(), "size": 0});
    let calls: Vec<_> = (0..300).map(|n| host.server.begin_call("probe_file", input(n))).collect();
    wait_until("all are running", || std::fs::read_dir(site.path("data")).unwrap().count() == 300);
    wait_until("none holds a thread", || host.vitals().threads <= host.baseline.threads + 4);
    assert!(host.vitals().memory < host.baseline.memory + 300 * (512 << 10), "{:?}", host.vitals());

    // The pool is full now, so these are allocated on demand, even after the cache has lost their code.
    std::fs::remove_dir_all(site.path(".toolcell/compiled")).unwrap();
    host.expect_healthy();
    host.server.call("plain_echo_bytes", json!({"value": "AQID"})).expect("ok");
    host.server.call("probe_hog", json!({})).expect("out_of_memory");
    drop(calls);
    wait_for_calls(&host.server, 0, 0);
    assert_eq!(gauge(&host.server, "memory_reserved_bytes"), 0);
    wait_until("their memory is returned", || host.vitals().memory < host.baseline.memory + (40 << 20));
}

#[test]
fn calls_that_each_take_or_return_all_they_may_stay_within_the_budget_and_all_end() {
    // It keeps the processor for a while with its memory filled, so that all would be full at once.
    let fill = "(drop (memory.grow (i32.const 480)))
                (memory.fill (i32.const 65536) (i32.const 120) (i32.const 31457280))
                (loop (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 30000000))))";
    let give = "(i32.store (i32.const 1028) (i32.const 2048)) (i32.store (i32.const 1032) (i32.const 1))
                (i32.store (i32.const 2052) (i32.const 65536)) (i32.store (i32.const 2056) (i32.const 31457280))";
    let limits = "limits = { memory = '32MiB', timeout = '5m' }";
    let tables =
        ["takes", "gives"].map(|name| format!("[plugins.{name}]\nsource = '{name}.wasm'\n{limits}\n"));
    let healthy = probe("healthy", &format!("tools = ['sleep']\n{limits}"));
    let site = Site::new(&format!("memory = '256MiB'\n{healthy}{}", tables.concat()));
    site.write("takes.wasm", Fixture::new(fill).build());
    site.write("gives.wasm", Fixture::new(&format!("{fill}{give}")).build());
    let host = Watched::start(&site);
    let calls =
        ["takes_run", "gives_run"].repeat(16).into_iter().map(|tool| host.server.begin_call(tool, json!({})));
    let calls: Vec<_> = calls.collect();
    host.expect_healthy();
    calls.into_iter().for_each(|call| _ = finish(call).expect("ok"));
    // The budget does not cover the 4 MiB that a pooled instance keeps for reuse. At worst each call had its own.
    let (budget, kept_by_pool) = (256 << 20, 32 * (4 << 20));
    assert!(
        host.vitals().peak_memory < host.baseline.peak_memory + budget + kept_by_pool,
        "{:?}",
        host.vitals()
    );
}

#[test]
fn a_read_of_storage_is_counted_before_it_is_made_and_a_plain_result_only_when_it_may_come() {
    let plain = format!("[plugins.plain]\nsource = '${{GUESTS}}/plain.wasm'\n{LONG}\n");
    let spy = format!("[plugins.spy]\nsource = '${{GUESTS}}/spy.wasm'\nkv = true\n{LONG}\n");
    let site = site("", &(plain + &spy));
    let server = site.serve();
    let reserved = || gauge(&server, "memory_reserved_bytes") >> 20;
    let reader = server.begin_call("spy_look", json!({"steps": [{"recall": "k"}, "wait"]}));
    wait_until("the largest value is counted", || reserved() > 5);
    drop(reader);
    wait_for_calls(&server, 0, 0);

    let _sleeper = server.begin_call("plain_later", json!({"value": "AQID", "ms": 3_600_000}));
    wait_for_calls(&server, 1, 0);
    server.call("plain_later", json!({"value": "AQID".repeat(100_000), "ms": 1})).expect("ok");
    wait_until("the sleeper is counted for little", || reserved() < 5);
}

#[test]
fn a_small_guest_cannot_make_the_host_copy_more_than_it_is_counted_for() {
    let site = site("", "[plugins.shared]\nsource = 'shared.wasm'\n");
    // Twenty texts of the same megabyte are far within `memory`, and four times what the guest has.
    site.write("shared.wasm", Fixture::returning_text(20, 1 << 20, 1 << 20).build());
    Watched::start(&site).case("shared_run", json!({}), "invalid_output");
}

#[test]
fn a_call_that_finds_no_descriptors_waits_with_its_clock_stopped_and_a_modest_one_does_not() {
    let brief = probe("brief", &format!("{WRITABLE}\nlimits = {{ timeout = '1s' }}"));
    let site = site("", &(probe("probe", &format!("{WRITABLE}\n{LONG}")) + &brief));
    let host = Watched::of(Server::start(&site, site.command_after("ulimit -n 256")));
    let listings = |marker: &str| json!({"op": "list_many", "path": ".", "to": marker, "size": 52});
    let holder = host.server.begin_call("probe_file", listings("first"));
    wait_until("the first has its listings", || site.path("data/first").exists());
    host.server.call("brief_file", listings("second")).expect("overloaded");
    wait_for_calls(&host.server, 1, 0);
    host.server.call("brief_file", json!({"op": "list", "path": "."})).expect("ok");

    let _next = host.server.begin_call("probe_file", listings("third"));
    wait_for_calls(&host.server, 1, 1);
    assert!(!site.path("data/third").exists());
    drop(holder);
    wait_until("the third has its listings", || site.path("data/third").exists());
}

#[test]
fn a_caller_who_fills_a_plugin_and_its_queue_does_not_shut_out_another() {
    let limits = "limits = { timeout = '1h', concurrency = 8 }";
    let site = site("queue = 6", &(probe("probe", limits) + CALLERS));
    let server = site.serve();
    let _flood: Vec<_> = (0..16).map(|_| begin_as(&server, "key-a", "probe_sleep", an_hour())).collect();
    wait_for_calls(&server, 7, 6);
    finish(begin_as(&server, "key-b", "probe_sleep", json!({"ms": 0}))).expect("ok");

    let first = begin_as(&server, "key-b", "probe_sleep", an_hour());
    wait_for_calls(&server, 8, 6);
    let turned_away = || server.log().matches("call failed: overloaded").count();
    wait_until("the flood's surplus is refused", || turned_away() == 3);
    let second = begin_as(&server, "key-b", "probe_sleep", json!({"ms": 0}));
    wait_until("the flood loses a place in the queue", || turned_away() == 4);
    drop(first);
    finish(second).expect("ok");
}

#[test]
fn a_call_that_waits_behind_a_backlog_for_the_cores_is_checked_again() {
    let limits = "limits = { timeout = '1h', fuel = 1_000_000_000_000_000 }";
    let site = site("", &(probe("probe", limits) + CALLERS));
    let one_core =
        "taskset -pc $(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status) $$ >/dev/null";
    let server = Server::start(&site, site.command_after(one_core));
    let spin = |_| begin_as(&server, "key-a", "probe_spin", json!({}));
    let spinners: Vec<_> = (0..40).map(spin).collect();
    wait_for_calls(&server, 40, 0);
    let late = begin_as(&server, "key-a", "probe_sleep", json!({"ms": 0}));
    wait_for_calls(&server, 41, 0);
    amend(&site, &server, "'key-a'", "'key-c'");
    drop(spinners);
    finish(late).expect("denied");
}

#[test]
fn a_queued_call_obeys_a_config_that_changed_while_it_waited() {
    let table = probe("probe", "approval = []\nlimits = { timeout = '1h', concurrency = 1 }");
    let site = site("", &format!("{table}{CALLERS}[approvals]\ntimeout = '1ms'\n"));
    let server = site.serve();
    let after = |old: &str, new: &str, key: &str| -> Outcome {
        let holder = begin_as(&server, "key-a", "probe_sleep", an_hour());
        wait_for_calls(&server, 1, 0);
        let queued = begin_as(&server, key, "probe_sleep", json!({"ms": 0}));
        wait_for_calls(&server, 1, 1);
        amend(&site, &server, old, new);
        drop(holder);
        finish(queued)
    };
    after("[approvals]", "# A comment.\n[approvals]", "key-b").expect("ok");
    after("'key-b'", "'key-c'", "key-b").expect("denied");
    after("approval = []", "approval = ['sleep']", "key-c").expect("approval_required");
}
