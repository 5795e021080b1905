//! The audit on SQLite.

mod append;
mod receipt;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Row, params};

use self::append::append;
use super::conversations::read_marks;
use super::{Sqlite, transact};
use crate::audit::DistinctConversations;
use crate::{Audit, Cursor, Filter, Record, Result, StoreError, StoredMarks, ago, bigint};

/// How many rows one step looks at. The connection is given up between steps, so that calls can use it.
const STEP: i64 = 2000;

/// Finds the first and last id in a range, since pruning leaves gaps of any length.
const ENDS: &str = "SELECT (SELECT min(id) FROM audit WHERE id BETWEEN ?1 AND ?2),
                           (SELECT max(id) FROM audit WHERE id BETWEEN ?1 AND ?2)";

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
        let (mut range, mut found) = (from.range(), Vec::new());
        while found.len() < limit {
            let (filter, wanted) = (filter.clone(), limit - found.len());
            let step = move |connection: &mut Connection| {
                let [first, last] = range;
                let ends = connection.prepare_cached(ENDS)?.query_row([first, last], |row| row.try_into())?;
                let (Some(first), Some(last)) = ends else { return Ok::<_, StoreError>(None) };
                let (order, ids, rest) = from.split([first, last], STEP);
                Ok(Some((find(connection, &filter, order, ids, wanted)?, rest)))
            };
            let Some((records, rest)) = self.run(step).await? else { break };
            found.extend(records);
            range = rest;
        }
        Ok(found)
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

fn find(
    connection: &Connection,
    filter: &Filter,
    order: &str,
    ids: [i64; 2],
    limit: usize,
) -> rusqlite::Result<Vec<Record>> {
    let Filter { call_id, caller, user, conversation, plugin, tool, outcome, since, until } = filter;
    let mut find = connection.prepare_cached(&format!(
        "SELECT * FROM audit WHERE id BETWEEN ? AND ? AND call_id = coalesce(?, call_id)
         AND caller = coalesce(?, caller) AND plugin = coalesce(?, plugin) AND tool = coalesce(?, tool)
         AND outcome = coalesce(?, outcome) AND time >= coalesce(?, time) AND time < coalesce(?, time + 1)
         AND user_name IS coalesce(?, user_name) AND conversation IS coalesce(?, conversation)
         ORDER BY id {order} LIMIT ?"
    ))?;
    let ([first, last], limit) = (ids, bigint(limit));
    let values =
        params![first, last, call_id, caller, plugin, tool, outcome, since, until, user, conversation, limit];
    find.query_map(values, read)?.collect()
}

fn read(row: &Row<'_>) -> rusqlite::Result<Record> {
    let record = Record {
        id: row.get("id")?,
        time: row.get("time")?,
        call_id: row.get("call_id")?,
        parent_id: row.get("parent_id")?,
        caller: row.get("caller")?,
        user: row.get("user_name")?,
        conversation: row.get("conversation")?,
        is_untrusted: row.get("is_untrusted")?,
        is_private: row.get("is_private")?,
        plugin: row.get("plugin")?,
        digest: row.get("digest")?,
        tool: row.get("tool")?,
        outcome: row.get("outcome")?,
        input_digest: row.get("input_digest")?,
        approval: row.get("approval")?,
        receipt: row.get("receipt")?,
        input: row.get("input")?,
        error: row.get("error")?,
    };
    Ok(receipt::restore(record))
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
    let advance = "UPDATE audit_shares SET size = size - ?, pruned_to = ? WHERE caller = ?";
    connection.execute(advance, params![freed, last, caller])?;
    Ok(true)
}
