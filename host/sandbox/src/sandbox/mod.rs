//! Starts wasmtime, and makes plugins from components.

mod load;

use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Semaphore;
use toolcell_policy::{Access, Config, Grants, Limits, Upstream};
use wasmtime::Engine;
use wasmtime::component::Linker;

use crate::capability::environment::{Environment, RealEnvironment};
use crate::capability::{InstanceState, PluginState, SharedState};
use crate::compile::Compiler;
use crate::compile::cache::CodeCache;
use crate::compile::engine::{self, MemoryLayout};
use crate::component::Component;
use crate::error::SandboxError;
use crate::instance::Executor;
use crate::plugin::Plugin;

/// Slots beyond `concurrency`, so that loading a plugin never competes with calls.
const LOADING_SLOTS: usize = 2;

// The files, streams and requests that one call may hold. An ordinary guest needs the minimum to run.
const MIN_RESOURCES: u64 = 64;
const MAX_RESOURCES: u64 = 512;

/// Loads components, and gives them grants and limits.
pub struct Sandbox {
    engine: Engine,
    layout: MemoryLayout,
    linker: Linker<InstanceState>,
    cache: Arc<CodeCache>,
    compiler: Compiler,
    /// Compiling uses every core and much memory. Two may run, so that one that hangs holds up no other.
    compiling: Semaphore,
    loading_slots: Arc<Semaphore>,
    executor: Arc<Executor>,
    shared: Arc<SharedState>,
    real: RealEnvironment,
}

impl Sandbox {
    /// Starts wasmtime, with a pooled instance for each of the config's `concurrency` calls.
    pub fn new(config: &Config, compiler: Compiler, real: RealEnvironment) -> Result<Self, SandboxError> {
        fn system(error: impl std::fmt::Display) -> SandboxError {
            SandboxError::System(format!("{error:#}"))
        }
        let (engine, layout) =
            engine::for_running((config.concurrency + LOADING_SLOTS) as u32).map_err(system)?;
        let path = config.state.join("compiled");
        let cache = CodeCache::open(&path, &engine).map_err(|source| SandboxError::Cache { path, source })?;
        let max_resources = resources_per_call(config.concurrency);
        Ok(Self {
            linker: crate::capability::linker(&engine).map_err(system)?,
            executor: Arc::new(Executor::start(&engine).map_err(system)?),
            shared: Arc::new(SharedState {
                ledgers: Default::default(),
                user_folders: Default::default(),
                max_resources,
            }),
            engine,
            layout,
            cache: Arc::new(cache),
            compiler,
            compiling: Semaphore::new(2),
            loading_slots: Arc::new(Semaphore::new(LOADING_SLOTS)),
            real,
        })
    }

    /// The real environment, with `upstreams` for a `models` grant.
    pub fn environment(&self, upstreams: &[Upstream]) -> Arc<dyn Environment> {
        Arc::new(RealEnvironment { upstreams: upstreams.to_vec(), ..self.real.clone() })
    }

    /// Gives `component` the part of `grants` that it declared a need for, or all if it is plain.
    pub fn grant(
        &self,
        name: &str,
        component: Component,
        grants: Grants,
        limits: Limits,
        environment: Arc<dyn Environment>,
    ) -> Plugin {
        let access = match component.needs() {
            Some(needs) => Access::new(grants, needs.to_vec()),
            None => Access::as_granted(grants),
        };
        let state = PluginState::new(&self.shared, name, access, limits, environment);
        Plugin { component, state, executor: Arc::clone(&self.executor) }
    }
}

/// Raises this process's limit on descriptors, and shares half of it among the slots.
fn resources_per_call(concurrency: usize) -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS reports a maximum that it does not honour, but it always allows 10,240 (OPEN_MAX).
    let allowed =
        if cfg!(target_os = "macos") { Some(maximum.unwrap_or(u64::MAX).min(10_240)) } else { maximum };
    _ = setrlimit(Resource::Nofile, Rlimit { current: current.max(allowed), maximum });
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let needed = MIN_RESOURCES * 2 * concurrency as u64;
    if descriptors < needed {
        tracing::warn!(
            "plugins could use up the limit of {descriptors} open files; raise it to {needed} (ulimit -n) or \
             lower `concurrency`"
        );
    }
    (descriptors / 2 / concurrency as u64).clamp(MIN_RESOURCES, MAX_RESOURCES) as usize
}
