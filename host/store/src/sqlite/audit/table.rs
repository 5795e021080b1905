//! The queries behind a search of the audit.

use async_trait::async_trait;
use rusqlite::{Connection, Row, ToSql, params, params_from_iter};

use super::receipt;
use crate::audit::index::{BLOCK, Block, STORE_BLOCK, TEXTS};
use crate::audit::search::Table;
use crate::sqlite::{Sqlite, transact};
use crate::{Record, Result};

#[async_trait]
impl Table for Sqlite {
    const STEP: i64 = super::STEP;
    const FIND_TEXT: &str = "instr";

    async fn numbers(&self, sql: String) -> Result<Vec<Option<i64>>> {
        let read = |row: &Row<'_>| (0..row.as_ref().column_count()).map(|at| row.get(at)).collect();
        self.run(move |connection| Ok(connection.query_one(&sql, [], read)?)).await
    }

    async fn select(&self, sql: String, texts: Vec<String>) -> Result<Vec<Record>> {
        self.run(move |connection| {
            connection
                .prepare(&sql)?
                .query_and_then(params_from_iter(texts), |row| Ok(record(row)?))?
                .collect()
        })
        .await
    }

    async fn blocks(&self, sql: String) -> Result<Vec<Block>> {
        self.run(move |connection| {
            connection.prepare(&sql)?.query_and_then([], |row| Ok(block(row)?))?.collect()
        })
        .await
    }

    async fn index(&self, sql: String, mut block: Block) -> Result<()> {
        let index = move |connection: &Connection| {
            let mut select = connection.prepare(&sql)?;
            let mut rows = select.query([])?;
            while let Some(row) = rows.next()? {
                let mut texts = [None; TEXTS.len()];
                for (at, text) in texts.iter_mut().enumerate() {
                    *text = row.get_ref(3 + at)?.as_str_or_null()?;
                }
                block.add([row.get(0)?, row.get(1)?, row.get(2)?], texts);
            }
            let Block { number, times: [first, last], places, hashes } = &block;
            let (head, hashes) =
                (params![number, first, last, places], hashes.iter().map(|it| it as &dyn ToSql));
            connection.execute(STORE_BLOCK, params_from_iter(head.iter().copied().chain(hashes))).map(drop)
        };
        self.run(move |connection| transact(connection, false, index)).await
    }
}

/// Removes the index of the blocks in which records have been removed. It is built again from those that are left.
pub(in crate::sqlite) fn unindex(connection: &Connection, ids: [i64; 2]) -> rusqlite::Result<()> {
    let mut remove = connection.prepare_cached("DELETE FROM audit_index WHERE block BETWEEN ? AND ?")?;
    remove.execute(ids.map(|id| id / BLOCK)).map(drop)
}

fn block(row: &Row<'_>) -> rusqlite::Result<Block> {
    let (number, times, places) = (row.get(0)?, [row.get(1)?, row.get(2)?], row.get(3)?);
    let mut block = Block { number, times, places, ..Block::default() };
    for (at, hashes) in block.hashes.iter_mut().enumerate() {
        *hashes = row.get::<_, Option<_>>(4 + at)?.unwrap_or_default();
    }
    Ok(block)
}

fn record(row: &Row<'_>) -> rusqlite::Result<Record> {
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
