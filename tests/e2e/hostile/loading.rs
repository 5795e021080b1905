//! A plugin that cannot be loaded is reported in plain words, and the others serve.

use std::fs;

use serde_json::json;

use super::fixture::{Fixture, site_of};
use super::watched::Watched;
use crate::harness::guest;

fn wat(text: &str) -> Vec<u8> {
    wat::parse_str(text).unwrap()
}

/// Each case is a plugin's name, its bytes, and words from the reason that it is not loaded.
#[track_caller]
fn expect_refused(cases: Vec<(&str, Vec<u8>, &str)>) {
    let plugins: Vec<_> = cases.iter().map(|(name, wasm, _)| (*name, wasm.clone())).collect();
    let site = site_of(1, "", &plugins);
    let host = Watched::start(&site);
    let log = host.server.log();
    for (name, _, words) in cases {
        let report = log.lines().find(|line| line.contains(&format!("plugin `{name}`: not loaded")));
        assert!(report.is_some_and(|line| line.contains(words)), "{name}: {report:?}");
    }
    let tools = host.server.get("/v1/tools");
    assert_eq!(
        tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["healthy_sleep"]
    );
}

#[test]
fn a_file_that_is_not_a_plugin_is_named_for_what_it_is() {
    let importing =
        |name: &str| wat(&format!(r#"(component (import "{name}" (instance (export "f" (func)))))"#));
    let later = r#"(component (instance $i) (export "toolcell:plugin/provider@2.0.0" (instance $i)))"#;
    let hollow = r#"(component (instance $i) (export "toolcell:plugin/provider@1.0.0" (instance $i)))"#;
    expect_refused(vec![
        ("empty", Vec::new(), "it is not WebAssembly"),
        ("text", b"(component)".to_vec(), "it is not WebAssembly"),
        ("cut", guest("echo")[..1000].to_vec(), "it is damaged"),
        ("core", wat("(module)"), "a core WebAssembly module, not a component"),
        ("async", wat("(component (type (func async)))"), "an async component, which needs WASI 0.3"),
        ("unknown", importing("acme:shell/run@1.0.0"), "imports `acme:shell/run@1.0.0`"),
        (
            "preview3",
            importing("wasi:clocks/monotonic-clock@0.3.0"),
            "imports `wasi:clocks/monotonic-clock@0.3.0`",
        ),
        ("drifted", importing("wasi:clocks/monotonic-clock@0.2.0"), "wasi:clocks/monotonic-clock@0.2.0"),
        ("later", wat(later), "but `toolcell:plugin/provider@2.0.0`"),
        ("hollow", wat(hollow), "`describe`"),
    ]);
}

#[test]
fn proposals_that_are_switched_off_are_refused() {
    let using = |fields| Fixture::new("").beside(1, fields).build();
    expect_refused(vec![
        ("threads", using("(memory 1 1 shared)"), "threads"),
        ("gc", using("(type (struct))"), "gc"),
        ("references", using("(type $f (func)) (func (param (ref $f)))"), "function references"),
        ("exceptions", using("(tag)"), "exceptions"),
        ("wide", using("(memory i64 1)"), "memory64"),
        ("pages", using("(memory 1 (pagesize 1))"), "custom page sizes"),
        ("async", wat("(component (type (stream u8)))"), "async"),
    ]);
}

#[test]
fn a_component_that_would_hold_too_much_of_the_host_is_refused() {
    let beside = |count, fields: &str| Fixture::new("").beside(count, fields).build();
    let passive = format!("(func $f) (elem func {})", "$f ".repeat(2000));
    expect_refused(vec![
        ("memories", beside(4, "(memory 1)"), "memories"),
        ("tables", beside(17, "(table 1 funcref)"), "tables"),
        ("instances", beside(300, ""), "instances"),
        ("table", beside(1, "(table 1000000 funcref)"), "1000000"),
        ("globals", beside(250, &"(global (mut i32) (i32.const 0))".repeat(2000)), "bytes"),
        ("elements", beside(250, &passive), "passive element"),
        ("segments", beside(250, &"(elem func)".repeat(2000)), "passive element"),
    ]);
}

#[test]
fn every_kind_of_element_segment_loads_in_moderation() {
    let segments = format!(
        "(table $a 5000 funcref) (table $b 9 funcref) (func $f)
         (elem (i32.const 1) {}) (elem func $f $f) (elem (table $b) (i32.const 0) func $f) (elem declare func $f)
         (elem (i32.add (i32.const 11) (i32.const 200)) funcref (ref.func $f) (ref.null func))
         (elem funcref (ref.null func)) (elem (table $b) (i32.const 1) funcref (ref.func $f))
         (elem declare funcref (ref.func $f))",
        "$f ".repeat(2000)
    );
    let site = site_of(1, "", &[("modest", Fixture::new("").beside(1, &segments).build())]);
    Watched::start(&site).case("modest_run", json!({}), "ok");
}

#[test]
fn describing_is_limited_like_a_call() {
    let describing = |instructions| Fixture::new("").describing(instructions).build();
    let burn = "(loop (memory.fill (i32.const 32768) (i32.const 0) (i32.const 32768)) (br 0))";
    let long_description =
        "(drop (memory.grow (i32.const 128))) (i32.store (i32.const 148) (i32.const 8000000))";
    expect_refused(vec![
        ("trap", describing("(unreachable)"), "crashed while describing"),
        ("spin", describing(burn), "ran out of"),
        (
            "start",
            Fixture::new("").with(&format!("(func $start {burn}) (start $start)")).build(),
            "ran out of",
        ),
        ("hog", Fixture::new("").with("(memory 60000)").build(), "ran out of memory"),
        ("huge", describing(long_description), "too large"),
    ]);
}

#[test]
fn machine_code_is_never_taken_from_a_plugins_file() {
    let site = site_of(1, "", &[("fixture", Fixture::new("").build())]);
    let mut compiled =
        fs::read_dir(site.path(".toolcell/compiled")).unwrap().map(|entry| entry.unwrap().path());
    let code = compiled.find(|path| path.extension().unwrap() == "cwasm").unwrap();
    expect_refused(vec![("precompiled", fs::read(code).unwrap(), "it is not WebAssembly")]);
}
