//! What every `KeyValue` must do.

use toolcell_store::{Bucket, KeyValue};

use crate::support::*;

on_every_database!(
    values_come_back_as_written,
    the_last_change_in_a_batch_wins,
    plugins_callers_and_buckets_are_separate,
    a_quota_covers_all_buckets_of_one_plugin_and_caller,
    an_overwrite_is_charged_the_difference,
    storage_over_quota_can_shrink_but_not_grow,
    a_refused_batch_changes_nothing,
    keys_are_limited,
    values_and_batches_are_limited,
    pages_hold_every_key_once_oldest_first,
    a_cursor_outlives_its_key,
    counters_are_decimal_text,
    a_counter_is_charged_to_the_quota,
    concurrent_increments_are_all_counted,
    a_conditional_write_needs_every_expected_value,
    of_racing_conditional_writes_one_wins,
    concurrent_writes_fill_a_quota_exactly,
    a_batch_is_read_whole_or_not_at_all,
    data_and_usage_survive_reopening
);

/// What an empty value is charged under a one-letter key in a one-letter bucket.
const ENTRY: u64 = 130;

async fn values_come_back_as_written(database: &impl Database) {
    let store = database.connect().await;
    let changes = vec![put("", ""), put("k", [0, 255]), put("K", "upper"), put("é'; --%", "odd")];
    store.write(&roomy(), changes.clone()).await.unwrap();
    let (keys, values): (Vec<_>, Vec<_>) = changes.into_iter().chain([delete("absent")]).rev().unzip();
    assert_eq!(store.get(&roomy(), keys).await.unwrap(), values);
}

async fn the_last_change_in_a_batch_wins(database: &impl Database) {
    let store = database.connect().await;
    let changes = vec![put("a", "1"), put("a", "2"), put("b", "1"), delete("b"), delete("absent")];
    store.write(&with_quota(ENTRY + 1), changes).await.unwrap();
    assert_eq!(keys(&store, &roomy()).await, ["a"]);
    assert_eq!(value(&store, &roomy(), "a").await.unwrap(), b"2");
}

async fn plugins_callers_and_buckets_are_separate(database: &impl Database) {
    let store = database.connect().await;
    store.write(&roomy(), vec![put("k", "7")]).await.unwrap();
    for (plugin, caller, name) in
        [("q", "c", "b"), ("p", "d", "b"), ("p", "c", "B"), ("p", "", "cb"), ("pc", "", "b")]
    {
        let other = bucket_of(plugin, caller, name, ENTRY + 2);
        assert_eq!(value(&store, &other, "k").await, None);
        assert!(keys(&store, &other).await.is_empty());
        let other = bucket_of(plugin, caller, name, u64::MAX);
        assert_eq!(store.increment(&other, "k".into(), 1).await.unwrap(), 1);
        store.write(&other, vec![delete("k")]).await.unwrap();
    }
    assert_eq!(value(&store, &roomy(), "k").await.unwrap(), b"7");
    assert_needs(store.write(&with_quota(0), vec![put("l", "")]).await, 2 * ENTRY + 1);
}

async fn a_quota_covers_all_buckets_of_one_plugin_and_caller(database: &impl Database) {
    let store = database.connect().await;
    let write = async |plugin, caller, name| {
        store.write(&bucket_of(plugin, caller, name, 2 * ENTRY), vec![put("k", "")]).await
    };
    write("p", "c", "1").await.unwrap();
    write("p", "c", "2").await.unwrap();
    assert_needs(write("p", "c", "3").await, 3 * ENTRY);
    write("p", "d", "3").await.unwrap();
    write("q", "c", "3").await.unwrap();
}

async fn an_overwrite_is_charged_the_difference(database: &impl Database) {
    let (store, bucket) = (database.connect().await, with_quota(ENTRY + 10));
    for size in [10, 10, 0, 5, 10] {
        store.write(&bucket, vec![put("k", vec![0; size])]).await.unwrap();
    }
    assert_needs(store.write(&bucket, vec![put("k", [0; 11])]).await, ENTRY + 11);
}

async fn storage_over_quota_can_shrink_but_not_grow(database: &impl Database) {
    let (store, lowered) = (database.connect().await, with_quota(ENTRY));
    store.write(&roomy(), vec![put("a", "12"), put("b", "12"), put("c", "12")]).await.unwrap();
    assert_needs(store.write(&lowered, vec![put("a", "123")]).await, 3 * ENTRY + 7);
    for change in [put("a", "34"), put("a", ""), delete("a"), delete("b"), delete("c"), put("d", "")] {
        store.write(&lowered, vec![change]).await.unwrap();
    }
}

