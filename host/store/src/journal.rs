//! The gateway's records: bytes under keys, for each caller, bounded and expiring.

use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::{StoreError, ago};

/// For how long a held entry can be neither pushed out nor expired.
pub const HOLD: Duration = Duration::from_mins(30);
/// Without this margin, an entry from a replica whose clock is a little ahead would look held.
const CLOCK_MARGIN: Duration = Duration::from_secs(60);
/// One read gives no more than this. What lies beyond reads as absent.
pub(crate) const MAX_READ_BYTES: usize = 64 << 20;
/// What an entry takes beside its value.
const ENTRY_OVERHEAD: u64 = 256;

/// One caller's part of the journal.
#[derive(Clone, Debug)]
pub struct Shelf {
    /// Empty for the local caller.
    pub caller: String,
    /// Past this many bytes, the entries that have gone unused the longest are removed, unless they are held.
    pub quota: u64,
    /// An entry that is neither read, written nor held for this long is gone.
    pub keep: Duration,
}

/// Changes to one shelf that are made together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Keys and their new values. Of two with one key, the later counts.
    pub entries: Vec<(String, Vec<u8>)>,
    /// A key that must have this value, or must have none.
    pub guard: Option<(String, Option<Vec<u8>>)>,
    /// Keys, of this batch or older, that are to be held for [`HOLD`] from now.
    pub hold: Vec<String>,
    /// Keys that need not be held any longer.
    pub release: Vec<String>,
    /// Waits for the disk. Any batch survives a killed process, but only such a one is sure to survive a power cut.
    pub is_durable: bool,
}

/// What became of a [`Batch`]. Unless it is `Done`, nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Written {
    /// All of it is stored.
    Done,
    /// Its guard did not match.
    Changed,
    /// Held entries leave no room for it.
    Full,
    /// It is larger than the whole quota.
    TooLarge,
}

/// A sign of this process that the system removes when the process ends, and leaves while it is only paused.
#[derive(Debug, Default)]
pub struct Session {
    /// What another process passes to [`Journal::has_session`].
    pub name: String,
    /// SQLite's sign is a lock on this file.
    pub(crate) lock: Option<File>,
}

/// Records that make room for newer ones, unless they are held.
#[async_trait]
pub trait Journal: Send + Sync {
    /// The value of each key, in order.
    async fn read(&self, shelf: &Shelf, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// Applies all of `batch`, or none of it.
    async fn write(&self, shelf: &Shelf, batch: Arc<Batch>) -> Result<Written, StoreError>;

    /// Frees every caller's entries that have gone unused for `keep`.
    async fn expire(&self, keep: Duration) -> Result<(), StoreError>;

    /// Opens `session`, or brings its name up to date.
    async fn renew_session(&self, session: &mut Session) -> Result<(), StoreError>;

    /// Whether a session is still open. Behind a connection pooler, one can outlast its process.
    async fn has_session(&self, name: &str) -> Result<bool, StoreError>;
}

/// An entry of a batch, with what it counts for against the quota.
pub(crate) struct Counted<'a> {
    pub(crate) key: &'a str,
    pub(crate) value: &'a [u8],
    pub(crate) size: u64,
}

impl Batch {
    /// Each key once. None if together they are over `quota`.
    pub(crate) fn entries_within(&self, quota: u64) -> Option<Vec<Counted<'_>>> {
        let mut seen = HashSet::new();
        let latest = self.entries.iter().rev().filter(|(key, _)| seen.insert(key));
        let mut entries: Vec<_> = latest
            .map(|(key, value)| Counted { key, value, size: value.len() as u64 + ENTRY_OVERHEAD })
            .collect();
        entries.reverse();
        (entries.iter().map(|entry| entry.size).sum::<u64>() <= quota).then_some(entries)
    }
}

/// The times of one write, in milliseconds since 1970.
///
/// A held entry counts as used in the future. So it is last in the order of eviction, and no search passes over it.
pub(crate) struct Times {
    pub(crate) now: i64,
    pub(crate) evict_before: i64,
    pub(crate) held_until: i64,
}

impl Times {
    pub(crate) fn now() -> Self {
        let now = ago(Duration::ZERO);
        let after = |wait: Duration| now.saturating_add(wait.as_millis() as i64);
        Self { now, evict_before: after(CLOCK_MARGIN), held_until: after(CLOCK_MARGIN + HOLD) }
    }
}
