//! Small writes on the calling thread. The hop to another thread and back takes longer than such a write.

use std::time::Duration;

use rusqlite::{Connection, ErrorCode};

use super::{BUSY_TIMEOUT, Sqlite, transact};
use crate::{Result, StoreError};

/// A commit that takes the log past 1,000 pages also copies the log into the database, and waits for the disk.
const MAX_LOG_PAGES: i64 = 900;

impl Sqlite {
    /// Runs `change` in one write transaction that is not durable. None if that could wait for a lock or for the disk.
    pub(super) fn transact_inline<T>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let Ok(mut connection) = self.connection.try_lock() else { return Ok(None) };
        connection.busy_timeout(Duration::ZERO)?;
        let changed = match has_room_in_log(&connection) {
            Ok(true) => transact(&mut connection, false, change).map(Some),
            _ => Ok(None),
        };
        connection.busy_timeout(BUSY_TIMEOUT)?;
        changed.or_else(|error| if is_busy(&error) { Ok(None) } else { Err(error) })
    }
}

/// The first commit after the whole log was copied starts the log anew, which also waits for the disk.
fn has_room_in_log(connection: &Connection) -> rusqlite::Result<bool> {
    let mut state = connection.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
    let (pages, copied): (i64, i64) = state.query_one([], |row| Ok((row.get(1)?, row.get(2)?)))?;
    Ok(copied < pages && pages < MAX_LOG_PAGES)
}

fn is_busy(error: &StoreError) -> bool {
    let StoreError::Query(cause) = error else { return false };
    cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DatabaseBusy)
}

#[tokio::test]
async fn a_write_is_inline_only_while_it_waits_for_neither_a_lock_nor_a_checkpoint() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    let store = Sqlite::open(&path).unwrap();
    let run = async |sql: &'static str| {
        store.run(move |it| Ok::<_, StoreError>(it.execute_batch(sql)?)).await.unwrap()
    };
    let is_inline =
        || store.transact_inline(|it| it.execute("INSERT INTO added VALUES (1)", [])).unwrap().is_some();
    run("CREATE TABLE added (a)").await;
    assert!(is_inline());

    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(!is_inline());
    other.execute_batch("COMMIT").unwrap();
    assert!(is_inline());

    run("INSERT INTO added VALUES (zeroblob(4096 * 920))").await;
    assert!(!is_inline(), "the log is nearly full");
    run("PRAGMA wal_checkpoint").await;
    assert!(!is_inline(), "the log starts anew");
    run("INSERT INTO added VALUES (1)").await;
    assert!(is_inline());
}
