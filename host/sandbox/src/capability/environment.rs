//! What lies outside the sandbox, behind the checks on a guest's grants: storage, the network, models and the log.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use http::{Request, Response};
use toolcell_engine::{Budgets, CallContext, HoldOutcome};
use toolcell_net::UpstreamClient;
use toolcell_policy::{Access, Refusal, Target, Upstream};
use toolcell_store::KeyValue;
use toolcell_wire::Format;
pub use wasmtime_wasi_http::{Error as HttpError, WasiBody as HttpBody};

pub use super::http::{GuestRequest, Metered};
pub use super::log::{Channel, GuestLog};
pub use super::models::{ModelFailure, ModelRequest};
use super::tape::Tape;

/// A host serves plugins in the [`RealEnvironment`]. `toolcell test` has another, with a case's mocks.
pub trait Environment: Send + Sync {
    /// Where key-value storage is kept.
    fn storage(&self) -> Arc<dyn KeyValue>;

    /// Sends a request that a grant allows.
    fn send(
        &self,
        exchange: Arc<GuestRequest>,
        request: Request<HttpBody>,
    ) -> BoxFuture<'_, Result<Response<HttpBody>, HttpError>>;

    /// Whether a plugin with `access` may ask `model`.
    fn check_model(&self, access: &Access, model: &str) -> Result<(), Refusal>;

    /// Asks a model for a guest, if its grants allow that one.
    fn ask_model(&self, request: ModelRequest) -> BoxFuture<'_, Result<Response<Vec<u8>>, ModelFailure>>;

    /// Takes what a guest printed, as its instance ends.
    fn log(&self, plugin: &str, call: &CallContext, log: &GuestLog);

    /// The time since 1970 at which a guest's wall clock stands still, if it does.
    fn fixed_time(&self) -> Option<Duration> {
        None
    }

    /// What a call gets its random numbers from, and in a replay its events.
    fn tape(&self) -> Option<Arc<Tape>> {
        None
    }

    /// Is told of each access to a directory, a setting or storage that was allowed.
    fn observe(&self, _: &dyn Fn() -> Use) {}
}

/// An access that a guest was allowed. `Config(None)` is a read of all the settings at once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its grant")]
pub enum Use {
    Dir { guest: String, write: bool },
    Config(Option<String>),
    Http(Target),
    Kv,
    Models,
    Call(String),
    ConversationState,
}

/// The host's database, network, upstreams and log.
#[derive(Clone)]
pub struct RealEnvironment {
    /// The storage behind `kv` grants.
    pub storage: Arc<dyn KeyValue>,
    /// Sends to `upstreams`. A guest's own requests take their certificates, proxy and tokens from it.
    pub client: Arc<UpstreamClient>,
    /// Counts what plugins spend on models.
    pub budgets: Arc<Budgets>,
    /// The upstreams behind `models` grants.
    pub upstreams: Vec<Upstream>,
}

impl Environment for RealEnvironment {
    fn storage(&self) -> Arc<dyn KeyValue> {
        Arc::clone(&self.storage)
    }

    fn send(
        &self,
        exchange: Arc<GuestRequest>,
        request: Request<HttpBody>,
    ) -> BoxFuture<'_, Result<Response<HttpBody>, HttpError>> {
        Box::pin(exchange.send(request, &self.client))
    }

    fn check_model(&self, access: &Access, model: &str) -> Result<(), Refusal> {
        access.check_model(&self.upstreams, model, &Format::ALL).map(drop)
    }

    fn ask_model(&self, request: ModelRequest) -> BoxFuture<'_, Result<Response<Vec<u8>>, ModelFailure>> {
        Box::pin(request.send(self))
    }

    fn log(&self, plugin: &str, call: &CallContext, log: &GuestLog) {
        let reported = call.effects.holds().into_iter().filter(|hold| hold.outcome == HoldOutcome::Reported);
        let refused = call.effects.refusals().into_iter().map(|refusal| ("refused", refusal));
        let call = &*call.id;
        log.emit(plugin, call);
        for (verb, refusal) in refused.chain(reported.map(|hold| ("would hold", hold.refusal))) {
            let Refusal { target, reason, fix, .. } = &refusal;
            let fix =
                fix.as_ref().map(|line| format!(". To allow it, in [{}]: {line}", refusal.table(plugin)));
            tracing::warn!(
                plugin,
                call,
                "{verb} {}: {reason}{}",
                target.escape_debug(),
                fix.unwrap_or_default()
            );
        }
    }
}