async fn a_refused_batch_changes_nothing(database: &impl Database) {
    let (store, bucket) = (database.connect().await, with_quota(2 * ENTRY));
    store.write(&bucket, vec![put("a", "")]).await.unwrap();
    assert_needs(store.write(&bucket, vec![delete("a"), put("b", ""), put("c", "1")]).await, 2 * ENTRY + 1);
    assert_invalid(store.write(&bucket, vec![delete("a"), put("\0", "")]).await, "NUL");
    assert_eq!(keys(&store, &bucket).await, ["a"]);
    store.write(&bucket, vec![put("b", "")]).await.unwrap();
}

async fn keys_are_limited(database: &impl Database) {
    let store = database.connect().await;
    store
        .write(&bucket_of("p", "c", &"b".repeat(128), u64::MAX), vec![put("k".repeat(1024), "")])
        .await
        .unwrap();
    for key in ["k".repeat(1025), "é".repeat(513), "a\0b".into()] {
        assert_invalid(store.write(&roomy(), vec![put(&key, "")]).await, "a key is");
        assert_invalid(store.get(&roomy(), vec![key.clone()]).await, "a key is");
        assert_invalid(store.increment(&roomy(), key, 1).await, "a key is");
    }
    for name in ["b".repeat(129), "a\0b".into()] {
        assert_invalid(Bucket::new("p".into(), owner("c", None), &name, 0, 0), "a bucket's name");
    }
}

async fn values_and_batches_are_limited(database: &impl Database) {
    let (store, bucket) = (database.connect().await, roomy());
    let largest = put("k", vec![1; 4 << 20]);
    assert_invalid(store.write(&bucket, vec![put("k", vec![1; (4 << 20) + 1])]).await, "4 MiB");
    let mut batch = vec![largest; 4];
    store.write(&bucket, batch.clone()).await.unwrap();
    batch.push(put("l", "1"));
    assert_invalid(store.write(&bucket, batch).await, "16 MiB");
    assert_eq!(store.get(&bucket, vec!["k".into(); 4]).await.unwrap().len(), 4);
    assert_invalid(store.get(&bucket, vec!["k".into(); 5]).await, "16 MiB");
    assert_invalid(store.write(&bucket, vec![delete("x"); 1001]).await, "1,000 keys");
    assert_invalid(store.get(&bucket, vec!["x".into(); 1001]).await, "1,000 keys");
}

async fn pages_hold_every_key_once_oldest_first(database: &impl Database) {
    let (store, bucket) = (database.connect().await, roomy());
    let all: Vec<_> = (0..2000).rev().map(|number| number.to_string()).collect();
    for chunk in all.chunks(1000) {
        store.write(&bucket, chunk.iter().map(|key| put(key, "")).collect()).await.unwrap();
    }
    store.write(&bucket, vec![put(&all[0], "an overwrite keeps its place")]).await.unwrap();
    let first = store.list(&bucket, None).await.unwrap();
    let second = store.list(&bucket, first.cursor).await.unwrap();
    assert_eq!((first.keys.len(), second.cursor), (1000, None));
    assert_eq!([first.keys, second.keys].concat(), all);
    assert!(store.list(&bucket, Some(u64::MAX)).await.unwrap().keys.is_empty());
}

async fn a_cursor_outlives_its_key(database: &impl Database) {
    let (store, bucket) = (database.connect().await, roomy());
    store.write(&bucket, (0..1000).map(|key| put(key, "")).collect()).await.unwrap();
    store.write(&bucket, vec![put("next", "")]).await.unwrap();
    let cursor = store.list(&bucket, None).await.unwrap().cursor;
    store.write(&bucket, vec![delete(999), delete("next"), put("new", "")]).await.unwrap();
    assert_eq!(store.list(&bucket, cursor).await.unwrap().keys, ["new"]);
}

