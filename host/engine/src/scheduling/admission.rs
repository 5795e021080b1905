//! Admits a call by its plugin's rate, its plugin's share of the slots, and the host's slots.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};
use toolcell_policy::{Config, Limits};

use super::RateLimiter;
use crate::error::{ErrorCode, ToolError};

/// The wait for a slot is long enough to ride out a burst, and short enough that overload is a quick answer.
const MAX_WAIT: Duration = Duration::from_secs(1);
const MAX_WAIT_FOR_DIRECTORIES: Duration = Duration::from_secs(10);

/// The host's slots, and each plugin's share of them.
pub(crate) struct Scheduler {
    slots: Arc<Semaphore>,
    /// Half of the slots may be kept by calls that wait for a person.
    places_to_wait: Arc<Semaphore>,
    pub(crate) concurrency: usize,
    queue: usize,
    by_plugin: Mutex<HashMap<String, Arc<Admission>>>,
}

impl Scheduler {
    pub(crate) fn new(&Config { concurrency, queue, .. }: &Config) -> Self {
        let [slots, places_to_wait] =
            [concurrency, concurrency.div_ceil(2)].map(|it| Arc::new(Semaphore::new(it)));
        Self { slots, places_to_wait, concurrency, queue, by_plugin: Mutex::default() }
    }

    /// Running calls, and those that a rate has counted, count against the new limits.
    pub(crate) fn set_limits(&self, plugin: &str, limits: &Limits) {
        let admission = self.admission(plugin);
        let concurrency = limits.concurrency.unwrap_or(self.concurrency / 2).clamp(1, self.concurrency);
        admission.rate.set(limits.rate);
        let before = admission.concurrency.swap(concurrency, SeqCst);
        admission.surplus.fetch_add(before.saturating_sub(concurrency), SeqCst);
        admission.share.add_permits(concurrency.saturating_sub(before));
    }

    /// It admits nothing until [`Scheduler::set_limits`] has been called for `plugin`.
    pub(crate) fn admission(&self, plugin: &str) -> Arc<Admission> {
        let new = || Admission {
            host: Arc::clone(&self.slots),
            places_to_wait: Arc::clone(&self.places_to_wait),
            waiting: AtomicUsize::new(0),
            share: Arc::new(Semaphore::new(0)),
            concurrency: AtomicUsize::new(0),
            surplus: AtomicUsize::new(0),
            queue: Semaphore::new(self.queue),
            rate: RateLimiter::default(),
        };
        Arc::clone(self.by_plugin.lock().entry(plugin.to_owned()).or_insert_with(|| Arc::new(new())))
    }
}

/// One plugin's rate and slots, which all its versions share.
pub struct Admission {
    host: Arc<Semaphore>,
    places_to_wait: Arc<Semaphore>,
    /// The running calls that wait for a person.
    waiting: AtomicUsize,
    share: Arc<Semaphore>,
    concurrency: AtomicUsize,
    /// How many permits `share` has too many, since `concurrency` was lowered. Each is destroyed when it comes free.
    surplus: AtomicUsize,
    /// Each plugin has its own queue, so that one plugin's backlog cannot shut out the others.
    queue: Semaphore,
    rate: RateLimiter,
}

