//! The audit on SQLite.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, Row, TransactionBehavior, params};

use super::{Sqlite, change_unsynced};
use crate::{Audit, Cursor, Filter, Record, StoreError, ago};

/// Rows that are looked at while the connection is held, so that calls get it in between.
const STEP: i64 = 2000;

#[async_trait]
impl Audit for Sqlite {
    async fn append(&self, records: Arc<[Record]>, is_durable: bool) -> Result<Vec<i64>, StoreError> {
        self.run(move |connection| {
            if !is_durable {
                return Ok(change_unsynced(connection, |connection| append(connection, &records))?);
            }
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let ids = append(&transaction, &records)?;
            transaction.commit()?;
            Ok(ids)
        })
        .await
    }

    async fn records(&self, filter: &Filter, from: Cursor, limit: usize) -> Result<Vec<Record>, StoreError> {
        let bounds =
            "SELECT coalesce((SELECT min(id) FROM audit), 1), coalesce((SELECT max(id) FROM audit), 0)";
        let read_bounds =
            move |connection: &mut Connection| connection.query_row(bounds, [], |row| row.try_into());
        let (mut first, mut last): (i64, i64) =
            self.run(move |it| Ok::<_, StoreError>(read_bounds(it)?)).await?;
        match from {
            Cursor::After(id) => first = first.max(id.saturating_add(1)),
            Cursor::Before(id) => last = last.min(id.saturating_sub(1)),
        }
        let mut found = Vec::new();
        while first <= last && found.len() < limit {
            let (order, ids) = match from {
                Cursor::After(_) => ("ASC", [first, last.min(first + STEP - 1)]),
                Cursor::Before(_) => ("DESC", [first.max(last - STEP + 1), last]),
            };
            (first, last) = if order == "ASC" { (ids[1] + 1, last) } else { (first, ids[0] - 1) };
            let (filter, wanted) = (filter.clone(), limit - found.len());
            found.extend(
                self.run(move |it| Ok::<_, StoreError>(find(it, &filter, order, ids, wanted)?)).await?,
            );
        }
        Ok(found)
    }

    async fn prune(&self, keep: Duration, size: u64) -> Result<(), StoreError> {
        let (since, size) = (ago(keep), i64::try_from(size).unwrap_or(i64::MAX));
        let step = move |connection: &mut Connection| {
            Ok::<_, StoreError>(change_unsynced(connection, |connection| {
                remove_oldest(connection, since, size)
            })?)
        };
        while self.run(step).await? {}
        Ok(())
    }
}

fn append(connection: &Connection, records: &[Record]) -> rusqlite::Result<Vec<i64>> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO audit (time, size, call_id, caller, plugin, digest, tool, outcome, input_digest, approval, receipt, input)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    let mut finish = connection.prepare_cached(
        "UPDATE audit SET outcome = ?, receipt = ?, size = size + ? WHERE id = ? AND receipt IS NULL",
    )?;
    let (mut ids, mut growth) = (Vec::with_capacity(records.len()), 0);
    for record in records {
        let Record {
            time,
            call_id,
            caller,
            plugin,
            digest,
            tool,
            outcome,
            input_digest,
            approval,
            receipt,
            input,
            ..
        } = record;
        if let Some(id) = record.id {
            let size = receipt.as_ref().map_or(0, String::len) as i64;
            growth += size * finish.execute(params![outcome, receipt, size, id])? as i64;
            ids.push(id);
        } else {
            let size = record.size() as i64;
            let values = params![
                time,
                size,
                call_id,
                caller,
                plugin,
                digest,
                tool,
                outcome,
                input_digest,
                approval,
                receipt,
                input
            ];
            ids.push(insert.insert(values)?);
            growth += size;
        }
    }
    connection.prepare_cached("UPDATE audit_usage SET size = size + ?")?.execute([growth])?;
    Ok(ids)
}

fn find(
    connection: &Connection,
    filter: &Filter,
    order: &str,
    ids: [i64; 2],
    limit: usize,
) -> rusqlite::Result<Vec<Record>> {
    let Filter { call_id, caller, plugin, tool, outcome, since, until } = filter;
    let limit = i64::try_from(limit).unwrap_or(i64::MAX);
    connection
        .prepare_cached(&format!(
            "SELECT * FROM audit WHERE id BETWEEN ? AND ? AND call_id = coalesce(?, call_id)
             AND caller = coalesce(?, caller) AND plugin = coalesce(?, plugin) AND tool = coalesce(?, tool)
             AND outcome = coalesce(?, outcome) AND time >= coalesce(?, time) AND time < coalesce(?, time + 1)
             ORDER BY id {order} LIMIT ?"
        ))?
        .query_map(
            params![ids[0], ids[1], call_id, caller, plugin, tool, outcome, since, until, limit],
            read,
        )?
        .collect()
}

fn read(row: &Row<'_>) -> rusqlite::Result<Record> {
    Ok(Record {
        id: row.get("id")?,
        time: row.get("time")?,
        call_id: row.get("call_id")?,
        caller: row.get("caller")?,
        plugin: row.get("plugin")?,
        digest: row.get("digest")?,
        tool: row.get("tool")?,
        outcome: row.get("outcome")?,
        input_digest: row.get("input_digest")?,
        approval: row.get("approval")?,
        receipt: row.get("receipt")?,
        input: row.get("input")?,
    })
}

/// Gives whether it removed any.
fn remove_oldest(connection: &Connection, since: i64, limit: i64) -> rusqlite::Result<bool> {
    let mut used: i64 = connection.query_row("SELECT size FROM audit_usage", [], |row| row.get(0))?;
    let mut oldest = connection.prepare_cached("SELECT id, time, size FROM audit ORDER BY id LIMIT ?")?;
    let mut last = None;
    for row in oldest.query_map([STEP], |row| <(i64, i64, i64)>::try_from(row))? {
        let (id, time, size) = row?;
        if time >= since && used <= limit {
            break;
        }
        (last, used) = (Some(id), used - size);
    }
    if let Some(last) = last {
        connection.execute("DELETE FROM audit WHERE id <= ?", [last])?;
        connection.execute("UPDATE audit_usage SET size = ?", [used])?;
    }
    Ok(last.is_some())
}
