//! Neither a component's types nor its values can make the host grow without bound.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::support::{
    assert_says, component, definition, function, giving, site, site_of, taking, with_docs,
};

const SMALL_MEMORY: &str = "limits = { memory = '16MiB' }";

/// Defines `${name}`, in which `u8` is inside `levels` of `wrapper`. There, `#` is the level below.
fn nested(name: &str, wrapper: &str, levels: usize) -> String {
    let level = |n| format!("(type ${name}{} {})", n + 1, wrapper.replace('#', &format!("${name}{n}")));
    let all: String = (0..levels).map(level).collect();
    format!("(type ${name}0 u8) {all} (type ${name} (tuple ${name}{levels}))")
}

/// Defines and exports `$named`.
fn named(kind: &str, members: impl Iterator<Item = String>) -> String {
    let members: String = members.map(|name| format!("\"{name}\" ")).collect();
    format!(r#"(type $inner ({kind} {members})) (export $named "named" (type $inner))"#)
}

#[test]
fn types_that_multiply_or_nest_too_far_are_skipped() {
    let exports = [
        nested("doubling", "(tuple # #)", 16) + &taking("doubling", "$doubling"),
        nested("wide", "(tuple # #)", 10) + &taking("wide", "$wide"),
        nested("deep", "(list #)", 80) + &taking("deep", "$deep"),
        nested("layered", "(tuple #)", 18) + &taking("layered", "$layered"),
        nested("modest", "(tuple # #)", 4) + &taking("modest", "$modest"),
    ];
    let report = site_of(&component(&exports.concat()), "").run(&["check"]).expect(0).stdout;
    assert_says(&report, "tools     p_modest\n");
    assert_says(&report, "`doubling`: its types are too large");
    assert_says(&report, "`wide`: its input schema is over 64 KiB");
    assert_says(&report, "`deep`: its types are nested deeper than 24 levels");
    assert_says(&report, "`layered`: its input schema is nested deeper than 32 levels");
}

#[test]
fn all_of_a_components_definitions_share_one_allowance() {
    let cases = named("enum", (0..50).map(|n| format!("{}{n}", "x".repeat(1000))));
    let functions: String = (0..100).map(|n| taking(&format!("f{n}"), "$named")).collect();
    let report = site_of(&component(&(cases + &functions)), "").run(&["check"]).expect(0).stdout;
    assert_says(&report, "p_f70,");
    assert_says(&report, "`f99`: the functions before it fill the 4 MiB");

    let functions: String = (0..2001).map(|n| function(&format!("f{n}"), 1)).collect();
    let report = site_of(&component(&functions), "").run(&["check"]).expect(1).stdout;
    assert_says(&report, "it exports over 2000 functions");
}

#[test]
fn docs_that_multiply_are_left_out_and_the_function_stays() {
    let exports = [
        named("enum", ["a".to_owned()].into_iter()),
        taking("once", "$named"),
        taking("often", &format!("(tuple {})", "$named ".repeat(100))),
    ];
    let docs = json!({"worlds": {"w": {"types": {"named": {"docs": "wordy ".repeat(1000)}}}}});
    let site = site_of(&with_docs(component(&exports.concat()), format!("\x01{docs}").as_bytes()), "");
    let server = site.serve();
    let is_documented = |tool| definition(&server, tool).to_string().contains("wordy");
    assert_eq!((is_documented("p_once"), is_documented("p_often")), (true, false));
}

#[test]
fn a_result_cannot_take_more_of_the_host_than_the_memory_limit() {
    let exports = [
        named("flags", (0..32).map(|n| format!("f{n}"))),
        giving("flags", "$named"),
        giving("strings", "string"),
        giving("lists", "(list u8)"),
        giving("tuples", "(tuple u64)"),
    ];
    let site = site_of(&component(&exports.concat()), SMALL_MEMORY);
    let server = site.serve();
    // A pointer and a length: the same 60,000 zeroes each time.
    let shared = 60_000_i64 << 32;
    for (tool, word, too_many) in [
        ("p_strings", shared, 500_000),
        ("p_lists", shared, 10),
        // These fit, until each zero is written as an escape.
        ("p_strings", shared, 100),
        // These fit by wasmtime's count, which leaves out most of what a name takes.
        ("p_flags", -1, 50_000),
        ("p_tuples", 0, 100_000),
    ] {
        server.call(tool, json!({"count": too_many, "word": word})).expect("invalid_output");
        server.call(tool, json!({"count": 2, "word": word})).expect("ok");
    }
}

#[test]
fn a_malformed_result_is_an_error() {
    let exports = [named("enum", ["a".to_owned()].into_iter()), giving("cases", "$named")].concat();
    let site = site_of(&component(&(exports + &giving("chars", "char") + &giving("strings", "string"))), "");
    let server = site.serve();
    for tool in ["p_cases", "p_chars", "p_strings"] {
        server.call(tool, json!({"count": 1, "word": -1})).expect("invalid_output");
        server.call(tool, json!({"count": 1, "word": 0})).expect("ok");
    }
}

#[test]
fn arguments_cannot_take_more_of_the_host_than_the_memory_limit() {
    let site = site("plain", SMALL_MEMORY);
    let server = site.serve();
    let echo = |bytes| server.call("p_echo_bytes", json!({"value": BASE64_STANDARD.encode(vec![7; bytes])}));
    assert_says(&echo(1 << 20).expect("invalid_input").text(), "too large for the tool's memory limit");
    echo(100_000).expect("ok");
}
