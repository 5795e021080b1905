//! What every `Journal` must do.

use std::sync::Arc;
use std::time::Duration;

use toolcell_store::{Journal, Namespace, NamespaceKind, Postgres, Session, WriteBatch, Written};

use crate::cluster::Cluster;
use crate::support::Database;

/// Makes a test of each function here, on the [`Database`] that `$database` creates.
macro_rules! suite {
    ($database:expr) => {
        crate::journal::suite!($database;
            records_are_replaced_kept_apart_and_survive_reopening,
            the_longest_unused_records_make_room,
            a_batch_larger_than_the_quota_is_refused_whole,
            held_records_are_not_pushed_out_until_they_are_released,
            held_records_do_not_expire,
            a_guard_on_a_value_fails_once_the_value_is_gone,
            old_records_are_absent_and_then_removed,
            only_one_of_many_claims_succeeds,
            of_many_who_saw_the_same_value_only_one_changes_it,
            concurrent_writes_and_reads_keep_to_the_quota,
            one_read_is_bounded,
            kinds_of_namespace_do_not_evict_each_other
        );
    };
    ($database:expr; $($name:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            crate::journal::$name(&$database).await;
        }
    )*};
}
pub(crate) use suite;

/// Room for `entries` values of 744 bytes.
pub(crate) fn namespace(caller: &str, entries: u64) -> Namespace {
    Namespace {
        kind: NamespaceKind::Conversations,
        caller: caller.into(),
        quota: entries * 1000,
        keep: Duration::from_secs(3600),
    }
}

fn batch(keys: &str) -> WriteBatch {
    WriteBatch {
        entries: keys.chars().map(|key| (key.into(), vec![key as u8; 744])).collect(),
        ..WriteBatch::default()
    }
}

fn names(keys: &str) -> Vec<String> {
    keys.chars().map(String::from).collect()
}

async fn write(journal: &Arc<dyn Journal>, namespace: &Namespace, batch: WriteBatch) -> Written {
    journal.write(namespace, batch.into()).await.unwrap()
}

async fn put(journal: &Arc<dyn Journal>, namespace: &Namespace, keys: &str) {
    assert_eq!(write(journal, namespace, batch(keys)).await, Written::Done);
}

async fn stored(journal: &Arc<dyn Journal>, namespace: &Namespace) -> String {
    let values = journal.read(namespace, ('a'..='z').map(String::from).collect()).await.unwrap();
    values.into_iter().flatten().map(|value| char::from(value[0])).collect()
}

pub(crate) async fn records_are_replaced_kept_apart_and_survive_reopening(database: &impl Database) {
    let journal = database.connect_journal().await;
    put(&journal, &namespace("one", 2), "abbbb").await;
    let entries = vec![("a".into(), b"x".into()), ("a".into(), b"y".into())];
    assert_eq!(
        write(&journal, &namespace("two", 2), WriteBatch { entries, ..WriteBatch::default() }).await,
        Written::Done
    );
    let reopened = database.connect_journal().await;
    assert_eq!(
        [stored(&reopened, &namespace("one", 2)).await, stored(&reopened, &namespace("two", 2)).await],
        ["ab", "y"]
    );
}

pub(crate) async fn the_longest_unused_records_make_room(database: &impl Database) {
    let (journal, other) = (database.connect_journal().await, namespace("other", 1));
    // A read renews a record after a hundredth of `keep`.
    let small = Namespace { keep: Duration::from_secs(30), ..namespace("c", 3) };
    put(&journal, &other, "z").await;
    put(&journal, &small, "abc").await;
    tokio::time::sleep(Duration::from_millis(350)).await;
    journal.read(&small, vec!["a".into()]).await.unwrap();
    put(&journal, &small, "de").await;
    assert_eq!([stored(&journal, &small).await, stored(&journal, &other).await], ["ade", "z"]);
}

pub(crate) async fn kinds_of_namespace_do_not_evict_each_other(database: &impl Database) {
    use NamespaceKind::*;
    let journal = database.connect_journal().await;
    let kinds = [(Conversations, "a"), (Claims, "b"), (Replies, "c"), (Heartbeats, "d")];
    for (kind, key) in kinds {
        put(&journal, &Namespace { kind, ..namespace("", 1) }, key).await;
    }
    for (kind, key) in kinds {
        assert_eq!(stored(&journal, &Namespace { kind, ..namespace("", 1) }).await, key);
    }
}

