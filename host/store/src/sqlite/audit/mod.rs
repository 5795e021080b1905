//! The audit on SQLite.

mod append;
mod receipt;
mod table;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, params};

use self::append::append;
pub(super) use self::table::unindex;
use super::conversations::read_marks;
use super::{Sqlite, transact};
use crate::audit::search::Search;
use crate::audit::{CALLERS, DistinctConversations, index};
use crate::{Audit, Cursor, Filter, Record, Result, StoredMarks, ago, bigint};

/// How many rows one step looks at. The connection is given up between steps, so that calls can use it.
const STEP: i64 = 2000;

#[async_trait]
impl Audit for Sqlite {
    async fn append(&self, records: Arc<[Record]>, is_durable: bool) -> Result<Vec<i64>> {
        self.run(move |connection| transact(connection, is_durable, |it| append(it, &records))).await
    }

    async fn start(&self, records: Arc<[Record]>) -> Result<Vec<(i64, StoredMarks)>> {
        let conversations = DistinctConversations::of(&records);
        self.commit_then_sync(move |connection| {
            let marks = conversations.keys.iter().map(|key| read_marks(connection, key));
            let marks = marks.collect::<rusqlite::Result<Vec<_>>>()?;
            Ok(conversations.with_marks(append(connection, &records)?, &marks))
        })
        .await
    }

    async fn records(&self, filter: &Filter, from: Cursor, limit: usize) -> Result<Vec<Record>> {
        Search::run(self, filter, from, limit).await
    }

    async fn index_records(&self) -> Result<()> {
        index::extend(self).await
    }

    async fn recorded_callers(&self) -> Result<Vec<String>> {
        self.run(|connection| {
            connection.prepare(CALLERS)?.query_and_then([], |row| Ok(row.get(0)?))?.collect()
        })
        .await
    }

    async fn prune(&self, keep: Duration, size: u64) -> Result<()> {
        let (since, size) = (ago(keep), bigint(size));
        let step = move |connection: &mut Connection| {
            transact(connection, false, |it| Ok(remove_expired(it, since)? || remove_excess(it, size)?))
        };
        while self.run(step).await? {}
        Ok(())
    }
}

pub(super) fn add_usage(connection: &Connection, caller: &str, bytes: i64) -> rusqlite::Result<()> {
    let add =
        "INSERT INTO audit_shares VALUES (?, ?, 0) ON CONFLICT DO UPDATE SET size = size + excluded.size";
    connection.prepare_cached(add)?.execute(params![caller, bytes]).map(drop)
}

/// Removes some records from before `since`, and gives whether it did.
fn remove_expired(connection: &Connection, since: i64) -> rusqlite::Result<bool> {
    let mut oldest =
        connection.prepare_cached("SELECT id, time, caller, size FROM audit ORDER BY id LIMIT ?")?;
    let (mut last, mut freed) = (None, HashMap::<_, i64>::new());
    for row in oldest.query_map([STEP], |row| <(i64, i64, String, i64)>::try_from(row))? {
        let (id, time, caller, size) = row?;
        if time >= since {
            break;
        }
        last = Some(id);
        *freed.entry(caller).or_default() += size;
    }
    let Some(last) = last else { return Ok(false) };
    connection.execute("DELETE FROM audit WHERE id <= ?", [last])?;
    unindex(connection, [0, last])?;
    freed.into_iter().try_for_each(|(caller, size)| add_usage(connection, &caller, -size))?;
    connection.execute("DELETE FROM audit_shares WHERE size = 0", [])?;
    Ok(true)
}

/// Removes some of the oldest records of a caller whose records take over `limit` bytes. Gives whether to go on.
fn remove_excess(connection: &Connection, limit: i64) -> rusqlite::Result<bool> {
    let over = "SELECT caller, size - ?1, pruned_to FROM audit_shares WHERE size > ?1 LIMIT 1";
    let over: Option<(String, i64, i64)> =
        connection.query_row(over, [limit], |row| row.try_into()).optional()?;
    let Some((caller, excess, pruned_to)) = over else { return Ok(false) };
    let (mut freed, mut last) = (0, None);
    let mut next = connection
        .prepare_cached("SELECT id, size * (caller = ?) FROM audit WHERE id > ? ORDER BY id LIMIT ?")?;
    for row in next.query_map(params![caller, pruned_to, STEP], |row| <(i64, i64)>::try_from(row))? {
        let (id, size) = row?;
        (last, freed) = (Some(id), freed + size);
        if freed >= excess {
            break;
        }
    }
    let Some(last) = last else { return Ok(false) };
    connection.execute(
        "DELETE FROM audit WHERE id > ? AND id <= ? AND caller = ?",
        params![pruned_to, last, caller],
    )?;
    unindex(connection, [pruned_to + 1, last])?;
    let advance = "UPDATE audit_shares SET size = size - ?, pruned_to = ? WHERE caller = ?";
    connection.execute(advance, params![freed, last, caller])?;
    Ok(true)
}
