//! Calls that come together.

use std::time::{Duration, Instant};

use serde_json::json;
use toolcell_engine::{Batch, Counters, ErrorCode, Offer, RequestLimits, RunOptions};
use toolcell_wire::Call;

use crate::fake::{Host, said};

#[tokio::test]
async fn reads_overlap_a_write_waits_for_them_and_all_are_recorded_if_the_client_leaves() {
    let (host, wait) = (Host::new(""), || json!({"wait": true}));
    let batch = host.batch(&[("read", wait()), ("read", wait()), ("write", wait()), ("read", json!({}))]);
    let watch = async {
        assert_eq!(host.started(2).await, ["read", "read"]);
        host.fake.go.add_permits(2);
        assert_eq!(host.started(3).await, ["read", "read", "write"]);
    };
    tokio::select! {
        _ = batch.run(RunOptions::default()) => panic!("the write waits"),
        () = watch => host.fake.slots.lock().clear(),
    }
    assert_eq!(host.audit().await, ["read cancelled", "read ok", "read ok", "write cancelled"]);
}

#[tokio::test]
async fn a_batch_that_is_dropped_or_refused_is_recorded() {
    let host = Host::new("");
    drop(host.batch(&[("read", json!({}))]));
    host.batch(&[("write", json!({}))]).refuse(&ErrorCode::Overloaded.with("Later."));
    assert_eq!(host.audit().await, ["read cancelled", "write overloaded"]);
}

#[tokio::test]
async fn calls_past_the_limit_are_answered_and_share_one_record() {
    let host = Host::new("");
    let (_, results) = host.batch(&vec![("read", json!({})); 131]).run(RunOptions::default()).await;
    assert_eq!(
        results[127..].iter().map(said).collect::<Vec<_>>(),
        ["{}", "overloaded", "overloaded", "overloaded"]
    );
    assert_eq!(host.audit().await.len(), 129);
}

#[tokio::test]
async fn a_gateway_request_runs_only_what_it_offered_within_its_limits_and_passes_counters_on() {
    let host = Host::new("");
    let offers = [Offer {
        name: "edit".into(),
        tool: "write".into(),
        command: Some("go".into()),
        parameters: None,
        is_strict: false,
    }];
    let edit = |command| Call::new("edit", json!({"command": command}));
    let calls = vec![edit("go"), edit("stop"), Call::new("read", json!({})), edit("go"), edit("go")];
    let deadline = Instant::now() + Duration::from_hours(1);
    let (calls_made, counters) = (calls.len().into(), parking_lot::Mutex::new(Counters::new()));
    let request = Some(RequestLimits {
        client_tools: &Vec::new,
        model: "m",
        branch: "",
        max_calls: 4,
        calls_made: &calls_made,
        deadline,
        counters: &counters,
    });
    let batch = Batch::new(&host.engine, &host.requester, Some(&offers), calls);
    let (_, results) = batch.run(RunOptions { request, ..RunOptions::default() }).await;
    let said: Vec<_> = results.iter().map(said).collect();
    assert_eq!(said, ["{}", "invalid_input", "invalid_input", "{}", "rate_limited"]);
    assert_eq!(
        (host.fake.started.borrow()[1].1.prior_usage["runs"], counters.lock()["edit"]["runs"]),
        (1, 2)
    );
}
