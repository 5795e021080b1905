use serde_json::{Value, json};

use super::call_at_once;
use crate::gateway::{Stage, assert_has, drive};
use crate::harness::Site;

const PLUGIN: &str = "[plugins.memory]\nsource = 'builtin:memory'\n";

fn create(path: &str, text: &str) -> Value {
    json!({"command": "create", "path": format!("/memories/{path}"), "file_text": text})
}

fn view(path: &str) -> Value {
    json!({"command": "view", "path": format!("/memories/{path}")})
}

#[test]
fn the_official_sdks_keep_notes_that_outlive_the_host() {
    let stage = Stage::bare(&format!("{PLUGIN}kv = true"));
    let steps = [create("{n}", "tea {n}"), view("{n}")].map(|input| json!({"calls": [["memory", input]]}));
    let plan = json!([steps[0], steps[1], {"recite": true}]);
    let driven = drive(&stage.site.serve(), json!([{"type": "toolcell:memory", "strict": true}]), plan);
    for (n, driven) in driven.iter().enumerate() {
        assert_has(&driven.text, &[&format!("1\ttea {n}")]);
    }
    assert_has(&stage.site.serve().call("memory", view("5")).expect("ok").text(), &["tea 5"]);
}

#[test]
fn each_caller_has_its_own_notes() {
    let caller = |name| format!("[callers.{name}]\nkey = 'key-of-{name}-0123456789'\ntools = ['*']\n");
    let site = Site::new(&format!("{PLUGIN}kv = true\n{}{}", caller("ada"), caller("bob")));
    let server = site.serve();
    let call = |name, input: Value| {
        let key = format!("key-of-{name}-0123456789");
        let reply =
            server.request("POST", "/v1/tools/memory", &[("x-api-key", &key)], input.to_string().as_bytes());
        reply.ok()["content"].to_string()
    };
    call("ada", create("a", "tea"));
    assert_has(&call("ada", view("a")), &["tea"]);
    assert_has(&call("bob", view("a")), &["does not exist"]);
}

#[test]
fn parallel_changes_all_land() {
    let site = Site::new(&format!("{PLUGIN}kv = true"));
    let server = site.serve();
    server.call("memory", create("log", "")).expect("ok");
    let insert = json!({"command": "insert", "path": "/memories/log", "insert_line": 0, "insert_text": "x"});
    call_at_once(&server, "memory", (0..8).flat_map(|n| [create(&format!("d/{n}"), ""), insert.clone()]));
    assert_has(
        &server.call("memory", view("")).text(),
        &["8 files\t/memories/d/", "16 bytes\t/memories/log"],
    );
}

#[test]
fn a_full_memory_renames_nothing_and_can_be_emptied() {
    let site = Site::new(&format!("{PLUGIN}kv = {{ quota = 3000 }}"));
    let server = site.serve();
    let refusal =
        (0..30).map(|n| server.call("memory", create(&format!("d/{n}"), "x"))).find(|it| it.code() != "ok");
    assert_has(&refusal.unwrap().text(), &["the memory is full"]);
    let before = server.call("memory", view("")).text();
    let longer = format!("/memories/{}", "x".repeat(200));
    let rename = json!({"command": "rename", "old_path": "/memories/d", "new_path": longer});
    assert_has(&server.call("memory", rename).text(), &["the memory is full"]);
    assert_eq!(server.call("memory", view("")).text(), before);
    server.call("memory", json!({"command": "delete", "path": "/memories/d"})).expect("ok");
    server.call("memory", create("a", &"x".repeat(2000))).expect("ok");
}

#[test]
fn notes_can_be_deleted_after_the_quota_is_lowered() {
    let site = Site::new(&format!("{PLUGIN}kv = true"));
    call_at_once(&site.serve(), "memory", (0..9).map(|n| create(&format!("d/{n}"), "x")));
    site.paste("kv = { quota = 1000 }");
    site.serve().call("memory", json!({"command": "delete", "path": "/memories/d"})).expect("ok");
}
