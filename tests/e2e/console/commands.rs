//! The operator's commands, and where the token is shown.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use super::{link, with_token};
use crate::doors::support::assert_has;
use crate::harness::{Server, Site};

const TOKEN_FILE: &str = ".toolcell/operator-token";

/// What `serve` shows on a pseudo-terminal until it listens.
fn at_a_terminal(site: &Site, log_format: &str) -> String {
    let line = format!("exec '{}' serve --listen 127.0.0.1:0", env!("CARGO_BIN_EXE_toolcell"));
    let mut script = Command::new("script");
    script.args(["--quiet", "--command", &line, "/dev/null"]).current_dir(site.path(""));
    script.env("SHELL", "/bin/sh").env("TOOLCELL_LOG_FORMAT", log_format).env("TOOLCELL_LOG", "info");
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let shown = lines.by_ref().take_while(|line| !line.contains("ready")).collect();
    // Ctrl-C.
    child.stdin.as_ref().unwrap().write_all(b"\x03").unwrap();
    lines.for_each(drop);
    child.wait().unwrap();
    shown
}

#[test]
fn only_a_person_at_a_terminal_is_shown_the_token() {
    let site = Site::cold("");
    let shown = at_a_terminal(&site, "text");
    let token = site.read(TOKEN_FILE).trim().to_owned();
    assert_has(&shown, &format!("/ui#token={token}"));
    let piped = |format| {
        let mut command = site.command();
        command.env("TOOLCELL_LOG_FORMAT", format).env("TOOLCELL_LOG", "debug");
        let server = Server::start_loading(&site, command);
        server.wait_for_log("ready");
        server.log()
    };
    for log in [at_a_terminal(&site, "json"), piped("json"), piped("text")] {
        assert!(!log.contains(&token), "{log}");
        assert_has(&log, "`toolcell console --listen 127.0.0.1:");
    }
}

#[test]
fn console_prints_a_link_that_opens_also_after_the_token_is_revoked() {
    let site = Site::cold("listen = '0.0.0.0:9'");
    assert_has(&site.run(&["console"]).expect(2).stderr, "no host has run");
    let server = site.serve();
    let first = link(&site, &server);
    std::fs::remove_file(site.path(TOKEN_FILE)).unwrap();
    let second = site.run(&["console"]).expect(0).stdout;
    let token = second.trim().strip_prefix("http://127.0.0.1:9/ui#token=").unwrap();
    assert!(!first.contains(token));
    with_token(&server, token, "GET", "/admin/plugins", "").ok();
}

#[test]
fn the_operators_commands_need_no_secret_directory_or_lock_file() {
    let site = Site::cold(
        "state = 'kept'
         admin.token = '${UNSET}'
         callers.c = { key = '${UNSET}', tools = ['*'] }
         upstreams.u = { apis = ['anthropic'], base_url = 'http://127.0.0.1:9', api_key = '${UNSET}' }
         [plugins.files]
         source = 'builtin:files'
         env = { KEY = '${UNSET}' }
         dirs = [{ host = 'gone', guest = '/data', access = 'read' }]",
    );
    site.write("toolcell.lock", "<<<<<<< HEAD");
    for words in [&["audit"][..], &["approvals"], &["backup", "copy.db"]] {
        site.run(words).expect(0);
    }
    assert!(site.path("kept/toolcell.db").exists());
    assert_eq!(site.run(&["console"]).expect(0).stdout, "http://127.0.0.1:8722/ui\n");

    // Ignoring either mistake would make the command look in the wrong database.
    for (config, cause) in
        [("database = '${UNSET}'", "UNSET is not set"), ("databse = 'x'", "nearest is `database`")]
    {
        site.write("toolcell.toml", config);
        assert_has(&site.run(&["audit"]).expect(2).stderr, cause);
    }
}
