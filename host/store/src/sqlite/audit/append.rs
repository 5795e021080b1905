//! Writes a batch of records.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rusqlite::{Connection, Result, Statement, params};

use super::{add_usage, receipt};
use crate::audit::ids_in_order;
use crate::{Record, bigint};

const COLUMNS: [&str; 18] = [
    "time",
    "size",
    "call_id",
    "parent_id",
    "caller",
    "plugin",
    "digest",
    "tool",
    "outcome",
    "input_digest",
    "approval",
    "receipt",
    "input",
    "error",
    "user_name",
    "conversation",
    "is_untrusted",
    "is_private",
];

/// Statements that insert several rows, longest first. SQLite reads and writes the table's sequence once for each statement.
///
/// `OR FAIL` saves the journal that would undo one statement, since any failure undoes the whole transaction.
static INSERTS: LazyLock<[(usize, String); 3]> = LazyLock::new(|| {
    let (names, row) = (COLUMNS.join(", "), format!("({})", ["?"; COLUMNS.len()].join(", ")));
    let values = |rows| vec![row.as_str(); rows].join(", ");
    [16, 4, 1].map(|rows| (rows, format!("INSERT OR FAIL INTO audit ({names}) VALUES {}", values(rows))))
});

const FINISH: &str = "
    UPDATE audit SET outcome = ?, receipt = ?, error = ?, approval = ?, is_untrusted = ?, is_private = ?, size = size + ?
    WHERE id = ? AND call_id = ? AND receipt IS NULL";

/// Gives the id of each record. `connection` must be in a write transaction.
pub(super) fn append(connection: &Connection, records: &[Record]) -> Result<Vec<i64>> {
    let (ended, new): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.id.is_some());
    let mut growths = BTreeMap::<_, i64>::new();
    if !ended.is_empty() {
        let mut statement = connection.prepare_cached(FINISH)?;
        for record in ended {
            *growths.entry(&record.caller).or_default() += finish(&mut statement, record)?;
        }
    }
    let added = insert(connection, &new)?;
    for record in new {
        *growths.entry(&record.caller).or_default() += bigint(record.size());
    }
    growths.into_iter().try_for_each(|(caller, growth)| add_usage(connection, caller, growth))?;
    Ok(ids_in_order(records, added))
}

/// Gives the bytes by which the stored record has grown.
fn finish(statement: &mut Statement<'_>, record: &Record) -> Result<i64> {
    let Record { id, call_id, outcome, error, approval, is_untrusted, is_private, .. } = record;
    let size = bigint([&record.receipt, error].into_iter().flatten().map(String::len).sum::<usize>());
    let receipt = receipt::shorten(record);
    let end = params![outcome, receipt, error, approval, is_untrusted, is_private, size, id, call_id];
    Ok(size * bigint(statement.execute(end)?))
}

fn insert(connection: &Connection, mut records: &[&Record]) -> Result<Vec<i64>> {
    let mut ids = Vec::with_capacity(records.len());
    for (rows, sql) in &*INSERTS {
        if records.len() < *rows {
            continue;
        }
        let (mut statement, chunks) = (connection.prepare_cached(sql)?, records.chunks_exact(*rows));
        records = chunks.remainder();
        for chunk in chunks {
            for (row, record) in chunk.iter().enumerate() {
                bind(&mut statement, row, record)?;
            }
            statement.raw_execute()?;
            // The rows of one statement get consecutive ids.
            let last = connection.last_insert_rowid();
            ids.extend(last - bigint(*rows) + 1..=last);
        }
    }
    Ok(ids)
}

fn bind(statement: &mut Statement<'_>, row: usize, record: &Record) -> Result<()> {
    let Record { time, call_id, parent_id, caller, plugin, digest, tool, outcome, input_digest, .. } = record;
    let Record { approval, input, error, user, conversation, is_untrusted, is_private, .. } = record;
    let (size, receipt) = (bigint(record.size()), receipt::shorten(record));
    let call = params![time, size, call_id, parent_id, caller, plugin, digest, tool, outcome, input_digest];
    let rest = params![approval, receipt, input, error, user, conversation, is_untrusted, is_private];
    let mut values = (row * COLUMNS.len() + 1..).zip(call.iter().chain(rest));
    values.try_for_each(|(place, value)| statement.raw_bind_parameter(place, value))
}
