//! Erases what a database holds of one user.

use std::collections::BTreeSet;
use std::ops::AddAssign;

use async_trait::async_trait;

use crate::{Cursor, Filter, Record, Result, Store};

/// A receipt can be large, so few records are read at a time.
const PAGE_RECORDS: usize = 200;

/// How much was erased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Erased {
    /// Keys in plugins' storage.
    pub keys: usize,
    /// Entries of the journal, of every kind.
    pub journal_entries: usize,
    /// Approvals, decided or not.
    pub approvals: usize,
    /// Records of the audit.
    pub records: usize,
    /// Conversations that the user had raised a mark in or learnt something in, or that were the user's own.
    pub conversations: usize,
    /// Hours for which the user's spending was counted. The caller's total stays.
    pub hours_of_spending: usize,
}

impl AddAssign for Erased {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.journal_entries += other.journal_entries;
        self.approvals += other.approvals;
        self.records += other.records;
        self.conversations += other.conversations;
        self.hours_of_spending += other.hours_of_spending;
    }
}

/// A database from which users can be erased, while hosts use it. After a failure, erasing again finishes the work.
#[async_trait]
pub trait Erasure: Store {
    /// The callers that have anything under this user's name.
    async fn callers_with(&self, user: &str) -> Result<BTreeSet<String>>;

    /// Erases all that one caller has under this user's name.
    ///
    /// A conversation's marks stay up, with no cause and no user: a model may still hold what raised them.
    async fn erase(&self, caller: &str, user: &str) -> Result<Erased>;

    /// Removes the bytes of all deleted and overwritten rows from the database's files, where the host has those files.
    async fn scrub(&self) -> Result<()>;
}

/// Reads one user's audit records, a page at a time.
pub(crate) struct UserRecords {
    filter: Filter,
    after: i64,
}

impl UserRecords {
    pub(crate) fn new(caller: Option<&str>, user: &str) -> Self {
        let filter = Filter {
            caller: caller.map(Into::into),
            user: Some(user.into()),
            leaves_out_input: true,
            ..Filter::default()
        };
        Self { filter, after: 0 }
    }

    async fn next_page(&mut self, store: &impl Store) -> Result<Option<Vec<Record>>> {
        let page = store.records(&self.filter, Cursor::After(self.after), PAGE_RECORDS).await?;
        let Some(last) = page.last().and_then(|record| record.id) else { return Ok(None) };
        self.after = last;
        Ok(Some(page))
    }

    pub(crate) async fn next_ids(&mut self, store: &impl Store) -> Result<Option<Vec<i64>>> {
        Ok(self.next_page(store).await?.map(|page| page.iter().filter_map(|record| record.id).collect()))
    }

    pub(crate) async fn callers(mut self, store: &impl Store) -> Result<BTreeSet<String>> {
        let mut callers = BTreeSet::new();
        while let Some(page) = self.next_page(store).await? {
            callers.extend(page.into_iter().map(|record| record.caller));
        }
        Ok(callers)
    }
}
