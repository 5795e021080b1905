//! What is particular to a PostgreSQL server, reached directly or through PgBouncer in transaction mode.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use toolcell_store::{Approvals, Audit, Cursor, Erasure, Filter, KeyValue, Postgres, Record, StoreError};

use crate::cluster::{Cluster, PASSWORD};
use crate::pooler::Pooler;
use crate::relay::Relay;
use crate::support::*;

static SERVER: LazyLock<Cluster> = LazyLock::new(Cluster::new);
static POOLER: LazyLock<Pooler> = LazyLock::new(|| Pooler::before(&SERVER));

pub(crate) struct Url(pub(crate) String);

impl Url {
    pub(crate) fn new() -> Self {
        Self(SERVER.database())
    }

    pub(crate) fn pooled() -> Self {
        Self(POOLER.url(&SERVER.database()))
    }

    async fn open(&self) -> Result<Postgres, StoreError> {
        Postgres::open(&self.0, None).await
    }

    async fn refusal(&self) -> String {
        let error = self.open().await.err().expect("the database is refused");
        format!("{error} {error:?}")
    }

    fn through(&self, relay: &Relay) -> Self {
        Self(self.0.replace(&SERVER.address.to_string(), &relay.address.to_string()))
    }
}

impl Database for Url {
    async fn connect_eraser(&self) -> Arc<dyn Erasure> {
        Arc::new(self.open().await.unwrap())
    }

    fn sql(&self, sql: &str) -> Option<i64> {
        SERVER.sql(&self.0, sql).parse().ok()
    }
}

async fn wait_until_it_answers(store: &Postgres) {
    let answered = async {
        while store.pending().await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), answered).await.expect("it recovers");
}

#[tokio::test]
async fn replicas_that_start_together_all_open_a_new_database() {
    start_together(Url::new()).await;
}

#[tokio::test]
async fn more_replicas_than_the_pooler_has_connections_start_together() {
    start_together(Url::pooled()).await;
}

async fn start_together(url: Url) {
    let (url, mut replicas) = (Arc::new(url), tokio::task::JoinSet::new());
    for url in std::iter::repeat_n(Arc::clone(&url), 8) {
        replicas.spawn(async move { url.connect().await.increment(&roomy(), "n".into(), 1).await.unwrap() });
    }
    assert_eq!(replicas.join_all().await.into_iter().max(), Some(8));
    assert_eq!(SERVER.sql(&url.0, "SELECT count(*) FROM audit_usage"), "1");
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let url = Url::new();
    url.connect().await;
    SERVER.sql(&url.0, "INSERT INTO toolcell_migrations VALUES (999, 'later', '2030-01-01T00:00:00Z', '1')");
    assert!(matches!(url.open().await, Err(StoreError::SchemaTooNew)));
}

#[tokio::test]
async fn a_refusal_says_why_and_quotes_no_password() {
    let Url(url) = Url::new();
    for (url, words) in [
        (url.replace(PASSWORD, &format!("{PASSWORD}2")), "password authentication failed"),
        (url.replace(PASSWORD, &format!("a@{PASSWORD}")), "percent-encoded"),
        (format!("{url}?{PASSWORD}=1"), "is not valid"),
        (format!("{url}x"), "does not exist"),
        (format!("{url}?sslmode=prefer"), "`sslmode` must be"),
        (format!("{url}?sslmode=require"), "does not support TLS"),
    ] {
        let refusal = Url(url).refusal().await;
        assert!(refusal.contains(words) && !refusal.contains(PASSWORD), "{refusal}");
    }
}

#[tokio::test]
async fn connecting_to_a_server_that_hangs_fails() {
    let (url, relay) = (Url::new(), Relay::to(SERVER.address).await);
    relay.set_mute(true);
    assert!(url.through(&relay).refusal().await.contains("did not answer"));
}

