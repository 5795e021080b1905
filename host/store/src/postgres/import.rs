//! Copies a SQLite database into PostgreSQL.

use std::time::Duration;

use deadpool_postgres::Object;
use tokio::time::Instant;
use tokio_postgres::Transaction;

use super::statement::typed;
use super::text::escape;
use super::{Postgres, QueryError, TIME_LIMIT, connection};
use crate::{Audit, Cursor, Filter, Record, Result, Sqlite, StoreError};

const IN_USE: &str = "plugins have already stored data in the PostgreSQL `database`; name an empty one";

const PAGE_ROWS: usize = 500;
const PAGE_BYTES: usize = 8 << 20;
/// The time allowed for one page, which takes well under a second unless the server hangs.
const PAGE_TIME_LIMIT: Duration = Duration::from_secs(60);

/// How much was copied.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Imported {
    /// Keys in plugins' storage.
    pub keys: usize,
    /// Entries of the journal: hidden rounds, and replies kept for an `Idempotency-Key`.
    pub journal_entries: usize,
    /// Records of the audit.
    pub records: usize,
}

/// How to copy a table. `read` gives an id and the columns of a [`RowPage`], and `write` takes those columns.
struct TableCopy {
    read: &'static str,
    write: &'static str,
    /// Whether its texts may hold NUL.
    is_escaped: bool,
}

const STORAGE: TableCopy = TableCopy {
    read: "SELECT id, plugin, caller, bucket, key, 0, size, value FROM kv WHERE id > ? ORDER BY id",
    write:
        "INSERT INTO kv (plugin, caller, bucket, key, size, value)
            SELECT plugin, caller, bucket, key, size, value
            FROM unnest($1, $2, $3, $4, $5, $6, $7) given (plugin, caller, bucket, key, used_at, size, value)",
    is_escaped: false,
};

const JOURNAL: TableCopy = TableCopy {
    read:
        "SELECT id, '', journal.caller, '', key, used_at, size, value FROM journal JOIN journal_use USING (id)
           WHERE id > ? ORDER BY id",
    write: "INSERT INTO journal (caller, key, used_at, size, value)
            SELECT caller, key, used_at, size, value
            FROM unnest($1, $2, $3, $4, $5, $6, $7) given (plugin, caller, bucket, key, used_at, size, value)
            ON CONFLICT DO NOTHING",
    is_escaped: true,
};

const LOCK: &str =
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; LOCK kv_usage, journal_usage IN EXCLUSIVE MODE";

const COUNT_USAGE: &str = "
    INSERT INTO kv_usage (plugin, caller, size) SELECT plugin, caller, sum(size) FROM kv GROUP BY plugin, caller;
    INSERT INTO journal_usage (caller, size) SELECT caller, sum(size) FROM journal GROUP BY caller
    ON CONFLICT (caller) DO UPDATE SET size = excluded.size";

/// Rows of either table, by column.
#[derive(Default)]
struct RowPage {
    last_id: i64,
    names: [Vec<String>; 4],
    used_at: Vec<i64>,
    sizes: Vec<i64>,
    values: Vec<Vec<u8>>,
}

impl Postgres {
    /// An import can be run again after a failure: no record is added twice, and the rest is one transaction.
    pub(crate) async fn import(&self, from: &Sqlite) -> Result<Imported> {
        if self.has_held_storage().await? {
            return Err(StoreError::Import(IN_USE));
        }
        let records = self.import_audit(from).await?;
        let mut client = Object::take(connection(&self.pool, Instant::now() + TIME_LIMIT).await?);
        let transaction = in_time(client.transaction()).await?;
        in_time(transaction.batch_execute(LOCK)).await?;
        // The check is repeated, now that no replica can write.
        if !in_time(transaction.query_typed("SELECT FROM kv_usage LIMIT 1", &[])).await?.is_empty() {
            return Err(StoreError::Import(IN_USE));
        }
        let keys = copy(&STORAGE, from, &transaction).await?;
        let journal_entries = copy(&JOURNAL, from, &transaction).await?;
        in_time(transaction.batch_execute(COUNT_USAGE)).await?;
        in_time(transaction.commit()).await?;
        Ok(Imported { keys, journal_entries, records })
    }

    async fn import_audit(&self, from: &Sqlite) -> Result<usize> {
        let (mut after, mut count) = (0, 0);
        loop {
            let page = from.records(&Filter::default(), Cursor::After(after), PAGE_ROWS / 5).await?;
            let Some(last) = page.last().and_then(|record| record.id) else { return Ok(count) };
            (after, count) = (last, count + page.len());
            self.append(page.into_iter().map(|record| Record { id: None, ..record }).collect(), true).await?;
        }
    }
}

async fn copy(table: &'static TableCopy, from: &Sqlite, to: &Transaction<'_>) -> Result<usize> {
    let (mut after, mut count) = (0, 0);
    loop {
        let page = from.run(move |connection| read_page(table, connection, after)).await?;
        let RowPage { last_id, names: [plugins, callers, buckets, keys], used_at, sizes, values } = &page;
        if values.is_empty() {
            return Ok(count);
        }
        in_time(
            to.query_typed(table.write, &typed(&[plugins, callers, buckets, keys, used_at, sizes, values])),
        )
        .await?;
        (after, count) = (*last_id, count + values.len());
    }
}

fn read_page(table: &TableCopy, connection: &rusqlite::Connection, after: i64) -> Result<RowPage> {
    let mut statement = connection.prepare(table.read)?;
    let (mut rows, mut page, mut bytes) = (statement.query([after])?, RowPage::default(), 0);
    while let Some(row) = rows.next()?.filter(|_| page.values.len() < PAGE_ROWS && bytes < PAGE_BYTES) {
        page.last_id = row.get(0)?;
        for (column, names) in page.names.iter_mut().enumerate() {
            let name: String = row.get(column + 1)?;
            names.push(if table.is_escaped { escape(&name).into_owned() } else { name });
        }
        let value: Vec<u8> = row.get(7)?;
        bytes += value.len();
        page.used_at.push(row.get(5)?);
        page.sizes.push(row.get(6)?);
        page.values.push(value);
    }
    Ok(page)
}

async fn in_time<T>(request: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
    let answer = tokio::time::timeout(PAGE_TIME_LIMIT, request).await;
    Ok(answer.map_err(|_| StoreError::Query("it stopped answering".into()))?.map_err(QueryError::Failed)?)
}
