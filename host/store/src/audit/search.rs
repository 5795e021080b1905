//! Finds records in either database: through the index where there is one, and else by reading each row.

use async_trait::async_trait;

use super::index::{BLOCK, Block, TEXTS, blocks_query};
use super::{Cursor, Filter, Record};
use crate::Result;

/// The ids whose index is read at once.
const WINDOW: i64 = 32 * BLOCK;
/// The most candidates in one statement.
const MAX_LISTED: usize = 512;

const COLUMNS: &str =
    "id, time, call_id, parent_id, caller, user_name, conversation, is_untrusted, is_private,
                       plugin, digest, tool, outcome, input_digest, approval, receipt, error";

/// Runs queries on the audit's tables. Numbers stand in their text, and texts are parameters.
#[async_trait]
pub(crate) trait Table: Sync {
    /// How many ids one statement looks at where there is no index.
    const STEP: i64;
    /// The SQL function that finds one text in another.
    const FIND_TEXT: &str;

    /// The one row of a query that gives numbers.
    async fn numbers(&self, sql: String) -> Result<Vec<Option<i64>>>;

    async fn select(&self, sql: String, texts: Vec<String>) -> Result<Vec<Record>>;

    async fn blocks(&self, sql: String) -> Result<Vec<Block>>;

    /// [Adds](Block::add) the rows of `sql` to `block`, and stores it.
    async fn index(&self, sql: String, block: Block) -> Result<()>;
}

/// A call that was put off has not failed, and gets a second record when it runs.
pub(super) const IS_ERROR: &str = "outcome NOT IN ('ok', 'started', 'deferred')";

/// Inside a JSON string the quotes would be escaped, so only the receipt's own list matches.
pub(super) fn has_refusals<T: Table>(_: &T) -> String {
    format!(r#"{}(receipt, '"refusals":[{{') > 0"#, T::FIND_TEXT)
}

pub(crate) struct Search<'a, T> {
    table: &'a T,
    filter: &'a Filter,
    from: Cursor,
    limit: usize,
    found: Vec<Record>,
}

impl<'a, T: Table> Search<'a, T> {
    pub(crate) async fn run(
        table: &'a T,
        filter: &'a Filter,
        from: Cursor,
        limit: usize,
    ) -> Result<Vec<Record>> {
        let (mut search, mut range) = (Self { table, filter, from, limit, found: Vec::new() }, from.range());
        if filter.matches_all() {
            search.scan(range).await?;
            return Ok(search.found);
        }
        while let Some(ends) = search.ends(range).await? {
            let (window, rest) = from.split(ends, WINDOW);
            search.window(window).await?;
            range = rest;
        }
        Ok(search.found)
    }

    /// The first and last id in `range`, since pruning leaves gaps of any length. None if the search is over.
    async fn ends(&self, [first, last]: [i64; 2]) -> Result<Option<[i64; 2]>> {
        if first > last || self.found.len() >= self.limit {
            return Ok(None);
        }
        let end = |which| format!("(SELECT {which}(id) FROM audit WHERE id BETWEEN {first} AND {last})");
        let ends = self.table.numbers(format!("SELECT {}, {}", end("min"), end("max"))).await?;
        Ok(ends[0].zip(ends[1]).map(Into::into))
    }

    async fn window(&mut self, mut left: [i64; 2]) -> Result<()> {
        let mut blocks = self.table.blocks(blocks_query(self.filter, left)).await?;
        let (is_forward, mut candidates) = (matches!(self.from, Cursor::After(_)), Vec::new());
        if !is_forward {
            blocks.reverse();
        }
        for block in blocks {
            let (first, last) = (block.number * BLOCK, (block.number + 1) * BLOCK - 1);
            let (skipped, rest) = match is_forward {
                true => ([left[0], first - 1], [last + 1, left[1]]),
                false => ([last + 1, left[1]], [left[0], first - 1]),
            };
            if skipped[0] <= skipped[1] {
                self.pick(&mut candidates).await?;
                self.scan(skipped).await?;
            }
            let mut ids = block.candidates(self.filter);
            ids.retain(|id| (left[0]..=left[1]).contains(id));
            if !is_forward {
                ids.reverse();
            }
            candidates.extend(ids);
            if candidates.len() >= MAX_LISTED {
                self.pick(&mut candidates).await?;
            }
            if self.found.len() >= self.limit {
                return Ok(());
            }
            left = rest;
        }
        self.pick(&mut candidates).await?;
        self.scan(left).await
    }

    async fn pick(&mut self, candidates: &mut Vec<i64>) -> Result<()> {
        for ids in std::mem::take(candidates).chunks(MAX_LISTED) {
            self.take(format!("id IN ({})", Vec::from_iter(ids.iter().map(i64::to_string)).join(",")))
                .await?;
        }
        Ok(())
    }

    async fn scan(&mut self, mut range: [i64; 2]) -> Result<()> {
        while let Some(ends) = self.ends(range).await? {
            let ([first, last], rest) = self.from.split(ends, T::STEP);
            self.take(format!("id BETWEEN {first} AND {last}")).await?;
            range = rest;
        }
        Ok(())
    }

    /// Takes the records that match among those that `ids` selects.
    async fn take(&mut self, ids: String) -> Result<()> {
        let (filter, wanted) = (self.filter, self.limit - self.found.len());
        if wanted == 0 {
            return Ok(());
        }
        let (mut conditions, mut texts) = (vec![ids], Vec::new());
        for (column, text) in TEXTS.iter().zip(filter.texts()) {
            let Some(text) = text else { continue };
            texts.push(text.to_owned());
            conditions.push(format!("{column} = ${}", texts.len()));
        }
        // The sum keeps PostgreSQL from reading its index of times, whose order is not that of the ids.
        conditions.extend(filter.since.map(|since| format!("time + 0 >= {since}")));
        conditions.extend(filter.until.map(|until| format!("time + 0 < {until}")));
        conditions.extend(filter.is_error.then(|| IS_ERROR.to_owned()));
        conditions.extend(filter.has_refusals.then(|| has_refusals(self.table)));
        let sql = format!(
            "SELECT {COLUMNS}, {} AS input FROM audit WHERE {} ORDER BY id {} LIMIT {}",
            if filter.leaves_out_input { "CAST(NULL AS text)" } else { "input" },
            conditions.join(" AND "),
            if matches!(self.from, Cursor::After(_)) { "ASC" } else { "DESC" },
            crate::bigint(wanted),
        );
        self.found.extend(self.table.select(sql, texts).await?);
        Ok(())
    }
}
