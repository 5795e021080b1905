//! No caller's records take the room of another's, in the database or while they wait for it.

use serde_json::json;

use super::{call_as, final_records, records};
use crate::doors::support::{ECHO, assert_has};
use crate::harness::{Site, wait_until};

fn site(audit: &str, rate: &str) -> Site {
    let caller = |name| format!("[callers.{name}]\nkey = '{name}'\ntools = ['*']\n");
    Site::new(&format!("[audit]\n{audit}\n{ECHO}{}{}{rate}", caller("quiet"), caller("loud")))
}

fn set_broken(site: &Site, is_broken: bool) {
    let (from, to) = if is_broken { ("audit", "away") } else { ("away", "audit") };
    let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
    database.execute_batch(&format!("ALTER TABLE {from} RENAME TO {to}")).unwrap();
}

#[test]
fn a_caller_that_floods_the_audit_pushes_out_only_its_own_records() {
    let site = site("size = '1MiB'\ninput = true", "rate = '1/h'");
    let server = site.serve();
    // Together these take most of `size`, so that they would not fit beside the flood's.
    for _ in 0..3 {
        call_as(&server, "quiet", "echo", json!({"text": "x".repeat(250_000)})).expect("ok");
    }
    let first = call_as(&server, "loud", "echo", json!({"text": "hi"})).expect("ok");
    let first = ["--call", first.receipt()["call_id"].as_str().unwrap()];
    wait_until("it is recorded", || records(&site, &first).len() == 1);
    let turn =
        crate::doors::support::response("anthropic", &vec![("echo", json!({"text": "hi"})); 128]).to_string();
    for _ in 0..24 {
        server.request("POST", "/v1/execute", &[("x-api-key", "loud")], turn.as_bytes()).ok();
    }
    wait_until("the audit is pruned", || records(&site, &first).is_empty());
    assert_eq!(records(&site, &["--caller", "quiet"]).len(), 3);
}

#[test]
fn a_caller_that_fills_the_backlog_shuts_out_only_itself_and_its_refused_calls_are_counted() {
    let site = site("input = true", "");
    let (server, large) = (site.serve(), json!({"text": ["x".repeat(1_000_000)]}).to_string());
    let flood = || server.request("POST", "/v1/tools/echo", &[("x-api-key", "loud")], large.as_bytes()).ok();
    set_broken(&site, true);
    assert!((0..80).any(|_| flood()["error"]["code"] == "overloaded"));
    assert_eq!(flood()["error"]["code"], "overloaded");
    call_as(&server, "quiet", "echo", json!({"text": "hi"})).expect("ok");

    set_broken(&site, false);
    server.wait_for_log("the audit is being written again");
    assert_eq!(records(&site, &["--caller", "quiet"]).len(), 1);
    let counts = records(&site, &["--caller", "loud", "--outcome", "overloaded"]);
    assert_has(counts[0]["error"].as_str().unwrap(), "the audit was behind: 2.");
    call_as(&server, "loud", "echo", json!({"text": "hi"})).expect("ok");
}

#[test]
fn records_that_wait_when_the_host_stops_are_written_once_the_database_is_back() {
    let site = site("", "");
    let mut server = site.serve();
    set_broken(&site, true);
    call_as(&server, "quiet", "echo", json!({"text": "hi"})).expect("ok");
    server.terminate();
    server.wait_for_exit();
    // A start at which the database still fails must keep them.
    drop(site.serve());
    set_broken(&site, false);
    assert_eq!(final_records(&site, site.serve()), ["echo ok"]);
}
