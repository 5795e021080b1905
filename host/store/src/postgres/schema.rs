//! Brings a database to the current schema.

use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use refinery::error::Kind;
use refinery::{Migration, Runner};

use super::describe;
use crate::StoreError;

/// Append only: a released migration never changes.
const MIGRATIONS: &[(&str, &str)] = &[
    ("V1__key_value", include_str!("../../migrations/postgres/V1__key_value.sql")),
    ("V2__journal", include_str!("../../migrations/postgres/V2__journal.sql")),
    ("V3__audit_approvals", include_str!("../../migrations/postgres/V3__audit_approvals.sql")),
];

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Replicas that start together take turns. The number is "toolcell" in ASCII.
const TAKE_TURN: &str = "SET statement_timeout = '55s'; SELECT pg_advisory_lock(x'746f6f6c63656c6c'::bigint)";

/// Takes the connection, since closing it is what gives up the lock.
pub(super) async fn migrate(mut client: ClientWrapper) -> Result<(), StoreError> {
    let failed = |error: tokio_postgres::Error| StoreError::Connect(describe(&error));
    let work = async {
        let encoding: String = client.query_one("SHOW server_encoding", &[]).await.map_err(failed)?.get(0);
        if encoding != "UTF8" {
            return Err(StoreError::Connect(format!("its encoding is {encoding}, and must be UTF8")));
        }
        client.batch_execute(TAKE_TURN).await.map_err(failed)?;
        let migrations: Result<Vec<_>, _> =
            MIGRATIONS.iter().map(|(name, sql)| Migration::unapplied(name, sql)).collect();
        let mut runner = Runner::new(&migrations.map_err(explain)?);
        runner.set_migration_table_name("toolcell_migrations");
        runner.run_async(&mut *client).await.map(drop).map_err(explain)
    };
    let late = || StoreError::Connect(format!("its schema was not ready within {TIME_LIMIT:?}"));
    tokio::time::timeout(TIME_LIMIT, work).await.map_err(|_| late())?
}

fn explain(error: refinery::Error) -> StoreError {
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
