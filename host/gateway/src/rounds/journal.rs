//! How the loop shares the journal: what it does when there is no room, and how its writers take turns.

use std::hash::{BuildHasher, RandomState};

use http::StatusCode;
use tokio::sync::{Mutex, RwLock, RwLockReadGuard};
use toolcell_store::{ScopedJournal, Written};

use crate::failure::{Failure, Result};

const LOCKS: usize = 1024;

/// Clients send equal requests in parallel, to sample. Each takes the lock that a key picks before it changes that
/// key's entry, or all but one would lose the compare-and-swap and start over.
pub(crate) struct KeyLocks {
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl KeyLocks {
    pub(crate) fn new() -> Self {
        Self { locks: (0..LOCKS).map(|_| Mutex::new(())).collect(), hasher: RandomState::new() }
    }

    pub(super) fn of(&self, key: impl std::hash::Hash) -> &Mutex<()> {
        &self.locks[self.hasher.hash_one(key) as usize % LOCKS]
    }
}

/// The records that are being written after their replies were sent.
#[derive(Default)]
pub(crate) struct LateRecords(RwLock<()>);

impl LateRecords {
    /// Counts one until the guard is dropped. None while anyone waits, so that the wait is for no later record.
    pub(super) fn begin(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.0.try_read().ok()
    }

    /// Waits for those that have begun.
    pub(crate) async fn wait(&self) {
        drop(self.0.write().await);
    }
}

/// Says whether a write was made, and fails if there was no room for it.
pub(super) fn require_room(written: Written) -> Result<bool> {
    match written {
        Written::Done | Written::Changed => Ok(written == Written::Done),
        Written::Full => {
            let message = "This key's journal is full of requests that are running or may be retried. \
                Try again later, or raise `journal_size` under [gateway].";
            Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "journal_full", message))
        }
        Written::TooLarge => {
            let message = "The model's turn is larger than the journal, so its calls did not run. \
                Raise `journal_size` under [gateway].";
            Err(Failure::new(StatusCode::INSUFFICIENT_STORAGE, "journal_too_small", message))
        }
    }
}

pub(super) fn warn_of_loss(journal: &ScopedJournal, loss: &str) {
    let caller = &*journal.namespace.owner.caller;
    tracing::warn!(caller, "the journal has no room, so {loss}; raise `journal_size`");
}
