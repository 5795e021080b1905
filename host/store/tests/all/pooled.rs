//! The shared suite through PgBouncer in transaction mode.

use std::sync::LazyLock;

use toolcell_store::KeyValue;

use crate::pooler::Pooler;
use crate::postgres::{SERVER, Url};
use crate::support::*;

static POOLER: LazyLock<Pooler> = LazyLock::new(|| Pooler::before(&SERVER));

fn pooled() -> Url {
    Url(POOLER.url(&SERVER.database()))
}

shared_suite!(pooled());

#[tokio::test]
async fn more_replicas_than_the_pooler_has_connections_start_together() {
    crate::postgres::start_together(pooled()).await;
}

#[tokio::test]
async fn a_cancelled_operation_commits_and_leaves_its_connection_usable() {
    let (store, bucket) = (pooled().open().await.unwrap(), roomy());
    for round in 1..=50 {
        assert_eq!(store.increment(&bucket, "n".into(), 1).await.unwrap(), 2 * round - 1);
        tokio::select! {
            biased;
            _ = store.increment(&bucket, "n".into(), 1) => panic!("it cannot have an answer yet"),
            () = std::future::ready(()) => {}
        }
    }
}
