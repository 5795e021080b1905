//! Key-value storage on SQLite.

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::Sqlite;
use crate::key_value::{PAGE_KEYS, check_batch_bytes, check_changes, check_keys, incremented};
use crate::{Bucket, Change, KeyPage, KeyValue, KvError, bigint};

#[async_trait]
impl KeyValue for Sqlite {
    async fn get(&self, bucket: &Bucket, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, KvError> {
        check_keys(keys.iter())?;
        let bucket = bucket.clone();
        self.run(move |connection| {
            // All keys are read in one transaction, so that another process's batch is seen whole or not at all.
            let transaction = connection.transaction()?;
            let mut bytes = 0;
            let values = keys.iter().map(|key| {
                let value = read(&transaction, &bucket, key)?;
                bytes += value.as_ref().map_or(0, Vec::len);
                check_batch_bytes(bytes).map(|()| value)
            });
            values.collect()
        })
        .await
    }

    async fn write_if(
        &self,
        bucket: &Bucket,
        expected: Vec<Change>,
        changes: Vec<Change>,
    ) -> Result<bool, KvError> {
        check_changes(&expected)?;
        check_changes(&changes)?;
        let bucket = bucket.clone();
        self.run(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for (key, value) in &expected {
                if read(&transaction, &bucket, key)? != *value {
                    return Ok(false);
                }
            }
            if !changes.is_empty() {
                apply(&transaction, &bucket, &changes)?;
                transaction.commit()?;
            }
            Ok(true)
        })
        .await
    }

    async fn increment(&self, bucket: &Bucket, key: String, delta: u64) -> Result<u64, KvError> {
        check_keys([&key].into_iter())?;
        let bucket = bucket.clone();
        self.run(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let count = incremented(read(&transaction, &bucket, &key)?.as_deref(), delta)?;
            apply(&transaction, &bucket, &[(key, Some(count.to_string().into_bytes()))])?;
            transaction.commit()?;
            Ok(count)
        })
        .await
    }

    async fn list(&self, bucket: &Bucket, cursor: Option<u64>) -> Result<KeyPage, KvError> {
        let Bucket { plugin, owner, name, .. } = bucket.clone();
        let from = bigint(cursor.unwrap_or(0));
        self.run(move |connection| {
            let mut rows: Vec<(i64, String)> = connection
                .prepare_cached(
                    "SELECT id, key FROM kv WHERE plugin = ? AND caller = ? AND bucket = ? AND id >= ?
                     ORDER BY id LIMIT ?",
                )?
                .query_map(params![plugin, owner, name, from, PAGE_KEYS as i64 + 1], |row| row.try_into())?
                .collect::<Result<_, _>>()?;
            let cursor = rows.get(PAGE_KEYS).map(|(id, _)| id.unsigned_abs());
            rows.truncate(PAGE_KEYS);
            Ok(KeyPage { keys: rows.into_iter().map(|(_, key)| key).collect(), cursor })
        })
        .await
    }
}

fn read(connection: &Connection, bucket: &Bucket, key: &str) -> rusqlite::Result<Option<Vec<u8>>> {
    connection
        .prepare_cached("SELECT value FROM kv WHERE plugin = ? AND caller = ? AND bucket = ? AND key = ?")?
        .query_row(params![bucket.plugin, bucket.owner, bucket.name, key], |row| row.get(0))
        .optional()
}

/// Makes the changes inside a transaction, which must be rolled back after an error.
fn apply(connection: &Connection, bucket: &Bucket, changes: &[Change]) -> Result<(), KvError> {
    let Bucket { plugin, owner, name, .. } = bucket;
    let mut growth = 0;
    for (key, value) in changes {
        let old_size: Option<i64> = connection
            .prepare_cached("SELECT size FROM kv WHERE plugin = ? AND caller = ? AND bucket = ? AND key = ?")?
            .query_row(params![plugin, owner, name, key], |row| row.get(0))
            .optional()?;
        let size = value.as_ref().map_or(0, |value| bucket.entry_size(key, value));
        growth += size - old_size.unwrap_or(0);
        match value {
            Some(value) => connection
                .prepare_cached(
                    "INSERT INTO kv (plugin, caller, bucket, key, size, value) VALUES (?, ?, ?, ?, ?, ?)
                     ON CONFLICT DO UPDATE SET size = excluded.size, value = excluded.value",
                )?
                .execute(params![plugin, owner, name, key, size, value])?,
            None => connection
                .prepare_cached("DELETE FROM kv WHERE plugin = ? AND caller = ? AND bucket = ? AND key = ?")?
                .execute(params![plugin, owner, name, key])?,
        };
    }
    let used: i64 = connection
        .prepare_cached(
            "INSERT INTO kv_usage (plugin, caller, size) VALUES (?, ?, ?)
             ON CONFLICT DO UPDATE SET size = size + excluded.size RETURNING size",
        )?
        .query_row(params![plugin, owner, growth], |row| row.get(0))?;
    // A write that does not grow the storage passes even over quota, so that it can be emptied.
    let needed = used.unsigned_abs();
    if growth > 0 && needed > bucket.quota {
        return Err(KvError::OverQuota { needed });
    }
    count_user(connection, bucket, used - growth, used)
}

/// Keeps the count of the caller's users, as the size of an owner's storage goes from `before` to `after`.
fn count_user(connection: &Connection, bucket: &Bucket, before: i64, after: i64) -> Result<(), KvError> {
    let Some(caller) = bucket.caller_of_user() else { return Ok(()) };
    if after == 0 {
        // A user with nothing stored has no row, since nothing else would limit the number of those rows.
        let remove = "DELETE FROM kv_usage WHERE plugin = ? AND caller = ?";
        connection.prepare_cached(remove)?.execute([&bucket.plugin, &bucket.owner])?;
    }
    let change = i64::from(after > 0) - i64::from(before > 0);
    if change == 0 {
        return Ok(());
    }
    let users: i64 = connection
        .prepare_cached(
            "INSERT INTO kv_users VALUES (?, ?, ?)
             ON CONFLICT DO UPDATE SET users = users + excluded.users RETURNING users",
        )?
        .query_row(params![bucket.plugin, caller, change], |row| row.get(0))?;
    if change > 0 && users > bigint(bucket.max_users) { Err(KvError::TooManyUsers) } else { Ok(()) }
}

impl From<rusqlite::Error> for KvError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Store(error.into())
    }
}
