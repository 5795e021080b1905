//! One budget for a guest's memories and tables, and nothing left for the next call.

use serde_json::json;

use super::fixture::{Fixture, site_of};
use super::watched::{Watched, finish, probe, site};
use crate::harness::Server;

/// Traps if `growth` is refused.
fn must(growth: &str) -> String {
    format!("(if (i32.lt_s {growth} (i32.const 0)) (then unreachable))")
}

#[test]
fn memories_and_tables_share_one_limit() {
    // Each of these is about 600 KiB.
    let (first, second) = (must("(memory.grow 0 (i32.const 9))"), must("(memory.grow 1 (i32.const 9))"));
    let table = |elements: u32| must(&format!("(table.grow (ref.null func) (i32.const {elements}))"));
    let growing = |call: &str| Fixture::new(call).with("(memory 0) (table 0 funcref)").build();
    let plugins = [
        ("within", growing(&second)),
        ("memories", growing(&format!("{first} {second}"))),
        ("mixed", growing(&format!("{first} {}", table(75_000)))),
        ("table", growing(&table(u32::MAX))),
        ("all", growing(&must("(memory.grow (i32.const 65535))"))),
        ("initial", Fixture::new("").with("(memory 100)").build()),
        ("initial_table", Fixture::new("").with("(table 150000 funcref)").build()),
        ("instances", Fixture::new("").beside(2, "(memory 9)").build()),
    ];
    let site = site_of(1, "limits = { memory = '1MiB' }", &plugins);
    let host = Watched::start(&site);
    host.case("within_run", json!({}), "ok");
    for (name, _) in &plugins[1..] {
        let outcome = host.case(&format!("{name}_run"), json!({}), "out_of_memory");
        assert!(outcome.receipt()["peak_memory"].as_u64().unwrap() <= 1 << 20);
    }
}

#[test]
fn memory_that_a_guest_filled_goes_back_to_the_system() {
    let site = site(&probe("probe", ""));
    let host = Watched::start(&site);
    for _ in 0..3 {
        let outcome = host.case("probe_hog", json!({}), "out_of_memory");
        assert!(outcome.receipt()["peak_memory"].as_u64().unwrap() > 120 << 20);
    }
}

#[test]
fn the_host_does_not_grow_over_many_failed_calls() {
    let site = site(&probe("probe", "dirs = [{ host = 'data', guest = '/data' }]"));
    let host = Watched::start(&site);
    let memory_after = |rounds| {
        for _ in 0..rounds {
            host.server.call("probe_panic", json!({})).expect("crashed");
            host.server.call("probe_demand", json!({"what": "timers"})).expect("crashed");
            host.server
                .call("probe_file", json!({"op": "write", "path": "new", "size": 100_000}))
                .expect("denied");
        }
        host.vitals().memory
    };
    let warm = memory_after(20);
    assert!(memory_after(150) < warm + (4 << 20));
    host.expect_recovery();
}

#[test]
fn a_call_sees_nothing_of_the_one_before() {
    // Each page, below and above what the pool keeps resident, must be blank, and is then marked.
    let call = "
        (drop (memory.grow (i32.const 127)))
        (if (i32.or (global.get $mark) (i32.eqz (ref.is_null (table.get (i32.const 0))))) (then unreachable))
        (global.set $mark (i32.const 1))
        (table.set (i32.const 0) (ref.func $any))
        (loop
          (if (i32.load offset=4000 (local.get $n)) (then unreachable))
          (i32.store offset=4000 (local.get $n) (i32.const -1))
          (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 4096))) (i32.const 8388608))))";
    let fields =
        "(global $mark (mut i32) (i32.const 0)) (table 1 funcref) (func $any) (elem declare func $any)";
    let site = site_of(1, "", &[("marker", Fixture::new(call).with(fields).build())]);
    let host = Watched::start(&site);
    // More calls than the pool has memories, so that some must be used again.
    for _ in 0..16 {
        host.case("marker_run", json!({}), "ok");
    }
}

#[test]
fn the_largest_components_cannot_drain_the_pool() {
    let fields = "(memory 1) ".repeat(3) + &"(table 1 funcref) ".repeat(15);
    let largest = Fixture::new("(loop (br 0))").with(&fields).beside(250, "");
    let site = site_of(4, "limits = { concurrency = 4, fuel = 50_000_000 }", &[("large", largest.build())]);
    let host = Watched::start(&site);
    let calls: Vec<_> = (0..16).map(|_| host.server.begin_call("large_run", json!({}))).collect();
    let codes: Vec<_> = calls.into_iter().map(|call| finish(call).code().to_owned()).collect();
    assert!(codes.iter().all(|code| code == "out_of_fuel"), "{codes:?}");
    host.expect_recovery();
}

#[test]
fn without_address_space_for_the_pool_the_host_says_so_and_limits_hold() {
    let wild = Fixture::new("(i32.store (i32.const 0x7000_0000) (i32.const 1))");
    let site = site_of(1, "", &[("wild", wild.build())]);
    // The probe would have to be compiled again for this layout, which is slow.
    let hog = Fixture::new(&format!("(loop {} (br 0))", must("(memory.grow (i32.const 16))")));
    site.write("hog.wasm", hog.build());
    site.write("toolcell.toml", "[plugins.wild]\nsource = 'wild.wasm'\n[plugins.hog]\nsource = 'hog.wasm'\n");
    let server = Server::start(&site, site.command_after("ulimit -v 16000000"));
    assert!(server.log().contains("Allocating each instance on demand"), "{}", server.log());
    server.call("wild_run", json!({})).expect("crashed");
    let outcome = server.call("hog_run", json!({})).expect("out_of_memory");
    assert!(outcome.receipt()["peak_memory"].as_u64().unwrap() > 120 << 20);
}
