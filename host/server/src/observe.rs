//! Counts and traces each request.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tracing::{Instrument, Span};

use crate::metrics::Route;
use crate::{App, gate, trace};

/// By nginx's custom, the status of a request whose client left before the reply.
const CLIENT_LEFT: u16 = 499;

/// Reports when dropped, so that an abandoned request is counted too.
struct Visit<'a> {
    route: &'a Route,
    span: Span,
    started: Instant,
    status: u16,
}

/// It calls the gate itself, since another layer would cost every request a boxed future.
pub(crate) async fn through_gate(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let route = app.metrics.requests.route(request.uri().path());
    let span = trace::of_request(request.method(), route.template(), request.headers());
    let mut visit = Visit { route, span, started: Instant::now(), status: CLIENT_LEFT };
    let answer = gate::refuse_foreign(State(Arc::clone(&app)), request, next);
    let response = answer.instrument(visit.span.clone()).await.into_response();
    visit.status = response.status().as_u16();
    response
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.route.count(self.status, self.started.elapsed());
        trace::set_status(&self.span, self.status);
    }
}
