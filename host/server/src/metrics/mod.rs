//! `/metrics`. No label holds a client's or a guest's free text, and the number of series is capped.

mod calls;
mod requests;
mod rounds;
mod state;

use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::{FromRequestParts, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use toolcell_gateway::Gateway;
use toolcell_runtime::Runtime;

use self::calls::Calls;
use self::requests::Requests;
pub(crate) use self::requests::Route;
use self::rounds::Rounds;
use crate::App;
use crate::admin::Operator;
use crate::openapi::Rejections;
use crate::rejection::Rejection;

/// The label of whatever has no series of its own. No name in a config can be this.
const OTHER: &str = "(other)";
const PREFIX: &str = "toolcell";

pub(crate) struct Metrics {
    registry: Registry,
    calls: Arc<Mutex<Calls>>,
    pub(crate) requests: Requests,
}

impl Metrics {
    pub(crate) fn new<'a>(
        runtime: &Runtime,
        gateway: &Gateway,
        routes: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let calls = Arc::new(Mutex::new(Calls::new(&mut registry)));
        let (counted, rounds) = (Arc::clone(&calls), Rounds::new(&mut registry));
        runtime.observe(move |batch| counted.lock().unwrap_or_else(PoisonError::into_inner).count(batch));
        gateway.observe(move |round| rounds.count(round));
        Self { requests: Requests::new(&mut registry, routes), registry, calls }
    }
}

/// From a call that does nothing to a model that thinks for minutes.
fn seconds() -> Histogram {
    Histogram::new([0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0])
}

/// Prometheus metrics
///
/// They name every tool, so a host with callers shows them only to its operator.
#[utoipa::path(
    get, path = "/metrics", operation_id = "metrics", tag = "host", security((), ("operator" = [])),
    responses((status = 200, description = "Text format 0.0.4", body = String, content_type = "text/plain"), Rejections),
)]
pub(crate) async fn scrape(State(app): State<Arc<App>>, _: Scraper) -> Response {
    let runtime = app.runtime.now();
    let (state, mut text) = (state::read(&runtime).await, String::new());
    for registry in [&state, &app.metrics.registry] {
        prometheus_text::encode(&mut text, registry).expect("a string takes any text");
    }
    app.metrics.calls.lock().unwrap_or_else(PoisonError::into_inner).make_room(&runtime);
    ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response()
}

/// The operator, or anyone on this machine if there are no callers to hide tools from.
pub(crate) struct Scraper;

impl FromRequestParts<Arc<App>> for Scraper {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Rejection> {
        if app.needs_key(app.runtime.now().config()) {
            Operator::from_request_parts(parts, app).await?;
        }
        Ok(Self)
    }
}
