//! Brings a database to the current schema.

use std::time::{Duration, SystemTime};

use deadpool_postgres::ClientWrapper;
use refinery_core::error::Kind;
use refinery_core::traits::r#async::{AsyncQuery, AsyncTransaction};
use refinery_core::{AsyncMigrate, Migration, Runner};
use tokio_postgres::{Client, Row};

use super::describe;
use crate::{Result, StoreError};

/// Append only: a released migration never changes.
const MIGRATIONS: &[(&str, &str)] = &[
    ("V1__key_value", include_str!("../../migrations/postgres/V1__key_value.sql")),
    ("V2__journal", include_str!("../../migrations/postgres/V2__journal.sql")),
    ("V3__audit_approvals", include_str!("../../migrations/postgres/V3__audit_approvals.sql")),
    ("V4__conditional_writes", include_str!("../../migrations/postgres/V4__conditional_writes.sql")),
    ("V5__audit_shares", include_str!("../../migrations/postgres/V5__audit_shares.sql")),
    ("V6__journal_holds", include_str!("../../migrations/postgres/V6__journal_holds.sql")),
    ("V7__users", include_str!("../../migrations/postgres/V7__users.sql")),
    ("V8__conversations", include_str!("../../migrations/postgres/V8__conversations.sql")),
    ("V9__audit_batches", include_str!("../../migrations/postgres/V9__audit_batches.sql")),
    ("V10__audit_parents", include_str!("../../migrations/postgres/V10__audit_parents.sql")),
    ("V11__spending_tokens", include_str!("../../migrations/postgres/V11__spending_tokens.sql")),
    ("V12__audit_index", include_str!("../../migrations/postgres/V12__audit_index.sql")),
];

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Replicas that start together migrate one at a time. The lock's number is "toolcell" in ASCII.
///
/// The lock and the settings end with the transaction, since behind a pooler the session goes on to serve others.
const LOCK_SCHEMA: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '55s';
                         SET LOCAL idle_in_transaction_session_timeout = '20s';
                         SELECT pg_advisory_xact_lock(x'746f6f6c63656c6c'::bigint)";

/// Makes all the changes or none. It takes the connection, since closing that ends a transaction that failed.
pub(super) async fn migrate(client: ClientWrapper) -> Result<()> {
    let failed = |error: tokio_postgres::Error| StoreError::Connect(describe(&error));
    let work = async {
        client.batch_execute(LOCK_SCHEMA).await.map_err(failed)?;
        let encoding: String =
            client.query_typed_one("SHOW server_encoding", &[]).await.map_err(failed)?.get(0);
        if encoding != "UTF8" {
            return Err(StoreError::Connect(format!("its encoding is {encoding}, and must be UTF8")));
        }
        let migrations: Result<Vec<_>, _> =
            MIGRATIONS.iter().map(|(name, sql)| Migration::unapplied(name, sql)).collect();
        let mut runner = Runner::new(&migrations.map_err(explain)?);
        runner.set_migration_table_name("toolcell_migrations");
        runner.run_async(&mut InTransaction(&client)).await.map_err(explain)?;
        client.batch_execute("COMMIT").await.map_err(failed)
    };
    let late = || StoreError::Connect(format!("its schema was not ready within {TIME_LIMIT:?}"));
    tokio::time::timeout(TIME_LIMIT, work).await.map_err(|_| late())?
}

/// A driver for refinery. Refinery's own driver commits after each step, which would give up the lock.
struct InTransaction<'a>(&'a Client);

impl AsyncMigrate for InTransaction<'_> {}

impl AsyncTransaction for InTransaction<'_> {
    type Error = tokio_postgres::Error;

    async fn execute<'a, T: Iterator<Item = &'a str> + Send + 'a>(
        &'a mut self,
        steps: T,
    ) -> Result<usize, Self::Error> {
        let mut count = 0;
        for step in steps {
            self.0.batch_execute(step).await?;
            count += 1;
        }
        Ok(count)
    }
}

impl AsyncQuery<Vec<Migration>> for InTransaction<'_> {
    async fn query<'a>(&'a mut self, sql: &'a str) -> Result<Vec<Migration>, Self::Error> {
        // The time is never compared, and a checksum that is no number then fails to match.
        let applied = |row: &Row| {
            let checksum = row.try_get::<_, &str>("checksum")?.parse().unwrap_or_default();
            Ok(Migration::applied(
                row.try_get("version")?,
                row.try_get("name")?,
                SystemTime::UNIX_EPOCH.into(),
                checksum,
            ))
        };
        self.0.query_typed(sql, &[]).await?.iter().map(applied).collect()
    }
}

fn explain(error: refinery_core::Error) -> StoreError {
    match error.kind() {
        Kind::MissingVersion(found) if found.version() as usize > MIGRATIONS.len() => {
            StoreError::SchemaTooNew
        }
        Kind::Connection(step, cause) => {
            let cause = cause.downcast_ref().map_or_else(|| cause.to_string(), describe);
            StoreError::Connect(format!("{step}: {cause}"))
        }
        other => StoreError::Connect(other.to_string()),
    }
}
