//! The built-ins that change things: `apply_patch`, `files` and `memory`.

mod anthropic_tools;
mod apply_patch;
mod escapes;
mod files;
mod memory;

use serde_json::{Value, json};

use crate::harness::{Server, Site};

/// Sends each call as a request of its own, so that nothing puts them in order. All must succeed.
fn call_at_once(server: &Server, tool: &str, inputs: impl Iterator<Item = Value>) {
    std::thread::scope(|scope| {
        for input in inputs {
            scope.spawn(move || server.call(tool, input).expect("ok"));
        }
    });
}

#[test]
fn edits_of_one_file_at_once_all_land_whichever_plugin_makes_them() {
    let table = |name| {
        format!(
            "[plugins.{name}]\nsource = 'builtin:{name}'\napproval = []\ndirs = [{{ host = 'data', guest = '/data', access = 'write' }}]\n"
        )
    };
    let site = Site::new(&["files", "apply_patch"].map(table).concat());
    let lines = |word| (10..26).map(|n| format!("{word} {n}\n")).collect::<String>();
    let replace = |n| json!({"path": "a", "old_str": format!("old {n}"), "new_str": format!("newer {n}")});
    let patch = |n| json!({"operations": [{"type": "update_file", "path": "a", "diff": format!("-old {n}\n+newer {n}")}]});
    let server = site.serve();
    for _ in 0..5 {
        site.write("data/a", lines("old"));
        std::thread::scope(|scope| {
            scope.spawn(|| call_at_once(&server, "files_replace", (10..22).map(replace)));
            call_at_once(&server, "apply_patch", (22..26).map(patch));
        });
        assert_eq!(site.read("data/a"), lines("newer"));
    }
}
