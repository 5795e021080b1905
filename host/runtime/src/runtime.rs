//! Starting the host from a configuration.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use toolcell_net::{CaFileError, Trust, UpstreamClient};
use toolcell_policy::{Caller, Config};
use toolcell_sandbox::{Compiler, Sandbox, SandboxError};
use toolcell_store::{Sqlite, Store, StoreError};
use toolcell_wire::Format;

use crate::approval::WaitingRoom;
use crate::audit::{CallRecord, Recorder};
use crate::catalog::{Catalog, Plugin, Problem, Tool};
use crate::loader::Loader;
use crate::roster::{Barred, Roster};
use crate::seal::MediaCheck;
use crate::search::Searcher;
use crate::stored::open_store;

/// Why the host cannot start. A plugin that cannot load is a [`Problem`] instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The `state` directory cannot be made.
    #[error("cannot create the state directory {}: {source}; set `state` to a writable one", path.display())]
    State {
        /// The directory.
        path: PathBuf,
        /// What went wrong.
        source: std::io::Error,
    },
    /// The database cannot be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The `ca_file` cannot be used.
    #[error(transparent)]
    CaFile(#[from] CaFileError),
    /// The sandbox cannot start.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

/// The configuration for when there is no file: the built-ins that need no grant.
pub fn default_config() -> Config {
    let builtins = toolcell_builtins::ALL.iter().filter(|builtin| !builtin.needs_grant);
    Config::without_file(&builtins.map(|builtin| builtin.name).collect::<Vec<_>>())
}

/// What stays the same as plugins load and reload.
pub(crate) struct Host {
    pub(crate) sandbox: Arc<Sandbox>,
    upstream_client: Arc<UpstreamClient>,
    pub(crate) media_check: MediaCheck,
    /// Calls at once, over all plugins.
    pub(crate) concurrency: usize,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) recorder: Recorder,
    pub(crate) roster: Roster,
    /// What [`Live`](crate::Live) serves now.
    pub(crate) latest: Mutex<Weak<Runtime>>,
    pub(crate) waiting_room: WaitingRoom,
}

impl Host {
    pub(crate) fn new(
        config: &Config,
        compiler: Compiler,
        store: Arc<dyn Store>,
    ) -> Result<Arc<Self>, StartError> {
        let upstream_client = Arc::new(UpstreamClient::new(Trust::new(config.ca_file.as_deref())?));
        let sandbox =
            Arc::new(Sandbox::new(config, compiler, Some(store.clone()), Arc::clone(&upstream_client))?);
        let host = Self {
            media_check: MediaCheck::new(Arc::clone(&sandbox)),
            sandbox,
            upstream_client,
            concurrency: config.concurrency,
            recorder: Recorder::start(&store, config.audit),
            roster: Roster::default(),
            latest: Mutex::default(),
            waiting_room: WaitingRoom::default(),
            store,
        };
        host.reconfigure(config);
        Ok(Arc::new(host))
    }

    pub(crate) fn reconfigure(&self, config: &Config) {
        self.roster.set(&config.callers);
        self.sandbox.set_upstreams(&config.upstreams);
        config.plugins.iter().for_each(|table| self.sandbox.set_admission(&table.name, &table.limits));
        self.recorder.reconfigure(config);
    }
}

/// The loaded plugins, and the pipeline that calls their tools.
pub struct Runtime {
    pub(crate) host: Arc<Host>,
    pub(crate) config: Arc<Config>,
    pub(crate) catalog: Catalog,
    pub(crate) searcher: Searcher,
    is_superseded: AtomicBool,
    /// By caller, since a vendor's budget is spent over the whole of a caller's list.
    strict_tools: Mutex<HashMap<(String, Format), HashSet<String>>>,
}

impl Runtime {
    /// Loads every plugin of `config` that can be loaded. See [`Runtime::problems`] for the rest.
    pub async fn start(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let host = Host::new(config, compiler, open_store(config).await?)?;
        let catalog = Loader::default().load(&host.sandbox, config, drop).await;
        Ok(Self::new(&host, &Arc::new(config.clone()), catalog))
    }

