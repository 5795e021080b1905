//! One caller's records, by type.
//!
//! Each is JSON, and stays in the store across upgrades: add only fields that have a default.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_policy::Caller;
use toolcell_runtime::Live;
use toolcell_store::{Batch, Shelf, Written};
use toolcell_wire::Room;

use crate::Setup;
use crate::digest::{Digest, Key};
use crate::failure::Failure;
use crate::history::Mark;
use crate::presence::{Owner, Work};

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
    /// Holds null while they wait, and then their [`Outcome`].
    pub(crate) outcome: Key,
    pub(crate) reply: Value,
    pub(crate) call_ids: Vec<String>,
    /// False in older records, whose `outcome` has no entry at all while they wait.
    #[serde(default)]
    pub(crate) is_marked: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) answers: Vec<Value>,
    pub(crate) room: Room,
    /// Set while the calls run. Their answers then say that they were interrupted.
    #[serde(default)]
    pub(crate) runner: Option<Owner>,
}

/// What has become of deferred calls.
pub(crate) enum Standing {
    Waiting,
    Started(Outcome),
    /// Their entry has been pushed out. They may have run, so they must not run now.
    Unknown,
}

impl Deferred {
    /// `stored` is what the journal has under `outcome`.
    pub(crate) fn standing(&self, stored: Option<Option<Outcome>>) -> Standing {
        match stored {
            Some(Some(outcome)) => Standing::Started(outcome),
            None if self.is_marked => Standing::Unknown,
            _ => Standing::Waiting,
        }
    }

    pub(crate) fn still_waiting(&self) -> Guard {
        Guard(self.outcome.0.clone(), self.is_marked.then(|| encode(&Value::Null)))
    }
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

#[derive(Clone)]
pub(crate) struct Journal {
    store: Arc<dyn toolcell_store::Journal>,
    shelf: Shelf,
}

/// Writes that are made together or not at all.
#[derive(Default)]
pub(crate) struct Writes(Batch);

impl Writes {
    pub(crate) fn guarded(Guard(key, value): Guard) -> Self {
        Self(Batch { guard: Some((key, value)), ..Batch::default() })
    }

    pub(crate) fn durable_if(self, is_durable: bool) -> Self {
        Self(Batch { is_durable, ..self.0 })
    }

    pub(crate) fn put(&mut self, key: &Key, value: &impl Serialize) {
        self.0.entries.push((key.0.clone(), encode(value)));
    }

    /// For what a retry depends on: no other traffic can push it out.
    pub(crate) fn put_held_if(&mut self, is_held: bool, key: &Key, value: &impl Serialize) {
        self.put(key, value);
        self.0.hold.extend(is_held.then(|| key.0.clone()));
    }

    pub(crate) fn hold(&mut self, key: Key) {
        self.0.hold.push(key.0);
    }

    pub(crate) fn release(&mut self, key: Key) {
        self.0.release.push(key.0);
    }
}

/// A key that must have this value, or none, for a write to be made.
pub(crate) struct Guard(String, Option<Vec<u8>>);

impl Guard {
    pub(crate) fn new(key: &Key, value: &impl Serialize) -> Self {
        Self(key.0.clone(), Some(encode(value)))
    }

    pub(crate) fn absent(key: &Key) -> Self {
        Self(key.0.clone(), None)
    }
}

/// Where a caller's idempotency keys and attempts with effects are noted. No reply can push these out, nor they a reply.
pub fn keys_shelf(caller: &str, quota: u64, keep: Duration) -> Shelf {
    // No caller's name has a colon.
    Shelf { caller: format!("keys:{caller}"), quota, keep }
}

impl Journal {
    pub(crate) fn of(setup: &Setup<'_>, caller: &Caller) -> Self {
        let (quota, keep) = (setup.limits.journal_size, setup.limits.journal_keep);
        Self { store: setup.store.clone(), shelf: Shelf { caller: caller.name().to_owned(), quota, keep } }
    }

    pub(crate) fn keys(&self) -> Self {
        let Shelf { caller, quota, keep } = &self.shelf;
        Self { store: Arc::clone(&self.store), shelf: keys_shelf(caller, *quota, *keep) }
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

    /// A value, and the guard that stops a write if another has changed it since.
    pub(crate) async fn read_guarded<T: DeserializeOwned>(
        &self,
        key: &Key,
    ) -> Result<(Option<T>, Guard), Failure> {
        let bytes = self.store.read(&self.shelf, vec![key.0.clone()]).await?.pop().flatten();
        Ok((bytes.as_ref().and_then(|bytes| serde_json::from_slice(bytes).ok()), Guard(key.0.clone(), bytes)))
    }

    /// False if its guard stopped it. Having no room is a failure.
    pub(crate) async fn write(&self, writes: Writes) -> Result<bool, Failure> {
        require_room(self.try_write(writes).await?)
    }

    pub(crate) async fn try_write(&self, writes: Writes) -> Result<Written, Failure> {
        Ok(self.store.write(&self.shelf, writes.0.into()).await?)
    }

    /// Puts the results of calls in place of the claim on them, whoever has the attempt by now.
    ///
    /// If they do not fit, the claim stays, so the calls are not repeated. This request has the results, and goes on.
    pub(crate) async fn keep_result(&self, work: Work, writes: Writes) -> Result<(), Failure> {
        if work.end_with(self.shelf.clone(), writes.0).await? != Written::Done {
            self.warn_of_loss("a retry will not get the results of some calls");
        }
        Ok(())
    }

    pub(crate) fn warn_of_loss(&self, loss: &str) {
        tracing::warn!(
            caller = self.shelf.caller,
            "the journal has no room, so {loss}; raise `journal_size`"
        );
    }
}

/// Says whether the write was made, and fails if there was no room for it.
pub(crate) fn require_room(written: Written) -> Result<bool, Failure> {
    let (status, code, message) = match written {
        Written::Done | Written::Changed => return Ok(written == Written::Done),
        Written::Full => (
            StatusCode::SERVICE_UNAVAILABLE,
            "journal_full",
            "This key's journal is full of requests that are running or may be retried. \
             Try again later, or raise `journal_size` under [gateway].",
        ),
        Written::TooLarge => (
            StatusCode::INSUFFICIENT_STORAGE,
            "journal_too_small",
            "The model's turn is larger than the journal, so its calls did not run. \
             Raise `journal_size` under [gateway].",
        ),
    };
    Err(Failure::new(status, code, message))
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every map in a record has strings for keys")
}

pub(crate) fn response_key(id: &str) -> Key {
    Digest::of("response").with(id).key()
}
