//! The life of one instance: create it, run one job under the limits, and drop it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use toolcell_policy::Refusal;
use wasmtime::component::{Instance, InstancePre};
use wasmtime::{Engine, Store, Trap, WasmBacktrace};

use crate::admission::Slot;
use crate::contract::{Guest, GuestPre};
use crate::plugin::Scope;
use crate::state::State;
use crate::trail::HttpRequest;
use crate::turns;

/// Handles to a guest's own resources live in the host's memory.
const MAX_GUEST_HANDLES: usize = 10_000;

/// A loop that calls nothing keeps its count of fuel in a register, which is lost if the guest is stopped. A yield
/// after this much writes the count back.
const FUEL_BETWEEN_YIELDS: u64 = 10_000_000;

/// How a job ended, and what it used.
#[derive(Debug)]
pub struct Run<T> {
    /// What the guest returned, unchecked, or why it did not return.
    pub outcome: Result<T, Stop>,
    /// What it used.
    pub usage: Usage,
}

/// What one instance used and tried.
#[derive(Debug, Default)]
pub struct Usage {
    /// Roughly, instructions.
    pub fuel: u64,
    /// Bytes, over all its memories and tables.
    pub peak_memory: u64,
    /// Whether it asked for more memory than its limit.
    pub hit_memory_limit: bool,
    /// The first 1,000 requests that it made.
    pub requests: Vec<HttpRequest>,
    /// The first 32 distinct accesses that it was refused.
    pub refusals: Vec<Refusal>,
}

/// Why a guest did not return. The details are in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// It used all its fuel.
    #[error("ran out of fuel")]
    OutOfFuel,
    /// It was refused memory, and then trapped.
    #[error("ran out of memory")]
    OutOfMemory,
    /// Its deadline passed.
    #[error("ran out of time")]
    Timeout,
    /// It trapped, exited, or misused the host.
    #[error("crashed")]
    Crashed,
    /// What it returned could not be read, or was too large to copy out.
    #[error("returned something unreadable or too large")]
    InvalidOutput,
    /// The host could not set up a grant.
    #[error("could not be given its directories")]
    GrantUnavailable,
    /// The operator took away a grant that it had.
    #[error("lost a grant")]
    Revoked,
}

/// Linked code, from which instances are made.
pub(crate) trait Code: Clone + Send + Sync + 'static {
    type Instance: Send + Sync;

    fn engine(&self) -> &Engine;

    fn start(
        &self,
        store: &mut Store<State>,
    ) -> impl Future<Output = wasmtime::Result<Self::Instance>> + Send;
}

impl Code for GuestPre<State> {
    type Instance = Guest;

    fn engine(&self) -> &Engine {
        self.engine()
    }

    async fn start(&self, store: &mut Store<State>) -> wasmtime::Result<Guest> {
        self.instantiate_async(store).await
    }
}

impl Code for InstancePre<State> {
    type Instance = Instance;

    fn engine(&self) -> &Engine {
        self.engine()
    }

    async fn start(&self, store: &mut Store<State>) -> wasmtime::Result<Instance> {
        self.instantiate_async(store).await
    }
}

/// One use of a plugin's exports.
pub(crate) trait Job: Send + 'static {
    type Code: Code;
    type Output: Send + 'static;

    /// The most bytes that the host copies out of the guest at once.
    fn max_copy(&self, scope: &Scope) -> u64;

    fn run(
        self,
        guest: &<Self::Code as Code>::Instance,
        store: &mut Store<State>,
    ) -> impl Future<Output = wasmtime::Result<Self::Output>> + Send;
}

/// Not an `async fn`, which would carry `state` and `job` in its future beside the box that has them.
pub(crate) fn run<J: Job>(
    code: &J::Code,
    state: wasmtime::Result<State>,
    slot: &Slot,
    job: J,
) -> impl Future<Output = Run<J::Output>> + use<J> {
    let started = state.and_then(|state| {
        let (host, trail, code) = (Arc::clone(&state.scope.host), Arc::clone(&state.trail), code.clone());
        slot.0.trail.get_or_init(|| Arc::clone(&trail));
        // The tuple drops in order, so the pool has the instance back before the slot is free.
        // The clock ticks until then, because a call that was abandoned only ends at a tick.
        let held = (Metered::new(code.engine(), state)?, Arc::clone(&slot.0), host.clock.keep_ticking());
        let instance = Box::pin(async move {
            let mut held = held;
            run_in(&mut held.0.store, &code, job).await
        });
        Ok((host, trail, instance))
    });
    async move {
        match started {
            Ok((host, trail, instance)) => {
                let outcome = host.lanes.run(instance).await.unwrap_or(Err(Stop::Crashed));
                Run { outcome, usage: trail.usage() }
            }
            Err(error) => {
                tracing::error!("a grant is unavailable: {error:#}");
                Run { outcome: Err(Stop::GrantUnavailable), usage: Usage::default() }
            }
        }
    }
}

/// A store that writes what it used to its trail when it is dropped, whether or not its job has ended.
struct Metered {
    store: Store<State>,
}

impl Metered {
    fn new(engine: &Engine, state: State) -> wasmtime::Result<Self> {
        let (fuel, mut store) = (state.scope.limits.fuel, Store::new(engine, state));
        store.fuel_async_yield_interval(Some(FUEL_BETWEEN_YIELDS))?;
        store.set_fuel(fuel)?;
        Ok(Self { store })
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        let State { scope, limiter, trail, .. } = self.store.data();
        trail.record_end(scope.limits.fuel - self.store.get_fuel().unwrap_or(0), limiter);
    }
}

async fn run_in<J: Job>(store: &mut Store<State>, code: &J::Code, job: J) -> Result<J::Output, Stop> {
    let scope = &Arc::clone(&store.data().scope);
    let (deadline, max_copy) = (Instant::now() + scope.limits.timeout, job.max_copy(scope));
    store.limiter(|state| &mut state.limiter);
    store.set_hostcall_fuel(usize::try_from(max_copy).unwrap_or(usize::MAX));
    store.set_max_component_handles(MAX_GUEST_HANDLES);
    turns::enforce(store, deadline);

    let mut has_started = false;
    let ended = {
        let work = pin!(async {
            let guest = code.start(store).await?;
            has_started = true;
            job.run(&guest, store).await
        });
        // Epochs stop a guest that computes; only a timer stops one that waits.
        tokio::time::timeout_at(deadline.into(), scope.revoked.run_until_cancelled(work)).await
    };
    match ended {
        Ok(Some(Ok(output))) => Ok(output),
        Ok(None) => Err(Stop::Revoked),
        Ok(Some(Err(error))) => Err(classify(&error, store.data(), has_started)),
        Err(_) => Err(Stop::Timeout),
    }
}

fn classify(error: &wasmtime::Error, state: &State, has_started: bool) -> Stop {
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
    tracing::warn!(plugin = &*state.scope.name, call = &*state.call_id, "the guest {stop}: {detail}");
    stop
}
