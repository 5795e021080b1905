//! The journal on SQLite.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::{Sqlite, change_unsynced};
use crate::journal::{ENTRY_OVERHEAD, MAX_READ_BYTES};
use crate::{Journal, Shelf, StoreError, ago};

/// A read renews an entry at most this often, so that most reads write nothing.
const RENEWAL: Duration = Duration::from_secs(60);
const MAX_QUICK_KEYS: usize = 128;
const MAX_QUICK_BYTES: usize = 256 << 10;

#[async_trait]
impl Journal for Sqlite {
    async fn read(&self, shelf: &Shelf, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        if let Some(values) =
            self.connection.try_lock().ok().and_then(|mut it| read_quickly(&mut it, shelf, &keys))
        {
            return Ok(values);
        }
        let shelf = shelf.clone();
        self.run(move |connection| {
            let (mut values, mut stale, mut bytes) = (Vec::with_capacity(keys.len()), Vec::new(), 0);
            let (snapshot, renew_before) = (connection.transaction()?, ago(RENEWAL.min(shelf.keep / 100)));
            for key in &keys {
                let found = if bytes < MAX_READ_BYTES { find(&snapshot, &shelf, key)? } else { None };
                values.push(found.map(|(id, used_at, value)| {
                    stale.extend((used_at < renew_before).then_some(id));
                    bytes += value.len();
                    value
                }));
            }
            drop(snapshot);
            if !stale.is_empty() {
                change_unsynced(connection, |connection| {
                    let mut renew =
                        connection.prepare_cached("UPDATE journal_use SET used_at = ? WHERE id = ?")?;
                    stale.iter().try_for_each(|id| renew.execute([ago(Duration::ZERO), *id]).map(drop))
                })?;
            }
            Ok(values)
        })
        .await
    }

    async fn write(&self, shelf: &Shelf, entries: Vec<(String, Vec<u8>)>) -> Result<(), StoreError> {
        let shelf = shelf.clone();
        self.run(move |connection| {
            let put_all = |connection: &Connection| {
                entries.iter().try_for_each(|(key, value)| put(connection, &shelf, key, value))
            };
            Ok(change_unsynced(connection, put_all)?)
        })
        .await
    }

    async fn write_unless_changed(
        &self,
        shelf: &Shelf,
        (key, seen): (String, Vec<u8>),
        entries: Vec<(String, Vec<u8>)>,
    ) -> Result<bool, StoreError> {
        let shelf = shelf.clone();
        self.run(move |connection| {
            Ok(change_unsynced(connection, |connection| {
                if find(connection, &shelf, &key)?.is_some_and(|(_, _, value)| value != seen) {
                    return Ok(false);
                }
                entries.iter().try_for_each(|(key, value)| put(connection, &shelf, key, value)).map(|()| true)
            })?)
        })
        .await
    }

    async fn claim(&self, shelf: &Shelf, key: String, value: Vec<u8>) -> Result<bool, StoreError> {
        let shelf = shelf.clone();
        self.run(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let is_free = find(&transaction, &shelf, &key)?.is_none();
            if is_free {
                put(&transaction, &shelf, &key, &value)?;
            }
            transaction.commit()?;
            Ok(is_free)
        })
        .await
    }

    async fn expire(&self, keep: Duration) -> Result<(), StoreError> {
        // In small steps, so that requests get the connection in between.
        let step =
            "DELETE FROM journal_use WHERE id IN (SELECT id FROM journal_use WHERE used_at < ? LIMIT 256)";
        while self.run(move |connection| Ok::<_, StoreError>(connection.execute(step, [ago(keep)])?)).await?
            > 0
        {}
        Ok(())
    }
}

/// A small read that renews nothing, on the caller's thread: it takes less time than going to another and back.
fn read_quickly(connection: &mut Connection, shelf: &Shelf, keys: &[String]) -> Option<Vec<Option<Vec<u8>>>> {
    let snapshot = (keys.len() <= MAX_QUICK_KEYS).then(|| connection.transaction().ok())??;
    let (renew_before, mut bytes) = (ago(RENEWAL.min(shelf.keep / 100)), 0);
    let values = keys.iter().map(|key| {
        let Some((_, used_at, value)) = find(&snapshot, shelf, key).ok()? else { return Some(None) };
        bytes += value.len();
        (used_at >= renew_before && bytes <= MAX_QUICK_BYTES).then_some(Some(value))
    });
    values.collect()
}

fn find(connection: &Connection, shelf: &Shelf, key: &str) -> rusqlite::Result<Option<(i64, i64, Vec<u8>)>> {
    connection
        .prepare_cached(
            "SELECT id, used_at, value FROM journal JOIN journal_use USING (id)
             WHERE journal.caller = ? AND key = ? AND used_at >= ?",
        )?
        .query_row(params![shelf.caller, key, ago(shelf.keep)], |row| row.try_into())
        .optional()
}

fn put(connection: &Connection, shelf: &Shelf, key: &str, value: &[u8]) -> rusqlite::Result<()> {
    let (caller, size) = (&shelf.caller, value.len() as u64 + ENTRY_OVERHEAD);
    let Some(room) = shelf.quota.checked_sub(size) else { return Ok(()) };
    connection
        .prepare_cached(
            "DELETE FROM journal_use WHERE id = (SELECT id FROM journal WHERE caller = ? AND key = ?)",
        )?
        .execute(params![caller, key])?;
    let mut evict = connection.prepare_cached(
        "DELETE FROM journal_use WHERE id = (SELECT id FROM journal_use WHERE caller = ?1 ORDER BY used_at, id LIMIT 1)
         AND (SELECT size FROM journal_usage WHERE caller = ?1) > ?2",
    )?;
    while evict.execute(params![caller, i64::try_from(room).unwrap_or(i64::MAX)])? > 0 {}
    let id = connection
        .prepare_cached("INSERT INTO journal (caller, key, value) VALUES (?, ?, ?)")?
        .insert(params![caller, key, value])?;
    connection
        .prepare_cached("INSERT INTO journal_use VALUES (?, ?, ?, ?)")?
        .execute(params![id, caller, ago(Duration::ZERO), size as i64])
        .map(drop)
}
