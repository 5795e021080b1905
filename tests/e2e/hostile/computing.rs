//! Fuel, the wall clock, the stack and traps.

use serde_json::json;

use super::fixture::{Fixture, site_of};
use super::watched::{Watched, probe, site};

const ENDLESS_FUEL: &str = "fuel = 9_000_000_000_000_000_000";

/// Short enough to get through `describe`, which has limits of its own.
const SLOW_START: &str = "
    (func $start (local $n i32)
      (loop (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 100000000)))))
    (start $start)";

#[test]
fn loops_bulk_operations_and_start_functions_run_out_of_fuel() {
    let fill = "(loop (memory.fill (i32.const 0) (i32.const 1) (i32.const 65536)) (br 0))";
    let copy = "(loop (memory.copy (i32.const 0) (i32.const 32768) (i32.const 32768)) (br 0))";
    let table = "(loop (table.fill (i32.const 0) (ref.null func) (i32.const 10000)) (br 0))";
    let plugins = [
        ("spin", Fixture::new("(loop (br 0))").build()),
        ("fill", Fixture::new(fill).build()),
        ("copy", Fixture::new(copy).build()),
        ("table", Fixture::new(table).with("(table 10000 funcref)").build()),
        ("tail", Fixture::new("(call $again)").with("(func $again (return_call $again))").build()),
        ("start", Fixture::new("").with(SLOW_START).build()),
    ];
    let site = site_of(1, "limits = { fuel = 10_000_000 }", &plugins);
    let host = Watched::start(&site);
    for (name, _) in &plugins {
        let outcome = host.case(&format!("{name}_run"), json!({}), "out_of_fuel");
        assert_eq!(outcome.receipt()["fuel_used"], 10_000_000);
    }
}

#[test]
fn a_guest_that_burns_little_fuel_is_stopped_by_the_clock() {
    let site = site(&probe("probe", &format!("limits = {{ timeout = '100ms', {ENDLESS_FUEL} }}")));
    let host = Watched::start(&site);
    host.case("probe_spin", json!({}), "timeout");
    host.case("probe_sleep", json!({"ms": 3_600_000}), "timeout");
    host.demand("probe", "wait_for_ever", 0, "timeout");
    host.demand("probe", "yield_for_ever", 0, "timeout");
    host.demand("probe", "random_for_ever", 4096, "timeout");
}

#[test]
fn the_clock_covers_start_and_clean_up_functions() {
    let clean_up =
        r#"(func (export "cabi_post_toolcell:plugin/provider@1.0.0#call") (param i32) (loop (br 0)))"#;
    let plugins = [
        ("start", Fixture::new("").with(SLOW_START).build()),
        ("post", Fixture::new("").with(clean_up).build()),
    ];
    let site = site_of(1, &format!("limits = {{ timeout = '2ms', {ENDLESS_FUEL} }}"), &plugins);
    let host = Watched::start(&site);
    host.case("start_run", json!({}), "timeout");
    host.case("post_run", json!({}), "timeout");
}

#[test]
fn host_calls_with_no_loop_between_them_cannot_outlast_the_clock() {
    // Compiled code looks at the clock only where a function or a loop begins.
    let log = "(call $log (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 2000000))";
    let unrolled = Fixture::new("").starting_bare(&log.repeat(2000));
    let site = site_of(1, "limits = { timeout = '5ms' }", &[("unrolled", unrolled.build())]);
    let outcome = Watched::start(&site).case("unrolled_run", json!({}), "timeout");
    // Each of its calls takes six instructions.
    assert!(outcome.receipt()["fuel_used"].as_u64().unwrap() < 2000 * 6);
}

#[test]
fn a_trap_ends_only_the_call() {
    let plugins = [
        ("recurse", Fixture::new("(call $again)").with("(func $again (call $again))").build()),
        ("unreachable", Fixture::new("(unreachable)").build()),
        ("bounds", Fixture::new("(i32.store offset=4294967295 (i32.const -1) (i32.const 1))").build()),
        ("divide", Fixture::new("(drop (i32.div_u (i32.const 1) (local.get $n)))").build()),
        ("null", Fixture::new("(call_indirect (i32.const 0))").with("(table 1 funcref)").build()),
    ];
    let site = site_of(1, "", &plugins);
    let host = Watched::start(&site);
    for (name, _) in &plugins {
        let text = host.case(&format!("{name}_run"), json!({}), "crashed").text();
        assert!(!text.contains("wasm"), "{text}");
    }
    host.server.wait_for_log("call stack exhausted");
}

#[test]
fn exiting_or_panicking_ends_only_the_call() {
    let site = site(&probe("probe", ""));
    let host = Watched::start(&site);
    host.demand("probe", "exit", 0, "crashed");
    host.demand("probe", "exit", 1, "crashed");
    host.case("probe_panic", json!({}), "crashed");
}
