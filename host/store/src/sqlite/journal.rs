//! The journal on SQLite.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Sqlite, transact};
use crate::journal::MAX_READ_BYTES;
use crate::journal::batch::{Counted, Times};
use crate::owner::KeySpace;
use crate::{Journal, Namespace, Result, Session, StoreError, WriteBatch, Written, ago, bigint, now};

const MAX_QUICK_KEYS: usize = 128;
const MAX_QUICK_BYTES: usize = 256 << 10;

#[async_trait]
impl Journal for Sqlite {
    async fn read(&self, namespace: &Namespace, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        if let Some(values) =
            self.connection.try_lock().ok().and_then(|mut it| read_quickly(&mut it, namespace, &keys))
        {
            return Ok(values);
        }
        let namespace = namespace.clone();
        self.run(move |connection| {
            let (mut values, mut stale, mut bytes) = (Vec::with_capacity(keys.len()), Vec::new(), 0);
            let (snapshot, space, renew_before) =
                (connection.transaction()?, namespace.keys(), namespace.renew_before());
            for key in &keys {
                let found =
                    if bytes < MAX_READ_BYTES { find(&snapshot, &namespace, &space, key)? } else { None };
                values.push(found.map(|(id, used_at, value)| {
                    stale.extend((used_at < renew_before).then_some(id));
                    bytes += value.len();
                    value
                }));
            }
            drop(snapshot);
            if !stale.is_empty() {
                transact(connection, false, |connection| {
                    let mut renew = connection
                        .prepare_cached("UPDATE journal_use SET used_at = max(used_at, ?) WHERE id = ?")?;
                    stale.iter().try_for_each(|id| renew.execute([now(), *id]).map(drop))
                })?;
            }
            Ok(values)
        })
        .await
    }

    async fn write(&self, namespace: &Namespace, batch: Arc<WriteBatch>) -> Result<Written> {
        let namespace = namespace.clone();
        self.run(move |connection| {
            let Some(entries) = batch.entries_within(namespace.quota) else { return Ok(Written::TooLarge) };
            transact(connection, batch.is_durable, |it| apply(it, &namespace, &batch, &entries))
        })
        .await
    }

    async fn expire(&self, keep: Duration) -> Result<()> {
        // This deletes in small steps, so that requests get the connection in between.
        let step =
            "DELETE FROM journal_use WHERE id IN (SELECT id FROM journal_use WHERE used_at < ? LIMIT 256)";
        while self.run(move |connection| Ok::<_, StoreError>(connection.execute(step, [ago(keep)])?)).await?
            > 0
        {}
        Ok(())
    }

    async fn renew_session(&self, session: &mut Session) -> Result<()> {
        if session.lock.is_none() {
            *session = self.beside_file(open_session).await?;
        }
        Ok(())
    }

    async fn has_session(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.beside_file(move |database| has_session(database, &name)).await
    }
}

impl Sqlite {
    /// Runs `work` with the path of the database. A database in memory has no other process, and gets the default.
    async fn beside_file<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&str) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|connection| {
            let done = connection.path().filter(|path| !path.is_empty()).map(work).transpose();
            done.map(Option::unwrap_or_default).map_err(|error| StoreError::Query(error.into()))
        })
        .await
    }
}