    /// For looking at components. It loads no plugin of `config`, and keeps nothing but compiled code.
    pub fn without_plugins(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let host = Host::new(config, compiler, Arc::new(Sqlite::in_memory()?))?;
        Ok(Self::new(&host, &Arc::new(config.clone()), Catalog { is_complete: true, ..Catalog::default() }))
    }

    pub(crate) fn new(host: &Arc<Host>, config: &Arc<Config>, catalog: Catalog) -> Self {
        Self {
            host: Arc::clone(host),
            config: Arc::clone(config),
            catalog,
            searcher: Searcher::default(),
            is_superseded: AtomicBool::new(false),
            strict_tools: Mutex::default(),
        }
    }

    pub(crate) fn supersede_the_latest(self: &Arc<Self>) {
        let earlier = std::mem::replace(&mut *crate::lock(&self.host.latest), Arc::downgrade(self));
        earlier.upgrade().inspect(|earlier| earlier.is_superseded.store(true, SeqCst));
    }

    /// Whether a call of `tool` must wait for a person, by this config or a later one. None if that does not serve it.
    ///
    /// A turn, or a call that waits, can outlast its runtime by minutes.
    pub(crate) fn approval_needed(&self, tool: &Tool) -> Option<bool> {
        let latest =
            self.is_superseded.load(SeqCst).then(|| crate::lock(&self.host.latest).upgrade()).flatten();
        let Some(latest) = latest else { return Some(tool.needs_approval()) };
        Some(latest.catalog.tools.get(tool.name())?.needs_approval() || tool.needs_approval())
    }

    /// Whether every plugin has loaded or failed. Only [`Live`](crate::Live) gives one that is not.
    pub fn is_complete(&self) -> bool {
        self.catalog.is_complete
    }

    /// The config that it serves.
    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// Why the config's file, as it is now, is not the one in use.
    pub fn bad_edit(&self) -> Option<&str> {
        self.catalog.bad_edit.as_deref()
    }

    /// Its database.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.host.store
    }

    /// Shows `observer` every call from now on, across reloads. It gets them in batches, a moment after they end.
    pub fn observe(&self, observer: impl Fn(&[CallRecord]) + Send + Sync + 'static) {
        self.host.recorder.observe(Box::new(observer));
    }

    /// Whether `caller` may ask `model` by the latest config. With `is_counted`, this counts against its `model_rate`.
    pub fn check_model(&self, caller: &Caller, model: &str, is_counted: bool) -> Result<(), Barred> {
        self.host.roster.check_model(caller, model, is_counted)
    }

    /// From now on no call waits for a person. Its request stays open.
    pub fn stop_waiting_for_approvals(&self) {
        self.host.waiting_room.closed.cancel();
    }

    /// Writes the records of the calls that have ended. Call it before the process exits.
    pub async fn flush(&self) {
        self.host.recorder.flush(&self.config.state).await;
    }

    /// The client for model upstreams. It stays the same across reloads.
    pub fn upstream_client(&self) -> &Arc<UpstreamClient> {
        &self.host.upstream_client
    }

    /// The tool of that name, if `caller` may use it.
    pub fn tool(&self, caller: &Caller, name: &str) -> Option<&Tool> {
        self.catalog.tools.get(name).filter(|_| caller.may_use(name))
    }

    /// The plugins that loaded, in the order of the config.
    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.catalog.plugins.iter().map(Arc::as_ref)
    }

    /// Why some plugins or tools of the config are not served.
    pub fn problems(&self) -> &[Problem] {
        &self.catalog.problems
    }

    /// The tools that `caller` may use, by name.
    pub fn tools<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a Tool> {
        self.catalog.tools.values().filter(|tool| caller.may_use(tool.name()))
    }

    /// Whether the strict [`Runtime::tool_list`] has `tool` as strict. Not every schema can be.
    pub(crate) fn is_strict(&self, caller: &Caller, tool: &Tool, format: Format) -> bool {
        let mut known = crate::lock(&self.strict_tools);
        let names = known.entry((caller.name().to_owned(), format)).or_insert_with(|| {
            let tools = self.definitions(caller);
            toolcell_wire::strict_names(format, &tools).into_iter().map(str::to_owned).collect()
        });
        names.contains(tool.name())
    }
}
