//! The slips that models make with optional fields. None may run as something that was not meant.

use serde_json::{Value, json};

use crate::doors::support::assert_has;
use crate::harness::Site;

const DIRS: &str = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]";

fn site() -> Site {
    let table = |name: &str, lines: &str| format!("[plugins.{name}]\nsource = 'builtin:{name}'\n{lines}\n");
    let others = ["datetime", "web_fetch", "web_search", "advisor", "image_generation", "apply_patch"];
    let others = others.map(|name| table(name, "approval = []")).concat();
    let site = Site::new(&[table("files", DIRS), table("memory", "kv = true"), others].concat());
    site.write("data/a", "retries = 3\n");
    site
}

#[test]
fn an_unknown_field_is_refused_by_every_built_in_with_the_names_that_it_has() {
    let site = site();
    let server = site.serve();
    for (tool, input, names) in [
        ("files_replace", json!({"path": "a", "old_str": "3", "new_string": "5"}), "path, old_str, new_str"),
        ("files_replace", json!({"path": "a", "old_str": "3", "newStr": "5"}), "did you mean `new_str`?"),
        ("files_insert", json!({"path": "a", "insert_line": 0, "new_str": "x"}), "insert_line, insert_text"),
        ("files_create", json!({"path": "a", "file_text": "x", "append": true}), "path, file_text"),
        ("datetime", json!({"tz": "Asia/Tokyo"}), "the fields are: timezones"),
    ] {
        assert_has(&server.call(tool, input).expect("invalid_input").text(), names);
    }
    assert_eq!(site.read("data/a"), "retries = 3\n");

    let tools = server.get("/v1/tools");
    assert!(tools.as_array().unwrap().len() >= 14, "{tools}");
    for tool in tools.as_array().unwrap() {
        let mut input = tool["input_examples"][0].clone();
        input["dry_run"] = true.into();
        let outcome = server.call(tool["name"].as_str().unwrap(), input).expect("invalid_input");
        assert_has(&outcome.text(), "`dry_run`: there is no such field");
        tool["input_schema"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .for_each(|name| assert_has(&outcome.text(), name));
    }
}

#[test]
fn a_blank_for_an_optional_field_is_its_absence_or_an_error() {
    let site = site();
    let server = site.serve();
    server
        .call("memory", json!({"command": "create", "path": "/memories/a", "file_text": "tea\n"}))
        .expect("ok");
    let blanks = [Value::Null, json!(""), json!("null"), json!("None"), json!(0), json!([])];
    for (tool, input, optional) in [
        ("files_view", json!({"path": "a"}), &["view_range"][..]),
        ("files_list", json!({}), &["path", "depth"]),
        ("files_glob", json!({"pattern": "*"}), &["path"]),
        ("files_search", json!({"pattern": "retries"}), &["path", "glob", "ignore_case", "context"]),
        (
            "memory",
            json!({"command": "view", "path": "/memories/a"}),
            &["view_range", "new_str", "insert_line"],
        ),
    ] {
        let plain = server.call(tool, input.clone()).expect("ok").text();
        for (field, blank) in
            optional.iter().flat_map(|field| blanks.iter().map(move |blank| (*field, blank)))
        {
            let mut input = input.clone();
            input[field] = blank.clone();
            let outcome = server.call(tool, input.clone());
            let names_the_slip = field == "glob"
                && blank.as_str().is_some_and(|word| !word.is_empty() && outcome.text().contains(word));
            let is_refused = outcome.code() != "ok" && !blank.is_null();
            assert!(
                outcome.text() == plain || is_refused || names_the_slip,
                "{tool} {input}: {}",
                outcome.text()
            );
        }
    }
    let refused = server.call("datetime", json!({"timezones": "None"})).expect("invalid_input");
    assert_has(&refused.text(), "leave it out if it has no value");
}

#[test]
fn a_field_of_another_command_changes_no_note() {
    let site = site();
    let server = site.serve();
    let note = |mut input: Value| {
        input["path"] = "/memories/a".into();
        server.call("memory", input)
    };
    note(json!({"command": "create", "file_text": "retries = 3\n", "old_str": "", "insert_line": 0}))
        .expect("ok");
    for input in [
        json!({"command": "str_replace", "old_str": "3", "insert_text": "5"}),
        json!({"command": "delete", "old_str": "3"}),
        json!({"command": "insert", "insert_line": 0, "new_str": "x"}),
    ] {
        assert_has(&note(input).expect("invalid_input").text(), "Its fields are: ");
    }
    assert_has(&note(json!({"command": "view"})).expect("ok").text(), "retries = 3");
}
