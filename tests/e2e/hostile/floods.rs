//! Guests that try to use up the host's memory, descriptors or log through its interfaces.

use serde_json::json;

use super::fixture::{Fixture, site_of};
use super::watched::{Watched, probe, site, site_with_slots};
use crate::harness::{Server, wait_until};

#[test]
fn a_flood_of_resources_or_an_oversized_demand_crashes_the_guest() {
    let site = site(&probe("probe", ""));
    let host = Watched::start(&site);
    host.demand("probe", "timers", 0, "crashed");
    host.demand("probe", "streams", 0, "crashed");
    host.demand("probe", "poll_nothing", 0, "crashed");
    host.demand("probe", "zeroes", 1 << 40, "crashed");
    for source in ["random", "insecure_random"] {
        assert_eq!(host.demand("probe", source, 1 << 20, "ok").text(), "1048576");
        host.demand("probe", source, (1 << 20) + 1, "crashed");
    }
    assert!(host.vitals().peak_memory < host.baseline.peak_memory + (24 << 20));
}

#[test]
fn handles_to_a_guests_own_resources_are_limited() {
    let making = |count: u32| {
        let call = format!(
            "(loop (drop (call $new_thing (i32.const 0)))
               (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const {count}))))"
        );
        Fixture::new(&call).build()
    };
    let site = site_of(1, "", &[("few", making(1000)), ("many", making(20_000))]);
    let host = Watched::start(&site);
    host.case("few_run", json!({}), "ok");
    host.case("many_run", json!({}), "crashed");
}

#[test]
fn open_files_are_limited_before_the_host_runs_out_of_descriptors() {
    let site = site(&probe("probe", "dirs = [{ host = 'data', guest = '/data' }]"));
    site.write("data/file", vec![0; 1 << 20]);
    let host = Watched::of(Server::start(&site, site.command_after("ulimit -n 256")));
    // The system's own refusal would reach the guest, and end in `tool_error`.
    host.file("probe", "open_many", "file", 0, "crashed");
    host.file("probe", "read_many", "file", 0, "crashed");
    wait_until("even idle threads have ended", || host.vitals().threads <= host.baseline.threads);
}

#[test]
fn a_listing_holds_one_descriptor_and_is_freed_when_the_client_goes_away() {
    let site = site(&probe("probe", "dirs = [{ host = 'data', guest = '/data', access = 'write' }]"));
    (0..300).for_each(|n| site.write(&format!("data/many/{n}"), ""));
    let host = Watched::start(&site);
    assert_eq!(host.file("probe", "list", "many", 0, "ok").text(), "300");
    let input = json!({"op": "list_many", "path": "many", "to": "ready", "size": 100});
    let call = host.server.begin_call("probe_file", input);
    wait_until("the guest holds its listings", || site.path("data/ready").exists());
    let held = host.vitals().descriptors - host.baseline.descriptors;
    assert!((100..110).contains(&held), "{held}");
    drop(call);
    wait_until("the listings are closed", || host.vitals().descriptors <= host.baseline.descriptors);
    host.expect_recovery();
}

#[test]
fn a_limit_on_descriptors_too_low_for_the_slots_is_reported() {
    let site = site_with_slots(2048, &probe("probe", ""));
    let log = |limit| Server::start(&site, site.command_after(limit)).log();
    assert!(log("ulimit -n 256").contains("raise it to 8192 (ulimit -n) or lower `concurrency`"));
    site.write("toolcell.toml", site.read("toolcell.toml").replace("concurrency = 2048", "concurrency = 2"));
    assert!(!log("ulimit -n 256").contains("ulimit -n"));
}

#[test]
fn printing_never_fails_and_reaches_the_log_bounded_and_escaped() {
    let site = site(&probe("probe", "limits = { timeout = '2m' }"));
    let host = Watched::start(&site);
    let calls = [("print", 1 << 30), ("log", 20_000), ("oversized_write", 4 << 20)];
    for (what, n) in calls {
        host.demand("probe", what, n, "ok");
    }
    assert!(host.vitals().peak_memory < host.baseline.peak_memory + (24 << 20));
    wait_until("each call is logged", || host.server.log().matches("were dropped").count() == calls.len());
    let log = host.server.log();
    assert!(log.len() < 100 << 10, "{}", log.len());
    assert!(!log.contains(['\u{1b}', '\u{202e}', '\r']));
    for channel in ["stdout", "log"] {
        assert!(log.contains(&format!(r#"{channel}: "\u{{1b}}[2J\u{{202e}}\rERROR forged by the guest""#)));
    }
}

#[test]
fn names_that_a_guest_chooses_cannot_forge_log_lines() {
    let site = site(
        &(probe("probe", "dirs = [{ host = 'data', guest = '/data' }]")
            + "[plugins.named]\nsource = 'named.wasm'"),
    );
    let named = r#"(func $trap (@name "\1b[2J\0aforged") unreachable)"#;
    site.write("named.wasm", Fixture::new("(call $trap)").with(named).build());
    let host = Watched::start(&site);
    host.case("named_run", json!({}), "crashed");
    host.file("probe", "create", "\u{1b}[2J\u{202e}\nforged", 0, "denied");
    wait_until("both are logged", || host.server.log().matches("forged").count() == 2);
    let log = host.server.log();
    assert!(!log.contains(['\u{1b}', '\u{202e}']) && !log.contains("\nforged"), "{log}");
}
