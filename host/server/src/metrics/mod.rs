//! `/metrics`. No label holds a client's or a guest's free text, and the number of series is capped.

mod calls;
mod requests;
mod rounds;
mod spending;
mod state;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use self::calls::CallMetrics;
use self::requests::Requests;
pub(crate) use self::requests::RouteMetrics;
use self::rounds::RoundMetrics;
use crate::http::openapi::Rejections;
use crate::http::rejection::Rejection;
use crate::http::{App, auth, operator};

/// The label of whatever has no series of its own. No name in a config can be this.
pub(crate) const OTHER: &str = "(other)";
const PREFIX: &str = "toolcell";
/// A scrape matters most while the database is in trouble, so it does not wait long for the database.
const MAX_STORE_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Metrics {
    app: Arc<App>,
    registry: Registry,
    calls: Arc<Mutex<CallMetrics>>,
    pub(crate) requests: Requests,
}

impl Metrics {
    pub(crate) fn new(app: &Arc<App>) -> Arc<Self> {
        let mut registry = Registry::with_prefix(PREFIX);
        let calls = Arc::new(Mutex::new(CallMetrics::new(&mut registry)));
        let (counted, rounds) = (Arc::clone(&calls), RoundMetrics::new(&mut registry));
        app.runtime.observe(move |batch| counted.lock().count(batch));
        app.gateway.observe(move |round| rounds.count(round));
        Arc::new(Self { app: Arc::clone(app), requests: Requests::new(&mut registry), registry, calls })
    }
}

/// A histogram whose buckets reach from a call that does nothing to a model that thinks for minutes.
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
pub(crate) async fn scrape(
    State(metrics): State<Arc<Metrics>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Rejection> {
    if auth::needs_key(&metrics.app) {
        operator::require(&metrics.app, &headers).await?;
    }
    let (runtime, mut text) = (&metrics.app.runtime, String::new());
    let (state, spending) = tokio::join!(state::read(runtime), spending::read(runtime));
    for registry in [&state, &spending, &metrics.registry] {
        prometheus_text::encode(&mut text, registry).expect("a string takes any text");
    }
    metrics.calls.lock().make_room(&metrics.app.runtime.catalog());
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}
