//! What happens around every handler: metrics, a span, the check for foreign requests, and `Idempotency-Key`.
//!
//! All of it is one layer, since each layer costs every request a boxed future and a clone of the layers inside it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use axum::routing::Route;
use axum::{Router, middleware};
use futures::FutureExt;
use toolcell_wire::Format;
use tower::layer::layer_fn;
use tower::{Layer, Service, service_fn};
use tracing::{Instrument, Span};

use crate::http::api::idempotency;
use crate::http::rejection::Rejection;
use crate::http::{App, auth, trace};
use crate::metrics::RouteMetrics;

/// By nginx's custom, the status of a request whose client left before the reply.
const CLIENT_LEFT: u16 = 499;

/// What happens only once on a route, however often a `POST` with one `Idempotency-Key` is repeated.
#[derive(Clone, Copy)]
pub(crate) enum Idempotency {
    Calls,
    ModelReply(Format),
}

impl Idempotency {
    async fn run_once(self, app: Arc<App>, request: Request, next: middleware::Next) -> Response {
        match self {
            Self::Calls => idempotency::call_once(State(app), request, next).await.into_response(),
            Self::ModelReply(format) => idempotency::answer_once(format, app, request, next).await,
        }
    }
}

/// Each route has a service of its own, so the router's match is the only one that a request needs.
pub(crate) struct RouteService {
    pub(crate) app: Arc<App>,
    pub(crate) metrics: RouteMetrics,
    pub(crate) idempotency: Option<Idempotency>,
}

impl RouteService {
    pub(crate) fn wrap(self, routes: Router<Arc<App>>) -> Router<Arc<App>> {
        let service = Arc::new(self);
        let layer = layer_fn(move |mut handler: Route| {
            let service = Arc::clone(&service);
            service_fn(move |request| service.answer(&mut handler, request))
        });
        routes.method_not_allowed_fallback(|| async { Rejection::WrongMethod }).layer(layer)
    }

    fn answer(
        self: &Arc<Self>,
        handler: &mut Route,
        request: Request,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        let (app, method, headers) = (&self.app, request.method(), request.headers());
        let span = trace::of_request(method, self.metrics.template(), headers);
        let guard =
            RequestGuard { route: Arc::clone(self), span, started: Instant::now(), status: CLIENT_LEFT };
        let keyed =
            self.idempotency.filter(|_| method == Method::POST && headers.contains_key(idempotency::HEADER));
        let handled = auth::refuse_foreign(app, headers).map(|()| match keyed {
            None => handler.call(request).left_future(),
            Some(kind) => {
                let once = move |State(app), request, next| kind.run_once(app, request, next);
                let once = middleware::from_fn_with_state(Arc::clone(app), once);
                once.layer(handler.clone()).call(request).right_future()
            }
        });
        async move {
            let response = match handled {
                Ok(handled) => handled.instrument(guard.span.clone()).await?,
                Err(rejection) => rejection.into_response(),
            };
            Ok(guard.finish(response))
        }
    }
}

/// Counts a request and ends its span when it is dropped, so that an abandoned request is reported too.
struct RequestGuard {
    route: Arc<RouteService>,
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
        self.route.metrics.count(self.status, self.started.elapsed());
        trace::set_status(&self.span, self.status);
    }
}
