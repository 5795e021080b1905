//! `wasi:http`: each request is decided, counted, and sent by the host's own client.
//!
//! The host follows no redirect. A guest that follows one makes a new request, and so a new decision.

mod body;
mod client;
mod connection;
mod credentials;
mod exchange;
mod failure;
mod mask;
mod repairs;
mod resolver;
mod setters;
mod staged;

use std::sync::{Arc, LazyLock};

use http::{HeaderName, Request, Response};
use toolcell_policy::{Access, AccessKind, Limit, Reach, Refusal, Target};
use wasmtime::component::Linker;
use wasmtime_wasi_http::{
    DEFAULT_FORBIDDEN_HEADERS, Error, ForbiddenHeaderFilter, RequestOptions, WasiBody, WasiHttpCtx,
    WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

pub(crate) use self::client::Network;
use self::connection::Presence;
use self::exchange::Exchange;
use super::models;
use crate::plugin::Scope;
use crate::state::State;
use crate::trail::Trail;

// Each of a guest's resources may hold this much of the host's memory.
const MAX_HEADER_BYTES: usize = 64 << 10;
const BODY_CHUNK_BYTES: usize = 64 << 10;

/// Headers with which a server would act on another method, path or host than the one decided on.
const OVERRIDING_HEADERS: [&str; 7] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-host",
    "forwarded",
];

type Io = Box<dyn Future<Output = Result<(), Error>> + Send>;

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    repairs::link(linker)?;
    setters::link(linker)
}

/// Whether a server could take the header `name` for `other`. CGI and its heirs read `_` as `-`.
fn reads_as(name: &HeaderName, other: &str) -> bool {
    let fold = |byte| if byte == b'_' { b'-' } else { byte };
    name.as_str().bytes().map(fold).eq(other.bytes().map(fold))
}

/// One call's outbound requests.
pub(crate) struct Outbound {
    context: WasiHttpCtx,
    gate: Gate,
}

struct Gate {
    scope: Arc<Scope>,
    trail: Arc<Trail>,
    presence: Arc<Presence>,
    requests: u64,
}

impl Outbound {
    pub(crate) fn new(scope: &Arc<Scope>, trail: &Arc<Trail>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_HEADER_BYTES);
        let (scope, trail) = (Arc::clone(scope), Arc::clone(trail));
        Self { context, gate: Gate { scope, trail, presence: Arc::new(Presence), requests: 0 } }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let Outbound { context, gate } = &mut self.outbound;
        WasiHttpCtxView { hooks: gate, table: &mut self.table, ctx: context }
    }
}

impl Gate {
    fn decide(&mut self, request: &Request<WasiBody>) -> Result<(Target, Option<Reach>), Refusal> {
        let uri = request.uri();
        let target = Target::new(
            request.method().as_str(),
            uri.scheme_str().unwrap_or_default(),
            uri.authority().map_or("", |authority| authority.as_str()),
            uri.path_and_query().map_or("/", |path| path.as_str()),
        )
        .map_err(|error| {
            let shown = format!("{} {}", request.method(), uri.host().unwrap_or_default());
            Refusal::new(AccessKind::Http, shown, error)
        })?;
        // Nothing connects to this host. Its requests are decided by the model that they name.
        let is_for_models = uri.host() == Some(models::HOST);
        let reach = (!is_for_models).then(|| self.scope.access.check_http(&target)).transpose()?;
        self.requests += 1;
        if self.requests > self.scope.limits.http_requests {
            return Err(Access::refuse_over_limit(&target, &self.scope.limits, Limit::HttpRequests));
        }
        Ok((target, reach))
    }
}

impl WasiHttpHooks for Gate {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Io,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Io), Error>> + Send> {
        let (target, reach) = match self.decide(&request) {
            Ok(allowed) => allowed,
            Err(refusal) => {
                self.trail.refuse(refusal);
                return Box::new(async { Err(Error::HttpRequestDenied) });
            }
        };
        let Some(reach) = reach else {
            let asked = models::ModelRequest {
                scope: Arc::clone(&self.scope),
                trail: Arc::clone(&self.trail),
                target,
            };
            let reply = tracing::Instrument::in_current_span(asked.run(request));
            return Box::new(async move { Ok((reply.await, Box::new(async { Ok(()) }) as Io)) });
        };
        let index = self.trail.record_request(&target);
        let exchange = Exchange {
            scope: Arc::clone(&self.scope),
            trail: Arc::clone(&self.trail),
            call: Arc::downgrade(&self.presence),
            target,
            index,
        };
        if let Some(stage) = self.scope.stage.clone() {
            return Box::new(async move {
                Ok((
                    Arc::new(exchange).rehearse(stage, request, reach).await?,
                    Box::new(async { Ok(()) }) as Io,
                ))
            });
        }
        Box::new(async move {
            let response = Arc::new(exchange).send(request, reach, options.unwrap_or_default()).await?;
            // The pool drives the connection, so the guest has nothing to keep running.
            Ok((response, Box::new(async { Ok(()) }) as Io))
        })
    }

    fn forbidden_header_filter(&mut self) -> ForbiddenHeaderFilter {
        static FILTER: LazyLock<ForbiddenHeaderFilter> = LazyLock::new(|| {
            Arc::new(|name: &HeaderName| {
                DEFAULT_FORBIDDEN_HEADERS.iter().any(|other| reads_as(name, other.as_str()))
                    || OVERRIDING_HEADERS.iter().any(|other| reads_as(name, other))
            })
        });
        Arc::clone(&FILTER)
    }

    // The client derives it from the normalised URL.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        BODY_CHUNK_BYTES
    }
}
