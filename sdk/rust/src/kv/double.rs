//! Stands in natively for the host's storage.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::{denied, failed, transaction};
use crate::Result;

type Entries = BTreeMap<String, Vec<u8>>;

thread_local! {
    /// This thread's store, or None after `deny_kv`.
    static STORE: RefCell<Option<Entries>> = const { RefCell::new(Some(Entries::new())) };
}

/// Makes [`kv`](crate::kv) fail on this thread from now on, as it does without the grant.
pub fn deny_kv() {
    STORE.set(None);
}

pub(super) fn get(key: &str) -> Result<Option<Vec<u8>>> {
    with_entries(|entries| entries.get(key).cloned())
}

pub(super) fn set(key: &str, bytes: &[u8]) -> Result<()> {
    with_entries(|entries| drop(entries.insert(key.into(), bytes.into())))
}

pub(super) fn delete(key: &str) -> Result<()> {
    with_entries(|entries| drop(entries.remove(key)))
}

pub(super) fn keys() -> Result<Vec<String>> {
    with_entries(|entries| entries.keys().cloned().collect())
}

pub(super) fn increment(key: &str, delta: u64) -> Result<u64> {
    let count = get(key)?.map_or(Some(0), |bytes| str::from_utf8(&bytes).ok()?.parse::<u64>().ok());
    let count = count.ok_or_else(|| failed("the value is not a counter: a whole number in decimal"))?;
    let sum = count.checked_add(delta).ok_or_else(|| failed("the counter would overflow"))?;
    set(key, sum.to_string().as_bytes())?;
    Ok(sum)
}

pub(super) fn commit(expected: &transaction::Entries, changes: &transaction::Entries) -> Result<bool> {
    let is_as_expected =
        with_entries(|now| expected.iter().all(|(key, value)| now.get(key) == value.as_ref()))?;
    for (key, value) in changes.iter().filter(|_| is_as_expected) {
        value.as_ref().map_or_else(|| delete(key), |value| set(key, value))?;
    }
    Ok(is_as_expected)
}

fn with_entries<T>(action: impl FnOnce(&mut Entries) -> T) -> Result<T> {
    STORE.with_borrow_mut(|store| store.as_mut().map(action).ok_or_else(denied))
}
