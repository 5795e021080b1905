//! What happens around every handler: metrics, a span, the check for foreign requests, and `Idempotency-Key`.
//!
//! This wraps the router and looks the route up itself. An axum layer would know the route, but it costs each
//! request several allocations.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::Request;
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, TryFutureExt};
use tower::Service;
use tracing::{Instrument, Span};

use crate::http::api::idempotency::{self, Idempotency};
use crate::http::{App, auth, trace};
use crate::metrics::RouteMetrics;

/// By nginx's custom, the status of a request whose client left before the reply.
const CLIENT_LEFT: u16 = 499;

pub(crate) struct HostService {
    pub(crate) app: Arc<App>,
    pub(crate) router: Router,
    pub(crate) routes: matchit::Router<(Arc<RouteMetrics>, Option<Idempotency>)>,
    /// The metrics of the requests that match no route.
    pub(crate) unrouted: Arc<RouteMetrics>,
}

impl HostService {
    pub(crate) fn answer(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        let (app, method, headers) = (&self.app, request.method(), request.headers());
        let route = self.routes.at(request.uri().path()).map(|found| found.value);
        let (metrics, keyed) = route.map_or((&self.unrouted, None), |(metrics, keyed)| (metrics, *keyed));
        let keyed = keyed.filter(|_| method == Method::POST && headers.contains_key(idempotency::HEADER));
        let (span, started) = (trace::of_request(method, metrics.template(), headers), Instant::now());
        let guard = RequestGuard { metrics: Arc::clone(metrics), span, started, status: CLIENT_LEFT };
        let mut router = self.router.clone();
        // The rare futures are boxed, so that they do not make the common one larger.
        let handled = match (auth::refuse_foreign(app, headers), keyed) {
            (Ok(()), None) => router.call(request).left_future(),
            (Ok(()), Some(kind)) => {
                kind.run_once(Arc::clone(app), request, router).map(Ok).boxed().right_future()
            }
            (Err(rejection), _) => async { Ok(rejection.into_response()) }.boxed().right_future(),
        };
        handled.instrument(guard.span.clone()).map_ok(|response| guard.finish(response))
    }
}

/// Counts a request and ends its span when it is dropped, so that an abandoned request is reported too.
struct RequestGuard {
    metrics: Arc<RouteMetrics>,
    span: Span,
    started: Instant,
    status: u16,
}

impl RequestGuard {
    fn finish(mut self, response: Response) -> Response {
        self.status = response.status().as_u16();
        response
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.metrics.count(self.status, self.started.elapsed());
        trace::set_status(&self.span, self.status);
    }
}
