//! Who gets to run now: a plugin's rate, its share of the slots, and the host's slots.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use toolcell_policy::{Rate, TokenBucket};

use crate::lock;

/// Long enough to ride out a burst, and short enough that overload is a quick answer.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// Why a call did not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// No slot came free in time, or too many calls were waiting for one.
    Overloaded,
    /// The plugin is over its `rate`.
    RateLimited {
        /// When the next call will be allowed.
        retry_after: Duration,
    },
}

/// The right to have one instance at a time. It is free again once it and its calls are dropped.
pub struct Slot(pub(crate) Arc<Permits>);

pub(crate) struct Permits {
    _plugin: Option<OwnedSemaphorePermit>,
    _host: OwnedSemaphorePermit,
    /// Here, because an abandoned instance outlives its call for a moment.
    pub(crate) directory_turns: Mutex<Vec<OwnedMutexGuard<()>>>,
}

impl Slot {
    /// One of `slots`, however long that takes.
    pub(crate) async fn wait_for(slots: &Arc<Semaphore>) -> Self {
        Self::new(None, acquire(slots).await)
    }

    fn new(plugin: Option<OwnedSemaphorePermit>, host: OwnedSemaphorePermit) -> Self {
        Self(Arc::new(Permits { _plugin: plugin, _host: host, directory_turns: Mutex::default() }))
    }
}

pub(crate) struct Admission {
    host: Arc<Semaphore>,
    share: Arc<Semaphore>,
    // Each plugin has its own, so that one plugin's backlog cannot shut out the others.
    queue: Semaphore,
    bucket: Option<Mutex<TokenBucket>>,
}

impl Admission {
    pub(crate) fn new(host: Arc<Semaphore>, share: usize, queue: usize, rate: Option<Rate>) -> Self {
        let bucket = rate.map(|rate| Mutex::new(TokenBucket::new(rate, Instant::now())));
        Self { host, share: Arc::new(Semaphore::new(share)), queue: Semaphore::new(queue), bucket }
    }

    pub(crate) async fn enter(&self) -> Result<Slot, Rejection> {
        if let Some(bucket) = &self.bucket {
            lock(bucket)
                .take(Instant::now())
                .map_err(|retry_after| Rejection::RateLimited { retry_after })?;
        }
        self.enter_unmetered().await
    }

    /// For what is not a call, and so does not count against the rate.
    pub(crate) async fn enter_unmetered(&self) -> Result<Slot, Rejection> {
        if let Ok(share) = Arc::clone(&self.share).try_acquire_owned()
            && let Ok(host) = Arc::clone(&self.host).try_acquire_owned()
        {
            return Ok(Slot::new(Some(share), host));
        }
        let _place = self.queue.try_acquire().map_err(|_| Rejection::Overloaded)?;
        let wait = async { Slot::new(Some(acquire(&self.share).await), acquire(&self.host).await) };
        Box::pin(tokio::time::timeout(MAX_WAIT, wait)).await.map_err(|_| Rejection::Overloaded)
    }
}

async fn acquire(slots: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    Arc::clone(slots).acquire_owned().await.expect("nothing closes these semaphores")
}
