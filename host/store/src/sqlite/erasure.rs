//! Erases a user on SQLite.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::audit::{add_usage, unindex};
use super::{Sqlite, transact};
use crate::erasure::UserRecords;
use crate::owner::{KeySpace, user_hash};
use crate::{Erased, Erasure, Namespace, Owner, Result, StoreError};

/// How long to wait for other processes to stop reading the log.
const MAX_WAIT_FOR_READERS: Duration = Duration::from_secs(60);
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(50);

/// Takes the user's name and its hash.
const CALLERS: &str = "
    SELECT caller FROM approvals WHERE user_name = ?1
    UNION SELECT caller FROM user_spending WHERE user_name = ?1
    UNION SELECT caller FROM kv_users WHERE EXISTS (
        SELECT 1 FROM kv_usage WHERE plugin = kv_users.plugin AND caller = kv_users.caller || '/' || ?2
    )
    UNION SELECT caller FROM marks WHERE untrusted_by = ?2 OR private_by = ?2
    UNION SELECT caller FROM known WHERE user_hash = ?2
    UNION SELECT caller FROM current_conversations WHERE user_hash = ?2";

/// Takes the range of the user's keys.
const NAMESPACES: &str = "
    SELECT caller FROM journal_usage
    WHERE EXISTS (SELECT 1 FROM journal WHERE caller = journal_usage.caller AND key >= ? AND key < ?)";

/// Each takes the caller and the hash of the user's name, and gives the conversations that it changed.
const ERASE_CONVERSATIONS: [&str; 4] = [
    "UPDATE marks SET untrusted = '', untrusted_by = NULL WHERE caller = ? AND untrusted_by = ? RETURNING conversation",
    "UPDATE marks SET private = '', private_by = NULL WHERE caller = ? AND private_by = ? RETURNING conversation",
    "DELETE FROM known WHERE +caller = ? AND user_hash = ? RETURNING conversation",
    "DELETE FROM current_conversations WHERE caller = ? AND user_hash = ? RETURNING conversation",
];

#[async_trait]
impl Erasure for Sqlite {
    async fn callers_with(&self, user: &str) -> Result<BTreeSet<String>> {
        let (mut callers, user) = (UserRecords::new(None, user).callers(self).await?, user.to_owned());
        self.run(move |connection| {
            callers.extend(texts(connection, CALLERS, [&user, &user_hash(&user)])?);
            let namespaces = texts(connection, NAMESPACES, KeySpace::range(&user))?;
            callers.extend(namespaces.iter().map(|name| Namespace::caller_in(name).to_owned()));
            Ok(callers)
        })
        .await
    }

    async fn erase(&self, caller: &str, user: &str) -> Result<Erased> {
        let (mut pages, mut records) = (UserRecords::new(Some(caller), user), 0);
        while let Some(ids) = pages.next_ids(self).await? {
            records +=
                self.run(move |connection| transact(connection, true, |it| erase_records(it, &ids))).await?;
        }
        let (caller, user, cache) = (caller.to_owned(), user.to_owned(), self.cache.clone());
        let erase = move |connection: &Connection| {
            cache.lock().clear();
            let remove_approvals = "DELETE FROM approvals WHERE caller = ? AND user_name = ?";
            let remove_spending = "DELETE FROM user_spending WHERE caller = ? AND user_name = ?";
            Ok(Erased {
                hours_of_spending: connection.execute(remove_spending, [&caller, &user])?,
                keys: erase_storage(connection, &caller, &user)?,
                journal_entries: erase_journal(connection, &caller, &user)?,
                approvals: connection.execute(remove_approvals, [&caller, &user])?,
                records,
                conversations: erase_conversations(connection, &caller, &user)?,
            })
        };
        self.run(move |connection| transact(connection, true, erase)).await
    }

    async fn scrub(&self) -> Result<()> {
        self.run(|connection| scrub(connection, MAX_WAIT_FOR_READERS)).await
    }
}