impl Admission {
    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency.load(SeqCst)
    }

    /// Counts a call against the rate, and takes a slot for it.
    pub(crate) async fn admit(&self) -> Result<Slot, ToolError> {
        self.rate.take().map_err(|wait| {
            let seconds = wait.as_secs() + 1;
            ErrorCode::RateLimited
                .with(format!("The tool is over its rate limit, and did not run. Try again in {seconds} s."))
        })?;
        self.take_slot().await
    }

    /// Gives back the slot of a call that will not run after all, and what it took of the rate.
    pub(crate) fn withdraw(&self, _: Slot) {
        self.rate.give_back();
    }

    /// Waits a short while for a slot if need be. This does not count against the rate.
    pub(crate) async fn take_slot(&self) -> Result<Slot, ToolError> {
        let mut free = std::iter::from_fn(|| Arc::clone(&self.share).try_acquire_owned().ok());
        if let Some(share) = free.find_map(|share| self.unless_surplus(share))
            && let Ok(host) = Arc::clone(&self.host).try_acquire_owned()
        {
            return Ok(Slot::new(share, host));
        }
        let _place = self.queue.try_acquire().map_err(overloaded)?;
        let wait = async {
            loop {
                if let Some(share) = self.unless_surplus(acquire(&self.share).await) {
                    return Slot::new(share, acquire(&self.host).await);
                }
            }
        };
        Box::pin(timeout(MAX_WAIT, wait)).await.map_err(overloaded)
    }

    /// Lets a running call wait for a person, unless half of the plugin's slots or of the host's are kept by such calls.
    pub(crate) fn place_to_wait(&self) -> Option<PlaceToWait<'_>> {
        let place = PlaceToWait { _of_host: self.places_to_wait.try_acquire().ok()?, waiting: &self.waiting };
        (self.waiting.fetch_add(1, SeqCst) < self.concurrency().div_ceil(2)).then_some(place)
    }

    fn unless_surplus(&self, permit: OwnedSemaphorePermit) -> Option<OwnedSemaphorePermit> {
        if self.surplus.fetch_update(SeqCst, SeqCst, |surplus| surplus.checked_sub(1)).is_err() {
            return Some(permit);
        }
        permit.forget();
        None
    }
}

pub(crate) struct PlaceToWait<'a> {
    _of_host: SemaphorePermit<'a>,
    waiting: &'a AtomicUsize,
}

impl Drop for PlaceToWait<'_> {
    fn drop(&mut self) {
        self.waiting.fetch_sub(1, SeqCst);
    }
}

/// The right to run one instance at a time. It is free again when its last clone is dropped.
#[derive(Clone)]
pub struct Slot(Arc<Permits>);

struct Permits {
    _plugin_and_host: [OwnedSemaphorePermit; 2],
    /// Kept with the slot, because a cancelled instance outlives its call for a moment.
    directory_locks: Mutex<Vec<OwnedMutexGuard<()>>>,
    on_release: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Slot {
    fn new(plugin: OwnedSemaphorePermit, host: OwnedSemaphorePermit) -> Self {
        let (directory_locks, on_release) = Default::default();
        Self(Arc::new(Permits { _plugin_and_host: [plugin, host], directory_locks, on_release }))
    }

    /// Takes each of `locks`, and holds them until the slot is free.
    pub(crate) async fn lock(&self, mut locks: Vec<Arc<tokio::sync::Mutex<()>>>) -> Result<(), ToolError> {
        // Every call locks in the same order, so that two cannot wait for each other.
        locks.sort_by_key(Arc::as_ptr);
        locks.dedup_by_key(|lock| Arc::as_ptr(lock));
        let deadline = Instant::now() + MAX_WAIT_FOR_DIRECTORIES;
        for lock in locks {
            let held = timeout_at(deadline, lock.lock_owned()).await.map_err(overloaded)?;
            self.0.directory_locks.lock().push(held);
        }
        Ok(())
    }

    /// Runs `action` when the slot is free, which may be later and on another thread.
    pub(crate) fn on_release(self, action: impl FnOnce() + Send + 'static) {
        *self.0.on_release.lock() = Some(Box::new(action));
    }
}

impl Drop for Permits {
    fn drop(&mut self) {
        if let Some(action) = self.on_release.get_mut().take() {
            action();
        }
    }
}

fn overloaded<Cause>(_: Cause) -> ToolError {
    ErrorCode::Overloaded.with("The tool is busy, and did not run. Try again in a moment.")
}

async fn acquire(slots: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    Arc::clone(slots).acquire_owned().await.expect("nothing closes these semaphores")
}
