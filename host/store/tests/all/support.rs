//! Short ways to reach a store.

use std::sync::Arc;

use toolcell_store::{Bucket, Change, Erasure, KeyValue, KvError, Owner, Store};

pub(crate) type Storage = Arc<dyn KeyValue>;

/// A database that starts empty and lasts for one test.
pub(crate) trait Database {
    /// A new connection, as another process would have.
    async fn connect_eraser(&self) -> Arc<dyn Erasure>;

    /// Runs a statement that gives at most one number.
    fn sql(&self, sql: &str) -> Option<i64>;

    async fn connect_all(&self) -> Arc<dyn Store> {
        self.connect_eraser().await
    }

    async fn connect(&self) -> Storage {
        self.connect_all().await
    }
}

/// Runs `count` numbered tasks at once, over that many `connections`, and gives their results in any order.
pub(crate) async fn race<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    database: &impl Database,
    count: u8,
    connections: usize,
    task: impl Fn(u8, Arc<dyn Store>) -> F,
) -> Vec<T> {
    let mut stores = Vec::new();
    while stores.len() < connections {
        stores.push(database.connect_all().await);
    }
    let tasks = (0..count).zip(stores.into_iter().cycle()).map(|(n, store)| task(n, store));
    tasks.collect::<tokio::task::JoinSet<_>>().join_all().await
}

pub(crate) fn owner(caller: &str, user: Option<&str>) -> Owner {
    Owner { caller: caller.into(), user: user.map(Into::into) }
}

pub(crate) fn bucket_of(plugin: &str, caller: &str, name: &str, quota: u64) -> Bucket {
    Bucket::new(plugin.into(), owner(caller, None), name, quota, 0).unwrap()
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

pub(crate) async fn value(store: &Storage, bucket: &Bucket, key: &str) -> Option<Vec<u8>> {
    store.get(bucket, vec![key.into()]).await.unwrap().remove(0)
}

pub(crate) async fn keys(store: &Storage, bucket: &Bucket) -> Vec<String> {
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

/// Makes three tests of each named function, one for each kind of [`Database`].
macro_rules! on_every_database {
    ($($name:ident),*) => {$(
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name(&crate::sqlite::File::new()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$name(&crate::postgres::Url::new()).await;
            }

            #[tokio::test]
            async fn pooled() {
                super::$name(&crate::postgres::Url::pooled()).await;
            }
        }
    )*};
}
pub(crate) use on_every_database;

/// The time in milliseconds since 1970.
pub(crate) fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
