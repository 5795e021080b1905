//! Storage through `wasi:keyvalue` and `toolcell:host/storage`.

use std::collections::BTreeSet;

use super::transaction::Entries;
use super::{denied, failed};
use crate::bindings::imports::toolcell::host::storage::{self, Entry, FailureKind};
use crate::bindings::imports::wasi::keyvalue::atomics;
use crate::bindings::imports::wasi::keyvalue::store::{self, Bucket, Error as StoreError};
use crate::{Error, Result};

const BUCKET: &str = "default";

pub(super) fn get(key: &str) -> Result<Option<Vec<u8>>> {
    with_bucket(|bucket| bucket.get(key))
}

pub(super) fn set(key: &str, bytes: &[u8]) -> Result<()> {
    with_bucket(|bucket| bucket.set(key, bytes))
}

pub(super) fn delete(key: &str) -> Result<()> {
    with_bucket(|bucket| bucket.delete(key))
}

pub(super) fn keys() -> Result<Vec<String>> {
    with_bucket(|bucket| {
        // A key that another call writes meanwhile may be on two pages.
        let mut keys = BTreeSet::new();
        let mut cursor = None;
        loop {
            let page = bucket.list_keys(cursor)?;
            keys.extend(page.keys);
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(keys.into_iter().collect());
            }
        }
    })
}

pub(super) fn increment(key: &str, delta: u64) -> Result<u64> {
    with_bucket(|bucket| atomics::increment(bucket, key, delta))
}

pub(super) fn commit(expected: &Entries, changes: &Entries) -> Result<bool> {
    let list = |entries: &Entries| -> Vec<_> {
        entries.iter().map(|(key, value)| Entry { key: key.clone(), value: value.clone() }).collect()
    };
    storage::commit(BUCKET, &list(expected), &list(changes)).map_err(|failure| match failure.kind {
        FailureKind::Denied => Error::denied(failure.message),
        _ => Error::new(failure.message),
    })
}

fn with_bucket<T>(action: impl FnOnce(&Bucket) -> Result<T, StoreError>) -> Result<T> {
    store::open(BUCKET).and_then(|bucket| action(&bucket)).map_err(|error| match error {
        StoreError::AccessDenied => denied(),
        StoreError::NoSuchStore => failed("the host has no default bucket. Tell the operator."),
        StoreError::Other(reason) => failed(&reason),
    })
}
