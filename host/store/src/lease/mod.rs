//! The one protocol for work that must run at most once, over all the processes that share a database.
//!
//! 1. The holder of a [`Lease`] stores a *claim* with its [`Token`] in it, by compare-and-swap. Only one rival wins.
//! 2. A write that comes before more work is conditional on the claim. Once a rival has replaced the claim, such a
//!    write fails, so a holder that stalled starts nothing more.
//! 3. The holder stores the result whether or not it still has the claim, and only then ends the lease.
//!
//! A request that finds a claim [watches](Watch) its token until the lease has ended, and then looks for the result.
//! If there is none, the work may have run in part, and must not run again.

mod liveness;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use self::liveness::Heartbeat;
pub use self::liveness::{Claim, Token, Until, Watch};
use crate::{Guard, HOLD, Journal, Result, ScopedJournal, StoreError, WriteBatch, Written};

const WRITE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Issues this process's leases, and writes the heartbeat that keeps them alive until it is dropped.
pub struct Leases {
    heartbeat: Arc<Heartbeat>,
    _beating: AbortOnDropHandle<()>,
}

impl Leases {
    /// Starts the heartbeat on the current runtime.
    pub fn start(store: Arc<dyn Journal>) -> Self {
        let heartbeat = Arc::new(Heartbeat::new(store));
        let beating = tokio::spawn(Arc::clone(&heartbeat).keep_beating());
        Self { heartbeat, _beating: AbortOnDropHandle::new(beating) }
    }

    /// A lease whose claim will be under `key`. This stores nothing.
    pub fn issue(&self, journal: &ScopedJournal, key: String) -> Lease {
        let (heartbeat, token) = (Arc::clone(&self.heartbeat), self.heartbeat.begin());
        Lease { heartbeat, token, journal: journal.clone(), key, claim: None, is_held: false }
    }

    /// Begins to watch the leases of other requests.
    pub fn watch(&self) -> Watch<'_> {
        Watch::new(&self.heartbeat)
    }
}

/// The right to run one piece of work. Every process sees it as live until it is dropped or its process stops.
pub struct Lease {
    heartbeat: Arc<Heartbeat>,
    token: Token,
    journal: ScopedJournal,
    key: String,
    /// The claim as this lease last stored it.
    claim: Option<Vec<u8>>,
    is_held: bool,
}

impl Lease {
    /// The token to put in the claim.
    pub fn token(&self) -> Token {
        self.token
    }

    /// Whether this lease has stored a claim.
    pub fn has_claim(&self) -> bool {
        self.claim.is_some()
    }

    /// Whether this lease has had the journal hold its claim against eviction.
    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// A batch that stores a claim or a result under the lease's key.
    pub fn batch(&self, value: &impl Serialize, is_held: bool, is_durable: bool) -> WriteBatch {
        let mut batch = WriteBatch { is_durable, ..WriteBatch::default() };
        batch.put_held_if(is_held, &self.key, value);
        batch
    }

    /// Writes `batch`, whose entry under the lease's key becomes the claim. Gives `Changed` if a rival was first,
    /// which `unchanged` detects.
    pub async fn acquire(&mut self, unchanged: Guard, batch: WriteBatch) -> Result<Written> {
        self.write(unchanged, &mut Arc::new(batch)).await
    }

    /// Writes `batch`, which may replace the claim. Gives `Changed` if a rival has taken the work over.
    pub async fn write_fenced(&mut self, batch: WriteBatch) -> Result<Written> {
        let mut batch = Arc::new(batch);
        match self.write((self.key.clone(), self.claim.clone()), &mut batch).await? {
            // A claim that is not held may have been evicted, with no rival at all.
            Written::Changed if self.has_claim() && !self.is_held => {
                self.write((self.key.clone(), None), &mut batch).await
            }
            written => Ok(written),
        }
    }

    async fn write(&mut self, guard: Guard, batch: &mut Arc<WriteBatch>) -> Result<Written> {
        Arc::make_mut(batch).guard = Some(guard);
        let written = self.journal.write(Arc::clone(batch)).await?;
        if let (Written::Done, Some((_, claim))) =
            (written, batch.entries.iter().rfind(|it| it.0 == self.key))
        {
            self.claim = Some(claim.clone());
            self.is_held |= batch.hold.contains(&self.key);
        }
        Ok(written)
    }

    /// Stores the result in `journal` and only then ends the lease, even if this future is dropped.
    ///
    /// This write is not fenced: the work has run, and a rival may be waiting for its result. If the database is
    /// down, this returns the error and keeps trying in the background, and the lease stays live meanwhile.
    pub async fn complete(self, journal: &ScopedJournal, result: WriteBatch) -> Result<Written> {
        let ((sender, first_try), journal, result) = (oneshot::channel(), journal.clone(), Arc::new(result));
        tokio::spawn(async move {
            let written = journal.write(Arc::clone(&result)).await;
            let has_failed = written.is_err();
            _ = sender.send(written);
            let keep_trying = async {
                while has_failed && journal.write(Arc::clone(&result)).await.is_err() {
                    tokio::time::sleep(WRITE_RETRY_INTERVAL).await;
                }
            };
            _ = tokio::time::timeout(HOLD, keep_trying).await;
            drop(self);
        });
        first_try.await.map_err(|error| StoreError::Query(error.into()))?
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.heartbeat.end(self.token);
    }
}
