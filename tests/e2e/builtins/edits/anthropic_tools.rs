//! `files` and `memory` in place of the client, for the tools that Anthropic defines.

use serde_json::{Value, json};

use super::files;
use crate::gateway::{Api, Client, Stage, assert_has};

const EDITOR: &str = "str_replace_based_edit_tool";

fn stage(setting: &str) -> Stage {
    let memory = "[plugins.memory]\nsource = 'builtin:memory'\nkv = true\n";
    Stage::bare(&format!("{}{setting}\n{memory}{setting}\n", files::PLUGIN))
}

fn editor() -> Value {
    json!({"type": "text_editor_20250728", "name": EDITOR})
}

fn memory() -> Value {
    json!({"type": "memory_20250818", "name": "memory"})
}

/// One round for each input, and then the results.
fn plan(tool: &str, inputs: &[Value]) -> Value {
    inputs.iter().map(|input| json!({"calls": [[tool, input]]})).chain([json!({"recite": true})]).collect()
}

#[test]
fn files_answers_every_text_editor_command() {
    let stage = stage("answer_anthropic_tools = true");
    let server = stage.site.serve();
    for streams in [false, true] {
        let path = format!("/data/src/{streams}.txt");
        let commands = [
            json!({"command": "create", "path": path, "file_text": "one\ntwo\n"}),
            json!({"command": "str_replace", "path": path, "old_str": "two", "new_str": "three"}),
            json!({"command": "insert", "path": path, "insert_line": 1, "insert_text": "two\n"}),
            json!({"command": "view", "path": "/data"}),
        ];
        let mut client = Client::new(&server, Api::Anthropic, streams).with("tools", json!([editor()]));
        assert_has(&client.say(plan(EDITOR, &commands)).text(), &[&format!("  src/{streams}.txt")]);
        assert_eq!(stage.site.read(&path[1..]), "one\ntwo\nthree\n");
        assert!(stage.vendor.take_bodies()[0]["tools"].as_array().unwrap().contains(&editor()));
    }
}

#[test]
fn a_view_keeps_to_its_range_and_the_definitions_max_characters() {
    let stage = stage("answer_anthropic_tools = true");
    stage.site.write("data/a", "first\nsecond\nthird\n");
    let server = stage.site.serve();
    let view = |tool: Value| {
        let mut client = Client::new(&server, Api::Anthropic, false).with("tools", json!([tool]));
        client
            .say(plan(EDITOR, &[json!({"command": "view", "path": "/data/a", "view_range": [2, -1]})]))
            .text()
    };
    let mut bounded = editor();
    bounded["max_characters"] = 8.into();
    let (whole, cut) = (view(editor()), view(bounded));
    assert!(whole.contains("2\tsecond\n     3\tthird") && !whole.contains("first"), "{whole}");
    assert!(
        cut.contains("2\tsecond") && cut.contains("view_range [3, -1]") && !cut.contains("third"),
        "{cut}"
    );
}

#[test]
fn memory_answers_every_memory_command() {
    let stage = stage("answer_anthropic_tools = true");
    let server = stage.site.serve();
    for streams in [false, true] {
        let commands = [
            json!({"command": "create", "path": "/memories/a", "file_text": "tea\n"}),
            json!({"command": "str_replace", "path": "/memories/a", "old_str": "tea", "new_str": "coffee"}),
            json!({"command": "insert", "path": "/memories/a", "insert_line": 0, "insert_text": "Likes:"}),
            json!({"command": "rename", "old_path": "/memories/a", "new_path": "/memories/d/b"}),
            json!({"command": "view", "path": "/memories/d/b"}),
            json!({"command": "delete", "path": "/memories/d"}),
        ];
        let mut client = Client::new(&server, Api::Anthropic, streams).with("tools", json!([memory()]));
        let text = client.say(plan("memory", &commands)).text();
        assert_has(
            &text,
            &["/memories/d/b, 2 lines:\n     1\tLikes:\n     2\tcoffee", "Deleted /memories/d"],
        );
        assert!(stage.vendor.take_bodies()[0]["tools"].as_array().unwrap().contains(&memory()));
    }
}

#[test]
fn without_the_setting_the_calls_go_to_the_client() {
    let stage = stage("");
    let server = stage.site.serve();
    for (tool, path) in [(EDITOR, "/data/a"), ("memory", "/memories/a")] {
        let mut client =
            Client::new(&server, Api::Anthropic, false).with("tools", json!([editor(), memory()]));
        let answer = client.say(plan(tool, &[json!({"command": "create", "path": path, "file_text": ""})]));
        assert_eq!(answer.call_names(), [tool]);
    }
    assert!(!stage.site.path("data/a").exists());
    server.call("memory", json!({"command": "view", "path": "/memories/a"})).expect("invalid_input");
}
