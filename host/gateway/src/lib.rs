//! The model loop: a request goes to its upstream with the host's tools added, their calls are
//! answered here, and the client gets one reply.

mod count;
mod digest;
mod failure;
mod history;
mod models;
mod output;
mod request;
mod rounds;
mod sink;
mod tools;
mod upstream;
mod user;
mod versions;

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use http::StatusCode;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use toolcell_runtime::Runtime;
use toolcell_store::Leases;
use tracing::Instrument;

pub use self::failure::Failure;
use self::history::seen::RecentExchanges;
pub use self::output::{Body, Events, Output, Reply, Report, Success};
pub use self::request::{Request, parse_request};
use self::rounds::attempt::Attempts;
use self::rounds::journal::{KeyLocks, LateRecords};
pub use self::rounds::meter::RoundRecord;
use self::rounds::{Services, ToolLoop};
use self::sink::ReplySink;
use self::upstream::Upstreams;
pub use self::user::user_in_body;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);
/// A month, and a day to spare.
const LONGEST_BUDGET_PERIOD: Duration = Duration::from_hours(32 * 24);

/// Runs requests through the loop.
pub struct Gateway {
    services: Services,
    permits: Arc<Semaphore>,
    _expiry: AbortOnDropHandle<()>,
}

impl Gateway {
    /// The gateway's upstreams and limits are those of the runtime's config, and follow its reloads.
    pub fn new(runtime: Runtime) -> Arc<Self> {
        let attempts = Attempts::new(Leases::start(runtime.store().clone()));
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(runtime.config().gateway.concurrency)),
            _expiry: AbortOnDropHandle::new(tokio::spawn(keep_expiring(runtime.clone()))),
            services: Services {
                runtime,
                attempts,
                reply_locks: KeyLocks::new(),
                late_records: LateRecords::default(),
                recent: RecentExchanges::new(),
                observer: OnceLock::new(),
            },
        })
    }

    /// Shows `observer` each round as it ends. A gateway keeps the first observer that it is given.
    pub fn observe(&self, observer: impl Fn(&RoundRecord<'_>) + Send + Sync + 'static) {
        _ = self.services.observer.set(Box::new(observer));
    }

    /// The leases of this process, which other work that must run at most once can share.
    pub fn leases(&self) -> &Leases {
        &self.services.attempts.leases
    }

    /// The model's final answer, whole or as a stream. Dropping the future or the stream stops the work.
    pub async fn respond(self: &Arc<Self>, request: Request) -> Reply {
        let format = request.body.format();
        let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() else {
            let message = "The host is running as many model requests as it may. Try again in a moment.";
            let failure = Failure::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", message);
            return Reply::failed(format, failure).naming(request.conversation.as_ref());
        };
        let (mut sink, outbox) = ReplySink::new(&request, permit);
        let (gateway, success) = (Arc::clone(self), Success::default());
        let verdict = success.clone();
        let work = async move {
            let outcome = ToolLoop::run(&gateway.services, request, &mut sink).await;
            verdict.set(outcome.is_ok());
            sink.close(outcome).await;
        };
        // The work runs on this task until there is a reply. What is left of it then gets a task of its own.
        let mut work = Box::pin(AssertUnwindSafe(work).catch_unwind().map(drop).in_current_span());
        let (reply, is_finished) = poll_fn(|context| {
            let (is_finished, reply) = (work.poll_unpin(context).is_ready(), outbox.lock().take());
            if is_finished || reply.is_some() { Poll::Ready((reply, is_finished)) } else { Poll::Pending }
        })
        .await;
        let stopped =
            || Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "The request was stopped.");
        let mut reply = reply.unwrap_or_else(|| Reply::failed(format, stopped()));
        let rest = (!is_finished).then(|| tokio::spawn(work));
        match &mut reply.body {
            Body::Stream(events) => events.work = rest.map(AbortOnDropHandle::new),
            Body::Whole(_) => success.set(reply.status.is_success()),
        }
        Reply { success, ..reply }
    }

    /// Waits until every reply that has been given is recorded.
    pub async fn finish_recording(&self) {
        self.services.late_records.wait().await;
    }

    /// The tokens of the request as the loop would first send it, by its upstream's count or else by an estimate.
    pub async fn count_tokens(&self, request: Request) -> Reply {
        let (format, mut conversation) = (request.body.format(), request.conversation.clone());
        let counted = count::count(&self.services, request, &mut conversation).await;
        let reply = counted.unwrap_or_else(|failure| Reply::failed(format, failure));
        reply.naming(conversation.as_ref())
    }

    /// The models that the upstreams serve, or the one named, in the request's format.
    pub async fn models(&self, request: Request, model: Option<&str>) -> Reply {
        let upstreams = Upstreams::new(&self.services.runtime);
        let found = match model {
            Some(model) => models::describe(&upstreams, &request, model).await,
            None => models::list(&upstreams, &request).await,
        };
        found.unwrap_or_else(|failure| Reply::failed(request.body.format(), failure))
    }
}

async fn keep_expiring(runtime: Runtime) {
    loop {
        if let Err(error) = runtime.store().expire(runtime.config().gateway.journal_keep).await {
            tracing::warn!("cannot remove old journal records: {error}");
        }
        let keep = runtime.config().audit.keep.max(LONGEST_BUDGET_PERIOD);
        if let Err(error) = runtime.store().expire_spending(keep).await {
            tracing::warn!("cannot remove old counts of spending: {error}");
        }
        tokio::time::sleep(EXPIRY_INTERVAL).await;
    }
}
