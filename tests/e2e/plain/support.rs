//! Sites for plain components, and components in WAT for shapes that need no real code.

use serde_json::Value;

use crate::harness::{Server, Site};

/// Serves a test guest as `p`.
pub(super) fn site(guest: &str, settings: &str) -> Site {
    Site::new(&format!("[plugins.p]\nsource = '${{GUESTS}}/{guest}.wasm'\n{settings}\n"))
}

/// Serves `wasm` as `p`.
pub(super) fn site_of(wasm: &[u8], settings: &str) -> Site {
    let site = Site::cold(&format!("[plugins.p]\nsource = 'p.wasm'\n{settings}\n"));
    site.write("p.wasm", wasm);
    site
}

/// A component of `fields`, which may use these functions:
/// `$n1` to `$n9` return their number, and [`taking`] and [`giving`] lift the others.
pub(super) fn component(fields: &str) -> Vec<u8> {
    let each = |text: &str| (1..=9).map(|n| text.replace('#', &n.to_string())).collect::<String>();
    let numbers = each(r#"(func (export "n#") (result i32) (i32.const #))"#);
    let lifted = each(r#"(func $n# (result u32) (canon lift (core func $core "n#")))"#);
    let text = format!(
        r#"(component
          (core module $m
            (memory (export "memory") 65)
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 65536))
            (func (export "take") (param i32 i32))
            (func (export "give") (param $count i32) (param $word i64) (result i32)
              (i32.store (i32.const 65528) (i32.const 65536))
              (i32.store (i32.const 65532) (local.get $count))
              (loop
                (i64.store offset=65528 (i32.mul (local.get $count) (i32.const 8)) (local.get $word))
                (br_if 0 (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
              (i32.const 65528))
            {numbers})
          (core instance $core (instantiate $m))
          (alias core export $core "memory" (core memory $memory))
          (alias core export $core "realloc" (core func $realloc))
          {lifted} {fields})"#
    );
    wat::parse_str(text).unwrap()
}

/// Exports a function that takes a list of `item`.
pub(super) fn taking(name: &str, item: &str) -> String {
    format!(
        r#"(func (export "{name}") (param "items" (list {item}))
             (canon lift (core func $core "take") (memory $memory) (realloc $realloc)))"#
    )
}

/// Exports a function that returns `count` of `item`, from memory that it has filled with `word`.
pub(super) fn giving(name: &str, item: &str) -> String {
    format!(
        r#"(func (export "{name}") (param "count" u32) (param "word" s64) (result (list {item}))
             (canon lift (core func $core "give") (memory $memory)))"#
    )
}

/// Exports `$n{number}`.
pub(super) fn function(name: &str, number: u8) -> String {
    format!(r#"(export "{name}" (func $n{number}))"#)
}

/// Exports an interface of [`function`]s.
pub(super) fn interface(name: &str, functions: &[(&str, u8)]) -> String {
    let functions: String = functions.iter().map(|(name, number)| function(name, *number)).collect();
    format!(r#"(instance $"{name}" {functions}) (export "{name}" (instance $"{name}"))"#)
}

/// `wasm` with a `package-docs` section, as `wit-docs-inject` adds one.
pub(super) fn with_docs(mut wasm: Vec<u8>, docs: &[u8]) -> Vec<u8> {
    let section = [b"\x0cpackage-docs", docs].concat();
    wasm.push(0);
    wasm.extend((0..5).map(|index| (section.len() >> (7 * index)) as u8 & 0x7f | u8::from(index < 4) << 7));
    wasm.extend(section);
    wasm
}

pub(super) fn names(server: &Server<'_>) -> Vec<String> {
    let tools = server.get("/v1/tools");
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
pub(super) fn definition(server: &Server<'_>, name: &str) -> Value {
    let tools = server.get("/v1/tools");
    tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap().clone()
}

#[track_caller]
pub(super) fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text:.4000}");
}
