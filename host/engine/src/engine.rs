//! The state that lasts while plugins load and reload, and the catalog that is served now.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use toolcell_policy::{Caller, Config, Marks, RequestSecrets, User};
use toolcell_store::Store;

use crate::approvals::ApprovalQueue;
use crate::audit::{CallRecord, Recorder};
use crate::call::Oversight;
use crate::catalog::{Catalog, Plugin};
use crate::conversation::{Cause, ConversationId, Conversations, Requester, Storing};
use crate::error::ToolError;
use crate::runner::Runner;
use crate::scheduling::{CallerDenied, Callers, Load, Scheduler};
use crate::seal::{DecoderLoader, MediaCheck};

/// For how long after the start a request waits for plugins that are still loading.
const MAX_WAIT_FOR_PLUGINS: Duration = Duration::from_secs(20);

/// What the pipeline's steps work with. A loader gives it each new [`Catalog`].
pub struct Engine {
    pub(crate) oversight: Arc<Oversight>,
    pub(crate) scheduler: Scheduler,
    pub(crate) media_check: MediaCheck,
    pub(crate) recorder: Recorder,
    store: Arc<dyn Store>,
    catalog: watch::Sender<Arc<Catalog>>,
    started: Instant,
    _upkeep: AbortOnDropHandle<()>,
}

impl Engine {
    /// It serves no tool until [`Engine::publish`] gives it some.
    pub fn new(config: &Arc<Config>, store: Arc<dyn Store>, load_decoder: DecoderLoader) -> Self {
        let (conversations, approvals) =
            (Arc::new(Conversations::new(store.clone())), ApprovalQueue::new(store.clone()));
        let engine = Self {
            _upkeep: AbortOnDropHandle::new(tokio::spawn(Arc::clone(&conversations).keep_up())),
            oversight: Arc::new(Oversight { callers: Callers::default(), approvals, conversations }),
            scheduler: Scheduler::new(config),
            media_check: MediaCheck::new(load_decoder),
            recorder: Recorder::start(&store, config.audit),
            store,
            catalog: watch::Sender::new(Arc::new(Catalog::empty(config))),
            started: Instant::now(),
        };
        engine.reconfigure(config);
        engine
    }

    /// Applies the callers, rates, concurrency, memory and audit settings of `config`, to calls under way too.
    pub fn reconfigure(&self, config: &Config) {
        self.oversight.callers.set(&config.callers);
        self.oversight.conversations.set_max(config.flow.max_conversations);
        self.scheduler.configure(config);
        self.recorder.reconfigure(config);
    }

    /// A plugin whose tools `runner` runs, with the defaults of a plugin's table.
    pub fn new_plugin(&self, name: &str, digest: Arc<str>, runner: Arc<dyn Runner>) -> Plugin {
        let admission = self.scheduler.admission(name);
        // A plugin that no config has named has no limits yet.
        if admission.concurrency() == 0 {
            self.scheduler.set_limits(name, runner.limits(), false);
        }
        let (version, skipped, trust_output, builtin) = Default::default();
        let heavy_work = Arc::new(Semaphore::new(2));
        Plugin {
            name: name.into(),
            digest,
            version,
            skipped,
            trust_output,
            builtin,
            runner,
            admission,
            heavy_work,
        }
    }

    /// Serves `catalog` from now on. A call that has found its tool keeps that tool.
    pub fn publish(&self, catalog: Catalog) {
        self.catalog.send_replace(Arc::new(catalog));
    }

    /// What has loaded by now.
    pub fn catalog(&self) -> Arc<Catalog> {
        Arc::clone(&self.catalog.borrow())
    }

    /// Whether `catalog` is still the latest.
    pub(crate) fn is_serving(&self, catalog: &Catalog) -> bool {
        std::ptr::eq(&**self.catalog.borrow(), catalog)
    }

