//! `toolcell test --watch`, and a build beside it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::folder::Folder;
use crate::harness::{Site, guest, wait_until};

#[test]
fn each_save_runs_the_cases_again_and_no_failure_ends_the_watch() {
    let site = Site::new("");
    let case = |text| {
        format!("[[case]]\nname = 'it echoes'\ntool = 'echo'\ninput.text = 'a'\nexpect.text = '{text}'")
    };
    site.write("echo.wasm", guest("echo"));
    site.write("tests/cases.toml", case("a"));
    let (mut command, output) = (site.command(), File::create(site.path("output")).unwrap());
    command
        .args(["test", "--watch", "--plugin", "echo.wasm"])
        .stdout(output.try_clone().unwrap())
        .stderr(output);
    let mut watch = command.spawn().unwrap();
    let has_run = |runs, text| {
        wait_until("the cases have run", || {
            site.read("output").matches("Waiting for a change").count() == runs
        });
        assert!(
            site.read("output").rsplit("Waiting for a change").nth(1).unwrap().contains(text),
            "{}",
            site.read("output")
        );
    };
    has_run(1, "1 passed");
    site.replace("tests/cases.toml", case("b"));
    has_run(2, "1 failed");
    site.replace("tests/cases.toml", "[[case");
    has_run(3, "cases.toml:1");
    site.replace("tests/cases.toml", case("a"));
    has_run(4, "1 passed");
    site.replace("echo.wasm", "no component");
    has_run(5, "does not load");
    kill_process(Pid::from_child(&watch), Signal::INT).unwrap();
    assert!(watch.wait().unwrap().success());
}

#[test]
fn a_build_waits_for_another_in_the_same_folder() {
    let folder = Folder::new("words", "python");
    let other_build = File::open(&folder.path).unwrap();
    other_build.lock().unwrap();
    let mut build = folder.command().arg("build").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(build.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "Waiting for another build in this folder");
    // The error shows that the build reads its files only once it has the folder.
    folder.write("pyproject.toml", "");
    drop(other_build);
    assert!(lines.next().unwrap().contains("needs a `name`"));
    assert!(!build.wait().unwrap().success());
}
