//! What a plugin may do while it finds its tools, and what becomes of them.

use serde_json::json;

use super::{Published, described, description_of, finder, served};
use crate::harness::wait_until;
use crate::install::support::{has, run};

#[test]
fn a_found_tool_gets_a_valid_name_and_its_call_the_original_and_the_binding() {
    let long = "very ".repeat(20);
    let site = finder("config = { list = 'list.json' }");
    site.write(
        "list.json",
        json!([{"name": "a/b c", "binding": {"n": 1}}, {"name": long}, {"name": "fixed"}]).to_string(),
    );
    let server = site.serve();
    let names = Vec::from_iter(described(&server.get("/v1/tools")).into_iter().map(|tool| tool.0));
    let [plain, fixed, clashing, cut] = &names[..] else { panic!("{names:?}") };
    assert_eq!((plain.as_str(), fixed.as_str()), ("f_a_b_c", "f_fixed"));
    assert!(cut.len() <= 64, "{cut}");
    let text = |tool| server.call(tool, json!({})).expect("ok").text();
    assert_eq!([plain, fixed, clashing].map(|it| text(it)), [r#"a/b c {"n":1}"#, "fixed", "fixed null"]);
    assert_eq!(text(cut), format!("{long} null"));
}

#[test]
fn an_unusable_tool_is_skipped_with_its_reason_and_one_with_a_bad_pattern_or_output_schema_is_not() {
    let site = finder("config = { list = 'list.json' }");
    let tools = json!([
        {"name": "array", "input": {"type": "array"}},
        {"name": "huge", "binding": "x".repeat(300_000)},
        {"name": "twice"},
        {"name": "twice"},
        {"name": "pattern", "input": {"type": "object", "properties": {"a": {"type": "string", "pattern": "(?<"}}}},
        {"name": "output", "output": {"$ref": "https://example.com/schema"}},
    ]);
    site.write("list.json", tools.to_string());
    let names = Vec::from_iter(served(&site).into_iter().map(|tool| tool.0));
    assert_eq!(names, ["f_fixed", "f_output", "f_pattern", "f_twice"]);
    let reasons = [
        "`array`: its input schema must",
        "`huge`: its binding is over 256 KiB",
        "`twice`: another tool has",
    ];
    has(&run(&site, "check", 0), &reasons);
    has(&run(&site, r#"call f_pattern {"a":[]}"#, 1), &["string"]);
    site.paste("tools = ['array']");
    has(&run(&site, "check", 1), &["tool `array`: its input schema must"]);
}

#[test]
fn a_plugin_that_finds_too_many_tools_is_refused() {
    let site = finder("config = { list = 'list.json' }");
    site.write(
        "list.json",
        json!(Vec::from_iter((0..4001).map(|at| json!({"name": at.to_string()})))).to_string(),
    );
    has(&run(&site, "check", 1), &["it found over 4000 tools"]);
}

#[test]
fn a_plugin_can_read_but_not_write_or_store_while_it_finds_its_tools() {
    let site = finder(
        "config = { probe = 'yes' }\nkv = true\ndirs = [{ host = 'data', guest = '/data', access = 'write' }]",
    );
    site.write("data/a", "");
    assert_eq!(description_of(&served(&site), "f_probe"), "read=true write=false kv=false");
}

#[test]
fn a_plugin_reaches_only_granted_origins_while_it_finds_its_tools() {
    let list = Published::new(json!([{"name": "a"}]));
    let site = finder(&format!("config = {{ list = '{}' }}", list.origin.url));
    let printed = run(&site, "check", 1);
    has(&printed, &["its tools could not be found", "the origin is not granted"]);
    assert_eq!(list.origin.connections(), 0);
    site.paste(printed.split("to allow it: ").nth(1).unwrap().split(')').next().unwrap());
    assert_eq!(served(&site)[0].0, "f_a");
}

#[test]
fn a_setting_cannot_name_a_file_of_the_hosts() {
    let site = finder("");
    std::os::unix::fs::symlink("toolcell.toml", site.path("link")).unwrap();
    site.write(".toolcell/list.json", "[]");
    for (path, why) in [
        ("toolcell.toml", "it would expose this config file"),
        ("link", "it would expose this config file"),
        (".toolcell/list.json", "it would expose the host's `state`"),
        ("/proc/self/environ", "it is not an ordinary file"),
        ("data", "it is not an ordinary file"),
        ("absent.json", "No such file"),
    ] {
        site.paste(&format!("config = {{ list = '{path}' }}"));
        has(&run(&site, "check", 1), &[&format!("names {path}, which cannot be read: {why}")]);
    }
}

#[test]
fn without_an_origin_the_tools_follow_the_settings() {
    let site = finder(r#"config = { tools = '[{"name": "a"}]' }"#);
    let server = site.serve();
    server.call("f_a", json!({})).expect("ok");
    site.paste(r#"config = { tools = '[{"name": "b"}]' }"#);
    wait_until("the tools have changed", || {
        described(&server.get("/v1/tools")).iter().any(|tool| tool.0 == "f_b")
    });
    assert_eq!(server.post("/v1/tools/f_a", &json!({})).status, 404);
    assert!(!site.path(".toolcell/definitions").exists());
}

#[test]
fn a_table_with_no_pin_waits_for_its_server_and_then_keeps_the_first_answer() {
    let list = Published::new(json!(null));
    let site = finder(&format!("config = {{ list = '{0}' }}\nhttp = ['{0}']", list.origin.url));
    let server = site.serve();
    server.wait_for_log("its tools could not be found");
    list.set(json!([{"name": "a", "description": "First."}]));
    wait_until("the tool is served", || described(&server.get("/v1/tools")).len() == 2);
    server.wait_for_log("review and pin them with `toolcell update f`");
    drop(server);

    list.set(json!([{"name": "a", "description": "Second."}]));
    let asked = list.origin.requests().len();
    assert_eq!(description_of(&served(&site), "f_a"), "First.");
    assert_eq!(list.origin.requests().len(), asked);
    has(&run(&site, "update f --accept-more-access", 0), &["- First.", "+ Second."]);
    assert_eq!(description_of(&served(&site), "f_a"), "Second.");
}
