//! Each owner's entries in the journal.

use sha2::{Digest, Sha256};
use toolcell_store::{WriteBatch, Written};

use super::{journal_of, lookalikes, user};
use crate::journal::{batch, put};
use crate::support::{Database, on_every_database, owner};

on_every_database!(
    no_owner_reads_overwrites_or_guards_on_anothers_entry,
    no_key_of_the_callers_own_reaches_a_users_entry,
    no_owner_holds_or_releases_anothers_entry,
    a_callers_users_share_one_quota
);

fn entry(key: &str, value: u8) -> WriteBatch {
    WriteBatch { entries: vec![(key.into(), vec![value])], ..WriteBatch::default() }
}

async fn no_owner_reads_overwrites_or_guards_on_anothers_entry(database: &impl Database) {
    let store = database.connect_all().await;
    let journals: Vec<_> = lookalikes().iter().map(|owner| journal_of(store.clone(), owner, 99)).collect();
    for (n, journal) in (1..).zip(&journals) {
        assert_eq!(journal.read_bytes("k").await.unwrap(), None, "{n}");
        let guarded = |expected| WriteBatch { guard: Some(("k".into(), expected)), ..entry("k", n) };
        for earlier in 1..n {
            assert_eq!(journal.write(guarded(Some(vec![earlier]))).await.unwrap(), Written::Changed);
        }
        put(journal, guarded(None)).await;
        put(journal, guarded(Some(vec![n]))).await;
    }
    for (n, journal) in (1..).zip(&journals) {
        assert_eq!(journal.read_bytes("k").await.unwrap(), Some(vec![n]));
    }
}

async fn no_key_of_the_callers_own_reaches_a_users_entry(database: &impl Database) {
    let store = database.connect_eraser().await;
    let [own, users] = [owner("c", None), user("user-1")].map(|owner| journal_of(store.clone(), &owner, 9));
    put(&users, entry("k", 1)).await;
    let as_stored = format!("\u{1f}{}:k", hex::encode(Sha256::digest("user-1")));
    assert_eq!(database.sql(&format!("SELECT count(*) FROM journal WHERE key = '{as_stored}'")), Some(1));
    assert_eq!(own.read_bytes(&as_stored).await.unwrap(), None);
    put(&own, entry(&as_stored, 2)).await;
    assert_eq!(users.read_bytes("k").await.unwrap(), Some(vec![1]));
    store.erase("c", "user-1").await.unwrap();
    assert_eq!(own.read_bytes(&as_stored).await.unwrap(), Some(vec![2]));
}

async fn no_owner_holds_or_releases_anothers_entry(database: &impl Database) {
    let store = database.connect_all().await;
    let [first, second] = ["user-1", "user-2"].map(|name| journal_of(store.clone(), &user(name), 1));
    let hold = || WriteBatch { hold: vec!["a".into()], ..WriteBatch::default() };
    let release = || WriteBatch { release: vec!["a".into()], ..WriteBatch::default() };
    put(&first, batch("a")).await;
    put(&first, hold()).await;
    put(&second, release()).await;
    assert_eq!(second.write(batch("b")).await.unwrap(), Written::Full);
    put(&first, release()).await;
    put(&second, hold()).await;
    put(&second, batch("b")).await;
}

async fn a_callers_users_share_one_quota(database: &impl Database) {
    let (store, mut kept) = (database.connect_all().await, Vec::new());
    let owners = [owner("d", Some("1")), user("1"), owner("c", None), user("2"), user("3")];
    let journals = owners.map(|owner| journal_of(store.clone(), &owner, 2));
    for journal in &journals {
        put(journal, batch("a")).await;
    }
    for journal in &journals {
        kept.push(journal.read_bytes("a").await.unwrap().is_some());
    }
    assert_eq!(kept, [true, false, false, true, true]);
}
