//! What every request goes through. It is one function, since each layer would box a future and clone the router.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tower_service::Service;
use tracing::{Instrument, Span};

use crate::metrics::Route;
use crate::{App, gate, idempotency, linger, trace};

/// By nginx's custom, the status of a request whose client left before the reply.
const CLIENT_LEFT: u16 = 499;

pub(crate) struct Entrance {
    pub(crate) app: Arc<App>,
    pub(crate) routes: Router,
    /// The same, with the layers that only a request with an `Idempotency-Key` needs.
    pub(crate) keyed_routes: Router,
}

/// Reports when dropped, so that an abandoned request is counted too.
struct Visit<'a> {
    route: &'a Route,
    span: Span,
    started: Instant,
    status: u16,
}

impl Entrance {
    /// Counts and traces `request`, and routes it if the gate lets it in.
    pub(crate) async fn answer(&self, request: Request<Incoming>) -> Response {
        let request = request.map(linger::discarding_unread);
        let route = self.app.metrics.requests.route(request.uri().path());
        let span = trace::of_request(request.method(), route.template(), request.headers());
        let mut visit = Visit { route, span, started: Instant::now(), status: CLIENT_LEFT };
        let is_keyed = request.headers().contains_key(idempotency::HEADER);
        let mut routes = if is_keyed { &self.keyed_routes } else { &self.routes }.clone();
        let response = match gate::refuse_foreign(&self.app, request.headers()) {
            Ok(()) => routes.call(request).instrument(visit.span.clone()).await.into_response(),
            Err(rejection) => rejection.into_response(),
        };
        visit.status = response.status().as_u16();
        response
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.route.count(self.status, self.started.elapsed());
        trace::set_status(&self.span, self.status);
    }
}