fn texts(connection: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<Vec<String>> {
    connection.prepare(sql)?.query_map(values, |row| row.get(0))?.collect()
}

fn erase_records(connection: &Connection, ids: &[i64]) -> rusqlite::Result<usize> {
    let mut remove = connection.prepare_cached("DELETE FROM audit WHERE id = ? RETURNING caller, size")?;
    let mut count = 0;
    for id in ids {
        // A host may have pruned the record since it was found.
        if let Some((caller, size)) =
            remove.query_row([id], |row| <(String, i64)>::try_from(row)).optional()?
        {
            add_usage(connection, &caller, -size)?;
            unindex(connection, [*id, *id])?;
            count += 1;
        }
    }
    Ok(count)
}

fn erase_storage(connection: &Connection, caller: &str, user: &str) -> rusqlite::Result<usize> {
    let owner = Owner { caller: caller.into(), user: Some(user.into()) }.into_storage_name();
    let mut count = 0;
    for plugin in texts(connection, "SELECT plugin FROM kv_users WHERE caller = ?", [caller])? {
        count += connection.execute("DELETE FROM kv WHERE plugin = ? AND caller = ?", [&plugin, &*owner])?;
        if connection.execute("DELETE FROM kv_usage WHERE plugin = ? AND caller = ?", [&plugin, &*owner])? > 0
        {
            let uncount = "UPDATE kv_users SET users = users - 1 WHERE plugin = ? AND caller = ?";
            connection.execute(uncount, [&plugin, caller])?;
        }
    }
    Ok(count)
}

fn erase_journal(connection: &Connection, caller: &str, user: &str) -> rusqlite::Result<usize> {
    let [first, end] = KeySpace::range(user);
    let remove = "DELETE FROM journal_use WHERE id IN (SELECT id FROM journal WHERE caller = ? AND key >= ? AND key < ?)";
    let namespaces = texts(connection, NAMESPACES, [&first, &end])?;
    let own = namespaces.iter().filter(|name| Namespace::caller_in(name) == caller);
    own.map(|name| connection.execute(remove, params![name, first, end])).sum()
}

fn erase_conversations(connection: &Connection, caller: &str, user: &str) -> rusqlite::Result<usize> {
    let (hash, mut changed) = (user_hash(user), BTreeSet::new());
    for erase in ERASE_CONVERSATIONS {
        changed.extend(texts(connection, erase, [caller, &hash])?);
    }
    Ok(changed.len())
}

/// Writes the file anew from its live rows, and then empties the log, which holds earlier versions of pages.
///
/// `secure_delete` would slow every write, and still miss the copies that stay behind when rows move between pages.
fn scrub(connection: &Connection, max_wait: Duration) -> Result<()> {
    let fail = |reason| StoreError::Scrub { path: connection.path().unwrap_or_default().into(), reason };
    connection.execute("VACUUM", []).map_err(|error| {
        fail(format!("{error}; rewriting it takes its size in free space, both beside it and in TMPDIR"))
    })?;
    let deadline = Instant::now() + max_wait;
    while connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>("busy"))? {
        if Instant::now() >= deadline {
            return Err(fail("another process keeps reading it, as a backup does; let that end".into()));
        }
        std::thread::sleep(CHECKPOINT_INTERVAL);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_a_reader_keeps_is_an_error() {
        let directory = tempfile::tempdir().unwrap();
        let [writer, reader] = [(); 2].map(|()| Connection::open(directory.path().join("db")).unwrap());
        writer
            .execute_batch("PRAGMA busy_timeout = 0; PRAGMA journal_mode = wal; CREATE TABLE t (a)")
            .unwrap();
        reader.execute_batch("BEGIN; SELECT * FROM t").unwrap();
        let error = scrub(&writer, Duration::ZERO).unwrap_err().to_string();
        assert!(error.contains("another process keeps reading"), "{error}");
        reader.execute_batch("COMMIT").unwrap();
        scrub(&writer, Duration::ZERO).unwrap();
    }
}