async fn counters_are_decimal_text(database: &impl Database) {
    let (store, bucket) = (database.connect().await, roomy());
    let add = async |key: &str, delta| store.increment(&bucket, key.into(), delta).await;
    assert_eq!(add("n", 5).await.unwrap(), 5);
    assert_eq!(add("n", u64::MAX - 5).await.unwrap(), u64::MAX);
    assert_invalid(add("n", 1).await, "overflow");
    assert_eq!(value(&store, &bucket, "n").await.unwrap(), u64::MAX.to_string().as_bytes());
    for stored in [&b""[..], b"-1", b"1.5", b"\xff"] {
        store.write(&bucket, vec![put("x", stored)]).await.unwrap();
        assert_invalid(add("x", 1).await, "not a counter");
    }
}

async fn a_counter_is_charged_to_the_quota(database: &impl Database) {
    let (store, bucket) = (database.connect().await, with_quota(ENTRY + 1));
    store.increment(&bucket, "n".into(), 9).await.unwrap();
    assert_needs(store.increment(&bucket, "n".into(), 1).await, ENTRY + 2);
    assert_eq!(value(&store, &bucket, "n").await.unwrap(), b"9");
}

async fn concurrent_increments_are_all_counted(database: &impl Database) {
    let mut counts =
        race(
            database,
            60,
            2,
            |_, store| async move { store.increment(&roomy(), "n".into(), 1).await.unwrap() },
        )
        .await;
    counts.sort_unstable();
    assert_eq!(counts, (1..=60).collect::<Vec<_>>());
}

async fn a_conditional_write_needs_every_expected_value(database: &impl Database) {
    let store = database.connect().await;
    store.write(&roomy(), vec![put("a", "1"), put("e", "")]).await.unwrap();
    let changes = || vec![put("a", "2"), delete("e")];
    for wrong in [put("a", "11"), delete("a"), delete("e"), put("absent", "")] {
        assert!(!store.write_if(&roomy(), vec![put("a", "1"), wrong], changes()).await.unwrap());
    }
    let right = || vec![put("a", "1"), put("e", ""), delete("absent")];
    assert_needs(store.write_if(&with_quota(1), right(), vec![put("a", "22")]).await, 2 * ENTRY + 2);
    assert_invalid(store.write_if(&roomy(), vec![delete("a"); 1001], changes()).await, "1,000 keys");
    assert!(store.write_if(&roomy(), right(), Vec::new()).await.unwrap());
    assert!(store.write_if(&roomy(), right(), changes()).await.unwrap());
    assert_eq!(store.get(&roomy(), vec!["a".into(), "e".into()]).await.unwrap(), [Some(b"2".to_vec()), None]);
}

async fn of_racing_conditional_writes_one_wins(database: &impl Database) {
    let claims = race(database, 40, 2, |n, store| async move {
        store.write_if(&roomy(), vec![delete("k")], vec![put("k", [n])]).await.unwrap().then_some(n)
    });
    let winners: Vec<_> = claims.await.into_iter().flatten().collect();
    assert_eq!(value(&database.connect().await, &roomy(), "k").await.unwrap(), winners);
}

async fn a_batch_is_read_whole_or_not_at_all(database: &impl Database) {
    let (writer, reader) = (database.connect().await, database.connect().await);
    let writing = tokio::spawn(async move {
        for round in 0..40 {
            writer.write(&roomy(), vec![put("a", [round]), put("b", [round])]).await.unwrap();
        }
    });
    loop {
        let keys = ["a", "b"].repeat(500).into_iter().map(str::to_owned).collect();
        let values = reader.get(&roomy(), keys).await.unwrap();
        assert!(values.iter().all(|value| *value == values[0]));
        if writing.is_finished() {
            break writing.await.unwrap();
        }
    }
}

async fn data_and_usage_survive_reopening(database: &impl Database) {
    database.connect().await.write(&roomy(), vec![put("a", "1")]).await.unwrap();
    let store = database.connect().await;
    assert_eq!(value(&store, &roomy(), "a").await.unwrap(), b"1");
    assert_needs(store.write(&with_quota(0), vec![put("b", "")]).await, 2 * ENTRY + 1);
}

async fn concurrent_writes_fill_a_quota_exactly(database: &impl Database) {
    let writes = race(database, 26, 2, |n, store| async move {
        KeyValue::write(&*store, &with_quota(10 * ENTRY), vec![put(char::from(b'a' + n), "")]).await
    });
    let refused: Vec<_> = writes.await.into_iter().filter(Result::is_err).collect();
    assert_eq!((refused.len(), keys(&database.connect().await, &roomy()).await.len()), (16, 10));
    refused.into_iter().for_each(|refusal| assert_needs(refusal, 11 * ENTRY));
}
