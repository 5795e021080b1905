//! What is particular to SQLite's file.

use std::path::PathBuf;
use std::sync::{Arc, Barrier};

use rusqlite::{Connection, OptionalExtension};
use tempfile::TempDir;
use toolcell_store::{Erasure, Sqlite, StoreError};

use crate::journal::{keeping, scoped};
use crate::support::*;

pub(crate) struct File(TempDir);

impl File {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn made_by(sql: &str) -> Self {
        let file = Self::new();
        Connection::open(file.path()).unwrap().execute_batch(sql).unwrap();
        file
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("toolcell.db")
    }

    /// The error from opening it, which must leave every byte as it was.
    fn refusal(&self) -> StoreError {
        let before = std::fs::read(self.path()).unwrap();
        let error = Sqlite::open(&self.path()).err().expect("the file is refused");
        assert!(std::fs::read(self.path()).unwrap() == before, "the file was changed");
        assert!(error.to_string().contains(self.path().to_str().unwrap()), "{error}");
        error
    }
}

impl Database for File {
    async fn connect_eraser(&self) -> Arc<dyn Erasure> {
        Arc::new(Sqlite::open(&self.path()).unwrap())
    }

    fn sql(&self, sql: &str) -> Option<i64> {
        Connection::open(self.path()).unwrap().query_row(sql, [], |row| row.get(0)).optional().unwrap()
    }
}

#[test]
fn hosts_that_start_together_all_open_a_new_file() {
    let (file, start) = (File::new(), Barrier::new(8));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                start.wait();
                assert_eq!(Sqlite::open(&file.path()).err().map(|error| error.to_string()), None);
            });
        }
    });
    let mode =
        Connection::open(file.path()).unwrap().pragma_query_value(None, "journal_mode", |row| row.get(0));
    assert_eq!(mode, Ok("wal".to_owned()));
}

#[test]
fn a_newer_schema_is_refused_and_left_untouched() {
    for mode in ["delete", "wal"] {
        let file = File::made_by(&format!(
            "PRAGMA journal_mode = {mode}; CREATE TABLE later (a); PRAGMA user_version = 999"
        ));
        assert!(matches!(file.refusal(), StoreError::TooNew(_)));
    }
}

#[test]
fn a_damaged_file_is_refused_and_left_untouched() {
    let file = File::made_by(include_str!("version-1.sql"));
    let whole = std::fs::read(file.path()).unwrap();
    for (bytes, words) in
        [(&b"some other file, not a database"[..], "not a database"), (&whole[..5000], "malformed")]
    {
        std::fs::write(file.path(), bytes).unwrap();
        let error = file.refusal().to_string();
        assert!(error.contains(words) && error.contains("restore it"), "{error}");
    }
}

#[tokio::test]
async fn a_version_1_database_opens_whole() {
    let file = File::made_by(include_str!("version-1.sql"));
    let store = file.connect().await;
    assert_eq!(keys(&store, &roomy()).await, ["text", "count"]);
    assert_eq!(value(&store, &roomy(), "text").await.unwrap(), b"hello");
    assert_eq!(value(&store, &bucket_of("p", "", "b", 0), "text").await.unwrap(), [0, 255]);
    assert_eq!(store.increment(&roomy(), "count".into(), 1).await.unwrap(), 42);
    assert_needs(store.write(&with_quota(0), vec![put("k", "")]).await, 274 + 130);
}

#[tokio::test]
async fn a_version_2_database_opens_whole() {
    let file = File::made_by(concat!(
        include_str!("version-1.sql"),
        include_str!("../../migrations/sqlite/2-journal.sql"),
        "INSERT INTO journal VALUES (1, 'c', 'k', x'07'); INSERT INTO journal_use VALUES (1, 'c', 1, 257); PRAGMA user_version = 2;"
    ));
    let store = file.connect_all().await;
    let journal = keeping(&scoped(store.clone(), "c", 1), std::time::Duration::MAX);
    assert_eq!(journal.read_bytes("k").await.unwrap(), Some(vec![7]));
    assert_eq!(keys(&file.connect().await, &roomy()).await, ["text", "count"]);
    assert!(store.pending().await.unwrap().is_empty());
}
