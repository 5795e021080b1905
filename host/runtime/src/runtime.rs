//! The host as its doors see it: starting it from a config, and calling its tools.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use toolcell_credentials::Tokens;
use toolcell_engine::{
    Batch, Budgets, Catalog, Engine, ErrorCode, Offer, Progress, Requester, RunOptions, Runner, ToolResult,
};
use toolcell_net::{Dialer, UpstreamClient};
use toolcell_policy::{CompileLimits, Config, Grants, Limits, ToolSearch};
use toolcell_sandbox::environment::RealEnvironment;
use toolcell_sandbox::{Compiler, Sandbox};
use toolcell_store::{Sqlite, Store};
use toolcell_wire::{Call, Format, OutputBudget, Turn};

use crate::formats::{StrictTools, arrange_answers};
use crate::load::{Loader, Stamps, follow};
use crate::stored::{StartError, open_store, store_opener};

/// The config for when there is no file: the built-ins that need no grant.
pub fn default_config() -> Config {
    let builtins = toolcell_builtins::ALL.iter().filter(|builtin| builtin.is_default);
    Config::without_file(&builtins.map(|builtin| builtin.name).collect::<Vec<_>>())
}

/// No tool has the name that was called, or the caller may not use it. The two look the same.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownTool(String);

/// Why a call with `parameters` has no result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NotCalled {
    /// The caller has no such tool.
    #[error(transparent)]
    UnknownTool(#[from] UnknownTool),
    /// The tool cannot take these `parameters`. The text names each bad field.
    #[error("{0}")]
    BadParameters(String),
}

