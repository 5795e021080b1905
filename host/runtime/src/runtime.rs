//! Starting the host from a configuration.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use toolcell_policy::{Caller, Config, ToolSearch};
use toolcell_sandbox::{Compiler, Sandbox, SandboxError, UpstreamClient};
use toolcell_store::{Journal, KeyValue, Sqlite, StoreError};
use toolcell_wire::Format;

use crate::catalog::{Catalog, Plugin, Problem, Tool};
use crate::seal::MediaCheck;
use crate::search::Searcher;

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
    /// The sandbox cannot start.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

/// The configuration for when there is no file: the built-ins that need no grant.
pub fn default_config() -> Config {
    let builtins = toolcell_builtins::ALL.iter().filter(|builtin| !builtin.needs_grant);
    Config::without_file(&builtins.map(|builtin| builtin.name).collect::<Vec<_>>())
}

/// What stays the same as plugins load.
pub(crate) struct Host {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) media_check: MediaCheck,
    /// Calls at once, over all plugins.
    pub(crate) concurrency: usize,
    pub(crate) tool_search: Option<ToolSearch>,
    /// None if nothing in the config needs one.
    database: Option<Arc<Sqlite>>,
}

impl Host {
    pub(crate) fn new(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&config.state);
        created.map_err(|source| StartError::State { path: config.state.clone(), source })?;
        let stores =
            !config.upstreams.is_empty() || config.plugins.iter().any(|plugin| plugin.grants.has_storage());
        let database =
            stores.then(|| Sqlite::open(&config.state.join("toolcell.db")).map(Arc::new)).transpose()?;
        let storage = database.clone().map(|database| database as Arc<dyn KeyValue>);
        let sandbox = Arc::new(Sandbox::new(config, compiler, storage)?);
        Ok(Self {
            media_check: MediaCheck::new(Arc::clone(&sandbox)),
            sandbox,
            concurrency: config.concurrency,
            tool_search: config.tool_search.clone(),
            database,
        })
    }
}

/// The loaded plugins, and the pipeline that calls their tools.
pub struct Runtime {
    pub(crate) host: Arc<Host>,
    pub(crate) catalog: Catalog,
    pub(crate) searcher: Searcher,
    /// By caller, since a vendor's budget is spent over the whole of a caller's list.
    strict_tools: Mutex<HashMap<(String, Format), HashSet<String>>>,
}

impl Runtime {
    /// Loads every plugin of `config` that can be loaded. See [`Runtime::problems`] for the rest.
    pub async fn start(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let host = Arc::new(Host::new(config, compiler)?);
        Ok(Self::new(&host, Catalog::load(&host.sandbox, config, drop).await))
    }

    pub(crate) fn new(host: &Arc<Host>, catalog: Catalog) -> Self {
        Self {
            host: Arc::clone(host),
            catalog,
            searcher: Searcher::default(),
            strict_tools: Mutex::default(),
        }
    }

    /// Whether every plugin has loaded or failed. Only [`Live`](crate::Live) gives one that is not.
    pub fn is_complete(&self) -> bool {
        self.catalog.is_complete
    }

    /// Where the gateway keeps its records. There is one if the config has an upstream.
    pub fn journal(&self) -> Option<Arc<dyn Journal>> {
        self.host.database.clone().map(|database| database as Arc<dyn Journal>)
    }

    /// For model upstreams. It trusts the system's roots and the config's `ca_file`.
    pub async fn upstream_client(&self) -> Result<&UpstreamClient, rustls::Error> {
        self.host.sandbox.upstream_client().await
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
        let mut known = self.strict_tools.lock().unwrap_or_else(PoisonError::into_inner);
        let names = known.entry((caller.name().to_owned(), format)).or_insert_with(|| {
            let tools = self.definitions(caller);
            toolcell_wire::strict_names(format, &tools).into_iter().map(str::to_owned).collect()
        });
        names.contains(tool.name())
    }
}
