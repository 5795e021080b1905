//! The gateway's records: bytes under keys, for each caller, bounded and expiring.

use std::time::Duration;

use async_trait::async_trait;

use crate::StoreError;

/// One read gives no more than this. What lies beyond reads as absent.
pub(crate) const MAX_READ_BYTES: usize = 64 << 20;
/// What an entry takes beside its value.
pub(crate) const ENTRY_OVERHEAD: u64 = 256;

/// One caller's part of the journal.
#[derive(Clone, Debug)]
pub struct Shelf {
    /// Empty for the local caller.
    pub caller: String,
    /// Past this many bytes, the entries that have gone unused the longest are removed.
    pub quota: u64,
    /// An entry that is neither read nor written for this long is gone.
    pub keep: Duration,
}

/// A write survives a killed process. After a power cut the newest may be missing, as an expired one is.
#[async_trait]
pub trait Journal: Send + Sync {
    /// The value of each key, in order.
    async fn read(&self, shelf: &Shelf, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// Sets the keys together. A value that is larger than the whole quota leaves its key as it was.
    async fn write(&self, shelf: &Shelf, entries: Vec<(String, Vec<u8>)>) -> Result<(), StoreError>;

    /// Like `write`, unless the key of `seen` now has a value other than that of `seen`. Says whether it wrote.
    async fn write_unless_changed(
        &self,
        shelf: &Shelf,
        seen: (String, Vec<u8>),
        entries: Vec<(String, Vec<u8>)>,
    ) -> Result<bool, StoreError>;

    /// Sets a key only if it has no value, and says whether it did. This does survive a power cut.
    async fn claim(&self, shelf: &Shelf, key: String, value: Vec<u8>) -> Result<bool, StoreError>;

    /// Frees every caller's entries that have gone unused for `keep`.
    async fn expire(&self, keep: Duration) -> Result<(), StoreError>;
}
