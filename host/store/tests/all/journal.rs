//! What every `Journal` must do.

use std::sync::Arc;
use std::time::Duration;

use toolcell_store::{
    Journal, Namespace, NamespaceKind, Postgres, ScopedJournal, Session, WriteBatch, Written,
};

use crate::cluster::Cluster;
use crate::support::{Database, on_every_database, owner, race};

on_every_database!(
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
    a_shared_read_gives_what_the_database_has_now,
    kinds_of_namespace_do_not_evict_each_other
);

/// A namespace with room for `entries` values of 744 bytes.
pub(crate) fn scoped(store: Arc<dyn Journal>, caller: &str, entries: u64) -> ScopedJournal {
    let (kind, quota, keep) = (NamespaceKind::Conversations, entries * 1000, Duration::from_hours(1));
    ScopedJournal { store, namespace: Namespace { kind, owner: owner(caller, None), quota, keep } }
}

async fn connect(database: &impl Database, entries: u64) -> ScopedJournal {
    scoped(database.connect_all().await, "c", entries)
}

/// The same entries, read and written with another expiry.
pub(crate) fn keeping(journal: &ScopedJournal, keep: Duration) -> ScopedJournal {
    ScopedJournal { namespace: Namespace { keep, ..journal.namespace.clone() }, ..journal.clone() }
}

fn batch_of(entries: impl IntoIterator<Item = (char, Vec<u8>)>) -> WriteBatch {
    let entries = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
    WriteBatch { entries, ..WriteBatch::default() }
}

/// An entry for each letter, whose value repeats that letter.
pub(crate) fn batch(keys: &str) -> WriteBatch {
    batch_of(keys.chars().map(|key| (key, vec![key as u8; 744])))
}

fn names(keys: &str) -> Vec<String> {
    keys.chars().map(String::from).collect()
}

pub(crate) async fn put(journal: &ScopedJournal, batch: WriteBatch) {
    assert_eq!(journal.write(batch).await.unwrap(), Written::Done);
}

/// The first byte of each value, in the order of the keys.
async fn stored(journal: &ScopedJournal) -> String {
    let values = journal.store.read(&journal.namespace, ('a'..='z').map(String::from).collect()).await;
    values.unwrap().into_iter().flatten().map(|value| char::from(value[0])).collect()
}

async fn wait_until_expired(journal: &ScopedJournal, key: &str) {
    let expired = async { while journal.read_bytes(key).await.unwrap().is_some() {} };
    tokio::time::timeout(Duration::from_secs(120), expired).await.expect("the entry expires");
}

async fn records_are_replaced_kept_apart_and_survive_reopening(database: &impl Database) {
    let both = |store: Arc<dyn Journal>| [scoped(store.clone(), "one", 2), scoped(store, "two", 2)];
    let [one, two] = both(database.connect_all().await);
    put(&one, batch("abbbb")).await;
    put(&two, batch_of([('a', b"x".into()), ('a', b"y".into())])).await;
    let [one, two] = both(database.connect_all().await);
    assert_eq!([stored(&one).await, stored(&two).await], ["ab", "y"]);
}

async fn the_longest_unused_records_make_room(database: &impl Database) {
    let small = keeping(&connect(database, 3).await, Duration::from_secs(30));
    let other = scoped(small.store.clone(), "other", 1);
    put(&other, batch("z")).await;
    put(&small, batch("abc")).await;
    // A read renews a record only once it is older than a hundredth of `keep`.
    tokio::time::sleep(Duration::from_millis(350)).await;
    small.read_bytes("a").await.unwrap();
    put(&small, batch("de")).await;
    assert_eq!([stored(&small).await, stored(&other).await], ["ade", "z"]);
}

async fn kinds_of_namespace_do_not_evict_each_other(database: &impl Database) {
    use NamespaceKind::*;
    let journal = scoped(database.connect_all().await, "", 1);
    let kinds = [(Conversations, "a"), (Claims, "b"), (Replies, "c"), (Heartbeats, "d")];
    for (kind, key) in kinds {
        put(&journal.with_kind(kind), batch(key)).await;
    }
    for (kind, key) in kinds {
        assert_eq!(stored(&journal.with_kind(kind)).await, key);
    }
}

