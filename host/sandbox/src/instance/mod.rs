//! The life of one instance: create it, run one job under the limits, and drop it.

mod clock;
mod demote;
mod preemption;

use std::pin::pin;
use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use toolcell_engine::{CallContext, Stop};
use toolcell_policy::Limits;
use wasmtime::component::{Instance, InstancePre};
use wasmtime::{Engine, Store, Trap, WasmBacktrace};

use self::clock::Clock;
use self::demote::LowPriority;
use crate::capability::{InstanceState, PluginState};
use crate::contract::{Guest, GuestPre};

/// This is bounded because handles to a guest's own resources live in the host's memory.
const MAX_GUEST_HANDLES: usize = 10_000;

/// A loop that calls nothing keeps its count of fuel in a register, which is lost if the guest is stopped. A yield
/// after this much writes the count back.
const FUEL_BETWEEN_YIELDS: u64 = 10_000_000;

/// Linked code, from which instances are made.
pub(crate) trait Code: Clone + Send + Sync + 'static {
    type Instance: Send + Sync;

    fn engine(&self) -> &Engine;

    fn start(
        &self,
        store: &mut Store<InstanceState>,
    ) -> impl Future<Output = wasmtime::Result<Self::Instance>> + Send;
}

impl Code for GuestPre<InstanceState> {
    type Instance = Guest;

    fn engine(&self) -> &Engine {
        self.engine()
    }

    async fn start(&self, store: &mut Store<InstanceState>) -> wasmtime::Result<Guest> {
        self.instantiate_async(store).await
    }
}

impl Code for InstancePre<InstanceState> {
    type Instance = Instance;

    fn engine(&self) -> &Engine {
        self.engine()
    }

    async fn start(&self, store: &mut Store<InstanceState>) -> wasmtime::Result<Instance> {
        self.instantiate_async(store).await
    }
}

/// One call into a plugin's exports.
pub(crate) trait Job: Send + 'static {
    type Code: Code;
    type Output: Send + 'static;

    /// The most bytes that the host copies out of the guest at once.
    fn max_copy(&self, limits: &Limits) -> u64;

    fn run(
        self,
        guest: &<Self::Code as Code>::Instance,
        store: &mut Store<InstanceState>,
    ) -> impl Future<Output = wasmtime::Result<Self::Output>> + Send;
}

/// The threads that running instances need beside their callers' own.
pub(crate) struct Executor {
    clock: Clock,
    low_priority: LowPriority,
}

impl Executor {
    pub(crate) fn start(engine: &Engine) -> std::io::Result<Self> {
        Ok(Self { clock: Clock::start(engine.clone())?, low_priority: LowPriority::new()? })
    }

    /// Runs `job` in a fresh instance of `code`, and keeps `slot` until that is gone. Dropping the future ends it.
    pub(crate) fn run<J: Job>(
        &self,
        code: &J::Code,
        job: J,
        plugin: Arc<PluginState>,
        call: Arc<CallContext>,
        slot: impl Send + 'static,
    ) -> BoxFuture<'_, Result<J::Output, Stop>> {
        let store = match InstanceState::new(plugin, call)
            .and_then(|state| MeteredStore::new(code.engine(), state))
        {
            Ok(store) => store,
            Err(error) => {
                tracing::error!("a grant is unavailable: {error:#}");
                return Box::pin(ready(Err(Stop::GrantUnavailable)));
            }
        };
        // The tuple drops in order, so the pool has the instance back before the slot is free.
        // The clock ticks until then, because a cancelled instance only ends at a tick.
        let (held, code) = ((store, slot, self.clock.keep_ticking()), code.clone());
        let instance = Box::pin(async move {
            let mut held = held;
            run_in(&mut held.0.store, &code, job).await
        });
        Box::pin(async { self.low_priority.run_or_demote(instance).await.unwrap_or(Err(Stop::Crashed)) })
    }
}

/// A store that logs what it used when it is dropped, whether or not its job has ended.
struct MeteredStore {
    store: Store<InstanceState>,
}

impl MeteredStore {
    fn new(engine: &Engine, state: InstanceState) -> wasmtime::Result<Self> {
        let (fuel, mut store) = (state.plugin.limits.fuel, Store::new(engine, state));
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

async fn run_in<J: Job>(store: &mut Store<InstanceState>, code: &J::Code, job: J) -> Result<J::Output, Stop> {
    let (plugin, call) = (Arc::clone(&store.data().plugin), Arc::clone(&store.data().call));
    store.limiter(|state| &mut state.limiter);
    store.set_hostcall_fuel(usize::try_from(job.max_copy(&plugin.limits)).unwrap_or(usize::MAX));
    store.set_max_component_handles(MAX_GUEST_HANDLES);
    preemption::enforce(store);

    let mut has_started = false;
    let ended = {
        let work = pin!(async {
            let guest = code.start(store).await?;
            has_started = true;
            job.run(&guest, store).await
        });
        // Epochs stop a guest that computes; only a timer stops one that waits.
        call.deadline.limit(pin!(plugin.revoked.run_until_cancelled(work))).await
    };
    let returned = ended.ok_or(Stop::Timeout)?.ok_or(Stop::Revoked)?;
    returned.map_err(|error| classify(&error, store.data(), has_started))
}

fn classify(error: &wasmtime::Error, state: &InstanceState, has_started: bool) -> Stop {
    let stop = match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => return Stop::OutOfFuel,
        Some(Trap::Interrupt) => return Stop::Timeout,
        _ if state.limiter.has_refused => return Stop::OutOfMemory,
        // An error with no guest frames came after the guest returned, while reading its result.
        _ if has_started && !error.is::<WasmBacktrace>() => Stop::InvalidOutput,
        _ => Stop::Crashed,
    };
    // Function names in the backtrace are the guest's own text.
    let detail: String = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
    let detail = detail[..detail.floor_char_boundary(2000)].escape_debug();
    tracing::warn!(plugin = &*state.plugin.name, call = &*state.call.id, "the guest {stop}: {detail}");
    stop
}
