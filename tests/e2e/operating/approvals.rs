//! Calls that wait for a person.

use serde_json::{Value, json};

use super::{ADMIN, amend, approve, as_operator, call_as, edit, records, waiting};
use crate::doors::mcp::Mcp;
use crate::doors::support::*;
use crate::harness::{Outcome, Site, wait_until};

const AT_ONCE: &str = "[approvals]\ntimeout = '1ms'\n";

fn tools(description: &str) -> Vec<u8> {
    claiming(
        &json!([{"name": "erase", "acts": true, "destroys": true, "description": description}, {"name": "say"}]),
    )
}

fn site(lines: &str) -> Site {
    let dirs = "dirs = [{ host = 'data', guest = '/data', access = 'write' }]";
    let site = with_board(&format!("[plugins.p]\nsource = 'p.wasm'\n{dirs}\n{lines}"));
    site.write("p.wasm", tools("one"));
    site
}

#[test]
fn a_destructive_call_waits_until_a_person_has_seen_its_exact_input() {
    let site = site("");
    let server = site.serve();
    let input = json!({"mark": "erased", "path": "safe\u{202e}\u{1b}[2J\u{e0041}", "n": u64::MAX});
    let running = server.begin_call("p_erase", input.clone());
    let approval = waiting(&site, 1).remove(0);
    assert_eq!((&approval["input"], &approval["tool"]), (&input, &json!("p_erase")));
    let shown = site.run(&["approvals"]).expect(0).stdout;
    assert_has(&shown, r#""path": "safe\u202e\u001b[2J\udb40\udc41""#);
    assert!(shown.is_ascii());
    server.call("p_say", json!({})).expect("ok");
    assert_eq!(site.read("data/board"), "");

    approve(&site, &approval);
    Outcome(read_reply(running).ok()).expect("ok");
    assert_eq!(records(&site, &["--tool", "p_erase"])[0]["approval"], approval["id"]);
    assert_has(
        &site.run(&["approvals", "approve", approval["id"].as_str().unwrap()]).expect(2).stderr,
        "no call waits",
    );
}

#[test]
fn a_refusal_gives_the_model_the_persons_reason() {
    let site = site("");
    let server = site.serve();
    let mut client = Mcp::with_key(&server, "");
    std::thread::scope(|threads| {
        let call = threads.spawn(move || client.call("p_erase", json!({"mark": "erased"})));
        let id = waiting(&site, 1)[0]["id"].as_str().unwrap().to_owned();
        site.run(&["approvals", "refuse", &id, "--reason", "Archive it instead."]).expect(0);
        assert_has(&call.join().unwrap().to_string(), "denied: A person refused this call");
    });
    assert_eq!(site.read("data/board"), "");
    let running = server.begin_call("p_erase", json!({}));
    site.run(&["approvals", "refuse", waiting(&site, 1)[0]["id"].as_str().unwrap(), "--reason", "Not now."])
        .expect(0);
    assert_has(&Outcome(read_reply(running).ok()).expect("denied").text(), "They said: Not now.");
}

#[test]
fn an_approval_is_for_one_caller_digest_and_input_once_and_outlasts_a_restart() {
    let site = site(&format!(
        "{AT_ONCE}[callers.a]\nkey = 'a'\ntools = ['*']\n[callers.b]\nkey = 'b'\ntools = ['*']"
    ));
    let input = || json!({"mark": "x"});
    let timed_out = call_as(&site.serve(), "a", "p_erase", input()).expect("approval_required");
    let approval = waiting(&site, 1).remove(0);
    assert_has(&timed_out.text(), approval["id"].as_str().unwrap());
    approve(&site, &approval);

    let server = site.serve();
    call_as(&server, "b", "p_erase", input()).expect("approval_required");
    call_as(&server, "a", "p_erase", json!({"mark": "y"})).expect("approval_required");
    edit(&site, &server, "p.wasm", tools("two"));
    call_as(&server, "a", "p_erase", input()).expect("approval_required");
    edit(&site, &server, "p.wasm", tools("one"));
    amend(&site, &server, "key = 'a'", "key = 'new'");
    call_as(&server, "new", "p_erase", input()).expect("approval_required");
    amend(&site, &server, "key = 'new'", "key = 'a'");
    call_as(&server, "a", "p_erase", input()).expect("ok");
    call_as(&server, "a", "p_erase", input()).expect("approval_required");
    assert_eq!(site.read("data/board"), "x ");
}

#[test]
fn an_approval_is_spent_only_by_a_call_that_runs() {
    let site = site(&format!("limits = {{ timeout = '1h', concurrency = 1, rate = '1/h' }}\n{AT_ONCE}"));
    site.write("toolcell.toml", format!("queue = 0\n{}", site.read("toolcell.toml")));
    let server = site.serve();
    let erase = || server.call("p_erase", json!({"mark": "erased"}));
    erase().expect("approval_required");
    approve(&site, &waiting(&site, 1)[0]);
    let running = server.begin_call("p_say", json!({"mark": "begun", "wait_for": "go"}));
    wait_for_mark(&site, "begun");
    erase().expect("rate_limited");
    amend(&site, &server, "1/h", "9/h");
    erase().expect("overloaded");
    mark(&site, "go");
    read_reply(running).ok();

    let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
    database.execute_batch("ALTER TABLE audit RENAME TO away").unwrap();
    assert_has(&erase().expect("overloaded").text(), "cannot keep its record");
    database.execute_batch("ALTER TABLE away RENAME TO audit").unwrap();
    erase().expect("ok");
    erase().expect("approval_required");
    assert_eq!(site.read("data/board"), "begun go erased ");
}

#[test]
fn of_equal_calls_that_wait_on_two_hosts_an_approval_runs_one() {
    // Enough for each host's calls, unless those that lose an approval to another are counted too.
    let site = site("limits = { rate = '2/h' }");
    let hosts = [site.serve(), site.serve()];
    let calls = [0, 0, 1, 1].map(|host| hosts[host].begin_call("p_erase", json!({"mark": "erased"})));
    wait_until("all wait", || hosts.iter().all(|host| host.log().matches("a call waits").count() == 2));
    for round in 1..=calls.len() {
        approve(&site, &waiting(&site, 1)[0]);
        wait_until("one more has run", || {
            assert_eq!(records(&site, &["--outcome", "rate_limited"]).len(), 0);
            records(&site, &["--outcome", "ok"]).len() >= round
        });
        assert_eq!(site.read("data/board"), "erased ".repeat(round));
    }
    let all = records(&site, &[]);
    let approvals: std::collections::HashSet<_> = all.iter().map(|record| &record["approval"]).collect();
    assert_eq!((all.len(), approvals.len()), (4, 4));
}

#[test]
fn an_approval_can_be_listed_and_withdrawn_until_it_is_spent() {
    let site = site(&format!("{AT_ONCE}{ADMIN}"));
    let server = site.serve();
    let erase = || server.call("p_erase", json!({"mark": "erased"}));
    let approved = || {
        erase().expect("approval_required");
        let approval = waiting(&site, 1).remove(0);
        approve(&site, &approval);
        approval["id"].as_str().unwrap().to_owned()
    };
    let withdraw = |id: &str| as_operator(&server, "POST", &format!("/admin/approvals/{id}/withdraw"), "");

    let id = approved();
    assert_has(&site.run(&["approvals", "list", "--approved"]).expect(0).stdout, &id);
    site.run(&["approvals", "withdraw", &id]).expect(0);
    assert_has(&site.run(&["approvals", "withdraw", &id]).expect(2).stderr, "no unspent approval");

    let id = approved();
    assert_eq!(
        as_operator(&server, "GET", "/admin/approvals?approved=true", "").ok(),
        json!({"approved": [id]})
    );
    assert_eq!(as_operator(&server, "GET", &format!("/admin/approvals/{id}"), "").ok()["is_approved"], true);
    assert_eq!(withdraw(&id).ok()["decision"], "withdrawn");

    let id = approved();
    assert_eq!(site.read("data/board"), "");
    erase().expect("ok");
    assert_refused(&withdraw(&id), 404, "may have run");
}

#[test]
fn the_list_replaces_the_default_on_every_door_and_a_misspelling_is_an_error() {
    let site = site(&format!("approval = ['say']\n{AT_ONCE}"));
    site.write("toolcell.toml", format!("tool_search = true\n{}", site.read("toolcell.toml")));
    let server = site.serve();
    server.call("p_erase", json!({})).expect("ok");
    server.call("toolcell_call", json!({"name": "p_say"})).expect("approval_required");
    assert_has(&execute(&server, "openai-chat", &[("p_say", json!({}))])[0].text, "approval_required");
    assert_has(&site.run(&["call", "p_say"]).expect(1).stderr, "approval_required");
    amend(&site, &server, "['say']", "['*']");
    server.call("p_erase", json!({})).expect("approval_required");
    amend(&site, &server, "['*']", "['erse']");
    assert_has(
        &site.run(&["check"]).expect(1).stdout,
        "`approval` lists `erse`, which it does not have; did you mean `erase`?",
    );
    server.call("p_erase", json!({})).expect("approval_required");
}

#[test]
fn a_key_that_is_revoked_during_the_wait_runs_nothing() {
    let site = site("[callers.a]\nkey = 'old'\ntools = ['*']");
    let server = site.serve();
    std::thread::scope(|threads| {
        threads.spawn(|| call_as(&server, "old", "p_erase", json!({"mark": "erased"})).expect("denied"));
        let approval = waiting(&site, 1).remove(0);
        amend(&site, &server, "'old'", "'new'");
        approve(&site, &approval);
    });
    assert_eq!(site.read("data/board"), "");
}

#[test]
fn the_queue_is_bounded_and_stopping_does_not_wait_for_it() {
    let site = site(AT_ONCE);
    let mut server = site.serve();
    server.call("p_erase", json!({"large": "x".repeat(1 << 20)})).expect("invalid_input");
    let codes: Vec<_> = (0..101).map(|n| server.call("p_erase", json!({"n": n})).code().to_owned()).collect();
    assert_eq!(codes[99..], ["approval_required", "overloaded"]);

    amend(&site, &server, "1ms", "1h");
    let waits = || server.log().matches("a call waits").count();
    let (before, running) = (waits(), server.begin_call("p_erase", json!({"n": 0})));
    wait_until("the call waits", || waits() > before);
    server.terminate();
    let reply: Value = read_reply(running).ok();
    Outcome(reply).expect("approval_required");
    assert!(server.wait_for_exit().success());
}

#[test]
fn of_the_built_ins_only_a_configured_apply_patch_waits() {
    let patch = r#"{"operations": [{"type": "delete_file", "path": "a"}]}"#;
    let tables = "[plugins.apply_patch]\nsource = 'builtin:apply_patch'\n\
                  dirs = [{ host = 'data', guest = '/data', access = 'write' }]\n[plugins.memory]\nsource = 'builtin:memory'\nkv = true";
    let site = Site::new(&format!("{AT_ONCE}{tables}"));
    assert_has(&site.run(&["call", "apply_patch", patch]).expect(1).stderr, "approval_required");
    site.run(&["call", "memory", r#"{"command": "view", "path": "/memories"}"#]).expect(0);
    std::fs::remove_file(site.path("toolcell.toml")).unwrap();
    site.run(&["call", "apply_patch", patch]).expect(0);
}
