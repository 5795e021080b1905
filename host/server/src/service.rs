//! What happens around every handler: metrics, a span, the check for foreign requests, and `Idempotency-Key`.
//!
//! This wraps the router and looks the route up itself. An axum layer would know the route, but it costs each
//! request several allocations. So does the router, which a request that calls tools goes around.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use tower::Service;
use tracing::{Instrument, Span};

use crate::http::api::idempotency::{self, Idempotency};
use crate::http::api::tools;
use crate::http::drain_body::DrainOnDrop;
use crate::http::{App, auth, trace};
use crate::mcp::http::Endpoints;
use crate::metrics::RouteMetrics;

/// By nginx's custom, the status of a request whose client left before the reply.
const CLIENT_LEFT: u16 = 499;

pub(crate) struct HostService {
    pub(crate) app: Arc<App>,
    pub(crate) mcp: Arc<Endpoints>,
    pub(crate) router: Router,
    pub(crate) routes: matchit::Router<Route>,
    /// For the requests that match no route.
    pub(crate) unrouted: Route,
}

pub(crate) struct Route {
    pub(crate) metrics: RouteMetrics,
    pub(crate) post: Post,
}

/// How a route's `POST` is handled.
#[derive(Clone, Copy)]
pub(crate) enum Post {
    CallTool,
    Execute,
    Mcp,
    /// Through the router, and only once for each `Idempotency-Key`.
    Keyed(Idempotency),
    Routed,
}

impl Post {
    fn idempotency(self) -> Option<Idempotency> {
        match self {
            Self::CallTool | Self::Execute => Some(Idempotency::Calls),
            Self::Keyed(kind) => Some(kind),
            Self::Mcp | Self::Routed => None,
        }
    }
}

impl HostService {
    pub(crate) fn answer(
        &self,
        request: Request<DrainOnDrop>,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<'_> {
        let found = self.routes.at(request.uri().path()).ok();
        let Route { metrics, post } = found.as_ref().map_or(&self.unrouted, |found| found.value);
        let post = if request.method() == Method::POST { *post } else { Post::Routed };
        let span = trace::of_request(&request, found.is_some().then(|| metrics.template()));
        // The router decodes a name that has escapes.
        let name = found.and_then(|found| found.params.get("name")).filter(|name| !name.contains('%'));
        let name = name.map(str::to_owned);
        let guard = RequestGuard { metrics, span, started: Instant::now(), status: CLIENT_LEFT };
        self.handle(request, post, name).instrument(guard.span.clone()).map(|reply| Ok(guard.finish(reply)))
    }

    /// The future is boxed, since hyper keeps room for it as long as the connection is open.
    fn handle(
        &self,
        request: Request<DrainOnDrop>,
        post: Post,
        name: Option<String>,
    ) -> BoxFuture<'_, Response> {
        let app = &self.app;
        if let Err(rejection) = auth::refuse_foreign(app, request.headers()) {
            return async { rejection.into_response() }.boxed();
        }
        if let Some(kind) = post.idempotency().filter(|_| request.headers().contains_key(idempotency::HEADER))
        {
            return kind.run_once(Arc::clone(app), request.map(Body::new), self.router.clone()).boxed();
        }
        match post {
            Post::CallTool if name.is_some() => {
                tools::answer_call(app, name, request).map(IntoResponse::into_response).boxed()
            }
            Post::Execute => tools::answer_turn(app, request).map(IntoResponse::into_response).boxed(),
            Post::Mcp => self.mcp.answer(request).map(IntoResponse::into_response).boxed(),
            _ => self.router.clone().call(request).map(IntoResponse::into_response).boxed(),
        }
    }
}

/// Counts a request and ends its span when it is dropped, so that an abandoned request is reported too.
struct RequestGuard<'a> {
    metrics: &'a RouteMetrics,
    span: Span,
    started: Instant,
    status: u16,
}

impl RequestGuard<'_> {
    fn finish(mut self, response: Response) -> Response {
        self.status = response.status().as_u16();
        response
    }
}

impl Drop for RequestGuard<'_> {
    fn drop(&mut self) {
        self.metrics.count(self.status, self.started.elapsed());
        trace::set_status(&self.span, self.status);
    }
}
