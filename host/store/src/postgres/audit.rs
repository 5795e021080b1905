//! The audit on PostgreSQL.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_postgres::Row;

use super::Postgres;
use super::statement::{Parameter, each};
use super::text::{escape, escape_optional, optional_text, text, unescape};
use crate::audit::index::{self, Block, STORE_BLOCK, TEXTS};
use crate::audit::search::{Search, Table};
use crate::audit::{CALLERS, DistinctConversations, ids_in_order};
use crate::{Audit, Cursor, Filter, Record, Result, StoredMarks, ago, bigint};

/// `$19` is the conversations whose marks to read. `audit_add` takes them before the parents, which are `$18`.
const START: &str = "
    SELECT * FROM audit_add($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $19, $18)";

/// `audit_finish` runs first, since `audit_add` takes the lock that every other writer waits for.
const APPEND: &str = "
    SELECT (audit_add($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, '{}', $18)).ids
    FROM audit_finish($19, $20, $21, $22, $23, $24, $25, $26)";

#[async_trait]
impl Audit for Postgres {
    /// This always waits for the disk: the host outlives a crash of the database, and would not know what to send again.
    async fn append(&self, records: Arc<[Record]>, _: bool) -> Result<Vec<i64>> {
        let (ended, new): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.id.is_some());
        let ends: [&dyn Parameter; _] = [
            &column(&ended, |record| record.id),
            &column(&ended, |record| escape(&record.call_id)),
            &column(&ended, |record| escape(&record.outcome)),
            &column(&ended, |record| escape_optional(&record.approval)),
            &column(&ended, |record| escape_optional(&record.receipt)),
            &column(&ended, |record| escape_optional(&record.error)),
            &column(&ended, |record| record.is_untrusted),
            &column(&ended, |record| record.is_private),
        ];
        let added = self.add_records(APPEND, &new, &ends).await?;
        Ok(ids_in_order(&records, added.get("ids")))
    }

    async fn start(&self, records: Arc<[Record]>) -> Result<Vec<(i64, StoredMarks)>> {
        let conversations = DistinctConversations::of(&records);
        let added = self.add_records(START, &Vec::from_iter(&*records), &[&conversations.keys]).await?;
        let [untrusted, private] = ["untrusted_marks", "private_marks"]
            .map(|name| added.get::<_, Vec<Option<&str>>>(name).into_iter().map(|cause| cause.map(unescape)));
        let marks: Vec<_> =
            untrusted.zip(private).map(|(untrusted, private)| StoredMarks { untrusted, private }).collect();
        Ok(conversations.with_marks(added.get("ids"), &marks))
    }

    async fn records(&self, filter: &Filter, from: Cursor, limit: usize) -> Result<Vec<Record>> {
        Search::run(self, filter, from, limit).await
    }

    async fn index_records(&self) -> Result<()> {
        index::extend(self).await
    }

    async fn recorded_callers(&self) -> Result<Vec<String>> {
        Ok(self.query(CALLERS, &[]).await?.iter().map(|row| text(row, "caller")).collect())
    }

    async fn prune(&self, keep: Duration, size: u64) -> Result<()> {
        let (since, size) = (ago(keep), bigint(size));
        let prune = "SELECT audit_prune($1, $2) FROM audit_exclude_writers()";
        while self.query_one(prune, &[&since, &size]).await?.get::<_, bool>(0) {}
        Ok(())
    }
}

#[async_trait]
impl Table for Postgres {
    /// This keeps a filter that matches little within the time limit.
    const STEP: i64 = 50_000;
    const FIND_TEXT: &str = "strpos";

    async fn numbers(&self, sql: String) -> Result<Vec<Option<i64>>> {
        let row = self.query_one(&sql, &[]).await?;
        Ok((0..row.len()).map(|at| row.get(at)).collect())
    }

    async fn select(&self, sql: String, texts: Vec<String>) -> Result<Vec<Record>> {
        let texts = Vec::from_iter(texts.iter().map(|text| escape(text)));
        Ok(self.query(&sql, &Vec::from_iter(each(&texts))).await?.iter().map(read).collect())
    }

    async fn blocks(&self, sql: String) -> Result<Vec<Block>> {
        let block = |row: &Row| Block {
            number: row.get(0),
            times: [row.get(1), row.get(2)],
            places: row.get(3),
            hashes: std::array::from_fn(|at| row.get::<_, Option<_>>(4 + at).unwrap_or_default()),
        };
        Ok(self.query(&sql, &[]).await?.iter().map(block).collect())
    }

    async fn index(&self, sql: String, mut block: Block) -> Result<()> {
        for row in self.query(&sql, &[]).await? {
            let texts = TEXTS.map(|column| optional_text(&row, column));
            block.add([0, 1, 2].map(|at| row.get(at)), texts.each_ref().map(Option::as_deref));
        }
        let Block { number, times, places, hashes } = &block;
        let values = [number as _].into_iter().chain(each(times)).chain([places as _]).chain(each(hashes));
        self.query(STORE_BLOCK, &Vec::from_iter(values)).await.map(drop)
    }
}

impl Postgres {
    /// Runs a statement that takes the columns of new records as `audit_add` does, and then `more`.
    async fn add_records(&self, sql: &str, records: &[&Record], more: &[&dyn Parameter]) -> Result<Row> {
        let columns: [&dyn Parameter; _] = [
            &column(records, |record| record.time),
            &column(records, |record| bigint(record.size())),
            &column(records, |record| escape(&record.call_id)),
            &column(records, |record| escape(&record.caller)),
            &column(records, |record| escape(&record.plugin)),
            &column(records, |record| escape(&record.digest)),
            &column(records, |record| escape(&record.tool)),
            &column(records, |record| escape(&record.outcome)),
            &column(records, |record| escape(&record.input_digest)),
            &column(records, |record| escape_optional(&record.approval)),
            &column(records, |record| escape_optional(&record.receipt)),
            &column(records, |record| escape_optional(&record.input)),
            &column(records, |record| escape_optional(&record.error)),
            &column(records, |record| escape_optional(&record.user)),
            &column(records, |record| escape_optional(&record.conversation)),
            &column(records, |record| record.is_untrusted),
            &column(records, |record| record.is_private),
            &column(records, |record| escape_optional(&record.parent_id)),
        ];
        self.query_one(sql, &[&columns, more].concat()).await
    }
}

fn column<'a, T>(records: &[&'a Record], field: impl Fn(&'a Record) -> T) -> Vec<T> {
    records.iter().copied().map(field).collect()
}

fn read(row: &Row) -> Record {
    Record {
        id: row.get("id"),
        time: row.get("time"),
        call_id: text(row, "call_id"),
        parent_id: optional_text(row, "parent_id"),
        caller: text(row, "caller"),
        user: optional_text(row, "user_name"),
        conversation: optional_text(row, "conversation"),
        is_untrusted: row.get("is_untrusted"),
        is_private: row.get("is_private"),
        plugin: text(row, "plugin"),
        digest: text(row, "digest"),
        tool: text(row, "tool"),
        outcome: text(row, "outcome"),
        input_digest: text(row, "input_digest"),
        approval: optional_text(row, "approval"),
        receipt: optional_text(row, "receipt"),
        input: optional_text(row, "input"),
        error: optional_text(row, "error"),
    }
}
