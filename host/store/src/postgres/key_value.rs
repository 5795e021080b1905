//! Key-value storage on PostgreSQL. No key or name here can hold NUL.

use std::collections::HashMap;

use async_trait::async_trait;
use tokio_postgres::Row;

use super::Postgres;
use crate::key_value::{
    MAX_BATCH_BYTES, PAGE_KEYS, check_batch_bytes, check_changes, check_keys, incremented,
};
use crate::{Bucket, Change, KeyPage, KeyValue, KvError, bigint};

#[async_trait]
impl KeyValue for Postgres {
    async fn get(&self, bucket: &Bucket, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, KvError> {
        check_keys(keys.iter())?;
        // Values that are too large together are never sent.
        let get = "SELECT CASE WHEN sum(length(value)) OVER () <= $5 THEN value END,
                          coalesce(sum(length(value)) OVER (), 0)
                   FROM unnest($4::text[]) WITH ORDINALITY wanted (key, place) LEFT JOIN LATERAL (
                       SELECT value FROM kv WHERE plugin = $1 AND caller = $2 AND bucket = $3 AND key = wanted.key LIMIT 1
                   ) found ON true ORDER BY place";
        let (plugin, owner, name) = names(bucket);
        let rows = self.query(get, &[&plugin, &owner, &name, &keys, &bigint(MAX_BATCH_BYTES)]).await?;
        check_batch_bytes(rows.first().map_or(0, |row| row.get::<_, i64>(1) as usize))?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    async fn write_if(
        &self,
        bucket: &Bucket,
        expected: Vec<Change>,
        changes: Vec<Change>,
    ) -> Result<bool, KvError> {
        check_changes(&expected)?;
        check_changes(&changes)?;
        let mut last: HashMap<_, _> = changes.iter().map(|(key, value)| (key, value.as_deref())).collect();
        let (keys, values): (Vec<_>, Vec<_>) =
            changes.iter().filter_map(|(key, _)| last.remove_entry(key)).unzip();
        let size = |at: usize| values[at].map_or(0, |value| bucket.entry_size(keys[at], value));
        let sizes: Vec<_> = (0..keys.len()).map(size).collect();
        let ((plugin, owner, name), [quota, users]) = (names(bucket), limits(bucket));
        let (seen_keys, seen): (Vec<_>, Vec<_>) =
            expected.iter().map(|(key, value)| (key, value.as_deref())).unzip();
        let write = "SELECT * FROM kv_write_if($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
        let row = self
            .query_one(
                write,
                &[&plugin, &owner, &name, &quota, &users, &keys, &sizes, &values, &seen_keys, &seen],
            )
            .await?;
        within_limits(&row).map(|()| row.get("is_as_expected"))
    }

    async fn increment(&self, bucket: &Bucket, key: String, delta: u64) -> Result<u64, KvError> {
        check_keys([&key].into_iter())?;
        let ((plugin, owner, name), [quota, users]) = (names(bucket), limits(bucket));
        let (size, digits) = (bucket.entry_size(&key, &[]), delta.to_string());
        let increment = "SELECT * FROM kv_increment($1, $2, $3, $4, $5, $6, $7, $8)";
        let row = self
            .query_one(increment, &[&plugin, &owner, &name, &quota, &users, &key, &size, &digits])
            .await?;
        within_limits(&row)?;
        incremented(row.get("previous"), delta)
    }

    async fn list(&self, bucket: &Bucket, cursor: Option<u64>) -> Result<KeyPage, KvError> {
        let list =
            "SELECT id, key FROM kv WHERE plugin = $1 AND caller = $2 AND bucket = $3 AND id > 0 AND id >= $4
                    ORDER BY id LIMIT $5";
        let ((plugin, owner, name), from) = (names(bucket), bigint(cursor.unwrap_or(0)));
        let rows = self.query(list, &[&plugin, &owner, &name, &from, &bigint(PAGE_KEYS + 1)]).await?;
        Ok(KeyPage {
            keys: rows.iter().take(PAGE_KEYS).map(|row| row.get("key")).collect(),
            cursor: rows.get(PAGE_KEYS).map(|row| row.get::<_, i64>("id").unsigned_abs()),
        })
    }
}

fn names(bucket: &Bucket) -> (&str, &str, &str) {
    (&bucket.plugin, &bucket.owner, &bucket.name)
}

fn limits(bucket: &Bucket) -> [i64; 2] {
    [bucket.quota, bucket.max_users].map(bigint)
}

fn within_limits(written: &Row) -> Result<(), KvError> {
    if written.get::<_, Option<bool>>("has_too_many_users") == Some(true) {
        return Err(KvError::TooManyUsers);
    }
    let needed: Option<i64> = written.get("needed");
    needed.map_or(Ok(()), |needed| Err(KvError::OverQuota { needed: needed.unsigned_abs() }))
}
