//! The life of one instance: create it, run one job under the limits, and drop it.

mod clock;
mod demote;
mod preemption;

use std::pin::pin;
use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use toolcell_engine::{CallContext, Stop};
use toolcell_policy::Limits;
use wasmtime::{Engine, Store, Trap, WasmBacktrace};

use self::clock::Clock;
use self::demote::LowPriority;
use crate::capability::{InstanceState, PluginState};

/// This is bounded because handles to a guest's own resources live in the host's memory.
const MAX_GUEST_HANDLES: usize = 10_000;

/// A loop that calls nothing keeps its count of fuel in a register, which is lost if the guest is stopped. A yield
/// after this much writes the count back.
const FUEL_BETWEEN_YIELDS: u64 = 10_000_000;

/// One call into a plugin's exports, with the linked code to make it on.
pub(crate) trait Job: Send + 'static {
    type Output: Send + 'static;

    /// The most bytes that the host copies out of the guest at once.
    fn max_copy(&self, limits: &Limits) -> u64;

    /// Instantiates the code, sets the store's `has_started`, and calls the export.
    fn run(
        self,
        store: &mut Store<InstanceState>,
    ) -> impl Future<Output = wasmtime::Result<Self::Output>> + Send;
}

/// The threads that running instances need beside their callers' own.
pub(crate) struct Executor {
    engine: Engine,
    clock: Clock,
    low_priority: LowPriority,
}

impl Executor {
    pub(crate) fn start(engine: &Engine) -> std::io::Result<Self> {
        let clock = Clock::start(engine.clone())?;
        Ok(Self { engine: engine.clone(), clock, low_priority: LowPriority::new()? })
    }

    /// Runs `job` in a fresh instance, and keeps `slot` until the instance is gone. Dropping the future ends it.
    pub(crate) fn run<J: Job>(
        &self,
        job: J,
        plugin: Arc<PluginState>,
        call: Arc<CallContext>,
        slot: impl Send + 'static,
    ) -> BoxFuture<'_, Result<J::Output, Stop>> {
        let store = match MeteredStore::new(&self.engine, plugin, call) {
            Ok(store) => store,
            Err(error) => {
                tracing::error!("a grant is unavailable: {error:#}");
                return Box::pin(ready(Err(Stop::GrantUnavailable)));
            }
        };
        // The tuple drops in order, so the pool has the instance back before the slot is free.
        // The clock ticks until then, because a cancelled instance only ends at a tick.
        let held = (store, slot, self.clock.keep_ticking());
        let instance = Box::pin(async move {
            let mut held = held;
            run_in(&mut held.0.store, job).await
        });
        Box::pin(async { self.low_priority.run_or_demote(instance).await.unwrap_or(Err(Stop::Crashed)) })
    }
}

/// A store that logs what it used when it is dropped, whether or not its job has ended.
struct MeteredStore {
    store: Store<InstanceState>,
}

impl MeteredStore {
    fn new(engine: &Engine, plugin: Arc<PluginState>, call: Arc<CallContext>) -> wasmtime::Result<Self> {
        let (fuel, mut store) = (plugin.limits.fuel, Store::new(engine, InstanceState::new(plugin, call)?));
        store.fuel_async_yield_interval(Some(FUEL_BETWEEN_YIELDS))?;
        store.set_fuel(fuel)?;
        Ok(Self { store })
    }
}

impl Drop for MeteredStore {
    fn drop(&mut self) {
        let InstanceState { plugin, limiter, call, .. } = self.store.data();
        let fuel = plugin.limits.fuel - self.store.get_fuel().unwrap_or(0);
        call.effects.record_usage(fuel, limiter.used, limiter.has_refused);
    }
}

async fn run_in<J: Job>(store: &mut Store<InstanceState>, job: J) -> Result<J::Output, Stop> {
    let (plugin, call) = (Arc::clone(&store.data().plugin), Arc::clone(&store.data().call));
    store.limiter(|state| &mut state.limiter);
    store.set_hostcall_fuel(usize::try_from(job.max_copy(&plugin.limits)).unwrap_or(usize::MAX));
    store.set_max_component_handles(MAX_GUEST_HANDLES);
    preemption::enforce(store);

    // Epochs stop a guest that computes; only a timer stops one that waits.
    let ended = call.deadline.limit(pin!(plugin.revoked.run_until_cancelled(pin!(job.run(store))))).await;
    let returned = ended.ok_or(Stop::Timeout)?.ok_or(Stop::Revoked)?;
    returned.map_err(|error| classify(&error, store.data()))
}

fn classify(error: &wasmtime::Error, state: &InstanceState) -> Stop {
    let stop = match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => return Stop::OutOfFuel,
        Some(Trap::Interrupt) => return Stop::Timeout,
        _ if state.limiter.has_refused => return Stop::OutOfMemory,
        // An error with no guest frames came after the guest returned, while reading its result.
        _ if state.has_started && !error.is::<WasmBacktrace>() => Stop::InvalidOutput,
        _ => Stop::Crashed,
    };
    // Function names in the backtrace are the guest's own text.
    let detail: String = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
    let detail = detail[..detail.floor_char_boundary(2000)].escape_debug();
    tracing::warn!(plugin = &*state.plugin.name, call = &*state.call.id, "the guest {stop}: {detail}");
    stop
}
