//! Who gets to run now: a plugin's rate, its share of the slots, and the host's slots.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use toolcell_policy::{Rate, TokenBucket};

use crate::lock;
use crate::run::Usage;
use crate::trail::Trail;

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
    /// That of the first instance, which is the call's own. Later ones check its output.
    pub(crate) trail: OnceLock<Arc<Trail>>,
    report: Mutex<Option<Report>>,
}

type Report = Box<dyn FnOnce(Usage) + Send>;

impl Drop for Permits {
    fn drop(&mut self) {
        if let Ok(Some(report)) = self.report.get_mut().map(Option::take) {
            report(self.trail.get().map(|trail| trail.usage()).unwrap_or_default());
        }
    }
}

impl Slot {
    /// Gives up the slot of a cancelled call, and gives `report` all that the call did.
    ///
    /// That may be later and on another thread, since an instance in the slow lane ends only at its next yield.
    pub fn abandon(self, report: impl FnOnce(Usage) + Send + 'static) {
        *lock(&self.0.report) = Some(Box::new(report));
    }

    /// One of `slots`, however long that takes.
    pub(crate) async fn wait_for(slots: &Arc<Semaphore>) -> Self {
        Self::new(None, acquire(slots).await)
    }

    fn new(plugin: Option<OwnedSemaphorePermit>, host: OwnedSemaphorePermit) -> Self {
        Self(Arc::new(Permits {
            _plugin: plugin,
            _host: host,
            directory_turns: Mutex::default(),
            trail: OnceLock::new(),
            report: Mutex::default(),
        }))
    }
}

/// One plugin's counts. All its versions share them, so that a reload is no way around a limit.
pub(crate) struct Admission {
    host: Arc<Semaphore>,
    share: Arc<Semaphore>,
    concurrency: AtomicUsize,
    /// Permits of `share` past `concurrency`, since that was lowered. They are destroyed as they come free.
    surplus: AtomicUsize,
    // Each plugin has its own, so that one plugin's backlog cannot shut out the others.
    queue: Semaphore,
    bucket: Mutex<Option<TokenBucket>>,
    /// Saves a plugin without a rate the lock.
    has_rate: AtomicBool,
}

impl Admission {
    /// It admits nothing until it has limits.
    pub(crate) fn new(host: Arc<Semaphore>, queue: usize) -> Self {
        Self {
            host,
            share: Arc::new(Semaphore::new(0)),
            concurrency: AtomicUsize::new(0),
            surplus: AtomicUsize::new(0),
            queue: Semaphore::new(queue),
            bucket: Mutex::default(),
            has_rate: AtomicBool::new(false),
        }
    }

    /// The calls that run, and those that were counted, count against the new limits.
    pub(crate) fn set_limits(&self, concurrency: usize, rate: Option<Rate>) {
        let (mut bucket, now) = (lock(&self.bucket), Instant::now());
        match (&mut *bucket, rate) {
            (Some(bucket), Some(rate)) => bucket.set_rate(rate, now),
            (bucket, rate) => *bucket = rate.map(|rate| TokenBucket::new(rate, now)),
        }
        self.has_rate.store(rate.is_some(), SeqCst);
        let before = self.concurrency.swap(concurrency, SeqCst);
        self.surplus.fetch_add(before.saturating_sub(concurrency), SeqCst);
        self.share.add_permits(concurrency.saturating_sub(before));
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency.load(SeqCst)
    }

    pub(crate) async fn enter(&self) -> Result<Slot, Rejection> {
        if self.has_rate.load(SeqCst)
            && let Some(bucket) = &mut *lock(&self.bucket)
        {
            bucket.take(Instant::now()).map_err(|retry_after| Rejection::RateLimited { retry_after })?;
        }
        self.enter_unmetered().await
    }

    pub(crate) fn refund(&self) {
        if let Some(bucket) = &mut *lock(&self.bucket) {
            bucket.give_back();
        }
    }

    /// For what is not a call, and so does not count against the rate.
    pub(crate) async fn enter_unmetered(&self) -> Result<Slot, Rejection> {
        let mut free = std::iter::from_fn(|| Arc::clone(&self.share).try_acquire_owned().ok());
        if let Some(share) = free.find_map(|share| self.unless_surplus(share))
            && let Ok(host) = Arc::clone(&self.host).try_acquire_owned()
        {
            return Ok(Slot::new(Some(share), host));
        }
        let _place = self.queue.try_acquire().map_err(|_| Rejection::Overloaded)?;
        let wait = async {
            loop {
                if let Some(share) = self.unless_surplus(acquire(&self.share).await) {
                    return Slot::new(Some(share), acquire(&self.host).await);
                }
            }
        };
        Box::pin(tokio::time::timeout(MAX_WAIT, wait)).await.map_err(|_| Rejection::Overloaded)
    }

    fn unless_surplus(&self, permit: OwnedSemaphorePermit) -> Option<OwnedSemaphorePermit> {
        if self.surplus.fetch_update(SeqCst, SeqCst, |surplus| surplus.checked_sub(1)).is_err() {
            return Some(permit);
        }
        permit.forget();
        None
    }
}

async fn acquire(slots: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    Arc::clone(slots).acquire_owned().await.expect("nothing closes these semaphores")
}
