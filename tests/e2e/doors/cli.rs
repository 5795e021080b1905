//! `toolcell serve`, `call`, `tools` and `check`.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Outcome, Site};

#[test]
fn call_prints_the_result_and_exits_by_what_went_wrong() {
    let site = Site::new(RAW);
    let finished = site.run(&["call", "raw_say"]).expect(0);
    assert_eq!((&*finished.stdout, &*finished.stderr), ("{}\n", ""));

    let failing = r#"{"fail": ["failed", "No.\u001b[2J"]}"#;
    let finished = site.run(&["call", "raw_say", failing]).expect(1);
    assert_eq!(finished.stdout, "");
    assert_has(&finished.stderr, "No.\\u{1B}[2J\ntool_error: ");
    let printed = site.run(&["call", "raw_say", failing, "--json"]).expect(1).stdout;
    assert_eq!(
        Outcome(serde_json::from_str(&printed).unwrap()).expect("tool_error").receipt()["plugin"],
        "raw"
    );

    for (arguments, cause) in [
        (&["call", "raw_sya"][..], "Did you mean `raw_say`?"),
        (&["call", "raw_say", "{text: 1}"], "line 1 column 2"),
        (&["call", "raw_say", "[]"], "not a JSON object"),
        (&["call"], "Usage:"),
    ] {
        assert_has(&site.run(arguments).expect(2).stderr, cause);
    }
}

#[test]
fn call_reads_its_input_from_standard_input() {
    let site = Site::new(ECHO);
    site.write("input.json", "{\r\n\"text\": \"hi\"\r\n}\r\n");
    let input = fs::File::open(site.path("input.json")).unwrap();
    assert_eq!(site.command().args(["call", "echo", "-"]).stdin(input).output().unwrap().stdout, b"hi\n");
}

#[test]
fn tools_lists_for_people_and_as_the_server_does() {
    let site = Site::new(ECHO);
    assert!(site.run(&["tools"]).expect(0).stdout.starts_with("echo  Returns its text.\n\n"));
    let printed = site.run(&["tools", "--json", "--format", "openai-chat", "--strict"]).expect(0).stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&printed).unwrap(),
        site.serve().get("/v1/tools?format=openai-chat&strict=true")
    );
}

#[test]
fn tools_fails_when_its_list_is_incomplete() {
    let finished =
        Site::new(&format!("{ECHO}[plugins.lost]\nsource = 'lost.wasm'")).run(&["tools"]).expect(1);
    assert!(finished.stdout.starts_with("echo  Returns its text.\n\nBuilt-ins"));
    assert_has(&finished.stderr, "plugin `lost`: not loaded: toolcell.toml:4: cannot read");
}

#[test]
fn check_fails_until_its_own_suggestion_is_pasted() {
    let site = Site::new("[plugins.files]\nsource = 'builtin:files'\n");
    let report = site.run(&["check"]).expect(1).stdout;
    assert_has(&report, "LACKS");
    let suggestion = report.split("to grant it: ").nth(1).unwrap().lines().next().unwrap();
    site.paste(&suggestion.replace("DIRECTORY", "data"));
    assert_has(&site.run(&["check"]).expect(0).stdout, "toolcell.toml: ok");
}

#[test]
fn a_config_error_points_at_its_line_in_every_command() {
    for (line, cause) in [
        ("limit = { fuel = 1 }", "the nearest is `limits`"),
        ("limits = { timeout = 30 }", "plugins.echo.limits.timeout"),
        ("env = { A = '${NOT_SET}' }", "NOT_SET is not set"),
        ("dirs = [{ host = 'absent', guest = '/d' }]", "absent"),
        ("trust_output = yes", "not valid TOML"),
    ] {
        let site = Site::cold(&format!("{ECHO}{line}\n"));
        for command in [&["check"][..], &["tools"], &["call", "echo"], &["serve", "--listen", "127.0.0.1:0"]]
        {
            let error = site.run(command).expect(2).stderr;
            assert_has(&error, "error: toolcell.toml:3: ");
            assert_has(&error, cause);
        }
    }
}

#[test]
fn config_names_another_file_and_its_paths_are_relative_to_it() {
    let site = Site::new("not = 'this one'");
    let config = "state = '../.toolcell'\n[plugins.files]\nsource = 'builtin:files'\n";
    site.write("other/a.toml", format!("{config}dirs = [{{ host = 'data', guest = '/data' }}]"));
    site.write("other/data/a.txt", "Beside the file.");
    let finished =
        site.run(&["call", "files_view", r#"{"path": "/data/a.txt"}"#, "--config", "other/a.toml"]);
    assert_has(&finished.expect(0).stdout, "Beside the file.");
    assert_has(&site.run(&["--config", "absent.toml", "tools"]).expect(2).stderr, "absent.toml: cannot read");
}

#[test]
fn without_a_file_the_host_serves_what_needs_no_grant_and_keeps_its_state_at_home() {
    let site = Site::new("");
    fs::remove_file(site.path("toolcell.toml")).unwrap();
    fs::create_dir_all(site.path(".local/state")).unwrap();
    fs::rename(site.path(".toolcell"), site.path(".local/state/toolcell")).unwrap();
    let server = site.serve();
    assert_eq!(names(&server.get("/v1/tools")), ["apply_patch", "datetime"]);
    server.call("datetime", json!({})).expect("ok");
    assert!(!site.path(".toolcell").exists() && !server.log().contains("compiling"));
}

#[test]
fn serve_reports_a_port_that_is_taken() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::cold(&format!("listen = '{}'", taken.local_addr().unwrap()));
    assert_has(&site.run(&["serve"]).expect(2).stderr, "choose another address with --listen");
}
