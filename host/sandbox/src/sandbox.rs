//! What all plugins share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Semaphore;
use toolcell_net::UpstreamClient;
use toolcell_policy::{Access, Config, Grants, Limits, Upstream};
use toolcell_store::KeyValue;
use wasmtime::Engine;
use wasmtime::component::Linker;

use crate::admission::Admission;
use crate::cache::Cache;
use crate::capability::dirs::Ledgers;
use crate::clock::Clock;
use crate::compile::Compiler;
use crate::engine::{self, Layout};
use crate::lanes::Lanes;
use crate::load::{Component, Exports};
use crate::plugin::{Plugin, Scope};
use crate::stage::Stage;
use crate::state::State;

/// Slots beyond `concurrency`, so that loading a plugin never competes with calls.
const LOADING_SLOTS: usize = 2;

// For one call. With fewer, an ordinary guest would not run.
const MIN_RESOURCES: u64 = 64;
const MAX_RESOURCES: u64 = 512;

/// Why the sandbox cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    /// The cache of compiled code cannot be used.
    #[error("cannot use {} for compiled code: {source}; set `state` to a directory of your own", path.display())]
    Cache {
        /// The directory.
        path: PathBuf,
        /// What went wrong.
        source: std::io::Error,
    },
    /// The system refused threads or memory.
    #[error("cannot start the sandbox: {0}")]
    System(String),
}

/// Loads components, and gives them grants and limits.
pub struct Sandbox {
    pub(crate) host: Arc<Host>,
    pub(crate) engine: Engine,
    pub(crate) layout: Layout,
    pub(crate) linker: Linker<State>,
    pub(crate) cache: Arc<Cache>,
    pub(crate) compiler: Compiler,
    /// Compiling uses every core and much memory. Two may run, so that one that hangs holds up no other.
    pub(crate) compiling: Semaphore,
    pub(crate) loading_slots: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    /// For each plugin that a config has named.
    admissions: Mutex<HashMap<String, Arc<Admission>>>,
    concurrency: usize,
    queue: usize,
}

/// What running instances need of the host.
pub(crate) struct Host {
    pub(crate) clock: Clock,
    pub(crate) lanes: Lanes,
    pub(crate) ledgers: Ledgers,
    pub(crate) upstream_client: Arc<UpstreamClient>,
    pub(crate) upstreams: Mutex<Vec<Upstream>>,
    pub(crate) storage: Option<Arc<dyn KeyValue>>,
    /// The files, streams and requests that one instance may hold at once.
    pub(crate) max_resources: usize,
}

impl Sandbox {
    /// Starts the engine. `storage` must be given if any plugin is granted `kv`.
    pub fn new(
        config: &Config,
        compiler: Compiler,
        storage: Option<Arc<dyn KeyValue>>,
        upstream_client: Arc<UpstreamClient>,
    ) -> Result<Self, SandboxError> {
        fn system(error: impl std::fmt::Display) -> SandboxError {
            SandboxError::System(format!("{error:#}"))
        }
        let (engine, layout) =
            engine::for_running((config.concurrency + LOADING_SLOTS) as u32).map_err(system)?;
        let path = config.state.join("compiled");
        let cache = Cache::open(&path, &engine).map_err(|source| SandboxError::Cache { path, source })?;
        let host = Host {
            clock: Clock::start(engine.clone()).map_err(system)?,
            lanes: Lanes::new().map_err(system)?,
            ledgers: Ledgers::default(),
            upstream_client,
            upstreams: Mutex::new(config.upstreams.clone()),
            storage,
            max_resources: resources_per_call(config.concurrency),
        };
        Ok(Self {
            host: Arc::new(host),
            linker: crate::capability::linker(&engine).map_err(system)?,
            engine,
            layout,
            cache: Arc::new(cache),
            compiler,
            compiling: Semaphore::new(2),
            loading_slots: Arc::new(Semaphore::new(LOADING_SLOTS)),
            slots: Arc::new(Semaphore::new(config.concurrency)),
            admissions: Mutex::default(),
            concurrency: config.concurrency,
            queue: config.queue,
        })
    }

    /// For plugins that are granted from now on.
    pub fn set_upstreams(&self, upstreams: &[Upstream]) {
        *crate::lock(&self.host.upstreams) = upstreams.to_vec();
    }

    /// Sets the `concurrency` and `rate` of the plugin with this name, for all its versions together.
    pub fn set_admission(&self, name: &str, limits: &Limits) {
        let mut admissions = crate::lock(&self.admissions);
        match admissions.get(name) {
            Some(admission) => admission.set_limits(self.share(limits), limits.rate),
            None => _ = admissions.insert(name.to_owned(), self.admission(limits)),
        }
    }

    fn admission(&self, limits: &Limits) -> Arc<Admission> {
        let admission = Admission::new(Arc::clone(&self.slots), self.queue);
        admission.set_limits(self.share(limits), limits.rate);
        Arc::new(admission)
    }

    fn share(&self, limits: &Limits) -> usize {
        limits.concurrency.unwrap_or(self.concurrency / 2).clamp(1, self.concurrency)
    }

    /// Gives `component` the part of `grants` that it declared a need for, or all if it is plain.
    pub fn grant(&self, name: &str, component: Component, grants: Grants, limits: Limits) -> Plugin {
        self.plugin(name, component, grants, limits, None)
    }

    /// Like [`Sandbox::grant`], with `stage` in place of the clock, the network, storage and the log.
    #[doc(hidden)]
    pub fn rehearse(
        &self,
        name: &str,
        component: Component,
        grants: Grants,
        limits: Limits,
        stage: &Arc<Stage>,
    ) -> Plugin {
        self.plugin(name, component, grants, limits, Some(Arc::clone(stage)))
    }

    fn plugin(
        &self,
        name: &str,
        component: Component,
        grants: Grants,
        limits: Limits,
        stage: Option<Arc<Stage>>,
    ) -> Plugin {
        let shared = crate::lock(&self.admissions).get(name).filter(|_| stage.is_none()).cloned();
        let access = match &component.exports {
            Exports::Native { needs, .. } => Access::new(grants, needs.clone()),
            Exports::Plain(_) => Access::as_granted(grants),
        };
        Plugin {
            admission: shared.unwrap_or_else(|| self.admission(&limits)),
            scope: Scope::new(&self.host, name, access, limits, stage),
            component,
        }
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