#[tokio::test]
async fn an_append_whose_answer_was_lost_fails_and_makes_no_duplicates_when_sent_again() {
    let (url, relay) = (Url::new(), Relay::to(SERVER.address).await);
    let store = url.through(&relay).open().await.unwrap();
    let started =
        |id: &str| Record { time: now(), call_id: id.into(), outcome: "started".into(), ..Record::default() };
    let ended = |record| Record { outcome: "ok".into(), receipt: Some("{}".into()), ..record };
    let batch: Arc<[_]> = [started("a"), ended(started("b"))].into();
    // This opens a connection, so that the next statement reaches the server and only its answer is lost.
    store.append([].into(), true).await.unwrap();
    relay.set_mute(true);
    let error = store.append(Arc::clone(&batch), true).await.unwrap_err().to_string();
    assert!(error.contains("did not answer"), "{error}");
    assert_eq!(SERVER.sql(&url.0, "SELECT count(*) FROM audit"), "2");
    tokio::select! {
        biased;
        refused = store.pending() => assert!(refused.is_err()),
        () = std::future::ready(()) => panic!("it waits again for a server that is known to hang"),
    }
    relay.set_mute(false);
    wait_until_it_answers(&store).await;

    let ids = store.append(Arc::clone(&batch), false).await.unwrap();
    // The host never learnt the first one's id, and its start may even arrive last.
    assert_eq!(
        store.append([ended(batch[0].clone()), batch[0].clone()].into(), false).await.unwrap(),
        [ids[0]; 2]
    );
    let expected = [0, 1].map(|at| Record { id: Some(ids[at]), ..ended(batch[at].clone()) });
    assert_eq!(store.records(&Filter::default(), Cursor::After(0), 9).await.unwrap(), expected);
    assert_eq!(SERVER.sql(&url.0, "SELECT size FROM audit_usage"), (2 * expected[0].size()).to_string());
}

#[tokio::test]
async fn a_batch_that_is_sent_again_with_more_records_keeps_every_parent() {
    let store = Url::new().open().await.unwrap();
    let [first, second, third] = ["a", "b", "c"].map(|id| Record {
        time: now(),
        call_id: id.into(),
        parent_id: Some(format!("parent of {id}")),
        ..Record::default()
    });
    store.start([first.clone()].into()).await.unwrap();
    store.start([first.clone(), second.clone()].into()).await.unwrap();
    let batch = [first, second, third];
    let ids = store.append(batch.clone().into(), false).await.unwrap();
    let expected = [0, 1, 2].map(|at| Record { id: Some(ids[at]), ..batch[at].clone() });
    assert_eq!(store.records(&Filter::default(), Cursor::After(0), 9).await.unwrap(), expected);
}

#[tokio::test]
async fn a_replica_from_before_there_were_parents_can_still_record_its_calls() {
    let url = Url::new();
    let store = url.open().await.unwrap();
    let add = "SELECT ids[1] FROM audit_add('{1}', '{64}', '{a}', '{c}', '{p}', '{d}', '{t}', '{ok}', '{i}',
               '{NULL}', '{NULL}', '{NULL}', '{NULL}', '{NULL}', '{NULL}', '{f}', '{f}', '{}')";
    let id = url.sql(add);
    let found = store.records(&Filter::default(), Cursor::After(0), 9).await.unwrap();
    let found: Vec<_> = found.iter().map(|it| (it.id, &*it.call_id, it.parent_id.as_deref())).collect();
    assert_eq!(found, [(id, "a", None)]);
}

#[tokio::test]
async fn a_server_that_crashed_is_used_again_with_all_that_it_acknowledged() {
    let server = Cluster::new();
    let store = Url(server.database()).open().await.unwrap();
    store.increment(&roomy(), "n".into(), 1).await.unwrap();
    server.stop();
    assert!(store.pending().await.is_err());
    server.start();
    wait_until_it_answers(&store).await;
    assert_eq!(store.increment(&roomy(), "n".into(), 1).await.unwrap(), 2);
}

#[tokio::test]
async fn a_replica_that_freezes_before_its_commit_loses_its_lock_and_acknowledges_nothing() {
    let (url, relay) = (Url::new(), Relay::to(SERVER.address).await);
    let (frozen, other) = (url.through(&relay).open().await.unwrap(), url.open().await.unwrap());
    relay.hold_commits();
    assert!(frozen.increment(&roomy(), "n".into(), 10).await.is_err());
    assert_eq!(other.increment(&roomy(), "n".into(), 1).await.unwrap(), 1);
}

#[tokio::test]
async fn a_cancelled_operation_commits_and_leaves_its_connection_usable() {
    let (store, bucket) = (Url::pooled().open().await.unwrap(), roomy());
    for round in 1..=50 {
        assert_eq!(store.increment(&bucket, "n".into(), 1).await.unwrap(), 2 * round - 1);
        tokio::select! {
            biased;
            _ = store.increment(&bucket, "n".into(), 1) => panic!("it cannot have an answer yet"),
            () = std::future::ready(()) => {}
        }
    }
}
