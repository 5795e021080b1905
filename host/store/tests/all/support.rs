//! Short ways to reach a store.

use std::sync::Arc;

use toolcell_store::{Bucket, Change, Journal, KeyValue, KvError};

pub(crate) type Store = Arc<dyn KeyValue>;

/// A database that starts empty and lasts for one test.
pub(crate) trait Database {
    /// A new connection, as another process would have.
    async fn connect_all(&self) -> Arc<dyn toolcell_store::Store>;

    async fn connect(&self) -> Store {
        self.connect_all().await
    }

    async fn connect_journal(&self) -> Arc<dyn Journal> {
        self.connect_all().await
    }
}

/// Runs `count` numbered tasks at once, over two connections, and gives their results in any order.
pub(crate) async fn race<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    database: &impl Database,
    count: u8,
    task: impl Fn(u8, Arc<dyn toolcell_store::Store>) -> F,
) -> Vec<T> {
    let stores = [database.connect_all().await, database.connect_all().await];
    let tasks = (0..count).zip(stores.into_iter().cycle()).map(|(n, store)| task(n, store));
    tasks.collect::<tokio::task::JoinSet<_>>().join_all().await
}

pub(crate) fn bucket_of(plugin: &str, caller: &str, name: &str, quota: u64) -> Bucket {
    Bucket::new(plugin.into(), caller.into(), name, quota).unwrap()
}

pub(crate) fn with_quota(quota: u64) -> Bucket {
    bucket_of("p", "c", "b", quota)
}

pub(crate) fn roomy() -> Bucket {
    with_quota(u64::MAX)
}

pub(crate) fn put(key: impl ToString, value: impl Into<Vec<u8>>) -> Change {
    (key.to_string(), Some(value.into()))
}

pub(crate) fn delete(key: impl ToString) -> Change {
    (key.to_string(), None)
}

pub(crate) async fn value(store: &Store, bucket: &Bucket, key: &str) -> Option<Vec<u8>> {
    store.get(bucket, vec![key.into()]).await.unwrap().remove(0)
}

pub(crate) async fn keys(store: &Store, bucket: &Bucket) -> Vec<String> {
    store.list(bucket, None).await.unwrap().keys
}

#[track_caller]
pub(crate) fn assert_invalid<T>(result: Result<T, KvError>, words: &str) {
    let error = result.err();
    assert!(matches!(error, Some(KvError::Invalid(text)) if text.contains(words)), "{words}: {error:?}");
}

#[track_caller]
pub(crate) fn assert_needs<T>(result: Result<T, KvError>, bytes: u64) {
    let error = result.err();
    assert!(matches!(error, Some(KvError::OverQuota { needed }) if needed == bytes), "{bytes}: {error:?}");
}

/// Makes a test of each named function of a module.
macro_rules! tests {
    ($module:ident, $database:expr; $($name:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            crate::$module::$name(&$database).await;
        }
    )*};
}
pub(crate) use tests;

/// Makes a test of everything that must be true of every database.
macro_rules! shared_suite {
    ($database:expr) => {
        crate::key_value::suite!($database);
        crate::journal::suite!($database);
        crate::lease::suite!($database);
        crate::audit::suite!($database);
        crate::approvals::suite!($database);
    };
}
pub(crate) use shared_suite;

/// The time in milliseconds since 1970.
pub(crate) fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