    /// The config that is served now.
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.catalog.borrow().config)
    }

    /// Waits until every plugin has loaded or failed, however long that takes.
    pub async fn loaded(&self) -> Arc<Catalog> {
        self.catalog_once(|catalog| catalog.is_complete).await
    }

    /// Waits for a catalog that satisfies `condition`, which may never come.
    pub async fn catalog_once(&self, condition: impl Fn(&Arc<Catalog>) -> bool) -> Arc<Catalog> {
        let mut published = self.catalog.subscribe();
        Arc::clone(&*published.wait_for(condition).await.expect("the sender is part of `self`"))
    }

    /// Waits until every plugin has loaded or failed, or `is_enough`, but no longer than 20 seconds from the start.
    pub async fn catalog_with(&self, is_enough: impl Fn(&Catalog) -> bool) -> Arc<Catalog> {
        let catalog = self.catalog();
        if catalog.is_complete {
            return catalog;
        }
        let enough = self.catalog_once(|catalog| catalog.is_complete || is_enough(catalog));
        let waited = Box::pin(timeout_at(self.started + MAX_WAIT_FOR_PLUGINS, enough)).await;
        waited.unwrap_or_else(|_| self.catalog())
    }

    /// Like [`Engine::catalog_with`], for a request that needs the whole list of tools.
    pub async fn whole_catalog(&self) -> Arc<Catalog> {
        self.catalog_with(|_| false).await
    }

    /// Who calls are for, in the conversation `id`.
    pub fn requester_in(&self, caller: Caller, user: Option<User>, id: ConversationId) -> Requester {
        Requester {
            conversation: self.oversight.conversations.named(caller.name(), id),
            caller,
            user,
            secrets: RequestSecrets::default(),
            approvals: None,
        }
    }

    /// Without an `id`, the conversation is the one of this caller and user, which ends after an idle hour.
    pub async fn requester(
        &self,
        caller: Caller,
        user: Option<User>,
        id: Option<ConversationId>,
    ) -> Requester {
        let Some(id) = id else {
            let conversation = self.oversight.conversations.current(&caller, user.as_ref()).await;
            return Requester {
                caller,
                user,
                conversation,
                secrets: RequestSecrets::default(),
                approvals: None,
            };
        };
        self.requester_in(caller, user, id)
    }

    /// Raises `marks` for something that a door has seen, which `cause` describes. They are stored when it succeeds.
    pub async fn raise(&self, requester: &Requester, marks: Marks, cause: &str) -> Result<(), ToolError> {
        if Conversations::has_stored(requester, marks) {
            return Ok(());
        }
        let is_enforced = self.config().flow.is_enforced();
        let storing = if is_enforced { Storing::Required } else { Storing::Eventually };
        let raised = self
            .oversight
            .conversations
            .raise(requester, marks, None, storing, |_| Cause::outside(cause))
            .await;
        if is_enforced { raised } else { Ok(()) }
    }

    /// What the calls hold and wait for now.
    pub fn load(&self) -> Load {
        self.scheduler.load()
    }

    /// The database.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// Shows `observer` every call from now on. It gets them in batches, a moment after they end.
    pub fn observe(&self, observer: impl Fn(&[CallRecord]) + Send + Sync + 'static) {
        self.recorder.observe(Box::new(observer));
    }

    /// Whether `caller` may ask `model` by the latest config. With `is_counted`, this counts against its `model_rate`.
    pub fn check_model(&self, caller: &Caller, model: &str, is_counted: bool) -> Result<(), CallerDenied> {
        self.oversight.callers.check_model(caller, model, is_counted)
    }

    /// From now on no call waits for a person. The requests for approval stay open.
    pub fn stop_waiting_for_approvals(&self) {
        self.oversight.approvals.stopping.cancel();
    }

    /// Writes the marks that wait, and the records of the calls that have ended. Call it before the process exits.
    pub async fn flush(&self) {
        self.oversight.conversations.flush().await;
        self.recorder.flush(&self.config().state).await;
    }
}