async fn a_batch_larger_than_the_quota_is_refused_whole(database: &impl Database) {
    let journal = connect(database, 2).await;
    put(&journal, batch("ab")).await;
    for batch in [batch_of([('b', vec![b'x'; 2000])]), batch("cde")] {
        assert_eq!(journal.write(batch).await.unwrap(), Written::TooLarge);
        assert_eq!(stored(&journal).await, "ab");
    }
}

async fn held_records_are_not_pushed_out_until_they_are_released(database: &impl Database) {
    let journal = connect(database, 4).await;
    let releasing_a = |keys| WriteBatch { release: names("a"), ..batch(keys) };
    put(&journal, batch("a")).await;
    put(&journal, WriteBatch { hold: names("ab"), ..batch("bc") }).await;
    put(&journal, batch("de")).await;
    assert_eq!(stored(&journal).await, "abde");

    // This write removes `a`, `d` and `e` before it finds that it does not fit.
    assert_eq!(journal.write(releasing_a("fghi")).await.unwrap(), Written::Full);
    assert_eq!(journal.write(batch("fgh")).await.unwrap(), Written::Full);
    assert_eq!(stored(&journal).await, "abde");

    put(&journal, releasing_a("fgh")).await;
    assert_eq!(stored(&journal).await, "bfgh");
}

async fn held_records_do_not_expire(database: &impl Database) {
    let lasting = connect(database, 2).await;
    let brief = keeping(&lasting, Duration::ZERO);
    put(&brief, WriteBatch { hold: names("a"), ..batch("ab") }).await;
    wait_until_expired(&brief, "b").await;
    brief.store.expire(brief.namespace.keep).await.unwrap();
    assert_eq!([stored(&brief).await, stored(&lasting).await], ["a", "a"]);
}

async fn a_guard_on_a_value_fails_once_the_value_is_gone(database: &impl Database) {
    let journal = connect(database, 2).await;
    let guarded = |keys| WriteBatch { guard: Some(("a".into(), Some(vec![b'a'; 744]))), ..batch(keys) };
    put(&journal, batch("a")).await;
    put(&journal, guarded("bc")).await;
    assert_eq!(journal.write(guarded("d")).await.unwrap(), Written::Changed);
    assert_eq!(stored(&journal).await, "bc");
}

async fn old_records_are_absent_and_then_removed(database: &impl Database) {
    let lasting = connect(database, 2).await;
    let brief = keeping(&lasting, Duration::ZERO);
    put(&lasting, batch("ab")).await;
    wait_until_expired(&brief, "a").await;
    wait_until_expired(&brief, "b").await;
    lasting.store.expire(lasting.namespace.keep).await.unwrap();
    assert_eq!([stored(&brief).await, stored(&lasting).await], ["", "ab"]);
    brief.store.expire(brief.namespace.keep).await.unwrap();
    put(&lasting, batch("cd")).await;
    assert_eq!(stored(&lasting).await, "cd");
}

async fn only_one_of_many_claims_succeeds(database: &impl Database) {
    let claims = race(database, 8, 8, |n, store| async move {
        let (value, guard) = (b'a' + n, Some(("a".into(), None)));
        let claim = WriteBatch { guard, is_durable: true, ..batch_of([('a', vec![value])]) };
        (scoped(store, "c", 9).write(claim).await.unwrap() == Written::Done).then_some(value)
    });
    let winners: Vec<_> = claims.await.into_iter().flatten().collect();
    assert_eq!(stored(&connect(database, 9).await).await.as_bytes(), winners);
}

async fn one_read_is_bounded(database: &impl Database) {
    let journal = connect(database, 2000).await;
    put(&journal, batch_of([('a', vec![0; 1 << 20])])).await;
    let values = journal.store.read(&journal.namespace, vec!["a".into(); 100]).await.unwrap();
    assert_eq!((values.len(), values.iter().flatten().count()), (100, 64));
}

