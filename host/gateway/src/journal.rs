//! One caller's records, by type.
//!
//! Each is JSON, and stays in the store across upgrades: add only fields that have a default.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_policy::Caller;
use toolcell_runtime::Live;
use toolcell_store::Shelf;
use toolcell_wire::Room;

use crate::Setup;
use crate::digest::{Digest, Key};
use crate::failure::Failure;
use crate::history::Mark;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

/// What really happened behind one reply.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// What the upstream had been sent before `turns`.
    pub(crate) mark: Mark,
    pub(crate) showed_thinking: bool,
    /// The entries that stand for the reply. Behind a response id, only those that the upstream lacks.
    pub(crate) turns: Vec<Value>,
    pub(crate) deferred: Option<Deferred>,
    /// Names the host's tools as they were offered.
    pub(crate) offering: Key,
    pub(crate) room: Room,
    /// The last round's response id.
    pub(crate) upstream_id: Option<String>,
}

/// The host's calls in a turn that had calls for the client too. They wait for the client's results.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Deferred {
    /// Where their [`Outcome`] is, once they have been started.
    pub(crate) outcome: Key,
    pub(crate) reply: Value,
    pub(crate) call_ids: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) answers: Vec<Value>,
    pub(crate) room: Room,
}

pub(crate) async fn keep_expiring(runtime: Live) {
    loop {
        let (store, keep) = (Arc::clone(runtime.now().store()), runtime.now().config().gateway.journal_keep);
        if let Err(error) = store.expire(keep).await {
            tracing::warn!("cannot remove old journal records: {error}");
        }
        tokio::time::sleep(EXPIRY_INTERVAL).await;
    }
}

pub(crate) struct Journal<'a> {
    store: &'a dyn toolcell_store::Journal,
    shelf: Shelf,
}

/// Writes that are made together or not at all.
#[derive(Default)]
pub(crate) struct Writes(Vec<(String, Vec<u8>)>);

impl Writes {
    pub(crate) fn put(&mut self, key: &Key, value: &impl Serialize) {
        self.0.push((key.0.clone(), encode(value)));
    }

    pub(crate) fn one(key: &Key, value: &impl Serialize) -> Self {
        Self(vec![(key.0.clone(), encode(value))])
    }
}

/// A key that must have this value, or none, for a write to be made.
pub(crate) struct Guard(String, Vec<u8>);

impl Guard {
    pub(crate) fn new(key: Key, value: &impl Serialize) -> Self {
        Self(key.0, encode(value))
    }
}

impl<'a> Journal<'a> {
    pub(crate) fn of(setup: &'a Setup<'_>, caller: &Caller) -> Self {
        let (quota, keep) = (setup.limits.journal_size, setup.limits.journal_keep);
        Self { store: &*setup.store, shelf: Shelf { caller: caller.name().to_owned(), quota, keep } }
    }

    pub(crate) async fn read<T: DeserializeOwned>(&self, keys: Vec<Key>) -> Result<Vec<Option<T>>, Failure> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.store.read(&self.shelf, keys.into_iter().map(|key| key.0).collect()).await?;
        Ok(found.into_iter().map(|bytes| serde_json::from_slice(&bytes?).ok()).collect())
    }

    pub(crate) async fn read_one<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, Failure> {
        Ok(self.read(vec![key.clone()]).await?.pop().flatten())
    }

    pub(crate) async fn write(&self, writes: Writes) -> Result<(), Failure> {
        Ok(self.store.write(&self.shelf, writes.0).await?)
    }

    /// A value, and the guard that stops a write if another has changed it since.
    pub(crate) async fn read_guarded<T: DeserializeOwned>(
        &self,
        key: &Key,
    ) -> Result<(Option<T>, Guard), Failure> {
        let bytes =
            self.store.read(&self.shelf, vec![key.0.clone()]).await?.pop().flatten().unwrap_or_default();
        Ok((serde_json::from_slice(&bytes).ok(), Guard(key.0.clone(), bytes)))
    }

    /// Says whether it wrote.
    pub(crate) async fn write_guarded(&self, guard: Guard, writes: Writes) -> Result<bool, Failure> {
        Ok(self.store.write_unless_changed(&self.shelf, (guard.0, guard.1), writes.0).await?)
    }

    /// Stores `value` only if `key` has none, and says whether it did.
    pub(crate) async fn claim(&self, key: &Key, value: &impl Serialize) -> Result<bool, Failure> {
        Ok(self.store.claim(&self.shelf, key.0.clone(), encode(value)).await?)
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every map in a record has strings for keys")
}

pub(crate) fn response_key(id: &str) -> Key {
    Digest::of("response").with(id).key()
}

pub(crate) fn item_key(id: &str) -> Key {
    Digest::of("item").with(id).key()
}