pub(crate) async fn a_batch_larger_than_the_quota_is_refused_whole(database: &impl Database) {
    let (journal, namespace) = (database.connect_journal().await, namespace("c", 2));
    put(&journal, &namespace, "ab").await;
    let one = WriteBatch { entries: vec![("b".into(), vec![b'x'; 2000])], ..WriteBatch::default() };
    for batch in [one, batch("cde")] {
        assert_eq!(write(&journal, &namespace, batch).await, Written::TooLarge);
        assert_eq!(stored(&journal, &namespace).await, "ab");
    }
}

pub(crate) async fn held_records_are_not_pushed_out_until_they_are_released(database: &impl Database) {
    let (journal, namespace) = (database.connect_journal().await, namespace("c", 4));
    put(&journal, &namespace, "a").await;
    assert_eq!(
        write(&journal, &namespace, WriteBatch { hold: names("ab"), ..batch("bc") }).await,
        Written::Done
    );
    put(&journal, &namespace, "de").await;
    assert_eq!(stored(&journal, &namespace).await, "abde");

    // This one removes `a`, `d` and `e` before it finds that it does not fit.
    assert_eq!(
        write(&journal, &namespace, WriteBatch { release: names("a"), ..batch("fghi") }).await,
        Written::Full
    );
    assert_eq!(write(&journal, &namespace, batch("fgh")).await, Written::Full);
    assert_eq!(stored(&journal, &namespace).await, "abde");

    assert_eq!(
        write(&journal, &namespace, WriteBatch { release: names("a"), ..batch("fgh") }).await,
        Written::Done
    );
    assert_eq!(stored(&journal, &namespace).await, "bfgh");
}

pub(crate) async fn held_records_do_not_expire(database: &impl Database) {
    let (journal, namespace) = (database.connect_journal().await, namespace("c", 2));
    let brief = Namespace { keep: Duration::from_millis(1), ..namespace.clone() };
    assert_eq!(write(&journal, &brief, WriteBatch { hold: names("a"), ..batch("ab") }).await, Written::Done);
    tokio::time::sleep(Duration::from_millis(5)).await;
    journal.expire(brief.keep).await.unwrap();
    assert_eq!([stored(&journal, &brief).await, stored(&journal, &namespace).await], ["a", "a"]);
}

pub(crate) async fn a_guard_on_a_value_fails_once_the_value_is_gone(database: &impl Database) {
    let (journal, namespace) = (database.connect_journal().await, namespace("c", 2));
    let guarded = |keys| WriteBatch { guard: Some(("a".into(), Some(vec![b'a'; 744]))), ..batch(keys) };
    put(&journal, &namespace, "a").await;
    assert_eq!(write(&journal, &namespace, guarded("bc")).await, Written::Done);
    assert_eq!(write(&journal, &namespace, guarded("d")).await, Written::Changed);
    assert_eq!(stored(&journal, &namespace).await, "bc");
}

pub(crate) async fn old_records_are_absent_and_then_removed(database: &impl Database) {
    let (journal, lasting) = (database.connect_journal().await, namespace("c", 2));
    let brief = Namespace { keep: Duration::from_millis(1), ..lasting.clone() };
    put(&journal, &lasting, "ab").await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    journal.expire(lasting.keep).await.unwrap();
    assert_eq!([stored(&journal, &brief).await, stored(&journal, &lasting).await], ["", "ab"]);
    journal.expire(brief.keep).await.unwrap();
    put(&journal, &lasting, "cd").await;
    assert_eq!(stored(&journal, &lasting).await, "cd");
}

pub(crate) async fn only_one_of_many_claims_succeeds(database: &impl Database) {
    let mut claims = tokio::task::JoinSet::new();
    for value in b'a'..b'i' {
        let journal = database.connect_journal().await;
        claims.spawn(async move {
            let (entries, guard) = (vec![("a".into(), vec![value])], Some(("a".into(), None)));
            let claim = WriteBatch { entries, guard, is_durable: true, ..WriteBatch::default() };
            (write(&journal, &namespace("c", 9), claim).await == Written::Done).then_some(value)
        });
    }
    let winners: Vec<_> = claims.join_all().await.into_iter().flatten().collect();
    assert_eq!(stored(&database.connect_journal().await, &namespace("c", 9)).await.as_bytes(), winners);
}

