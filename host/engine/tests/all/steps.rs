//! One call through each step.

use serde_json::json;
use toolcell_engine::{CallContext, RunOptions};

use crate::fake::{Host, config, said};

const LIMITED: &str = "[tool_search]\n[callers.a]\nkey = 'a'\ntools = ['read']\nrate = '2/hour'";

#[tokio::test]
async fn a_call_is_corrected_sealed_and_recorded_under_its_contexts_id() {
    let host = Host::new("");
    let result = host.call("read", json!({"n": "5"})).await;
    assert_eq!(said(&result), r#"{"n":5}"#);
    assert_eq!(result.receipt().refusals[0].target, r"a\u{202E}");
    assert_eq!(result.receipt().call_id, host.fake.started.borrow()[0].1.id);
    assert_eq!(host.audit().await, ["read ok"]);
    assert_eq!(host.stored().await[0].receipt, serde_json::to_string(result.receipt()).ok());
}

#[tokio::test]
async fn an_input_that_does_not_fit_never_reaches_the_tool() {
    let host = Host::new("");
    assert_eq!(said(&host.call("read", json!({"n": "five"})).await), "invalid_input");
    let strict = RunOptions { is_strict: Some(&|_, _| true), ..RunOptions::default() };
    assert_eq!(said(&host.batch(&[("read", json!({"n": "5"}))]).run(strict).await.1[0]), "invalid_input");
    assert!(host.started(0).await.is_empty());
}

#[tokio::test]
async fn a_forbidden_tool_looks_unknown_to_all_but_the_audit() {
    let host = Host::new(LIMITED);
    let (forbidden, unknown) = (host.call("write", json!({})).await, host.call("wrote", json!({})).await);
    assert_eq!(forbidden.notes()[0].replace("write", "wrote"), unknown.notes()[0]);
    assert_eq!(forbidden.receipt().plugin, unknown.receipt().plugin);
    assert_eq!(host.audit().await, ["write denied", "wrote invalid_input"]);
}

#[tokio::test]
async fn a_search_counts_against_the_callers_rate_and_a_revoked_key_is_denied() {
    let host = Host::new(LIMITED);
    let found = host.call("toolcell_search", json!({"query": "fake"})).await;
    assert!(said(&found).starts_with(r#"{"name":"read""#) && said(&found).lines().count() == 1);
    assert_eq!(said(&host.call("toolcell_call", json!({"name": "read"})).await), "{}");
    assert_eq!(said(&host.call("read", json!({})).await), "rate_limited");
    host.engine.reconfigure(&config(&LIMITED.replace("key = 'a'", "key = 'b'")));
    assert_eq!(said(&host.call("read", json!({})).await), "denied");
}

#[tokio::test]
async fn an_approval_covers_one_call() {
    let host = Host::new("[approvals]\ntimeout = '1ms'");
    assert_eq!(said(&host.call("delete", json!({})).await), "approval_required");
    let store = host.engine.store();
    assert!(store.decide(&store.pending().await.unwrap()[0], true, "").await.unwrap());
    assert_eq!(said(&host.call("delete", json!({})).await), "{}");
    assert_eq!(said(&host.call("delete", json!({})).await), "approval_required");
    assert_eq!(host.started(1).await, ["delete"]);
}

#[tokio::test]
async fn a_cancelled_call_is_on_disk_first_and_its_record_waits_for_the_last_effect() {
    let host = Host::new("");
    tokio::select! {
        _ = host.call("write", json!({"wait": true})) => panic!("it waits"),
        _ = host.started(1) => {}
    }
    assert_eq!(host.stored().await[0].outcome, "started");
    host.fake.started.borrow()[0].1.effects.record_usage(7, 0, false);
    host.fake.slots.lock().clear();
    assert_eq!(host.audit().await, ["write cancelled"]);
    assert!(host.stored().await[0].receipt.as_ref().unwrap().contains(r#""fuel_used":7"#));
}

#[tokio::test]
async fn a_deadline_passes_only_while_it_runs() {
    let deadline = CallContext::internal("", std::time::Duration::from_millis(50)).deadline;
    let pause = deadline.pause();
    let left = deadline.time_left();
    // A stalled machine may have used up the time before the pause.
    assert!(deadline.limit(Box::pin(tokio::time::sleep(left * 3))).await.is_some() || left.is_zero());
    assert_eq!(deadline.time_left(), left);
    drop(pause);
    assert_eq!(deadline.limit(std::future::pending::<()>()).await, None);
}
