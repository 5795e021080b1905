//! Copies a SQLite database into PostgreSQL.

use std::time::Duration;

use deadpool_postgres::Object;
use rusqlite::types::Value;
use tokio::time::Instant;
use tokio_postgres::Transaction;

use super::statement::{Parameter, typed};
use super::text::escape;
use super::{ANY_STORAGE, Postgres, QueryError, TIME_LIMIT, connection};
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
    /// Conversations that have marks.
    pub conversations: usize,
    /// Records of the audit.
    pub records: usize,
}

/// How to copy a table. `read` gives an id and then the columns that `write` takes, each as an array.
/// Numbers come as text.
struct TableCopy {
    read: &'static str,
    write: &'static str,
    /// Whether its texts may hold NUL.
    is_escaped: bool,
}

const STORAGE: TableCopy = TableCopy {
    read: "SELECT id, plugin, caller, bucket, key, size, value FROM kv WHERE id > ? ORDER BY id",
    write: "INSERT INTO kv (plugin, caller, bucket, key, size, value)
            SELECT * FROM unnest($1, $2, $3, $4, $5::bigint[], $6)",
    is_escaped: false,
};

const JOURNAL: TableCopy = TableCopy {
    read: "SELECT id, journal.caller, key, used_at, size, value FROM journal JOIN journal_use USING (id)
           WHERE id > ? ORDER BY id",
    write: "INSERT INTO journal (caller, key, used_at, size, value)
            SELECT * FROM unnest($1, $2, $3::bigint[], $4::bigint[], $5) ON CONFLICT DO NOTHING",
    is_escaped: true,
};

/// A conversation that is in both databases gets the marks of both.
const MARKS: TableCopy = TableCopy {
    read: "SELECT rowid, conversation, caller, untrusted, untrusted_by, private, private_by, is_lasting, written_at
           FROM marks WHERE rowid > ? ORDER BY rowid",
    write: "INSERT INTO marks SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7::boolean[], $8::bigint[])
            ON CONFLICT (conversation) DO UPDATE SET
                untrusted = coalesce(marks.untrusted, excluded.untrusted),
                untrusted_by = CASE WHEN marks.untrusted IS NULL THEN excluded.untrusted_by ELSE marks.untrusted_by END,
                private = coalesce(marks.private, excluded.private),
                private_by = CASE WHEN marks.private IS NULL THEN excluded.private_by ELSE marks.private_by END,
                is_lasting = marks.is_lasting OR excluded.is_lasting,
                written_at = greatest(marks.written_at, excluded.written_at)",
    is_escaped: true,
};

const KNOWN: TableCopy = TableCopy {
    read: "SELECT rowid, user_hash, conversation, caller, written_at, digests FROM known WHERE rowid > ? ORDER BY rowid",
    write: "INSERT INTO known SELECT * FROM unnest($1, $2, $3, $4::bigint[], $5) ON CONFLICT DO NOTHING",
    is_escaped: true,
};

const CURRENT_CONVERSATIONS: TableCopy = TableCopy {
    read: "SELECT rowid, user_hash, caller, id, conversation, used_at FROM current_conversations
           WHERE rowid > ? ORDER BY rowid",
    write: "INSERT INTO current_conversations SELECT * FROM unnest($1, $2, $3, $4, $5::bigint[]) ON CONFLICT DO NOTHING",
    is_escaped: true,
};

/// An hour that is in both databases keeps the larger count, so that a second import adds nothing.
const SPENDING: TableCopy = TableCopy {
    read: "SELECT rowid, caller, hour, input, output FROM spending WHERE rowid > ? ORDER BY rowid",
    write: "INSERT INTO spending AS old SELECT * FROM unnest($1, $2::bigint[], $3::bigint[], $4::bigint[])
            ON CONFLICT (caller, hour) DO UPDATE
            SET input = greatest(old.input, excluded.input), output = greatest(old.output, excluded.output)",
    is_escaped: true,
};

const USER_SPENDING: TableCopy = TableCopy {
    read: "SELECT rowid, user_name, caller, hour, input, output FROM user_spending WHERE rowid > ? ORDER BY rowid",
    write: "INSERT INTO user_spending AS old SELECT * FROM unnest($1, $2, $3::bigint[], $4::bigint[], $5::bigint[])
            ON CONFLICT (user_name, caller, hour) DO UPDATE
            SET input = greatest(old.input, excluded.input), output = greatest(old.output, excluded.output)",
    is_escaped: true,
};

