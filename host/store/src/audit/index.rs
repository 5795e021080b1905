//! An index of the audit that costs a call nothing, since it is built later, a block of ids at a time.
//!
//! A block has 16 bits of a hash for each text of each record. So a search reads two bytes for each record and filter,
//! and looks only at the rows that may match. A B-tree for each filter would be written with every call.

use std::hash::Hasher;

use super::Filter;
use super::search::{self, Table, has_refusals};
use crate::Result;

/// The ids in one block. A record's place in it takes 12 bits, which leaves four for flags.
pub(crate) const BLOCK: i64 = 4096;
/// The columns that are hashed. The index has a column of the same name for each.
pub(crate) const TEXTS: [&str; 7] =
    ["call_id", "caller", "user_name", "conversation", "plugin", "tool", "outcome"];
const OUTCOME: usize = 6;

const IS_ERROR: u16 = 1 << 12;
const HAS_REFUSALS: u16 = 1 << 13;
/// The call had not ended, so it may have any outcome by now.
const IS_OPEN: u16 = 1 << 14;

/// The index of one block. Each list has two bytes for each record, in the order of ids.
#[derive(Default)]
pub(crate) struct Block {
    pub(crate) number: i64,
    /// Each record's place in the block, with its flags.
    pub(crate) places: Vec<u8>,
    /// One list for each of [`TEXTS`]. A search reads only those that it filters by.
    pub(crate) hashes: [Vec<u8>; TEXTS.len()],
    /// When its earliest and its latest call began.
    pub(crate) times: [i64; 2],
}

impl Block {
    /// Adds a row of the query that [`extend`] makes.
    pub(crate) fn add(&mut self, [id, time, flags]: [i64; 3], texts: [Option<&str>; TEXTS.len()]) {
        self.places.extend((((id % BLOCK) | flags) as u16).to_le_bytes());
        for (hashes, text) in self.hashes.iter_mut().zip(texts) {
            hashes.extend(hash(self.number, text.unwrap_or_default()));
        }
        self.times = [self.times[0].min(time), self.times[1].max(time)];
    }

    /// The ids of the records that may match, lowest first.
    pub(super) fn candidates(&self, filter: &Filter) -> Vec<i64> {
        let [first, last] = self.times;
        if filter.since.is_some_and(|since| last < since) || filter.until.is_some_and(|until| first >= until)
        {
            return Vec::new();
        }
        let places = self.places.as_chunks().0;
        let has = |at: usize, flag: u16| u16::from_le_bytes(places[at]) & flag != 0;
        let flags = [(filter.is_error, IS_ERROR), (filter.has_refusals, HAS_REFUSALS)];
        let mut left = Vec::from_iter(0..places.len());
        for (column, text) in filter.texts().into_iter().enumerate() {
            let Some(wanted) = text.map(|text| hash(self.number, text)) else { continue };
            let hashes = self.hashes[column].as_chunks().0;
            left.retain(|&at| hashes.get(at) == Some(&wanted) || (column == OUTCOME && has(at, IS_OPEN)));
        }
        for (_, flag) in flags.into_iter().filter(|(is_wanted, _)| *is_wanted) {
            left.retain(|&at| has(at, flag | IS_OPEN));
        }
        left.into_iter()
            .map(|at| self.number * BLOCK + i64::from(u16::from_le_bytes(places[at])) % BLOCK)
            .collect()
    }
}

/// Each block hashes differently, so a rare text that collides with a common one does so in few blocks.
fn hash(block: i64, text: &str) -> [u8; 2] {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(&block.to_le_bytes());
    hasher.write(text.as_bytes());
    // The last byte reaches FNV's high bits only after more rounds.
    hasher.write(&[0; 3]);
    ((hasher.finish() >> 48) as u16).to_le_bytes()
}

/// The query for the blocks that cover `ids`, with the lists that `filter` needs.
pub(super) fn blocks_query(filter: &Filter, ids: [i64; 2]) -> String {
    let columns = TEXTS.iter().zip(filter.texts());
    let columns = columns.map(|(name, text)| text.map_or("CAST(NULL AS bytea)", |_| *name));
    let [first, last] = ids.map(|id| id / BLOCK);
    format!(
        "SELECT block, first_time, last_time, places, {} FROM audit_index
         WHERE block BETWEEN {first} AND {last} ORDER BY block",
        Vec::from_iter(columns).join(", ")
    )
}

/// Indexes every block that is full and has no index. Removing a record removes the index of its block.
pub(crate) async fn extend(table: &impl Table) -> Result<()> {
    let mut from = 0;
    while let Some(number) = table.numbers(first_unindexed(from)).await?[0] {
        let rows = format!(
            "SELECT id, time, CAST(CASE WHEN {} THEN {IS_ERROR} ELSE 0 END
                 + CASE WHEN {} THEN {HAS_REFUSALS} ELSE 0 END
                 + CASE WHEN receipt IS NULL THEN {IS_OPEN} ELSE 0 END AS bigint), {}
             FROM audit WHERE id BETWEEN {} AND {} ORDER BY id",
            search::IS_ERROR,
            has_refusals(table),
            TEXTS.join(", "),
            number * BLOCK,
            (number + 1) * BLOCK - 1,
        );
        table.index(rows, Block { number, times: [i64::MAX, i64::MIN], ..Block::default() }).await?;
        from = number + 1;
    }
    Ok(())
}

/// Such a block holds the first record, or the first after an indexed block. The newest block may still grow.
fn first_unindexed(from: i64) -> String {
    format!(
        "SELECT min(next) FROM (
             SELECT (SELECT min(id) FROM audit WHERE id >= {from} * CAST({BLOCK} AS bigint)) / {BLOCK} AS next
             UNION ALL
             SELECT (SELECT min(id) FROM audit WHERE id >= (known.block + 1) * {BLOCK}) / {BLOCK} FROM audit_index known
             WHERE block >= {from} AND NOT EXISTS (SELECT 1 FROM audit_index WHERE block = known.block + 1)
         ) starts
         WHERE next < (SELECT max(id) FROM audit) / {BLOCK} AND NOT EXISTS (SELECT 1 FROM audit_index WHERE block = next)"
    )
}

/// Takes the number, the two times, the places and then the hashes. A block whose records have just gone gets no row.
pub(crate) const STORE_BLOCK: &str = "
    INSERT INTO audit_index SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11
    WHERE EXISTS (SELECT 1 FROM audit WHERE id BETWEEN $1 * 4096 AND $1 * 4096 + 4095) ON CONFLICT DO NOTHING";