async fn of_many_who_saw_the_same_value_only_one_changes_it(database: &impl Database) {
    let mut seen = Vec::<u8>::new();
    for first in [b'a', b'i'] {
        let writers = race(database, 8, 2, |n, store| {
            let guard = Some(("a".into(), Some(seen.clone()).filter(|seen| !seen.is_empty())));
            let change = WriteBatch { guard, ..batch_of(['a', 'b'].map(|key| (key, vec![first + n]))) };
            let journal = scoped(store, "c", 9);
            async move { (journal.write(change).await.unwrap() == Written::Done).then_some(first + n) }
        });
        seen = writers.await.into_iter().flatten().collect();
        assert_eq!(stored(&connect(database, 9).await).await.as_bytes(), seen.repeat(2));
    }
}

async fn concurrent_writes_and_reads_keep_to_the_quota(database: &impl Database) {
    let counts = race(database, 40, 2, |n, store| async move {
        let journal = scoped(store, "c", 4);
        put(&journal, batch(["abc", "cba", "def", "fda"][usize::from(n % 4)])).await;
        // With so brief an expiry, the read renews what it finds.
        stored(&keeping(&journal, Duration::from_millis(99))).await.len()
    });
    assert!(counts.await.into_iter().all(|count| count <= 4));
    assert_eq!(stored(&connect(database, 4).await).await.len(), 4);
}

/// This test has a server of its own, whose background writer is too slow to save what did not wait for the disk.
#[tokio::test]
async fn a_durable_batch_outlives_a_crash_of_postgresql() {
    let server = Cluster::new();
    let url = server.database();
    server.sql(&url, "ALTER SYSTEM SET wal_writer_delay = '10s'");
    server.sql(&url, "SELECT pg_reload_conf()");
    let connect = async || scoped(Arc::new(Postgres::open(&url, None).await.unwrap()), "c", 2);
    put(&connect().await, WriteBatch { is_durable: true, ..batch("a") }).await;
    server.stop();
    server.start();
    assert_eq!(stored(&connect().await).await, "a");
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

async fn a_shared_read_gives_what_the_database_has_now(database: &impl Database) {
    let store = database.connect_eraser().await;
    let of_user = |store, user| {
        let mut journal = scoped(store, "c", 2);
        journal.namespace.owner = owner("c", Some(user));
        journal
    };
    let (here, elsewhere) = (of_user(store.clone(), "u"), of_user(database.connect_all().await, "u"));
    let write = async |journal: &ScopedJournal, key: char, digit: u8| {
        put(journal, batch_of([(key, [vec![b' '; 700], vec![b'0' + digit]].concat())])).await;
    };
    // The second read may come from memory.
    let read = async |journal: &ScopedJournal| {
        let first = journal.read_shared::<u8>(&["a"]).await.unwrap();
        assert_eq!(first, journal.read_shared::<u8>(&["a"]).await.unwrap());
        first[0].as_deref().copied()
    };
    for (journal, digit) in [(&here, 1), (&here, 2), (&elsewhere, 3)] {
        write(journal, 'a', digit).await;
        assert_eq!(read(&here).await, Some(digit));
    }
    assert_eq!(read(&of_user(store.clone(), "another")).await, None);

    for key in ['b', 'c'] {
        write(&here, key, 0).await;
    }
    assert_eq!(read(&here).await, None, "it was evicted");
    write(&elsewhere, 'a', 6).await;
    assert_eq!(read(&here).await, Some(6), "it is no longer absent");

    write(&here, 'a', 4).await;
    assert_eq!(read(&here).await, Some(4));
    store.erase("c", "u").await.unwrap();
    assert_eq!(read(&here).await, None, "it was erased");

    write(&here, 'a', 5).await;
    assert_eq!(read(&here).await, Some(5));
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(read(&keeping(&here, Duration::from_millis(1))).await, None, "it is too old");
    store.expire(Duration::from_millis(1)).await.unwrap();
    assert_eq!(read(&here).await, None, "it has expired");
}