pub(crate) async fn one_read_is_bounded(database: &impl Database) {
    let (journal, namespace) = (database.connect_journal().await, namespace("c", 2000));
    let large = WriteBatch { entries: vec![("a".into(), vec![0; 1 << 20])], ..WriteBatch::default() };
    assert_eq!(write(&journal, &namespace, large).await, Written::Done);
    let values = journal.read(&namespace, vec!["a".into(); 100]).await.unwrap();
    assert_eq!((values.len(), values.iter().flatten().count()), (100, 64));
}

pub(crate) async fn of_many_who_saw_the_same_value_only_one_changes_it(database: &impl Database) {
    let journals = [database.connect_journal().await, database.connect_journal().await];
    let mut seen = Vec::<u8>::new();
    for values in [b'a'..b'i', b'i'..b'q'] {
        let mut writers = tokio::task::JoinSet::new();
        for (value, journal) in values.zip(journals.iter().cycle().cloned()) {
            let guard = Some(("a".into(), Some(seen.clone()).filter(|seen| !seen.is_empty())));
            let entries = ["a", "b"].map(|key| (key.into(), vec![value])).into();
            writers.spawn(async move {
                let change = WriteBatch { entries, guard, ..WriteBatch::default() };
                (write(&journal, &namespace("c", 9), change).await == Written::Done).then_some(value)
            });
        }
        seen = writers.join_all().await.into_iter().flatten().collect();
        assert_eq!(stored(&journals[0], &namespace("c", 9)).await.as_bytes(), seen.repeat(2));
    }
}

pub(crate) async fn concurrent_writes_and_reads_keep_to_the_quota(database: &impl Database) {
    let journals = [database.connect_journal().await, database.connect_journal().await];
    let mut tasks = tokio::task::JoinSet::new();
    for (keys, journal) in
        ["abc", "cba", "def", "fda"].repeat(10).into_iter().zip(journals.iter().cycle().cloned())
    {
        tasks.spawn(async move {
            put(&journal, &namespace("c", 4), keys).await;
            // So brief that it renews what it finds.
            stored(&journal, &Namespace { keep: Duration::from_millis(99), ..namespace("c", 4) }).await.len()
        });
    }
    assert!(tasks.join_all().await.into_iter().all(|count| count <= 4));
    assert_eq!(stored(&journals[0], &namespace("c", 4)).await.len(), 4);
}

/// With a server of its own, whose background writer is too slow to save what did not wait for the disk.
#[tokio::test]
async fn a_durable_batch_outlives_a_crash_of_postgresql() {
    let server = Cluster::new();
    let url = server.database();
    server.sql(&url, "ALTER SYSTEM SET wal_writer_delay = '10s'");
    server.sql(&url, "SELECT pg_reload_conf()");
    let connect = async || Arc::new(Postgres::open(&url, None).await.unwrap()) as Arc<dyn Journal>;
    let durable = WriteBatch { is_durable: true, ..batch("a") };
    assert_eq!(write(&connect().await, &namespace("c", 2), durable).await, Written::Done);
    server.stop();
    server.start();
    assert_eq!(stored(&connect().await, &namespace("c", 2)).await, "a");
}

#[tokio::test]
async fn a_session_on_sqlite_is_not_taken_for_the_next_one_that_uses_its_file() {
    let directory = tempfile::tempdir().unwrap();
    let store = toolcell_store::Sqlite::open(&directory.path().join("store.db")).unwrap();
    let open = async || {
        let mut session = Session::default();
        store.renew_session(&mut session).await.unwrap();
        session
    };
    let (first, second) = (open().await, open().await);
    let name = first.name.clone();
    assert!(store.has_session(&name).await.unwrap());
    drop(first);
    // A child that another test is starting shares the lock for a moment.
    let closed = async { while store.has_session(&name).await.unwrap() {} };
    tokio::time::timeout(Duration::from_secs(120), closed).await.unwrap();
    let third = open().await;
    for (name, is_open) in [(&*name, false), ("", false), (&second.name, true), (&third.name, true)] {
        assert_eq!(store.has_session(name).await.unwrap(), is_open, "{name}");
    }
}
