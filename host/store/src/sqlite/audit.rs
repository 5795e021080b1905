//! The audit on SQLite.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};

use super::conversations::read_marks;
use super::{Sqlite, transact};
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
        let start = move |connection: &Connection| {
            let with_marks = |(id, record): (i64, &Record)| {
                let marks = record.conversation_key().map(|key| read_marks(connection, &key));
                Ok((id, marks.transpose()?.unwrap_or_default()))
            };
            append(connection, &records)?.into_iter().zip(records.iter()).map(with_marks).collect()
        };
        self.run(move |connection| transact(connection, true, start)).await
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

fn append(connection: &Connection, records: &[Record]) -> rusqlite::Result<Vec<i64>> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO audit (time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input, error,
                            user_name, conversation, is_untrusted, is_private)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    let mut finish = connection.prepare_cached(
        "UPDATE audit SET outcome = ?, receipt = ?, error = ?, approval = ?, is_untrusted = ?, is_private = ?, size = size + ?
         WHERE id = ? AND call_id = ? AND receipt IS NULL",
    )?;
    let (mut ids, mut growths) = (Vec::with_capacity(records.len()), HashMap::<_, i64>::new());
    for record in records {
        let Record { time, call_id, caller, plugin, digest, tool, outcome, input_digest, .. } = record;
        let Record { approval, receipt, input, error, user, conversation, is_untrusted, is_private, .. } =
            record;
        let growth = growths.entry(caller).or_default();
        if let Some(id) = record.id {
            let size = [receipt, error].into_iter().flatten().map(String::len).sum::<usize>() as i64;
            let end = params![outcome, receipt, error, approval, is_untrusted, is_private, size, id, call_id];
            *growth += size * finish.execute(end)? as i64;
            ids.push(id);
        } else {
            let size = record.size() as i64;
            let call = params![time, size, call_id, caller, plugin, digest, tool, outcome, input_digest];
            let rest = params![approval, receipt, input, error, user, conversation, is_untrusted, is_private];
            ids.push(insert.insert(params_from_iter(call.iter().chain(rest)))?);
            *growth += size;
        }
    }
    growths.into_iter().try_for_each(|(caller, growth)| add_usage(connection, caller, growth))?;
    Ok(ids)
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
    Ok(Record {
        id: row.get("id")?,
        time: row.get("time")?,
        call_id: row.get("call_id")?,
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
    })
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
