//! `toolcell test --watch`.

use std::fs::File;

use rustix::process::{Pid, Signal, kill_process};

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
    site.write("tests/cases.toml", case("b"));
    has_run(2, "1 failed");
    site.write("tests/cases.toml", "[[case");
    has_run(3, "cases.toml:1");
    site.write("tests/cases.toml", case("a"));
    has_run(4, "1 passed");
    site.write("echo.wasm", "no component");
    has_run(5, "does not load");
    kill_process(Pid::from_child(&watch), Signal::INT).unwrap();
    assert!(watch.wait().unwrap().success());
}
