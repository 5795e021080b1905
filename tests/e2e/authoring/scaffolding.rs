//! What `new` and `build` say when they cannot go on.

use super::folder::Folder;
use crate::gateway::assert_has;
use crate::harness::Finished;

#[test]
fn new_takes_only_a_usable_name_and_overwrites_nothing() {
    let folder = Folder::empty();
    for name in ["Words", "1st", "a b", "a-", "..", "é", &"a".repeat(41)] {
        assert_has(&folder.run(&["new", name, "--lang", "rust"]).expect(2).stderr, &["lower-case letters"]);
    }
    assert_has(&folder.run(&["new", "a", "--lang", "go"]).expect(2).stderr, &["rust, python, ts"]);
    assert_eq!(folder.path.read_dir().unwrap().count(), 0);

    // The folder's own config is no concern of a new plugin's.
    folder.write("toolcell.toml", "broken");
    folder.run(&["new", "deep/my-tool", "--lang", "Python"]).expect(0);
    assert_has(&folder.read("deep/my-tool/README.md"), &["toolcell call my-tool_count", "`plugin.py`"]);
    folder.write("deep/my-tool/plugin.py", "mine");
    assert_has(
        &folder.run(&["new", "deep/my-tool", "--lang", "python"]).expect(2).stderr,
        &["exists already"],
    );
    assert_eq!(folder.read("deep/my-tool/plugin.py"), "mine");
}

#[test]
fn build_names_a_missing_toolchain_and_where_to_get_it() {
    for (language, program, source) in [
        ("rust", "`rustc`", "rustup.rs"),
        ("python", "`python3`", "python.org"),
        ("ts", "`node`", "nodejs.org"),
    ] {
        let folder = Folder::new("words", language);
        let finished = Finished::of(folder.command().arg("build").env("PATH", "/nowhere")).expect(2);
        assert_has(&finished.stderr, &[program, source]);
    }
}

#[test]
fn build_says_what_a_folder_lacks() {
    let folder = Folder::empty();
    assert_has(&folder.run(&["build"]).expect(2).stderr, &["holds no plugin", "toolcell new"]);
    folder.write("plugin.ts", "");
    assert_has(&folder.run(&["build"]).expect(2).stderr, &["both package.json and plugin.ts"]);
    for (manifest, cause) in [("{", "cannot read package.json"), ("\u{feff}{}\r\n", "needs a `name`")] {
        folder.write("package.json", manifest);
        assert_has(&folder.run(&["build"]).expect(2).stderr, &[cause]);
    }
}

#[test]
fn build_restores_the_sdk_in_a_fresh_clone_and_replaces_an_older_one() {
    let folder = Folder::new("words", "python");
    let build = || Finished::of(folder.command().arg("build").env("PATH", "/nowhere"));
    let contract = folder.read(".toolcell-sdk/wit/plugin.wit");
    folder.write(".toolcell-sdk/.gitignore", "older");
    folder.write(".toolcell-sdk/wit/stale.wit", "");
    build();
    assert!(!folder.path.join(".toolcell-sdk/wit/stale.wit").exists());
    std::fs::remove_dir_all(folder.path.join(".toolcell-sdk")).unwrap();
    build();
    assert_eq!(folder.read(".toolcell-sdk/wit/plugin.wit"), contract);
}
