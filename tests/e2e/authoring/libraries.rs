//! The libraries that the guide lists as tested, in one plugin for each language.

use std::net::TcpListener;

use serde_json::json;

use super::folder::Folder;
use crate::gateway::assert_has;

fn passes_its_cases(language: &str) -> Folder {
    let folder = Folder::new("libraries", language);
    folder.overlay(&format!("tests/sdks/libraries/{language}"));
    let count = folder.read("tests/cases.toml").matches("[[case]]").count();
    assert_has(&folder.run(&["test"]).expect(0).stdout, &[&format!("{count} passed")]);
    assert_has(&folder.run(&["build"]).expect(0).stderr, &["is up to date"]);
    folder
}

#[test]
fn python() {
    let folder = passes_its_cases("python");

    // A mock cannot be slow. This server takes connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let config = folder.read("toolcell.toml");
    folder.write("toolcell.toml", &format!("{config}http = ['https://api.example.com', '{url}']\n"));
    let call = |tool: &str, input: String| folder.run(&["call", tool, &input]).expect(0).stdout;
    let errors = call("libraries_errors", json!({"url": url, "timeout": 0.5}).to_string());
    assert_eq!(errors.trim(), "ReadTimeout ReadTimeout ReadTimeout TimeoutError");
    let gathered = call("libraries_gather", json!({"url": url, "timeout": 1, "count": 4}).to_string());
    assert_eq!(gathered.trim(), "ReadTimeout ReadTimeout ReadTimeout ReadTimeout, together");

    folder.write("pyproject.toml", "[project]\nname = 'libraries'\nversion = '1'\ndependencies = ['pandas']");
    assert_has(&folder.run(&["build"]).expect(1).stderr, &["pandas cannot run in a plugin", "Use `csv`"]);
}

#[test]
fn typescript() {
    let folder = passes_its_cases("ts");
    let inspected = folder.run(&["inspect", "dist/libraries.wasm"]).expect(0).stdout;
    assert_has(&inspected, &["Whom to invite", "How long the invitation lasts"]);
}
