//! Storage that outlives a call, separate for each plugin and caller. Ask for it with
//! [`Need::key_value`](crate::Need::key_value).
//!
//! Without the grant, every function fails with [`Denied`](crate::ErrorKind::Denied). Natively, each
//! thread has a store in memory that starts empty and has no quota.
//!
//! ```
//! use toolcell_sdk::kv;
//!
//! kv::set_json("colours", &["red", "green"])?;
//! assert_eq!(kv::get_json::<Vec<String>>("colours")?.unwrap(), ["red", "green"]);
//! assert_eq!(kv::increment("visits", 1)?, 1);
//! # Ok::<(), toolcell_sdk::Error>(())
//! ```

#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod double;
mod transaction;
#[cfg(target_arch = "wasm32")]
mod wasi;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(not(target_arch = "wasm32"))]
use self::double as store;
pub use self::transaction::{Transaction, transaction};
#[cfg(target_arch = "wasm32")]
use self::wasi as store;
use crate::{Error, Result};

/// The value of a key, if it has one.
pub fn get(key: &str) -> Result<Option<Vec<u8>>> {
    store::get(key)
}

/// Sets the value of a key. If the new value depends on the old one, use a [`transaction`].
pub fn set(key: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
    store::set(key, bytes.as_ref())
}

/// Removes a key. One that is already absent is no error.
pub fn delete(key: &str) -> Result<()> {
    store::delete(key)
}

/// Every key, sorted.
pub fn keys() -> Result<Vec<String>> {
    store::keys()
}

/// Adds to a counter atomically, and gives the sum. A counter starts at 0 and is kept as decimal
/// text, so [`get_json`] reads it.
pub fn increment(key: &str, delta: u64) -> Result<u64> {
    store::increment(key, delta)
}

/// The value of a key, read as JSON.
pub fn get_json<T: DeserializeOwned>(key: &str) -> Result<Option<T>> {
    from_json(key, get(key)?)
}

/// Sets the value of a key, written as JSON.
pub fn set_json(key: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
    set(key, to_json(key, value)?)
}

fn from_json<T: DeserializeOwned>(key: &str, bytes: Option<Vec<u8>>) -> Result<Option<T>> {
    bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose().map_err(|error| {
        Error::new(format!("The stored {key:?} is not the expected JSON ({error}). Replace or delete it."))
    })
}

fn to_json(key: &str, value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
        .map_err(|error| Error::new(format!("The value for {key:?} cannot be written as JSON: {error}")))
}

fn denied() -> Error {
    Error::denied("This tool has no storage. Do without it, or ask the operator to grant it.")
}

fn failed(reason: &str) -> Error {
    Error::new(format!("Storage failed: {reason}"))
}
