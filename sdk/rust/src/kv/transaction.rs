//! Reads and writes of several keys that no other call can come between.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{from_json, store, to_json};
use crate::Result;

/// Keys with their values, where None is no value.
pub(super) type Entries = BTreeMap<String, Option<Vec<u8>>>;

/// What one run of a [`transaction`] has read and will write.
#[derive(Debug, Default)]
pub struct Transaction {
    read: Entries,
    written: Entries,
}

/// Runs `work`, and then makes all its writes together, unless a key that it read has changed
/// meanwhile. Then it runs `work` again, so give that no other effects. If `work` fails, nothing is
/// written.
///
/// It may read 1,000 keys and 16 MiB, and write as much.
///
/// ```
/// use toolcell_sdk::kv;
///
/// let count = kv::transaction(|store| {
///     let mut names: Vec<String> = store.get_json("names")?.unwrap_or_default();
///     names.push("plan".into());
///     store.set_json("names", &names)?;
///     store.set("note/plan", "Ship on Friday.");
///     Ok(names.len())
/// })?;
/// assert_eq!(count, 1);
/// # Ok::<(), toolcell_sdk::Error>(())
/// ```
pub fn transaction<T>(mut work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
    loop {
        let mut attempt = Transaction::default();
        let outcome = work(&mut attempt);
        // The reads are checked even if `work` failed, since the failure may come from reading inconsistent
        // values.
        match outcome {
            Ok(value) if store::commit(&attempt.read, &attempt.written)? => return Ok(value),
            Err(error) if store::commit(&attempt.read, &Entries::new()).unwrap_or(true) => return Err(error),
            _ => {}
        }
    }
}

impl Transaction {
    /// The value of a key, with this transaction's own writes.
    pub fn get(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        if let Some(value) = self.written.get(key).or(self.read.get(key)) {
            return Ok(value.clone());
        }
        let value = store::get(key)?;
        self.read.insert(key.to_owned(), value.clone());
        Ok(value)
    }

    /// The value of a key, read as JSON.
    pub fn get_json<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        from_json(key, self.get(key)?)
    }

    /// Sets the value of a key.
    pub fn set(&mut self, key: &str, bytes: impl Into<Vec<u8>>) {
        self.written.insert(key.to_owned(), Some(bytes.into()));
    }

    /// Sets the value of a key, written as JSON.
    pub fn set_json(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        to_json(key, value).map(|bytes| self.set(key, bytes))
    }

    /// Removes a key.
    pub fn delete(&mut self, key: &str) {
        self.written.insert(key.to_owned(), None);
    }
}
