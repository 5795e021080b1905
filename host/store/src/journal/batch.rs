//! One write to the journal.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;

/// For how long a held entry is safe from eviction and expiry.
pub const HOLD: Duration = Duration::from_mins(30);
/// Without this margin, an entry from a replica whose clock is a little ahead would look held.
const CLOCK_MARGIN: Duration = Duration::from_secs(60);
/// What an entry counts for against the quota, beside its value.
const ENTRY_OVERHEAD: u64 = 256;

/// A key, and the value that it must have for a batch to be written. None means that it must have no entry.
pub type Guard = (String, Option<Vec<u8>>);

/// Changes to one namespace that are made together or not at all.
#[derive(Clone, Debug, Default)]
pub struct WriteBatch {
    /// Keys and their new values. Of two with one key, the later counts.
    pub entries: Vec<(String, Vec<u8>)>,
    /// Makes the batch a compare-and-swap.
    pub guard: Option<Guard>,
    /// Keys, of this batch or older, that are to be held for [`HOLD`] from now.
    pub hold: Vec<String>,
    /// Keys that need not be held any longer.
    pub release: Vec<String>,
    /// Whether to wait for the disk. Any batch survives a killed process, but only a durable one a power cut.
    pub is_durable: bool,
}

/// What became of a [`WriteBatch`]. Unless it is `Done`, nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Written {
    /// All of the batch is stored.
    Done,
    /// The batch's guard did not match.
    Changed,
    /// Held entries leave no room for the batch.
    Full,
    /// The batch is larger than the whole quota.
    TooLarge,
}

/// An entry of a batch, with what it counts for against the quota.
pub(crate) struct Counted<'a> {
    pub(crate) key: &'a str,
    pub(crate) value: &'a [u8],
    pub(crate) size: u64,
}

impl WriteBatch {
    /// Adds an entry whose value is JSON.
    pub fn put(&mut self, key: impl Into<String>, value: &impl Serialize) {
        let value = serde_json::to_vec(value).expect("every map in a record has strings for keys");
        self.entries.push((key.into(), value));
    }

    /// Adds an entry whose value is JSON, and with `is_held` keeps other traffic from evicting it.
    pub fn put_held_if(&mut self, is_held: bool, key: &str, value: &impl Serialize) {
        self.put(key, value);
        self.hold.extend(is_held.then(|| key.to_owned()));
    }

    /// The last entry for each key. None if together they are over `quota`.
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
/// A held entry is stamped as used in the future. So it is last in the order of eviction, and the search for
/// an entry to evict never has to skip it.
pub(crate) struct Times {
    pub(crate) now: i64,
    pub(crate) evict_before: i64,
    pub(crate) held_until: i64,
}

impl Times {
    pub(crate) fn now() -> Self {
        let now = crate::now();
        let after = |wait: Duration| now.saturating_add(wait.as_millis() as i64);
        Self { now, evict_before: after(CLOCK_MARGIN), held_until: after(CLOCK_MARGIN + HOLD) }
    }
}
