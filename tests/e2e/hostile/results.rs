//! Results that break the rules of the component model.

use serde_json::json;

use super::fixture::{Fixture, site_of};
use super::watched::Watched;

#[test]
fn a_result_that_cannot_be_read_is_invalid_output() {
    let endless_list = "(i32.store (i32.const 1032) (i32.const -1))";
    let plugins = [
        ("sound", Fixture::returning_text(1, 16, 3).build()),
        ("outside", Fixture::returning_text(1, 0x7fff_0000, 3).build()),
        ("endless", Fixture::returning_text(1, 16, u32::MAX).build()),
        ("binary", Fixture::returning_text(1, 20, 1).with(r#"(data (i32.const 20) "\ff")"#).build()),
        ("list", Fixture::new(endless_list).build()),
        ("variant", Fixture::new("(i32.store8 (i32.const 1024) (i32.const 7))").build()),
        ("unaligned", Fixture::new("(return (i32.const 1025))").build()),
        ("nowhere", Fixture::new("(return (i32.const -4))").build()),
    ];
    let site = site_of(1, "", &plugins);
    let host = Watched::start(&site);
    assert_eq!(host.case("sound_run", json!({}), "ok").text(), "run");
    for (name, _) in &plugins[1..] {
        host.case(&format!("{name}_run"), json!({}), "invalid_output");
    }
}

#[test]
fn a_result_cannot_grow_by_naming_the_same_bytes_many_times() {
    // 1 GiB, from a guest with 4 MiB.
    let site = site_of(
        1,
        "limits = { memory = '8MiB' }",
        &[("alias", Fixture::returning_text(1024, 1 << 20, 1 << 20).build())],
    );
    let host = Watched::start(&site);
    host.case("alias_run", json!({}), "invalid_output");
    assert!(host.vitals().peak_memory < host.baseline.peak_memory + (32 << 20));
}
