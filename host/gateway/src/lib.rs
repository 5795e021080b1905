//! The model loop: a request goes to its upstream with the host's tools added, their calls are
//! answered here, and the client gets one reply.

mod attempt;
mod cache_marks;
mod choice;
mod dialect;
mod digest;
mod entry;
mod exchange;
mod failure;
mod history;
mod journal;
mod json;
mod meter;
mod models;
mod offering;
mod output;
mod presence;
mod prompt;
mod recall;
mod references;
mod request;
mod rounds;
mod sink;
mod splice;
mod transcript;
mod upstream;
mod usage;
mod vendor_tools;

use std::sync::Arc;

use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use toolcell_policy::{Caller, GatewayLimits};
use toolcell_runtime::Live;
use toolcell_store::Store;
use toolcell_wire::Format;
use tracing::Instrument;

pub use self::failure::Failure;
pub use self::journal::keys_shelf;
pub use self::meter::RoundRecord;
pub use self::output::{Body, Events, Output, Reply, Success};
pub use self::presence::{Owner, Presence, Work};
use self::prompt::Prompt;
pub use self::request::parse_request;
use self::rounds::Rounds;
use self::sink::Sink;
use self::upstream::Upstreams;

/// A client's request, in its vendor's format.
pub struct Request {
    /// Whose tools and journal it uses.
    pub caller: Caller,
    /// Which API it is for.
    pub format: Format,
    /// Only those that choose API versions and features go upstream.
    pub headers: HeaderMap,
    /// What followed `?`, which goes upstream as it is.
    pub query: Option<String>,
    /// Null for a request that has none.
    pub body: Value,
}

/// Runs requests through the loop.
pub struct Gateway {
    runtime: Live,
    running: attempt::Running,
    observer: meter::Observer,
    places: Arc<Semaphore>,
    _expiry: AbortOnDropHandle<()>,
}

/// The gateway as the config had it when one request arrived.
struct Setup<'a> {
    runtime: &'a Live,
    upstreams: Upstreams,
    limits: GatewayLimits,
    store: Arc<dyn Store>,
    running: &'a attempt::Running,
    observer: &'a meter::Observer,
}

impl Gateway {
    /// Its upstreams and limits are those of the runtime's config, and follow its reloads.
    pub fn new(runtime: Live) -> Arc<Self> {
        Arc::new(Self {
            running: attempt::Running::start(Arc::clone(runtime.now().store())),
            observer: meter::Observer::new(),
            places: Arc::new(Semaphore::new(runtime.now().config().gateway.concurrency)),
            _expiry: AbortOnDropHandle::new(tokio::spawn(journal::keep_expiring(runtime.clone()))),
            runtime,
        })
    }

    /// Shows `observer` each round as it ends. A gateway keeps the first observer that it is given.
    pub fn observe(&self, observer: impl Fn(&RoundRecord<'_>) + Send + Sync + 'static) {
        _ = self.observer.set(Box::new(observer));
    }

    /// Lets a request on any replica see whether this process still runs some work.
    pub fn presence(&self) -> &Arc<Presence> {
        &self.running.presence
    }

    fn setup(&self) -> Setup<'_> {
        let now = self.runtime.now();
        Setup {
            runtime: &self.runtime,
            upstreams: Upstreams::new(self.runtime.clone(), &now),
            limits: now.config().gateway,
            store: Arc::clone(now.store()),
            running: &self.running,
            observer: &self.observer,
        }
    }

    /// The model's final answer, whole or as a stream. Dropping the future or the stream stops the work.
    pub async fn respond(self: &Arc<Self>, request: Request) -> Reply {
        let format = request.format;
        let Ok(place) = Arc::clone(&self.places).try_acquire_owned() else {
            let message = "The host is running as many model requests as it may. Try again in a moment.";
            return Reply::failed(
                format,
                Failure::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", message),
            );
        };
        let (mut sink, reply) = Sink::new(format, &request.body);
        let (gateway, success) = (Arc::clone(self), Success::default());
        let verdict = success.clone();
        let work = async move {
            let outcome = Rounds::run(&gateway.setup(), request, &mut sink).await;
            verdict.set(outcome.is_ok());
            drop(place);
            sink.close(outcome).await;
        };
        let work = tokio::spawn(work.in_current_span());
        Reply { success, ..reply.receive(AbortOnDropHandle::new(work)).await }
    }

    /// Anthropic's estimate for the request as the loop would first send it. No tool runs.
    pub async fn count_tokens(&self, request: Request) -> Reply {
        let format = request.format;
        let count = async {
            let setup = self.setup();
            let mut prompt = Prompt::prepare(&setup, request).await?;
            prompt.skip_deferred();
            prompt.instruct();
            let body = prompt.write(choice::Round::First).into();
            let sent = prompt.link.send(Method::POST, "/v1/messages/count_tokens", body);
            let (headers, count) =
                prompt.link.within_timeout(async { prompt.link.read_json(sent.await?).await }).await?;
            Ok(Reply::json(headers, &count))
        };
        count.await.unwrap_or_else(|failure| Reply::failed(format, failure))
    }

    /// The models that the upstreams serve in the request's format, or the one named.
    pub async fn models(&self, request: Request, model: Option<&str>) -> Reply {
        let upstreams = self.setup().upstreams;
        let found = match model {
            Some(model) => models::describe(&upstreams, &request, model).await,
            None => models::list(&upstreams, &request).await,
        };
        found.unwrap_or_else(|failure| Reply::failed(request.format, failure))
    }
}
