//! Storage for plugins, and the rules that hold on every database.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{Owner, StoreError};

const MAX_KEY_BYTES: usize = 1024;
const MAX_BUCKET_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 4 << 20;
const MAX_BATCH_KEYS: usize = 1000;
pub(crate) const MAX_BATCH_BYTES: usize = 16 << 20;

/// The most bytes that one read of so many `keys` gives.
pub fn max_read_bytes(keys: usize) -> usize {
    keys.saturating_mul(MAX_VALUE_BYTES).min(MAX_BATCH_BYTES)
}
pub(crate) const PAGE_KEYS: usize = 1000;

/// Each entry is charged these bytes, so that empty ones cannot fill the disk.
const ENTRY_OVERHEAD: usize = 128;

/// A named set of keys. No two plugins and no two owners share one.
#[derive(Clone, Debug)]
pub struct Bucket {
    pub(crate) plugin: Arc<str>,
    /// The owner, as [`Owner::into_storage_name`] spells it.
    pub(crate) owner: Arc<str>,
    pub(crate) name: Arc<str>,
    /// The most bytes, over all of this plugin's and owner's buckets.
    pub(crate) quota: u64,
    pub(crate) max_users: u64,
}

/// A key and its new value. None deletes it.
pub type Change = (String, Option<Vec<u8>>);

/// Some of a bucket's keys, oldest first.
#[derive(Debug, PartialEq, Eq)]
pub struct KeyPage {
    /// At most 1,000 keys.
    pub keys: Vec<String>,
    /// Where the next page starts, if there is one.
    pub cursor: Option<u64>,
}

/// Why an operation changed nothing.
#[derive(Debug, thiserror::Error)]
pub enum KvError {
    /// The write would bring the plugin's and owner's storage to `needed` bytes.
    #[error("the storage quota is used up; delete some entries first")]
    #[expect(missing_docs, reason = "the variant's comment explains its field")]
    OverQuota { needed: u64 },
    /// The user has no storage in this plugin yet, and `max_users` of the caller's users have.
    #[error(
        "this plugin has storage for as many users as the caller's `max_users` allows; the operator can raise that, or erase users with `toolcell forget`"
    )]
    TooManyUsers,
    /// The request breaks a documented limit, which the text names.
    #[error("{0}")]
    Invalid(&'static str),
    /// The database failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A database's key-value storage. A write that returned is on disk.
#[async_trait]
pub trait KeyValue: Send + Sync {
    /// The value of each key, in order.
    async fn get(&self, bucket: &Bucket, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>, KvError>;

    /// Makes all the changes or none.
    async fn write(&self, bucket: &Bucket, changes: Vec<Change>) -> Result<(), KvError> {
        self.write_if(bucket, Vec::new(), changes).await.map(drop)
    }

    /// Makes all the changes if each key of `expected` has that value, and otherwise none. Gives true if it made them.
    async fn write_if(
        &self,
        bucket: &Bucket,
        expected: Vec<Change>,
        changes: Vec<Change>,
    ) -> Result<bool, KvError>;

    /// Adds to a counter, which is stored as decimal text and starts at zero.
    async fn increment(&self, bucket: &Bucket, key: String, delta: u64) -> Result<u64, KvError>;

    /// The keys from `cursor` on.
    async fn list(&self, bucket: &Bucket, cursor: Option<u64>) -> Result<KeyPage, KvError>;
}

impl Bucket {
    /// The bucket `name` of one plugin and owner, who have `quota` bytes over all their buckets.
    /// At most `max_users` of the caller's users can have anything in the plugin's storage.
    pub fn new(
        plugin: Arc<str>,
        owner: Owner,
        name: &str,
        quota: u64,
        max_users: u64,
    ) -> Result<Self, KvError> {
        if name.len() > MAX_BUCKET_BYTES || name.contains('\0') {
            return Err(KvError::Invalid("a bucket's name is at most 128 bytes, with no NUL"));
        }
        Ok(Self { plugin, owner: owner.into_storage_name(), name: name.into(), quota, max_users })
    }

    /// The caller among whose users the owner counts. None if the owner has no user.
    pub(crate) fn caller_of_user(&self) -> Option<&str> {
        self.owner.split_once('/').map(|(caller, _)| caller)
    }

    pub(crate) fn entry_size(&self, key: &str, value: &[u8]) -> i64 {
        (ENTRY_OVERHEAD + self.name.len() + key.len() + value.len()) as i64
    }
}

pub(crate) fn check_keys<'a>(mut keys: impl ExactSizeIterator<Item = &'a String>) -> Result<(), KvError> {
    if keys.len() > MAX_BATCH_KEYS {
        return Err(KvError::Invalid("a batch is at most 1,000 keys"));
    }
    // PostgreSQL text cannot hold NUL.
    if keys.any(|key| key.len() > MAX_KEY_BYTES || key.contains('\0')) {
        return Err(KvError::Invalid("a key is at most 1,024 bytes, with no NUL"));
    }
    Ok(())
}

pub(crate) fn check_changes(changes: &[Change]) -> Result<(), KvError> {
    check_keys(changes.iter().map(|(key, _)| key))?;
    let sizes = changes.iter().map(|(_, value)| value.as_ref().map_or(0, Vec::len));
    if sizes.clone().any(|size| size > MAX_VALUE_BYTES) {
        return Err(KvError::Invalid("a value is at most 4 MiB"));
    }
    check_batch_bytes(sizes.sum())
}

pub(crate) fn check_batch_bytes(bytes: usize) -> Result<(), KvError> {
    if bytes > MAX_BATCH_BYTES {
        Err(KvError::Invalid("a batch's values are at most 16 MiB"))
    } else {
        Ok(())
    }
}

pub(crate) fn incremented(stored: Option<&[u8]>, delta: u64) -> Result<u64, KvError> {
    let current = stored.map_or(Some(0), |bytes| str::from_utf8(bytes).ok()?.parse::<u64>().ok());
    let current = current.ok_or(KvError::Invalid("the value is not a counter: a whole number in decimal"))?;
    current.checked_add(delta).ok_or(KvError::Invalid("the counter would overflow"))
}
