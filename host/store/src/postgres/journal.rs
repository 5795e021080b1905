//! The journal on PostgreSQL.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Postgres;
use super::statement::Parameter;
use super::text::escape;
use crate::journal::MAX_READ_BYTES;
use crate::journal::batch::Times;
use crate::owner::KeySpace;
use crate::{Journal, Namespace, Result, Session, WriteBatch, Written, ago, bigint, now};

/// The renewal skips a row that a writer has locked, since waiting for one could end in a deadlock.
const READ: &str = "
    WITH found AS (
        SELECT place, key, used_at, value FROM unnest($2::text[]) WITH ORDINALITY wanted (key, place) LEFT JOIN LATERAL (
            SELECT used_at, value FROM journal WHERE caller = $1 AND key = wanted.key AND used_at >= $3 LIMIT 1
        ) entry ON true
    ), renewed AS (
        UPDATE journal SET used_at = greatest(used_at, $5) WHERE caller = $1 AND key = ANY (ARRAY(
            SELECT key FROM journal WHERE caller = $1 AND key = ANY (ARRAY(SELECT key FROM found WHERE used_at < $4))
            FOR UPDATE SKIP LOCKED
        ))
    )
    SELECT CASE WHEN sum(length(value)) OVER (ORDER BY place) - length(value) < $6 THEN value END
    FROM found ORDER BY place";

#[async_trait]
impl Journal for Postgres {
    async fn read(&self, namespace: &Namespace, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        let (name, space) = (namespace.name(), namespace.keys());
        let keys: Vec<_> = keys.iter().map(|key| stored(&space, key)).collect();
        let (since, stale, max_bytes) =
            (ago(namespace.keep), namespace.renew_before(), bigint(MAX_READ_BYTES));
        let rows = self.query(READ, &[&escape(&name), &keys, &since, &stale, &now(), &max_bytes]).await?;
        Ok(rows.into_iter().map(|row| row.get(0)).collect())
    }

    async fn write(&self, namespace: &Namespace, batch: Arc<WriteBatch>) -> Result<Written> {
        let Some(entries) = batch.entries_within(namespace.quota) else { return Ok(Written::TooLarge) };
        let space = namespace.keys();
        let keys: Vec<_> = entries.iter().map(|entry| stored(&space, entry.key)).collect();
        let (sizes, values): (Vec<_>, Vec<_>) =
            entries.iter().map(|entry| (bigint(entry.size), entry.value)).unzip();
        let [hold, release] = [&batch.hold, &batch.release]
            .map(|keys| keys.iter().map(|key| stored(&space, key)).collect::<Vec<_>>());
        let guard = batch.guard.as_ref().map(|(key, _)| stored(&space, key));
        let expected = batch.guard.as_ref().and_then(|(_, value)| value.as_deref());
        let (name, quota, since) = (namespace.name(), bigint(namespace.quota), ago(namespace.keep));
        let Times { now, evict_before, held_until } = Times::now();
        let limits: [&dyn Parameter; _] = [&escape(&name), &quota, &now, &since, &evict_before, &held_until];
        let changes: [&dyn Parameter; _] =
            [&keys, &sizes, &values, &hold, &release, &guard, &expected, &batch.is_durable];
        let apply = "SELECT journal_apply($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
        Ok(match self.query_one(apply, &[&limits[..], &changes].concat()).await?.get(0) {
            "done" => Written::Done,
            "changed" => Written::Changed,
            _ => Written::Full,
        })
    }

    async fn expire(&self, keep: Duration) -> Result<()> {
        let since = ago(keep);
        while self.query_one("SELECT journal_expire($1)", &[&since]).await?.get::<_, bool>(0) {}
        Ok(())
    }

    // The server ends a connection's backend when the process at the other end dies. This takes no lock, and so
    // it never ties up one of a pooler's connections.
    async fn renew_session(&self, session: &mut Session) -> Result<()> {
        session.name = self.query_one("SELECT pg_backend_pid()::text", &[]).await?.get(0);
        Ok(())
    }

    async fn has_session(&self, name: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid::text = $1)";
        Ok(self.query_one(sql, &[&escape(name)]).await?.get(0))
    }
}

fn stored<'a>(space: &KeySpace, key: &'a str) -> Cow<'a, str> {
    match space.stored(key) {
        Cow::Borrowed(key) => escape(key),
        Cow::Owned(key) => escape(&key).into_owned().into(),
    }
}
