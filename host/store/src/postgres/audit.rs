//! The audit on PostgreSQL.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_postgres::Row;

use super::Postgres;
use super::conversations::read_marks;
use super::statement::Parameter;
use super::text::{escape, escape_optional, optional_text, text};
use crate::{Audit, Cursor, Filter, Record, Result, StoredMarks, ago, bigint};

/// How many ids one statement looks at, so that a filter that matches little stays within the time limit.
const STEP: i64 = 50_000;

const FIND: &str = "SELECT * FROM audit WHERE id BETWEEN $1 AND $2 AND call_id = coalesce($3, call_id)
    AND caller = coalesce($4, caller) AND plugin = coalesce($5, plugin) AND tool = coalesce($6, tool)
    AND outcome = coalesce($7, outcome) AND time >= coalesce($8, time) AND time < coalesce($9, time + 1)
    AND ($10 IS NULL OR user_name = $10) AND ($11 IS NULL OR conversation = $11)";

const APPEND: &str = "SELECT * FROM audit_append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)";

/// The last parameter has the key of each record's conversation.
const START: &str = "
    SELECT id, untrusted, private FROM ROWS FROM (
        audit_append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18), unnest($19)
    ) WITH ORDINALITY started (id, key, place)
    LEFT JOIN LATERAL (SELECT untrusted, private FROM marks WHERE conversation = started.key LIMIT 1) found ON true
    ORDER BY place";

#[async_trait]
impl Audit for Postgres {
    /// This always waits for the disk: the host outlives a crash of the database, and would not know what to send again.
    async fn append(&self, records: Arc<[Record]>, _: bool) -> Result<Vec<i64>> {
        let rows = self.write_records(APPEND, &records, &[]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    async fn start(&self, records: Arc<[Record]>) -> Result<Vec<(i64, StoredMarks)>> {
        let rows =
            self.write_records(START, &records, &[&column(&records, Record::conversation_key)]).await?;
        Ok(rows.iter().map(|row| (row.get("id"), read_marks(row))).collect())
    }

    async fn records(&self, filter: &Filter, from: Cursor, limit: usize) -> Result<Vec<Record>> {
        let Filter { call_id, caller, user, conversation, plugin, tool, outcome, since, until } = filter;
        let [call_id, caller, user, conversation, plugin, tool, outcome] =
            [call_id, caller, user, conversation, plugin, tool, outcome].map(escape_optional);
        let ([mut first, mut last], mut found) = (from.range(), Vec::new());
        while first <= last && found.len() < limit {
            // The ends are looked up in each step, since pruning leaves gaps of any length.
            let ends = "SELECT min(id), max(id) FROM audit WHERE id BETWEEN $1 AND $2";
            let ends = self.query_one(ends, &[&first, &last]).await?;
            let (Some(lowest), Some(highest)) = (ends.get(0), ends.get(1)) else { break };
            let (order, [low, high], rest) = from.split([lowest, highest], STEP);
            let (find, left) = (format!("{FIND} ORDER BY id {order} LIMIT $12"), bigint(limit - found.len()));
            let values: [&dyn Parameter; _] = [
                &low,
                &high,
                &call_id,
                &caller,
                &plugin,
                &tool,
                &outcome,
                since,
                until,
                &user,
                &conversation,
                &left,
            ];
            found.extend(self.query(&find, &values).await?.iter().map(read));
            [first, last] = rest;
        }
        Ok(found)
    }

    async fn prune(&self, keep: Duration, size: u64) -> Result<()> {
        let (since, size) = (ago(keep), bigint(size));
        while self.query_one("SELECT audit_prune($1, $2)", &[&since, &size]).await?.get::<_, bool>(0) {}
        Ok(())
    }
}

impl Postgres {
    /// Runs a statement that takes the arguments of `audit_append`, and then `more`.
    async fn write_records(
        &self,
        sql: &str,
        records: &[Record],
        more: &[&dyn Parameter],
    ) -> Result<Vec<Row>> {
        let columns: [&dyn Parameter; _] = [
            &column(records, |record| record.id),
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
        ];
        self.query(sql, &[&columns, more].concat()).await
    }
}

fn column<'a, T>(records: &'a [Record], field: impl Fn(&'a Record) -> T) -> Vec<T> {
    records.iter().map(field).collect()
}

fn read(row: &Row) -> Record {
    Record {
        id: row.get("id"),
        time: row.get("time"),
        call_id: text(row, "call_id"),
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
