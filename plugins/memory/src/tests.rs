//! The tool, called natively on the stand-in store.

use std::collections::BTreeMap;

use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::testing::{call, definition, deny_kv};
use toolcell_sdk::{ErrorKind, Result, kv};

use crate::{memory, notes};

/// Runs a command on a path under `/memories`.
fn run(command: &str, path: &str, mut input: Value) -> Result<String> {
    (input["command"], input["path"]) = (command.into(), format!("/memories{path}").into());
    Ok(call::<memory>(input)?.to_text())
}

fn create(path: &str, text: &str) -> Result<String> {
    run("create", path, json!({"file_text": text}))
}

fn view(path: &str) -> Result<String> {
    run("view", path, json!({}))
}

fn delete(path: &str) -> Result<String> {
    run("delete", path, json!({}))
}

fn rename(from: &str, to: &str) -> Result<String> {
    let [from, to] = [from, to].map(|path| format!("/memories{path}"));
    Ok(call::<memory>(json!({"command": "rename", "old_path": from, "new_path": to}))?.to_text())
}

fn stored_texts() -> Vec<String> {
    let keys = kv::keys().unwrap().into_iter().filter(|key| key.starts_with("text/"));
    keys.map(|key| String::from_utf8(kv::get(&key).unwrap().unwrap()).unwrap()).collect()
}

#[track_caller]
fn assert_fails(result: Result<String>, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.message().contains(expected), "{error}");
}

#[test]
fn the_input_is_one_flat_object() {
    let schema = definition::<memory>().input_schema;
    let commands = json!(["view", "create", "str_replace", "insert", "delete", "rename"]);
    assert_eq!(
        (&schema["properties"]["command"]["enum"], &schema["required"]),
        (&commands, &json!(["command"]))
    );
    assert!(!schema.to_string().contains("Of\""), "{schema}");
    assert_fails(run("create", "/a", json!({})), "needs `file_text`");
}

#[test]
fn a_directory_shows_two_levels() {
    assert!(view("").unwrap().starts_with("/memories is empty."));
    for path in ["/a", "/b/c", "/b/d/e", "//b/./d/f/g"] {
        create(path, "é").unwrap();
    }
    let expected = "/memories, 2 levels deep:\n2 bytes\t/memories/a\n3 files\t/memories/b/\n\
                    2 bytes\t/memories/b/c\n2 files\t/memories/b/d/";
    assert_eq!(view("/").unwrap(), expected);
    assert!(view("/b/d").unwrap().ends_with("\t/memories/b/d/f/g"));
}

#[test]
fn a_crowded_memory_is_listed_in_part_and_takes_no_more() {
    let index: BTreeMap<_, _> = (0..notes::MAX_NOTES).map(|n| (format!("/memories/many/{n}"), n)).collect();
    kv::set_json("index", &index).unwrap();
    assert_eq!(view("").unwrap(), "/memories, 1 level deep:\n5000 files\t/memories/many/");
    assert!(view("/many").unwrap().ends_with("[And 4500 more. Continue with view_range [501, -1].]"));
    assert!(run("view", "/many", json!({"view_range": [4501, -1]})).unwrap().ends_with("/many/999"));
    assert_fails(create("/a", ""), "already 5000 files");
}

#[test]
fn a_range_shows_its_lines() {
    create("/a", "one\ntwo\nthree\n").unwrap();
    let range = |range: [i64; 2]| run("view", "/a", json!({"view_range": range}));
    assert_eq!(range([2, -1]).unwrap(), "/memories/a, 3 lines:\n     2\ttwo\n     3\tthree");
    assert_eq!(range([2, 99]), range([2, -1]));
    assert!(range([1, 1]).unwrap().ends_with("one"));
    for wrong in [[0, 1], [4, 5], [2, 1], [1, -2]] {
        assert_fails(range(wrong), "from 1 to 3");
    }
}

#[test]
fn a_long_note_comes_in_pages_and_an_oversized_one_is_refused() {
    create("/a", &format!("{}\nnext", "é".repeat(70_000))).unwrap();
    assert!(
        view("/a").unwrap().ends_with(
            "é…[cut]\n[The result is full. Continue with view_range [1, -1] and skip_bytes 120000.]"
        )
    );
    let rest = run("view", "/a", json!({"view_range": [1, -1], "skip_bytes": 120_000})).unwrap();
    assert!(rest.matches('é').count() == 10_000 && rest.ends_with("2\tnext"));
    assert_fails(create("/b", &"x".repeat((1 << 20) + 1)), "split it");
}

