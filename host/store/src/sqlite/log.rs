//! A durable write that does not hold the connection while it waits for the disk.

use std::fs::File;
use std::sync::Arc;

use rusqlite::Connection;

use super::{Sqlite, transact};
use crate::{Result, StoreError};

impl Sqlite {
    /// Runs `change` in one write transaction, which is on disk when this returns. Others can read it before then.
    ///
    /// A commit is durable once the write-ahead log is. Syncing that file is all that `synchronous = full` adds.
    pub(super) async fn commit_then_sync<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = Arc::clone(&self.connection).lock_owned().await;
        let work = move || {
            // The kernel reports a failed write once to each descriptor, so each commit opens its own beforehand.
            let log = open_log(&connection);
            let changed = transact(&mut connection, log.is_none(), change)?;
            drop(connection);
            let synced = log.as_ref().map_or(Ok(()), File::sync_data);
            synced.map(|()| changed).map_err(|error| StoreError::Query(error.into()))
        };
        tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Query(error.into()))?
    }
}

/// SQLite keeps no lock on this file, so closing it releases none.
fn open_log(connection: &Connection) -> Option<File> {
    let database = connection.path().filter(|path| !path.is_empty())?;
    File::options().write(true).open(format!("{database}-wal")).ok()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[tokio::test]
    async fn the_file_that_is_synced_is_the_one_that_takes_the_commit() {
        let directory = tempfile::tempdir().unwrap();
        let (link, path) = (directory.path().join("link"), directory.path().join("db"));
        File::create(&path).and_then(|_| symlink(&path, &link)).unwrap();
        let store = Sqlite::open(&link).unwrap();
        let log = open_log(&*store.connection.lock().await).unwrap();
        // Another process that closes the database must leave the log in place.
        drop(Sqlite::open(&path).unwrap());
        let before = log.metadata().unwrap().len();
        store.commit_then_sync(|it| it.execute_batch("CREATE TABLE added (a)")).await.unwrap();
        assert!(log.metadata().unwrap().len() > before);
    }
}
