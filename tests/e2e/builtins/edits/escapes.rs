//! Whatever a view or a listing shows can be copied into the next call. These tests know no notation.

use std::fs;

use serde_json::{Value, json};

use crate::gateway::assert_has;
use crate::harness::{Server, Site};

const PLUGINS: &str = "[plugins.memory]\nsource = 'builtin:memory'\nkv = true\n\
    [plugins.files]\nsource = 'builtin:files'\ndirs = [{ host = 'data', guest = '/data', access = 'write' }]\n\
    [plugins.apply_patch]\nsource = 'builtin:apply_patch'\napproval = []\n\
    dirs = [{ host = 'data', guest = '/data', access = 'write' }]\n";

/// Hidden characters, beside text that looks like their escapes.
const TEXT: &str = "one \u{1B}[1m co\u{AD}op \u{202E}\r.\ntwo \\u{1B}[1m ‹U+001B› \u{1B}\nthree \\u{AD}\n";
const NAME: &str = "co\u{AD}op\u{1B}.txt";

fn ok(server: &Server, tool: &str, input: Value) -> String {
    server.call(tool, input).expect("ok").text()
}

fn lines(view: &str) -> Vec<String> {
    view.lines().filter_map(|line| Some(line.split_once('\t')?.1.to_owned())).collect()
}

#[test]
fn a_viewed_file_is_edited_patched_found_and_copied_exactly() {
    let site = Site::new(PLUGINS);
    site.write(&format!("data/{NAME}"), TEXT);
    let server = site.serve();
    let listing = ok(&server, "files_list", json!({}));
    let path = listing.lines().nth(1).unwrap().trim();
    let view = ok(&server, "files_view", json!({"path": path}));
    assert_has(&view, &["stands for one hidden character", "\tthree \\u{AD}\n"]);
    let seen = lines(&view);

    ok(&server, "files_create", json!({"path": "copy", "file_text": seen.join("\n") + "\n"}));
    assert_eq!(site.read("data/copy"), TEXT);
    assert_has(&ok(&server, "files_glob", json!({"pattern": path})), &[&format!("/data/{path}")]);
    let word = seen[0].split(' ').nth(2).unwrap();
    assert_has(&ok(&server, "files_search", json!({"pattern": word, "path": path})), &["\n1:one"]);

    let read = || site.read(&format!("data/{NAME}"));
    for line in &seen {
        ok(&server, "files_replace", json!({"path": path, "old_str": line, "new_str": format!("{line}!")}));
    }
    assert_eq!(read(), TEXT.replace('\n', "!\n"));

    let diff: String = seen.iter().map(|line| format!("-{line}!\n+{line}\n")).collect();
    ok(&server, "apply_patch", json!({"operations": [{"type": "update_file", "path": path, "diff": diff}]}));
    assert_eq!(read(), TEXT);

    ok(&server, "files_insert", json!({"path": path, "insert_line": 3, "insert_text": seen.join("\n")}));
    assert_eq!(read(), TEXT.repeat(2));
}

#[test]
fn a_viewed_note_is_edited_and_copied_exactly() {
    let site = Site::new(PLUGINS);
    let server = site.serve();
    let memory = |input| ok(&server, "memory", input);
    let text = TEXT.replace("‹U+001B›", "");
    memory(json!({"command": "create", "path": "/memories/co\u{AD}op", "file_text": text}));
    let listed = lines(&memory(json!({"command": "view", "path": "/memories"})));
    let view = |path: &str| lines(&memory(json!({"command": "view", "path": path})));
    let seen = view(&listed[0]);

    memory(json!({"command": "create", "path": "/memories/copy", "file_text": seen.join("\n") + "\n"}));
    // Only the characters themselves match this.
    memory(json!({"command": "str_replace", "path": "/memories/copy", "old_str": text, "new_str": "same"}));
    for line in &seen {
        memory(
            json!({"command": "str_replace", "path": listed[0], "old_str": line, "new_str": format!("{line}!")}),
        );
    }
    assert_eq!(view(&listed[0]), seen.iter().map(|line| format!("{line}!")).collect::<Vec<_>>());
}

#[test]
fn a_search_finds_utf16_and_names_every_file_that_it_could_not_read() {
    let site = Site::new(PLUGINS);
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    site.write("data/wide.txt", utf16("\u{feff}Menu\r\nCafé\r\n"));
    site.write("data/unmarked.txt", utf16("Café"));
    site.write("data/western.txt", b"Caf\xE9 noir\n");
    site.write("data/node_modules/a.txt", "Café");
    std::os::unix::fs::symlink("node_modules", site.path("data/link")).unwrap();
    let server = site.serve();
    assert_has(
        &ok(&server, "files_search", json!({"pattern": "Café"})),
        &[
            "/data/wide.txt\n2:Café\n",
            "/data/unmarked.txt",
            "/data/western.txt",
            "/data/node_modules",
            "/data/link",
        ],
    );
    assert_has(&ok(&server, "files_search", json!({"pattern": "Café", "path": "link"})), &["1:Café"]);

    let line = lines(&ok(&server, "files_view", json!({"path": "western.txt"}))).remove(0);
    assert_has(&ok(&server, "files_search", json!({"pattern": line})), &["/data/western.txt\n1:"]);
    let edit = json!({"path": "western.txt", "old_str": line, "new_str": line.replace("noir", "au lait")});
    ok(&server, "files_replace", edit);
    assert_eq!(fs::read(site.path("data/western.txt")).unwrap(), b"Caf\xE9 au lait\n");
}

// Other systems refuse to make such a name.
#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_is_reported_and_hides_no_other() {
    use std::os::unix::ffi::OsStrExt;

    let site = Site::new(PLUGINS);
    (0..20).for_each(|number| site.write(&format!("data/{number}.txt"), "needle"));
    fs::write(site.path("data").join(std::ffi::OsStr::from_bytes(b"caf\xE9.txt")), "needle").unwrap();
    let server = site.serve();
    for (tool, input) in [("files_list", json!({})), ("files_search", json!({"pattern": "needle"}))] {
        let text = ok(&server, tool, input);
        assert_has(&text, &["its name is not UTF-8: /data/caf\u{fffd}.txt"]);
        assert_eq!(text.matches(".txt").count(), 21, "{text}");
    }
    let view = server.call("files_view", json!({"path": "caf\u{fffd}.txt"})).expect("invalid_input");
    assert_has(&view.text(), &["Ask for it to be renamed"]);
}
