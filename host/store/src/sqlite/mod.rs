//! The SQLite database in the `state` directory.

mod approvals;
mod audit;
mod conversations;
mod erasure;
pub(crate) mod file;
mod inline;
mod journal;
mod journal_cache;
mod key_value;
mod log;
mod oauth_tokens;
mod spending;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, TransactionBehavior};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};
use tokio::sync::Mutex;

use crate::{Result, StoreError};

/// Append only: a released migration never changes.
const MIGRATIONS: &[M<'_>] = &[
    M::up(include_str!("../../migrations/sqlite/1-key-value.sql")),
    M::up(include_str!("../../migrations/sqlite/2-journal.sql")),
    M::up(include_str!("../../migrations/sqlite/3-audit-approvals.sql")),
    M::up(include_str!("../../migrations/sqlite/4-audit-shares.sql")),
    M::up(include_str!("../../migrations/sqlite/5-users-conversations.sql")),
    M::up(include_str!("../../migrations/sqlite/6-audit-parents.sql")),
    M::up(include_str!("../../migrations/sqlite/7-spending-tokens.sql")),
    M::up(include_str!("../../migrations/sqlite/8-audit-index.sql")),
];

/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// One SQLite file, which several processes may share.
#[derive(Clone)]
pub struct Sqlite {
    // The lock is async, so that waiting costs no thread and a cancelled call leaves the queue.
    connection: Arc<Mutex<Connection>>,
    cache: Arc<parking_lot::Mutex<journal_cache::JournalCache>>,
}

impl Sqlite {
    /// Opens or creates the file, and brings it to the current schema.
    pub fn open(path: &Path) -> Result<Self> {
        let fail = |reason: String| StoreError::Open { path: path.to_owned(), reason };
        // Two processes that start together would otherwise both run a migration.
        let lock = std::fs::File::create(path.with_added_extension("lock"))
            .and_then(|file| file.lock().map(|()| file));
        let _lock = lock.map_err(|error| fail(error.to_string()))?;
        let mut connection = connect(path).map_err(|error| fail(error.to_string()))?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).map_err(|error| match error {
            rusqlite_migration::Error::MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead) => {
                StoreError::TooNew(path.to_owned())
            }
            error => fail(error.to_string()),
        })?;
        // WAL mode is set last, because it rewrites the header, and a file that is refused must stay as it was.
        connection.pragma_update(None, "journal_mode", "wal").map_err(|error| fail(error.to_string()))?;
        // The first read opens the log. From then on, no other process removes that file.
        connection
            .query_one("PRAGMA schema_version", [], |_| Ok(()))
            .map_err(|error| fail(error.to_string()))?;
        Ok(Self { connection: Arc::new(Mutex::new(connection)), cache: Arc::default() })
    }

    /// A database that lasts as long as this value and its clones.
    pub fn in_memory() -> Result<Self> {
        let mut connection = Connection::open_in_memory()?;
        let migrated = Migrations::from_slice(MIGRATIONS).to_latest(&mut connection);
        migrated.map_err(|error| StoreError::Query(error.into()))?;
        Ok(Self { connection: Arc::new(Mutex::new(connection)), cache: Arc::default() })
    }

    pub(crate) async fn run<T, E>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        let mut connection = Arc::clone(&self.connection).lock_owned().await;
        let finished = tokio::task::spawn_blocking(move || work(&mut connection)).await;
        finished.map_err(|error| StoreError::Query(error.into()))?
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Without this, SQLite plans a statement again whenever a bound of a range changes, as a time does.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(64);
    // A write that was acknowledged must survive a power cut, not only a killed process.
    connection.pragma_update(None, "synchronous", "full")?;
    // On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this has no effect.
    connection.pragma_update(None, "fullfsync", true)?;
    connection.pragma_update(None, "journal_size_limit", 16 << 20)?;
    Ok(connection)
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Query(error.into())
    }
}

/// Runs `change` in one write transaction. Unless it `is_durable`, it does not wait for the disk, which takes milliseconds.
fn transact<T>(
    connection: &mut Connection,
    is_durable: bool,
    change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> Result<T> {
    let sync = |connection: &Connection, mode| {
        if is_durable { Ok(()) } else { connection.pragma_update(None, "synchronous", mode) }
    };
    sync(connection, "normal")?;
    let changed =
        connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|transaction| {
            change(&transaction).and_then(|changed| transaction.commit().map(|()| changed))
        });
    Ok(sync(connection, "full").and(changed)?)
}
