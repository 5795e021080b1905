//! The life of one instance: create it, run one job under the limits, and drop it.

mod checkpoint;
mod driver;
mod pool;

use std::future::poll_fn;
use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use toolcell_engine::{CallContext, Cores, Slot, Stop};
use toolcell_policy::Limits;
use wasmtime::{Store, Trap, WasmBacktrace};

use self::driver::{Driver, Instance};
pub(crate) use self::pool::{Code, Linked, NativeExports, Pool};
use crate::capability::{Copies, InstanceState, PluginState};
use crate::pacing::{Clock, Pace};

/// This is bounded because handles to a guest's own resources live in the host's memory.
const MAX_GUEST_HANDLES: usize = 10_000;

/// A loop that calls nothing keeps its count of fuel in a register, which is lost if the guest is stopped. A yield
/// after this much writes the count back.
const FUEL_BETWEEN_YIELDS: u64 = 10_000_000;

/// One call into a plugin's exports.
pub(crate) trait Job: Send + 'static {
    type Output: Send + 'static;

    fn copies(&self, limits: &Limits) -> Copies;

    /// Instantiates `code`, calls the store's `note_started`, and calls the export.
    fn run(
        self,
        code: &Linked,
        store: &mut Store<InstanceState>,
    ) -> impl Future<Output = wasmtime::Result<Self::Output>> + Send;
}

/// What running instances share: the pool, the cores and the clock.
pub(crate) struct Executor {
    pub(crate) pool: Arc<Pool>,
    pub(crate) cores: Arc<Cores>,
    clock: Clock,
}

impl Executor {
    pub(crate) fn start(concurrency: usize) -> wasmtime::Result<Self> {
        let count = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let (pool, cores) = (Arc::new(Pool::new(concurrency, count)?), Cores::new(count));
        let for_clock = (Arc::clone(&pool), Arc::clone(&cores));
        let clock = Clock::start(move || {
            for_clock.0.increment_epoch();
            for_clock.1.take_back_from_blocked(Instant::now());
        })?;
        Ok(Self { pool, cores, clock })
    }

    /// Runs `job` in a fresh instance, and keeps `slot` until the instance is gone. Dropping the future ends it.
    pub(crate) fn run<J: Job>(
        &self,
        job: J,
        code: &Arc<Code>,
        plugin: Arc<PluginState>,
        call: Arc<CallContext>,
        slot: Option<Slot>,
    ) -> BoxFuture<'_, Result<J::Output, Stop>> {
        if plugin.revoked.is_cancelled() {
            return Box::pin(ready(Err(Stop::Revoked)));
        }
        let pace = Pace::new();
        let (copies, ticking) = (job.copies(&plugin.limits), self.clock.keep_ticking());
        let (place, code) = (self.pool.free_place(), Arc::clone(code));
        let pool = place.is_none().then(|| Arc::clone(&self.pool));
        let parts = (Arc::clone(&plugin), Arc::clone(&call), Arc::clone(&pace));
        let life = async move {
            // These are dropped after the store, so the pool has the instance back before the slot is free.
            let (slot, mut _place) = (slot, place);
            let mut linked = &code.pooled;
            if let Some(pool) = pool {
                let overflow = Box::pin(pool.overflow(&code)).await;
                (linked, _place) = overflow.map_err(|error| cannot_start(&error, Stop::HostFull))?;
            }
            let state = InstanceState::new(parts.0, parts.1, slot.clone(), copies, parts.2, ticking);
            let mut metered = MeteredStore(Store::new(linked.instance.engine(), state));
            run_in(&mut metered.0, linked, job).await
        };
        let life = AssertUnwindSafe(life).catch_unwind().map(|ended| ended.unwrap_or(Err(Stop::Crashed)));
        let mut instance: Instance<_> = Box::pin(life);
        Box::pin(async move {
            // Most calls end in their first poll, and so need no timer and no driver.
            if let Poll::Ready(ended) = poll_fn(|context| Poll::Ready(instance.poll_unpin(context))).await {
                return ended;
            }
            pace.end_light_poll();
            Box::pin(self.drive(instance, pace, &plugin, &call)).await
        })
    }

    async fn drive<T: Send + 'static>(
        &self,
        instance: Instance<T>,
        pace: Arc<Pace>,
        plugin: &PluginState,
        call: &CallContext,
    ) -> Result<T, Stop> {
        let new_claim = || self.cores.claim(call.requester.caller.name(), &plugin.name, Instant::now());
        let mut driver = Driver::new(instance, pace, new_claim);
        let stop = match call.deadline.limit(pin!(plugin.revoked.run_until_cancelled(&mut driver))).await {
            Some(Some(ended)) => return ended,
            Some(None) => Stop::Revoked,
            None => Stop::Timeout,
        };
        driver.stop().await;
        Err(stop)
    }
}

/// A store that logs what it used when it is dropped, whether or not its job has ended.
struct MeteredStore(Store<InstanceState>);

impl Drop for MeteredStore {
    fn drop(&mut self) {
        let InstanceState { plugin, limiter, call, .. } = self.0.data();
        let fuel = plugin.limits.fuel - self.0.get_fuel().unwrap_or(0);
        call.effects.record_usage(fuel, limiter.used, limiter.has_refused);
        plugin.tape().inspect(|tape| tape.note_fuel(fuel));
    }
}

async fn run_in<J: Job>(store: &mut Store<InstanceState>, code: &Linked, job: J) -> Result<J::Output, Stop> {
    let fuel = store.data().plugin.limits.fuel;
    let fuelled =
        store.fuel_async_yield_interval(Some(FUEL_BETWEEN_YIELDS)).and_then(|()| store.set_fuel(fuel));
    fuelled.map_err(|error| cannot_start(&error, Stop::Crashed))?;
    store.limiter(|state| &mut state.limiter);
    store.set_max_component_handles(MAX_GUEST_HANDLES);
    checkpoint::enforce(store);

    let state = store.data_mut();
    if !state.ask_for_what_it_holds() {
        Box::pin(state.wait_for_room()).await?;
    }
    state.open_directories().map_err(|error| cannot_start(&error, Stop::GrantUnavailable))?;
    let returned = job.run(code, store).await.map_err(|error| classify(&error, store.data()))?;
    store.data().note_returned();
    Ok(returned)
}

fn cannot_start(error: &wasmtime::Error, stop: Stop) -> Stop {
    let what =
        if stop == Stop::GrantUnavailable { "a grant is unavailable" } else { "cannot make an instance" };
    tracing::error!("{what}: {error:#}");
    stop
}

fn classify(error: &wasmtime::Error, state: &InstanceState) -> Stop {
    if let Some(stop) = error.downcast_ref::<Stop>() {
        return *stop;
    }
    let stop = match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => return Stop::OutOfFuel,
        _ if state.limiter.has_refused => return Stop::OutOfMemory,
        Some(Trap::StackOverflow) => Stop::StackOverflow,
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
