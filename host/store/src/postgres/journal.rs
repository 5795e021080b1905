//! The journal on PostgreSQL.

use std::time::Duration;

use async_trait::async_trait;

use super::text::escape;
use super::{Postgres, bigint};
use crate::journal::{ENTRY_OVERHEAD, MAX_READ_BYTES};
use crate::{Journal, Shelf, StoreError, ago};

/// A read renews an entry at most this often, so that most reads write nothing.
const RENEWAL: Duration = Duration::from_secs(60);

/// It skips a row that a writer holds, since waiting for one could end in a deadlock.
const READ: &str = "
    WITH found AS (
        SELECT place, key, used_at, value FROM unnest($2::text[]) WITH ORDINALITY wanted (key, place) LEFT JOIN LATERAL (
            SELECT used_at, value FROM journal WHERE caller = $1 AND key = wanted.key AND used_at >= $3 LIMIT 1
        ) entry ON true
    ), renewed AS (
        UPDATE journal SET used_at = $5 WHERE caller = $1 AND key = ANY (ARRAY(
            SELECT key FROM journal WHERE caller = $1 AND key = ANY (ARRAY(SELECT key FROM found WHERE used_at < $4))
            FOR UPDATE SKIP LOCKED
        ))
    )
    SELECT CASE WHEN sum(length(value)) OVER (ORDER BY place) - length(value) < $6 THEN value END
    FROM found ORDER BY place";

#[async_trait]
impl Journal for Postgres {
    async fn read(&self, shelf: &Shelf, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let (caller, keys): (_, Vec<_>) =
            (escape(&shelf.caller), keys.iter().map(|key| escape(key)).collect());
        let [since, stale, now] = [shelf.keep, RENEWAL.min(shelf.keep / 100), Duration::ZERO].map(ago);
        let rows = self.query(READ, &[&caller, &keys, &since, &stale, &now, &bigint(MAX_READ_BYTES)]).await?;
        Ok(rows.into_iter().map(|row| row.get(0)).collect())
    }

    async fn write(&self, shelf: &Shelf, entries: Vec<(String, Vec<u8>)>) -> Result<(), StoreError> {
        self.put(shelf, &entries, Condition::None).await.map(drop)
    }

    async fn write_unless_changed(
        &self,
        shelf: &Shelf,
        (key, value): (String, Vec<u8>),
        entries: Vec<(String, Vec<u8>)>,
    ) -> Result<bool, StoreError> {
        self.put(shelf, &entries, Condition::Unchanged(&key, &value)).await
    }

    async fn claim(&self, shelf: &Shelf, key: String, value: Vec<u8>) -> Result<bool, StoreError> {
        self.put(shelf, &[(key.clone(), value)], Condition::Unclaimed(&key)).await
    }

    async fn expire(&self, keep: Duration) -> Result<(), StoreError> {
        let since = ago(keep);
        while self.query_one("SELECT journal_expire($1)", &[&since]).await?.get::<_, bool>(0) {}
        Ok(())
    }
}

enum Condition<'a> {
    None,
    Unchanged(&'a str, &'a [u8]),
    Unclaimed(&'a str),
}

impl Postgres {
    async fn put(
        &self,
        shelf: &Shelf,
        entries: &[(String, Vec<u8>)],
        condition: Condition<'_>,
    ) -> Result<bool, StoreError> {
        let (guard, expected, is_durable) = match condition {
            Condition::None => (None, None, false),
            Condition::Unchanged(key, value) => (Some(escape(key)), Some(value), false),
            Condition::Unclaimed(key) => (Some(escape(key)), None, true),
        };
        let (keys, values): (Vec<_>, Vec<_>) =
            entries.iter().map(|(key, value)| (escape(key), value)).unzip();
        let sizes: Vec<_> = values.iter().map(|value| bigint(value.len() as u64 + ENTRY_OVERHEAD)).collect();
        let (caller, quota) = (escape(&shelf.caller), bigint(shelf.quota));
        let [now, since] = [Duration::ZERO, shelf.keep].map(ago);
        let row = self
            .query_one(
                "SELECT journal_write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
                &[&caller, &quota, &now, &since, &keys, &sizes, &values, &guard, &expected, &is_durable],
            )
            .await?;
        Ok(row.get(0))
    }
}
