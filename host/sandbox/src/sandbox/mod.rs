//! Starts wasmtime, and makes plugins from components.

mod load;

use std::sync::Arc;

use tokio::sync::Semaphore;
use toolcell_policy::{Access, Config, Grants, Limits, Upstream};
use wasmtime::Engine;
use wasmtime::component::Linker;

use crate::capability::environment::{Environment, RealEnvironment};
use crate::capability::{InstanceState, PluginState, SharedState};
use crate::compile::Compiler;
use crate::compile::cache::CodeCache;
use crate::compile::engine::MemoryLayout;
use crate::component::Component;
use crate::error::SandboxError;
use crate::instance::Executor;
use crate::plugin::Plugin;

/// Loads components, and gives them grants and limits.
pub struct Sandbox {
    engine: Engine,
    layout: MemoryLayout,
    linker: Linker<InstanceState>,
    cache: Arc<CodeCache>,
    compiler: Compiler,
    /// Compiling uses every core and much memory. Two may run, so that one that hangs holds up no other.
    compiling: Semaphore,
    /// A plugin that describes itself has no slot, so this bounds what such instances hold.
    describing: Semaphore,
    executor: Arc<Executor>,
    shared: Arc<SharedState>,
    real: RealEnvironment,
}

impl Sandbox {
    /// Starts wasmtime, and the clock that interrupts guests.
    pub fn new(config: &Config, compiler: Compiler, real: RealEnvironment) -> Result<Self, SandboxError> {
        fn system(error: impl std::fmt::Display) -> SandboxError {
            SandboxError::System(format!("{error:#}"))
        }
        let executor = Arc::new(Executor::start(config.concurrency).map_err(system)?);
        let (engine, layout) = (executor.pool.engine.clone(), executor.pool.layout);
        let path = config.state.join("compiled");
        let cache = CodeCache::open(&path, &engine).map_err(|source| SandboxError::Cache { path, source })?;
        Ok(Self {
            linker: crate::capability::linker(&engine).map_err(system)?,
            executor,
            shared: Arc::default(),
            engine,
            layout,
            cache: Arc::new(cache),
            compiler,
            compiling: Semaphore::new(2),
            describing: Semaphore::new(2),
            real,
        })
    }

    /// Waits until the requests that stopped calls left behind have been sent, which takes at most a few seconds.
    pub async fn finish_sending(&self) {
        self.shared.left_requests.close();
        self.shared.left_requests.wait().await;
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
        Plugin { component, state, executor: Arc::clone(&self.executor), recorder: None }
    }
}
