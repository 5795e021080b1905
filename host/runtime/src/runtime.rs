//! Starting the host from a config.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use toolcell_engine::{Catalog, Engine, Runner};
use toolcell_net::{Trust, UpstreamClient};
use toolcell_policy::{CompileLimits, Config, Grants, Limits};
use toolcell_sandbox::environment::RealEnvironment;
use toolcell_sandbox::{Compiler, Sandbox};
use toolcell_store::{Sqlite, Store};

use crate::calls::StrictTools;
use crate::load::{Loader, Stamps, follow};
use crate::stored::{StartError, open_store};

/// The config for when there is no file: the built-ins that need no grant.
pub fn default_config() -> Config {
    let builtins = toolcell_builtins::ALL.iter().filter(|builtin| !builtin.needs_grant);
    Config::without_file(&builtins.map(|builtin| builtin.name).collect::<Vec<_>>())
}

/// A shared handle to an [`Engine`], with the sandbox that runs its tools.
#[derive(Clone)]
pub struct Runtime {
    engine: Arc<Engine>,
    /// Loads components.
    pub sandbox: Arc<Sandbox>,
    /// Sends to model upstreams.
    pub upstream_client: Arc<UpstreamClient>,
    pub(crate) strict_tools: Arc<StrictTools>,
    _following: Option<Arc<AbortOnDropHandle<()>>>,
}

impl std::ops::Deref for Runtime {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Runtime {
    /// Loads every plugin of `config` that can be loaded, once. The catalog has a problem for each of the rest.
    pub async fn load(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let runtime = Self::new(config, compiler, open_store(config).await?)?;
        let mut loader = Loader::new(&runtime.engine, &runtime.sandbox);
        runtime.publish(loader.load(&runtime.config(), drop).await);
        Ok(runtime)
    }

    /// Returns at once. It serves each plugin as soon as it has loaded, and reloads when the config or a plugin changes.
    pub async fn follow(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let stamps = Stamps::of(config, None);
        let runtime = Self::new(config, compiler, open_store(config).await?)?;
        let following = tokio::spawn(follow(Loader::new(&runtime.engine, &runtime.sandbox), stamps));
        Ok(Self { _following: Some(Arc::new(AbortOnDropHandle::new(following))), ..runtime })
    }

    /// For looking at components. It loads no plugin of `config`, and keeps nothing but compiled code.
    pub fn without_plugins(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let runtime = Self::new(config, compiler, Arc::new(Sqlite::in_memory()?))?;
        let mut catalog = Catalog::empty(&runtime.config());
        catalog.is_complete = true;
        runtime.publish(catalog);
        Ok(runtime)
    }

    fn new(config: &Config, compiler: Compiler, store: Arc<dyn Store>) -> Result<Self, StartError> {
        let client = Arc::new(UpstreamClient::new(Trust::new(config.ca_file.as_deref())?));
        let real =
            RealEnvironment { storage: store.clone(), client: Arc::clone(&client), upstreams: Vec::new() };
        let sandbox = Arc::new(Sandbox::new(config, compiler, real)?);
        let for_decoder = Arc::clone(&sandbox);
        let engine = Engine::new(
            &Arc::new(config.clone()),
            store,
            Box::new(move || Box::pin(load_decoder(Arc::clone(&for_decoder)))),
        );
        Ok(Self {
            engine: Arc::new(engine),
            sandbox,
            upstream_client: client,
            strict_tools: Arc::default(),
            _following: None,
        })
    }
}

async fn load_decoder(sandbox: Arc<Sandbox>) -> Result<Arc<dyn Runner>, String> {
    const NAME: &str = "media_check";
    let component = sandbox.load(NAME, toolcell_builtins::MEDIA_CHECK.into(), CompileLimits::default()).await;
    let component = component.map_err(|error| error.to_string())?;
    let limits = Limits { fuel: 60_000_000_000, memory: 512 << 20, ..Limits::default() };
    Ok(Arc::new(sandbox.grant(NAME, component, Grants::default(), limits, sandbox.environment(&[]))))
}