/// A shared handle to an [`Engine`], with the sandbox that runs its tools.
#[derive(Clone)]
pub struct Runtime {
    engine: Arc<Engine>,
    /// Loads components.
    pub sandbox: Arc<Sandbox>,
    /// Sends to model upstreams.
    pub upstream_client: Arc<UpstreamClient>,
    /// The host's own OAuth tokens.
    pub tokens: Arc<Tokens>,
    /// What callers spend on models.
    pub budgets: Arc<Budgets>,
    strict_tools: Arc<StrictTools>,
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
        let runtime = Self::new(config, compiler, Some(open_store(config).await?))?;
        let mut loader = Loader::new(&runtime.engine, &runtime.sandbox);
        runtime.publish(loader.load(&runtime.config(), drop).await);
        // A command may exit right away, and finding tools may have begun to renew a token.
        runtime.tokens.finish().await;
        Ok(runtime)
    }

    /// Returns at once. It serves each plugin as soon as it has loaded, and reloads when the config or a plugin changes.
    pub async fn follow(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let stamps = Stamps::of(config, None);
        let runtime = Self::new(config, compiler, Some(open_store(config).await?))?;
        let following = tokio::spawn(follow(Loader::new(&runtime.engine, &runtime.sandbox), stamps));
        Ok(Self { _following: Some(Arc::new(AbortOnDropHandle::new(following))), ..runtime })
    }

    /// A runtime for looking at components. It loads no plugin of `config`, and keeps only compiled code and OAuth tokens.
    pub fn without_plugins(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let runtime = Self::new(config, compiler, None)?;
        let mut catalog = Catalog::empty(&runtime.config());
        catalog.is_complete = true;
        runtime.publish(catalog);
        Ok(runtime)
    }

    /// Finishes what calls that have ended still have to send and store. Call it before the process exits.
    pub async fn flush(&self) {
        self.sandbox.finish_sending().await;
        tokio::join!(self.engine.flush(), self.budgets.write(), self.tokens.finish());
    }

    /// Calls one tool. Once it is found, every failure is a result. Dropping the future ends the call.
    ///
    /// `strict` is the format in which the model was given the strict tool list, if it was.
    pub async fn call(
        &self,
        requester: &Requester,
        name: &str,
        input: Value,
        strict: Option<Format>,
    ) -> Result<ToolResult, UnknownTool> {
        // The name inside a `toolcell_call` is part of its input, which no strict schema constrains.
        let is_wrapped = name == ToolSearch::CALL && self.catalog().is_for_search(name);
        let turn = Turn { calls: vec![Call::new(name, input)], halt: None };
        let (_, mut results) = self.run(requester, turn, strict.filter(|_| !is_wrapped), false).await;
        let result = results.pop().expect("each call has a result");
        match result.error() {
            Some(error) if result.progress() == Progress::UnknownTool && !is_wrapped => {
                Err(UnknownTool(error.message.clone()))
            }
            _ => Ok(result),
        }
    }

    /// Calls one tool with the caller's `parameters`, which are checked as those of a selector in the gateway are.
    pub async fn call_with_parameters(
        &self,
        requester: &Requester,
        name: &str,
        input: Value,
        parameters: &Value,
    ) -> Result<ToolResult, NotCalled> {
        let catalog = self.whole_catalog().await;
        let checked = match catalog.tool(&requester.caller, name) {
            Some(tool) => tool.check_parameters(parameters).await,
            None if catalog.is_for_search(name) => {
                Err(format!("`{name}` takes no `parameters`. Call the tool that they are for by its name."))
            }
            None => return Ok(self.call(requester, name, input, None).await?),
        };
        let parameters = checked
            .inspect_err(|reason| self.refuse_unreadable(requester, name, reason))
            .map_err(NotCalled::BadParameters)?;
        let offers = [Offer {
            name: name.to_owned(),
            tool: name.to_owned(),
            command: None,
            parameters,
            is_strict: false,
        }];
        let batch = Batch::new(self, requester, Some(&offers), vec![Call::new(name, input)]);
        let (_, mut results) = batch.run(RunOptions::default()).await;
        Ok(results.pop().expect("each call has a result"))
    }

    /// Records a call of `name` whose input could not be read.
    pub fn refuse_unreadable(&self, requester: &Requester, name: &str, message: &str) {
        Batch::new(self, requester, None, vec![Call::new(name, Value::Null)])
            .refuse(&ErrorCode::InvalidInput.with(message));
    }

    /// Answers the calls of `turn`, and returns the JSON to append to the conversation.
    pub async fn execute(
        &self,
        requester: &Requester,
        format: Format,
        turn: Turn,
        strict: Option<Format>,
        skip_unknown: bool,
    ) -> String {
        let (calls, results) = self.run(requester, turn, strict, skip_unknown).await;
        arrange_answers(format, &calls, &results, &mut OutputBudget::default()).to_json()
    }

    async fn run(
        &self,
        requester: &Requester,
        turn: Turn,
        strict: Option<Format>,
        skip_unknown: bool,
    ) -> (Vec<Call>, Vec<ToolResult>) {
        let is_strict = |catalog: &Arc<Catalog>, tool: &str| {
            strict.is_some_and(|format| self.strict_tools.contains(catalog, &requester.caller, format, tool))
        };
        let options = RunOptions {
            halt: turn.halt,
            skip_unknown,
            is_strict: Some(&is_strict),
            ..RunOptions::default()
        };
        Batch::new(self, requester, None, turn.calls).run(options).await
    }

    /// Without a `store`, what calls would keep stays in memory.
    fn new(config: &Config, compiler: Compiler, store: Option<Arc<dyn Store>>) -> Result<Self, StartError> {
        let dialer = Arc::new(Dialer::new(config)?);
        let tokens = Arc::new(Tokens::new(config, &dialer, store_opener(config, store.clone())));
        let store = store.map_or_else(|| Sqlite::in_memory().map(|it| Arc::new(it) as _), Ok)?;
        let (client, budgets) =
            (Arc::new(UpstreamClient::new(dialer, tokens.clone())), Budgets::new(store.clone()));
        let real = RealEnvironment {
            storage: store.clone(),
            client: Arc::clone(&client),
            budgets: Arc::clone(&budgets),
            upstreams: Vec::new(),
        };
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
            tokens,
            budgets,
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