const OAUTH_TOKENS: TableCopy = TableCopy {
    read: "SELECT rowid, id, sealed FROM oauth_tokens WHERE rowid > ? ORDER BY rowid",
    write: "INSERT INTO oauth_tokens AS old SELECT *, 0 FROM unnest($1, $2)
            ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed WHERE old.sealed = ''",
    is_escaped: false,
};

const LOCK: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
                    LOCK kv_usage, journal_usage, conversation_usage IN EXCLUSIVE MODE";

const COUNT_USAGE: &str = "
    INSERT INTO kv_usage (plugin, caller, size) SELECT plugin, caller, sum(size) FROM kv GROUP BY plugin, caller;
    INSERT INTO kv_users (plugin, caller, users)
    SELECT plugin, split_part(caller, '/', 1), count(*) FROM kv_usage WHERE strpos(caller, '/') > 0 GROUP BY 1, 2;
    INSERT INTO journal_usage (caller, size) SELECT caller, sum(size) FROM journal GROUP BY caller
    ON CONFLICT (caller) DO UPDATE SET size = excluded.size;
    INSERT INTO conversation_usage SELECT caller, count(*), 0 FROM marks GROUP BY caller
    ON CONFLICT (caller) DO UPDATE SET marked = excluded.marked;
    INSERT INTO conversation_usage SELECT caller, 0, sum(size) FROM known GROUP BY caller
    ON CONFLICT (caller) DO UPDATE SET known_size = excluded.known_size";

/// Rows of one table, by column.
#[derive(Default)]
struct RowPage {
    last_id: i64,
    rows: usize,
    columns: Vec<Column>,
}

/// One column's values. A column holds either bytes in every row, or in none.
#[derive(Clone, Default)]
struct Column {
    texts: Vec<Option<String>>,
    blobs: Vec<Vec<u8>>,
}

impl Column {
    /// Adds a value, and gives its size.
    fn push(&mut self, value: Value, is_escaped: bool) -> usize {
        let text = match value {
            Value::Blob(bytes) => {
                let size = bytes.len();
                self.blobs.push(bytes);
                return size;
            }
            Value::Null => None,
            Value::Integer(number) => Some(number.to_string()),
            Value::Real(number) => Some(number.to_string()),
            Value::Text(text) => Some(if is_escaped { escape(&text).into_owned() } else { text }),
        };
        let size = text.as_ref().map_or(0, String::len);
        self.texts.push(text);
        size
    }

    fn as_parameter(&self) -> &dyn Parameter {
        if self.blobs.is_empty() { &self.texts } else { &self.blobs }
    }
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
        if !in_time(transaction.query_typed(ANY_STORAGE, &[])).await?.is_empty() {
            return Err(StoreError::Import(IN_USE));
        }
        let keys = copy(&STORAGE, from, &transaction).await?;
        let journal_entries = copy(&JOURNAL, from, &transaction).await?;
        let conversations = copy(&MARKS, from, &transaction).await?;
        for table in [&KNOWN, &CURRENT_CONVERSATIONS, &SPENDING, &USER_SPENDING, &OAUTH_TOKENS] {
            copy(table, from, &transaction).await?;
        }
        in_time(transaction.batch_execute(COUNT_USAGE)).await?;
        in_time(transaction.commit()).await?;
        Ok(Imported { keys, journal_entries, conversations, records })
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
        if page.rows == 0 {
            return Ok(count);
        }
        let columns: Vec<_> = page.columns.iter().map(Column::as_parameter).collect();
        in_time(to.query_typed(table.write, &typed(&columns))).await?;
        (after, count) = (page.last_id, count + page.rows);
    }
}

fn read_page(table: &TableCopy, connection: &rusqlite::Connection, after: i64) -> Result<RowPage> {
    let mut statement = connection.prepare(table.read)?;
    let mut page =
        RowPage { columns: vec![Column::default(); statement.column_count() - 1], ..RowPage::default() };
    let (mut rows, mut bytes) = (statement.query([after])?, 0);
    while let Some(row) = rows.next()?.filter(|_| page.rows < PAGE_ROWS && bytes < PAGE_BYTES) {
        (page.last_id, page.rows) = (row.get(0)?, page.rows + 1);
        for (at, column) in page.columns.iter_mut().enumerate() {
            bytes += column.push(row.get(at + 1)?, table.is_escaped);
        }
    }
    Ok(page)
}

async fn in_time<T>(request: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
    let answer = tokio::time::timeout(PAGE_TIME_LIMIT, request).await;
    Ok(answer.map_err(|_| StoreError::Query("it stopped answering".into()))?.map_err(QueryError::Failed)?)
}