#[test]
fn paths_that_leave_the_memory_are_refused() {
    let long = format!("/{}", "x".repeat(250));
    for path in ["2/a", "/../a", "/a/../../b", "/%2E%2e%2fa", "/..\\a", "/a\0", &long] {
        assert_fails(create(path, ""), "Use a plain path");
    }
    for path in ["", "/", "memories/a", "/etc/memories"] {
        assert_fails(
            call::<memory>(json!({"command": "view", "path": path})).map(|_| String::new()),
            "outside",
        );
    }
    create("/a..b 100%", "").unwrap();
    assert_fails(rename("/a..b 100%", "/../a"), "holds `..`");
}

#[test]
fn nothing_is_overwritten() {
    create("/a", "1").and(create("/d/b", "2")).unwrap();
    let before = view("");
    assert_fails(create("/a", "x"), "already exists");
    assert_fails(create("/a/b", "x"), "is a file");
    assert_fails(create("/d", "x"), "is a directory");
    assert_fails(rename("/d/b", "/a"), "already exists");
    assert_fails(rename("/a", "/d"), "is a directory");
    assert_fails(rename("/d", "/d/e"), "into itself");
    assert_fails(rename("/gone", "/e"), "does not exist");
    assert_fails(rename("/d", &format!("/{}", "x".repeat(244))), "over 255 bytes");
    assert_fails(rename("", "/e"), "must stay");
    assert_fails(delete("/"), "must stay");
    assert_fails(run("delete", "/a", json!({"old_str": "1"})), "does not take `old_str`");
    assert_eq!((view(""), stored_texts()), (before, vec!["1".into(), "2".into()]));
}

#[test]
fn a_directory_moves_and_goes_without_its_namesakes() {
    for path in ["/d/a", "/d/e/b", "/d2"] {
        create(path, path).unwrap();
    }
    assert_eq!(rename("/d", "/x/y").unwrap(), "Renamed /memories/d to /memories/x/y (2 files).");
    assert_fails(view("/d"), "does not exist");
    assert!(view("/x/y/e/b").unwrap().ends_with("\t/d/e/b"));
    kv::set("text/99", "left by a cancelled call").unwrap();
    assert_eq!(delete("/x").unwrap(), "Deleted /memories/x (2 files).");
    assert_eq!(stored_texts(), ["/d2"]);
}

#[test]
fn only_text_that_occurs_once_is_replaced() {
    create("/a", "aaa\r\nb\r\nc\r\nb\r\n").unwrap();
    let replace = |old| run("str_replace", "/a", json!({"old_str": old, "new_str": "x\ny"}));
    assert_fails(replace("b"), "lines 2, 4");
    assert_fails(replace("aa"), "more than once");
    assert_fails(replace("z"), "not in the file");
    assert_fails(replace(""), "is empty");
    assert!(replace("b\nc").unwrap().starts_with("Edited /memories/a at line 2.\n     1\taaa\n     2\tx"));
    assert_eq!(stored_texts(), ["aaa\r\nx\r\ny\r\nb\r\n"]);
}

#[test]
fn escapes_are_stored_as_their_characters_and_a_stray_cr_is_shown() {
    create("/‹U+00AD›", "a‹U+000D›\n\\u{1B}\n").and(rename("/\u{AD}", "/d/‹U+200B›")).unwrap();
    assert!(view("/d/\u{200B}").unwrap().contains("\ta‹U+000D›\n     2\t\\u{1B}\n[‹U+…›"));
    run("str_replace", "/d/‹U+200B›", json!({"old_str": "‹U+000D›\n\\", "new_str": "‹U+001B›\\"})).unwrap();
    assert_eq!(stored_texts(), ["a\u{1B}\\u{1B}\n"]);
}

#[test]
fn inserted_text_is_whole_lines() {
    create("/d/a", "b").unwrap();
    let insert = |path, line, text| run("insert", path, json!({"insert_line": line, "insert_text": text}));
    assert_fails(insert("/d/a", 2, "x"), "from 0 (the start) to 1");
    assert_fails(insert("/d", 0, "x"), "is a directory");
    insert("/d/a", 1, "c\nd\n").and(insert("/d/a", 0, "a")).unwrap();
    assert_eq!(stored_texts(), ["a\nb\nc\nd\n"]);
}

#[test]
fn without_storage_every_command_is_denied() {
    deny_kv();
    for result in [view(""), create("/a", ""), delete("/a")] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Denied);
    }
}