/// Locks the first free one of the numbered files beside the database. The files are reused, so a killed process leaves nothing behind.
fn open_session(database: &str) -> io::Result<Session> {
    let mut slot = 0;
    loop {
        let mut file = File::options().append(true).create(true).open(slot_path(database, slot))?;
        match file.try_lock() {
            Ok(()) => {
                let name = format!("{slot} {:?}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
                file.set_len(0)?;
                file.write_all(name.as_bytes())?;
                return Ok(Session { name, lock: Some(file) });
            }
            Err(TryLockError::WouldBlock) => slot += 1,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

fn has_session(database: &str, name: &str) -> io::Result<bool> {
    let Some(Ok(slot)) = name.split(' ').next().map(str::parse) else { return Ok(false) };
    let file = match File::open(slot_path(database, slot)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        opened => opened?,
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(io::read_to_string(file)? == name),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn slot_path(database: &str, slot: u32) -> String {
    format!("{database}.host-{slot}")
}

/// Reads on the current thread, which is faster than a hop to another. None if the read is large or must renew an entry.
fn read_quickly(
    connection: &mut Connection,
    namespace: &Namespace,
    keys: &[String],
) -> Option<Vec<Option<Vec<u8>>>> {
    let snapshot = (keys.len() <= MAX_QUICK_KEYS).then(|| connection.transaction().ok())??;
    let (space, renew_before, mut bytes) = (namespace.keys(), namespace.renew_before(), 0);
    let values = keys.iter().map(|key| {
        let Some((_, used_at, value)) = find(&snapshot, namespace, &space, key).ok()? else {
            return Some(None);
        };
        bytes += value.len();
        (used_at >= renew_before && bytes <= MAX_QUICK_BYTES).then_some(Some(value))
    });
    values.collect()
}

fn find(
    connection: &Connection,
    namespace: &Namespace,
    space: &KeySpace,
    key: &str,
) -> rusqlite::Result<Option<(i64, i64, Vec<u8>)>> {
    connection
        .prepare_cached(
            "SELECT id, used_at, value FROM journal JOIN journal_use USING (id)
             WHERE journal.caller = ? AND key = ? AND used_at >= ?",
        )?
        .query_row(params![namespace.name(), space.stored(key), ago(namespace.keep)], |row| row.try_into())
        .optional()
}

/// Evicts before it inserts, so that a batch never evicts its own entries.
fn apply(
    connection: &Connection,
    namespace: &Namespace,
    batch: &WriteBatch,
    entries: &[Counted<'_>],
) -> rusqlite::Result<Written> {
    let space = namespace.keys();
    if let Some((key, expected)) = &batch.guard
        && find(connection, namespace, &space, key)?.map(|(_, _, value)| value) != *expected
    {
        return Ok(Written::Changed);
    }
    connection.prepare_cached("SAVEPOINT batch")?.execute([])?;
    let (caller, times, since) = (namespace.name(), Times::now(), ago(namespace.keep));
    let mut remove = connection.prepare_cached(
        "DELETE FROM journal_use WHERE id = (SELECT id FROM journal WHERE caller = ? AND key = ?)",
    )?;
    entries
        .iter()
        .try_for_each(|entry| remove.execute(params![caller, space.stored(entry.key)]).map(drop))?;
    let mut stamp = connection.prepare_cached(
        "UPDATE journal_use SET used_at = ?
         WHERE id = (SELECT id FROM journal WHERE caller = ? AND key = ?) AND used_at >= ?",
    )?;
    for (keys, used_at) in [(&batch.release, times.now), (&batch.hold, times.held_until)] {
        keys.iter().try_for_each(|key| {
            stamp.execute(params![used_at, caller, space.stored(key), since]).map(drop)
        })?;
    }

    let room = bigint(namespace.quota - entries.iter().map(|entry| entry.size).sum::<u64>());
    let mut is_over =
        connection.prepare_cached("SELECT 1 FROM journal_usage WHERE caller = ? AND size > ?")?;
    while is_over.exists(params![caller, room])? {
        let mut evict = connection.prepare_cached(
            "DELETE FROM journal_use
             WHERE id = (SELECT id FROM journal_use WHERE caller = ? AND used_at < ? ORDER BY used_at, id LIMIT 1)",
        )?;
        if evict.execute(params![caller, times.evict_before])? == 0 {
            return connection.execute("ROLLBACK TO batch", []).map(|_| Written::Full);
        }
    }

    for Counted { key, value, size } in entries {
        let used_at = if batch.hold.iter().any(|held| held == key) { times.held_until } else { times.now };
        let id = connection
            .prepare_cached("INSERT INTO journal (caller, key, value) VALUES (?, ?, ?)")?
            .insert(params![caller, space.stored(key), value])?;
        let mut note_use = connection.prepare_cached("INSERT INTO journal_use VALUES (?, ?, ?, ?)")?;
        note_use.execute(params![id, caller, used_at, *size as i64])?;
    }
    Ok(Written::Done)
}
