//! Each owner's key-value storage, and the limit on users.

use toolcell_store::{Bucket, KvError};

use super::{bucket, lookalikes, noise, user};
use crate::support::*;

on_every_database!(
    no_two_owners_share_storage,
    each_owner_has_a_quota,
    only_max_users_have_storage_in_one_plugin_and_caller,
    a_user_who_stores_nothing_takes_no_place_and_no_row,
    racing_users_do_not_pass_max_users
);

#[track_caller]
fn assert_too_many<T>(result: Result<T, KvError>) {
    let error = result.err();
    assert!(
        matches!(&error, Some(it @ KvError::TooManyUsers) if it.to_string().contains("`max_users`")),
        "{error:?}"
    );
}

async fn no_two_owners_share_storage(database: &impl Database) {
    let (store, key) = (database.connect().await, noise(1024));
    let longest = |owner| Bucket::new(noise(64).into(), owner, &noise(128), u64::MAX, u64::MAX).unwrap();
    let buckets: Vec<_> = lookalikes().into_iter().map(longest).collect();
    for (n, bucket) in buckets.iter().enumerate() {
        assert!(keys(&store, bucket).await.is_empty(), "{n}");
        assert!(store.write_if(bucket, vec![delete(&key)], vec![put(&key, [n as u8])]).await.unwrap());
        assert_eq!(store.increment(bucket, "n".into(), 1).await.unwrap(), 1);
    }
    for (n, bucket) in buckets.iter().enumerate() {
        assert_eq!(value(&store, bucket, &key).await.unwrap(), [n as u8]);
        store.write(bucket, vec![delete(&key)]).await.unwrap();
    }
}

async fn each_owner_has_a_quota(database: &impl Database) {
    let store = database.connect().await;
    for owner in [user("user-1"), user("user-2"), owner("c", None)] {
        let bucket = Bucket::new("p".into(), owner, "b", 130, 9).unwrap();
        store.write(&bucket, vec![put("a", "")]).await.unwrap();
        assert_needs(store.write(&bucket, vec![put("b", "")]).await, 260);
    }
}

async fn only_max_users_have_storage_in_one_plugin_and_caller(database: &impl Database) {
    let store = database.connect().await;
    let [first, second, third] = ["user-1", "user-2", "user-3"].map(|name| bucket("p", &user(name), 2));
    assert_too_many(store.write(&bucket("p", &user("user-1"), 0), vec![put("k", "")]).await);
    store.write(&first, vec![put("k", "")]).await.unwrap();
    store.increment(&second, "k".into(), 1).await.unwrap();
    assert_too_many(store.write(&third, vec![put("k", "")]).await);
    assert_too_many(store.increment(&third, "k".into(), 1).await);
    assert!(keys(&store, &third).await.is_empty());
    for allowed in [
        bucket("p", &user("user-1"), 0),
        bucket("p", &owner("c", None), 0),
        bucket("q", &user("user-3"), 1),
        bucket("p", &owner("", Some("user-3")), 1),
    ] {
        store.write(&allowed, vec![put("more", "")]).await.unwrap();
    }
    store.write(&first, vec![delete("k")]).await.unwrap();
    assert_too_many(store.write(&third, vec![put("k", "")]).await);
    store.write(&first, vec![delete("more")]).await.unwrap();
    store.write(&third, vec![put("k", "")]).await.unwrap();
    assert_too_many(store.write(&first, vec![put("k", "")]).await);
}

async fn a_user_who_stores_nothing_takes_no_place_and_no_row(database: &impl Database) {
    let store = database.connect().await;
    let own = |name| bucket("p", &user(name), 1);
    store.write(&own("1"), vec![delete("k")]).await.unwrap();
    store.write(&own("2"), vec![put("k", ""), delete("k")]).await.unwrap();
    assert!(!store.write_if(&own("3"), vec![put("k", "")], vec![put("k", "v")]).await.unwrap());
    assert!(store.write_if(&own("4"), vec![delete("k")], Vec::new()).await.unwrap());
    assert_needs(
        store.write(&Bucket::new("p".into(), user("5"), "b", 0, 1).unwrap(), vec![put("k", "")]).await,
        130,
    );
    store.write(&own("6"), vec![put("k", "")]).await.unwrap();
    store.write(&own("7"), vec![delete("k")]).await.unwrap();
    assert_too_many(store.write(&own("8"), vec![put("k", "")]).await);
    assert_eq!(database.sql("SELECT count(*) FROM kv_usage"), Some(1));
}

async fn racing_users_do_not_pass_max_users(database: &impl Database) {
    let writes = race(database, 24, 4, |n, store| async move {
        match store.increment(&bucket("p", &user(&(n / 2).to_string()), 5), "n".into(), 1).await {
            Err(KvError::TooManyUsers) => None,
            counted => Some(counted.unwrap()),
        }
    });
    let mut counts: Vec<_> = writes.await.into_iter().flatten().collect();
    counts.sort_unstable();
    assert_eq!(counts, [[1; 5], [2; 5]].concat());
}
