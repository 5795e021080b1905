//! A guest gets what was both declared and granted, and the operator can see the difference.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::watched::{Watched, probe, refusal, site};
use crate::harness::Site;

#[test]
fn without_a_grant_there_are_no_files_variables_or_input() {
    let site = site(&probe("probe", "")).env("UNITS", "the host's own");
    let host = Watched::start(&site);
    assert_eq!(host.case("probe_env", json!({}), "ok").text(), "[] [] None");
    assert!(host.file("probe", "read", "toolcell.toml", 0, "tool_error").text().contains("no directory"));
    assert!(host.demand("probe", "stdin", 0, "tool_error").text().contains("Closed"));
}

#[test]
fn sockets_are_refused_even_to_a_granted_origin() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let site = site(&probe("probe", &format!("http = ['http://127.0.0.1:{port}']")));
    let host = Watched::start(&site);
    for what in ["tcp", "udp", "lookup"] {
        assert!(refusal(&host.demand("probe", what, port.into(), "denied")).contains("never get sockets"));
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_variable_arrives_only_if_it_is_declared_and_granted() {
    let site = site(&probe("probe", "env = { UNITS = 'metric', UNDECLARED = 'x' }"));
    assert_eq!(
        Watched::start(&site).case("probe_env", json!({}), "ok").text(),
        r#"[("UNITS", "metric")] [] None"#
    );
}

#[test]
fn check_sets_what_is_declared_against_what_is_granted() {
    let site =
        Site::new(&probe("probe", "dirs = [{ host = 'data', guest = '/data' }]\nenv = { OTHER = 'x' }"));
    let report: Value = serde_json::from_str(&site.run(&["check", "--json"]).expect(0).stdout).unwrap();
    let plugin = &report["plugins"][0];
    let need = |index: usize| ["asks", "reason", "standing"].map(|key| &plugin["needs"][index][key]);
    assert_eq!(need(0), ["write any granted directory", "To try each file operation", "narrowed"]);
    assert_eq!(need(1), ["the variable UNITS", "To show which variables arrive", "missing"]);
    assert_eq!(plugin["unused"], json!(["the variable OTHER"]));

    let text = site.run(&["check"]).expect(0).stdout;
    assert!(text.contains("it says: To try each file operation"), "{text}");
    text.lines().filter_map(|line| line.split_once("to grant it: ")).for_each(|(_, line)| site.paste(line));
    let text = site.run(&["check"]).expect(0).stdout;
    assert_eq!(text.matches("  granted ").count(), 2, "{text}");
}

#[test]
fn the_line_in_a_refusal_makes_the_call_pass() {
    for (grant, op, size) in [
        ("access = 'read'", "write", 1),
        ("access = 'write', quota = '1KiB'", "write", 100_000),
        ("access = 'write', quota = '1KiB'", "stream", 100_000),
        ("access = 'write', max_files = 2", "create_many", 20),
    ] {
        let site =
            Site::new(&probe("probe", &format!("dirs = [{{ host = 'data', guest = '/data', {grant} }}]")));
        let call = || site.serve().call("probe_file", json!({"op": op, "path": "new", "size": size}));
        site.paste(call().expect("denied").receipt()["refusals"][0]["fix"].as_str().unwrap());
        call().expect("ok");
    }
}

#[test]
fn a_grant_that_covers_the_hosts_own_files_is_refused() {
    for (state, host, exposed) in [
        (".toolcell", ".", "config"),
        (".toolcell", ".toolcell", "state"),
        (".toolcell", ".toolcell/compiled", "state"),
        (".toolcell", "data/link", "state"),
        ("data/state", "data", "state"),
    ] {
        let grant = format!("dirs = [{{ host = '{host}', guest = '/data' }}]");
        let site = Site::new(&format!("state = '{state}'\n{}", probe("probe", &grant)));
        symlink("../.toolcell", site.path("data/link")).unwrap();
        let error = site.run(&["call", "probe_env"]).expect(2).stderr;
        let what = error.split_once("would expose").unwrap().1.split_once('(').unwrap().0;
        assert!(what.contains(exposed), "{error}");
    }
}

#[test]
fn nested_grants_with_different_access_are_refused() {
    let dirs =
        "dirs = [{ host = 'data', guest = '/a', access = 'write' }, { host = 'data/in', guest = '/b' }]";
    let site = Site::new(&probe("probe", dirs));
    site.write("data/in/file", "");
    assert!(site.run(&["call", "probe_env"]).expect(2).stderr.contains("with different access"));
}

#[test]
fn a_granted_directory_that_has_gone_is_denied_without_naming_its_path() {
    let site = site(&probe("probe", "dirs = [{ host = 'data', guest = '/data' }]"));
    let host = Watched::start(&site);
    std::fs::remove_dir(site.path("data")).unwrap();
    let outcome = host.file("probe", "list", ".", 0, "denied");
    assert!(!outcome.0.to_string().contains(site.path("data").to_str().unwrap()));
}
