use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;
use toolcell_policy::Digest;

use crate::doors::support::claiming;
use crate::harness::{Finished, Site, guest};

/// Runs a command line whose words hold no spaces, and gives all that it printed.
#[track_caller]
pub(crate) fn run(site: &Site, line: &str, code: i32) -> String {
    let finished = site.run(&line.split(' ').collect::<Vec<_>>()).expect(code);
    finished.stdout + &finished.stderr
}

#[track_caller]
pub(crate) fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Runs a command line that must leave both files as they are.
#[track_caller]
pub(crate) fn refused(site: &Site, line: &str, code: i32, why: &str) -> String {
    let files = || ["toolcell.toml", "toolcell.lock"].map(|file| std::fs::read(site.path(file)).ok());
    let (before, printed) = (files(), run(site, line, code));
    has(&printed, &[why]);
    assert_eq!(files(), before);
    printed
}

/// Runs a command line on a pseudo-terminal, at which `answers` are typed.
pub(crate) fn at_a_terminal(site: &Site, line: &str, answers: &str) -> Finished {
    let line = format!("'{}' {line}", env!("CARGO_BIN_EXE_toolcell"));
    let mut command = Command::new("script");
    command.args(["--quiet", "--return", "--command", &line, "/dev/null"]).current_dir(site.path(""));
    let mut child = command
        .env("SHELL", "/bin/sh")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("this test needs `script`, from util-linux");
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(answers.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    Finished { code: output.status.code(), stdout, stderr: String::new() }
}

/// A site that has `wasm` in `p.wasm`, and an empty config.
pub(super) fn site_with(wasm: &[u8]) -> Site {
    let site = Site::new("");
    site.write("p.wasm", wasm);
    site
}

/// A site where `wasm` is the pinned plugin `p`.
pub(super) fn installed(wasm: &[u8]) -> Site {
    let site = site_with(wasm);
    run(&site, "add p.wasm --name p --grant none", 0);
    site
}

/// The echo plugin with other bytes, and nothing else different.
pub(super) fn rebuilt_echo() -> Vec<u8> {
    [guest("echo").as_slice(), b"\0\x02\x01x"].concat()
}

/// A plugin whose one tool is `tool`.
pub(crate) fn with_tool(tool: &str) -> Vec<u8> {
    claiming(&json!([{"name": tool}]))
}

pub(super) fn digest(wasm: &[u8]) -> String {
    Digest::of(wasm).to_string()
}

pub(super) fn empty_the_cache(site: &Site) {
    std::fs::remove_dir_all(site.path(".toolcell/components")).unwrap();
}
