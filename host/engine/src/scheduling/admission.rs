//! Admits a call by its plugin's rate, and by its caller's and plugin's share of the host.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolcell_policy::{Config, Limits};

use super::shares::{Amount, Capacity, Load, Shares, Status};
use super::slot::{Slot, overloaded};
use super::{RateLimiter, machine};
use crate::error::{ErrorCode, ToolError};

/// The files, streams and requests that one call may hold. An ordinary guest needs the minimum to run.
pub fn max_resources_per_call() -> u64 {
    (*machine::DESCRIPTORS / 4).clamp(64, 512)
}

/// The host's slots and memory, and each plugin's way in to them.
pub(crate) struct Scheduler {
    shares: Arc<Mutex<Shares>>,
    /// Half of the slots may be kept by calls that wait for a person.
    places_to_wait: Arc<Semaphore>,
    pub(crate) concurrency: usize,
    queue: usize,
    memory_budget: AtomicU64,
    by_plugin: Mutex<HashMap<String, Arc<Admission>>>,
}

impl Scheduler {
    /// It admits nothing until it has been [configured](Scheduler::configure).
    pub(crate) fn new(&Config { concurrency, queue, .. }: &Config) -> Self {
        let (descriptors, needed) = (*machine::DESCRIPTORS, (4 * concurrency as u64).max(256));
        if descriptors < needed {
            tracing::warn!(
                "with a limit of {descriptors} open files, calls may have to wait for each other; raise it to \
                 {needed} (ulimit -n) or lower `concurrency`"
            );
        }
        let (shares, memory_budget, by_plugin) = Default::default();
        let places_to_wait = Arc::new(Semaphore::new(concurrency.div_ceil(2)));
        Self { shares, places_to_wait, concurrency, queue, memory_budget, by_plugin }
    }

    /// Running calls, and those that a rate has counted, count against the new limits.
    pub(crate) fn configure(&self, config: &Config) {
        let memory = config.memory.unwrap_or(*machine::MEMORY / 2).max(config.least_memory());
        // The other half of the descriptors is for clients, upstreams and the database.
        let budget =
            Amount { memory, descriptors: (*machine::DESCRIPTORS / 2).max(2 * max_resources_per_call()) };
        let reserve =
            Amount { memory: config.most_memory_of_one_call(), descriptors: max_resources_per_call() };
        self.memory_budget.store(memory, SeqCst);
        self.shares.lock().set_capacity(Capacity {
            slots: self.concurrency,
            queue: self.queue,
            common: budget - reserve,
            has_several_callers: config.callers.len() > 1,
        });
        for table in &config.plugins {
            // With two plugins, the default of half each already leaves room for the other.
            self.set_limits(&table.name, &table.limits, config.plugins.len() > 2);
        }
    }

    pub(crate) fn set_limits(&self, plugin: &str, limits: &Limits, has_rivals: bool) {
        let admission = self.admission(plugin);
        let concurrency = limits.concurrency.unwrap_or(self.concurrency / 2).clamp(1, self.concurrency);
        admission.rate.set(limits.rate);
        self.shares.lock().set_concurrency(
            admission.plugin,
            concurrency,
            has_rivals && limits.concurrency.is_none(),
        );
    }

    /// It admits nothing until [`Scheduler::set_limits`] has been called for `plugin`.
    pub(crate) fn admission(&self, plugin: &str) -> Arc<Admission> {
        let new = || Admission {
            plugin: self.shares.lock().add_plugin(),
            shares: Arc::clone(&self.shares),
            places_to_wait: Arc::clone(&self.places_to_wait),
            waiting: AtomicUsize::new(0),
            rate: RateLimiter::default(),
        };
        Arc::clone(self.by_plugin.lock().entry(plugin.to_owned()).or_insert_with(|| Arc::new(new())))
    }

    pub(crate) fn load(&self) -> Load {
        self.shares.lock().load(self.memory_budget.load(SeqCst))
    }
}

/// One plugin's rate and slots, which all its versions share.
pub struct Admission {
    shares: Arc<Mutex<Shares>>,
    plugin: usize,
    places_to_wait: Arc<Semaphore>,
    /// The running calls that wait for a person.
    waiting: AtomicUsize,
    rate: RateLimiter,
}

impl Admission {
    pub(crate) fn concurrency(&self) -> usize {
        self.shares.lock().concurrency(self.plugin)
    }

    /// How many of the plugin's slots one caller can have.
    pub(crate) fn most_of_one_caller(&self) -> usize {
        self.shares.lock().most_of_one_caller(self.plugin)
    }

    pub(crate) fn count_against_rate(&self) -> Result<(), ToolError> {
        self.rate.take().map_err(|wait| {
            let seconds = wait.as_secs() + 1;
            ErrorCode::RateLimited
                .with(format!("The tool is over its rate limit, and did not run. Try again in {seconds} s."))
        })
    }

    /// Gives back the slot of a call that will not run after all, and what it took of the rate.
    pub(crate) fn withdraw(&self, _: Slot) {
        self.rate.give_back();
    }

    /// Takes a slot for `caller`, waiting for up to `patience`. Also returns whether it had to wait.
    ///
    /// `input_bytes` is what the host holds of the call's input. `parent` is the slot of the call that made it, if one did.
    pub(crate) async fn take_slot(
        &self,
        caller: &str,
        input_bytes: usize,
        parent: Option<&Slot>,
        patience: impl FnOnce() -> Duration,
    ) -> Result<(Slot, bool), ToolError> {
        let (slot, status) = Slot::request(&self.shares, self.plugin, caller, input_bytes, parent);
        let must_wait = status != Status::Running;
        if must_wait && !Box::pin(slot.wait(patience())).await {
            return Err(overloaded());
        }
        Ok((slot, must_wait))
    }

    /// Lets a running call wait for a person, unless half of the plugin's slots or of the host's are kept by such calls.
    pub(crate) fn place_to_wait(self: &Arc<Self>) -> Option<PlaceToWait> {
        let of_host = Arc::clone(&self.places_to_wait).try_acquire_owned().ok()?;
        let place = PlaceToWait { _of_host: of_host, admission: Arc::clone(self) };
        (self.waiting.fetch_add(1, SeqCst) < self.concurrency().div_ceil(2)).then_some(place)
    }
}

pub(crate) struct PlaceToWait {
    _of_host: OwnedSemaphorePermit,
    admission: Arc<Admission>,
}

impl Drop for PlaceToWait {
    fn drop(&mut self) {
        self.admission.waiting.fetch_sub(1, SeqCst);
    }
}
