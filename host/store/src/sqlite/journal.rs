//! The journal on SQLite.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use rusqlite::{CachedStatement, Connection, OptionalExtension, params};

use super::journal_cache::{Cached, JournalCache};
use super::{Sqlite, transact};
use crate::journal::MAX_READ_BYTES;
use crate::journal::batch::{Counted, Times};
use crate::owner::KeySpace;
use crate::{
    Journal, Namespace, Parse, Result, Session, Shared, StoreError, WriteBatch, Written, ago, bigint, now,
};

const MAX_QUICK_KEYS: usize = 128;
const MAX_QUICK_BYTES: usize = 256 << 10;
const MAX_QUICK_WRITE_KEYS: usize = 12;
const MAX_QUICK_WRITE_BYTES: u64 = 64 << 10;

#[async_trait]
impl Journal for Sqlite {
    async fn read(&self, namespace: &Namespace, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>> {
        let found = match self.read_quickly(namespace, &keys) {
            Some(found) => found,
            None => {
                let namespace = namespace.clone();
                let read = move |connection: &mut Connection| {
                    Ok::<_, StoreError>(find_all(connection, &namespace, &keys, MAX_READ_BYTES)?)
                };
                self.run(read).await?
            }
        };
        self.renew(found.stale).await?;
        Ok(found.values.into_iter().map(|row| row.map(|(_, _, value)| value)).collect())
    }

    async fn read_shared(
        &self,
        namespace: &Namespace,
        keys: &[&str],
        parse: Parse,
    ) -> Result<Vec<Option<Shared>>> {
        let quickly = self.connection.try_lock().ok().and_then(|connection| {
            let cache = &mut self.cache.lock();
            find_shared(&connection, cache, namespace, keys, parse, true).ok()?
        });
        let (values, stale) = match quickly {
            Some(found) => found,
            None => {
                let (namespace, cache) = (namespace.clone(), Arc::clone(&self.cache));
                let keys = Vec::from_iter(keys.iter().map(|key| (*key).to_owned()));
                let read = move |connection: &mut Connection| {
                    let keys = Vec::from_iter(keys.iter().map(String::as_str));
                    let found = find_shared(connection, &mut cache.lock(), &namespace, &keys, parse, false);
                    found.map_err(StoreError::from)
                };
                self.run(read).await?.unwrap_or_default()
            }
        };
        self.renew(stale).await.map(|()| values)
    }

    async fn write(&self, namespace: &Namespace, batch: Arc<WriteBatch>) -> Result<Written> {
        if let Some(written) = self.write_quickly(namespace, &batch)? {
            return Ok(written);
        }
        let (namespace, cache) = (namespace.clone(), Arc::clone(&self.cache));
        self.run(move |connection| {
            let Some(entries) = batch.entries_within(namespace.quota) else { return Ok(Written::TooLarge) };
            transact(connection, batch.is_durable, |it| {
                apply(it, &mut cache.lock(), &namespace, &batch, &entries, is_over(it, &namespace, &entries)?)
            })
        })
        .await
    }

    async fn expire(&self, keep: Duration) -> Result<()> {
        // This deletes in small steps, so that requests get the connection in between.
        let step =
            "DELETE FROM journal_use WHERE id IN (SELECT id FROM journal_use WHERE used_at < ? LIMIT 256)";
        loop {
            let cache = Arc::clone(&self.cache);
            let delete = move |connection: &mut Connection| {
                cache.lock().clear();
                Ok::<_, StoreError>(connection.execute(step, [ago(keep)])?)
            };
            if self.run(delete).await? == 0 {
                return Ok(());
            }
        }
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
    async fn renew(&self, rows: Vec<i64>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.run(move |connection| transact(connection, false, |it| renew(it, &rows))).await
    }

    /// Reads on the current thread, which is faster than a hop to another. None if the read is large or would wait.
    fn read_quickly(&self, namespace: &Namespace, keys: &[String]) -> Option<Found> {
        let connection = self.connection.try_lock().ok().filter(|_| keys.len() <= MAX_QUICK_KEYS)?;
        find_all(&connection, namespace, keys, MAX_QUICK_BYTES)
            .ok()
            .filter(|found| found.bytes < MAX_QUICK_BYTES)
    }

    /// Like [`Sqlite::read_quickly`]. A write that must evict is not small, whatever its own size.
    fn write_quickly(&self, namespace: &Namespace, batch: &WriteBatch) -> Result<Option<Written>> {
        let keys = batch.entries.len() + batch.hold.len() + batch.release.len();
        let is_small = !batch.is_durable && keys <= MAX_QUICK_WRITE_KEYS;
        let entries =
            is_small.then(|| batch.entries_within(namespace.quota.min(MAX_QUICK_WRITE_BYTES))).flatten();
        let Some(entries) = entries else { return Ok(None) };
        let written = self.transact_inline(|it| {
            let fits = !is_over(it, namespace, &entries)?;
            fits.then(|| apply(it, &mut self.cache.lock(), namespace, batch, &entries, false)).transpose()
        });
        written.map(Option::flatten)
    }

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

/// An entry's row, when it was last used, and its value.
type Row = (i64, i64, Vec<u8>);

/// What one read found.
struct Found {
    values: Vec<Option<Row>>,
    bytes: usize,
    /// The rows that the read must renew.
    stale: Vec<i64>,
}

/// Once it has `max_bytes`, the rest of the keys read as absent.
fn find_all(
    connection: &Connection,
    namespace: &Namespace,
    keys: &[impl AsRef<str>],
    max_bytes: usize,
) -> rusqlite::Result<Found> {
    let _snapshot = (keys.len() > 1).then(|| connection.unchecked_transaction()).transpose()?;
    let (mut lookup, renew_before) = (Lookup::new(connection, namespace)?, namespace.renew_before());
    let mut found = Found { values: Vec::with_capacity(keys.len()), bytes: 0, stale: Vec::new() };
    for key in keys {
        let row = if found.bytes < max_bytes { lookup.find(key.as_ref())? } else { None };
        found.values.push(row.inspect(|(id, used_at, value)| {
            found.stale.extend((*used_at < renew_before).then_some(*id));
            found.bytes += value.len();
        }));
    }
    Ok(found)
}

/// The values, and the rows that the read must renew.
type FoundShared = (Vec<Option<Shared>>, Vec<i64>);

/// None if the read `is_quick`, and would need too many keys or bytes from the database for that.
fn find_shared(
    connection: &Connection,
    cache: &mut JournalCache,
    namespace: &Namespace,
    keys: &[&str],
    parse: Parse,
    is_quick: bool,
) -> rusqlite::Result<Option<FoundShared>> {
    let known = cache.find(connection, namespace, keys)?;
    let (places, missing): (Vec<_>, Vec<&str>) =
        keys.iter().enumerate().filter(|(at, _)| known[*at].is_none()).map(|(at, key)| (at, *key)).unzip();
    let mut values = Vec::from_iter(known.into_iter().map(Option::flatten));
    if missing.is_empty() {
        return Ok(Some((values, Vec::new())));
    }
    if is_quick && missing.len() > MAX_QUICK_KEYS {
        return Ok(None);
    }
    let found =
        find_all(connection, namespace, &missing, if is_quick { MAX_QUICK_BYTES } else { MAX_READ_BYTES })?;
    if is_quick && found.bytes >= MAX_QUICK_BYTES {
        return Ok(None);
    }
    let has_read_all = found.bytes < MAX_READ_BYTES;
    for (at, row) in places.into_iter().zip(found.values) {
        let Some((row, used_at, bytes)) = row else {
            if has_read_all {
                cache.insert(namespace, keys[at], 0, None);
            }
            continue;
        };
        values[at] = parse(&bytes);
        // A row that is about to be renewed is cached by the next read.
        if let Some(value) = values[at].clone().filter(|_| used_at >= namespace.renew_before()) {
            cache.insert(namespace, keys[at], bytes.len(), Some(Cached { row, used_at, value }));
        }
    }
    Ok(Some((values, found.stale)))
}

/// Finds entries in one namespace. Only the key is bound anew for each.
struct Lookup<'a> {
    statement: CachedStatement<'a>,
    space: KeySpace,
}

impl<'a> Lookup<'a> {
    fn new(connection: &'a Connection, namespace: &Namespace) -> rusqlite::Result<Self> {
        let mut statement = connection.prepare_cached(
            "SELECT id, used_at, value FROM journal JOIN journal_use USING (id)
             WHERE journal.caller = ?1 AND used_at >= ?2 AND key = ?3",
        )?;
        statement.raw_bind_parameter(1, namespace.name())?;
        statement.raw_bind_parameter(2, ago(namespace.keep))?;
        Ok(Self { statement, space: namespace.keys() })
    }

    fn find(&mut self, key: &str) -> rusqlite::Result<Option<Row>> {
        self.statement.raw_bind_parameter(3, self.space.stored(key))?;
        self.statement.raw_query().next()?.map(TryInto::try_into).transpose()
    }
}

fn renew(connection: &Connection, rows: &[i64]) -> rusqlite::Result<()> {
    let mut renew =
        connection.prepare_cached("UPDATE journal_use SET used_at = max(used_at, ?) WHERE id = ?")?;
    rows.iter().try_for_each(|id| renew.execute([now(), *id]).map(drop))
}

/// Whether `entries` would take the namespace over its quota.
fn is_over(
    connection: &Connection,
    namespace: &Namespace,
    entries: &[Counted<'_>],
) -> rusqlite::Result<bool> {
    let room = bigint(namespace.quota - entries.iter().map(|entry| entry.size).sum::<u64>());
    let mut is_over =
        connection.prepare_cached("SELECT 1 FROM journal_usage WHERE caller = ? AND size > ?")?;
    is_over.exists(params![namespace.name(), room])
}

/// Evicts before it inserts, so that a batch never evicts its own entries.
fn apply(
    connection: &Connection,
    cache: &mut JournalCache,
    namespace: &Namespace,
    batch: &WriteBatch,
    entries: &[Counted<'_>],
    may_evict: bool,
) -> rusqlite::Result<Written> {
    if let Some((key, expected)) = &batch.guard
        && Lookup::new(connection, namespace)?.find(key)?.map(|(_, _, value)| value) != *expected
    {
        return Ok(Written::Changed);
    }
    cache.remove(namespace, batch);
    let (caller, space, times, since) =
        (namespace.name(), namespace.keys(), Times::now(), ago(namespace.keep));
    // A savepoint copies each page that changes after it, and a batch that fits as things are is never undone.
    if may_evict {
        connection.prepare_cached("SAVEPOINT batch")?.execute([])?;
    }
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

    while may_evict && is_over(connection, namespace, entries)? {
        let mut evict = connection.prepare_cached(
            "DELETE FROM journal_use
             WHERE id = (SELECT id FROM journal_use WHERE caller = ? AND used_at < ? ORDER BY used_at, id LIMIT 1)
             RETURNING id",
        )?;
        match evict.query_one(params![caller, times.evict_before], |row| row.get(0)).optional()? {
            Some(row) => cache.remove_row(row),
            None => return connection.execute("ROLLBACK TO batch", []).map(|_| Written::Full),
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
