//! `wasi:http`: each request is decided by the grants and the flow rules, counted, and sent by the host's own client.
//!
//! The host follows no redirect. A guest that follows one makes a new request, and so a new decision.

mod body;
mod client;
mod connection;
mod credentials;
mod exchange;
mod failure;
mod if_stopped;
mod mask;
mod payload;
mod repairs;
mod setters;

use std::sync::{Arc, LazyLock, OnceLock};

use http::{HeaderName, Request, Response};
use toolcell_engine::{CallContext, Outgoing, Slot};
use toolcell_policy::{Access, AccessKind, Limit, Reach, Refusal, Target};
use wasmtime::component::Linker;
use wasmtime_wasi_http::{
    DEFAULT_FORBIDDEN_HEADERS, Error, ForbiddenHeaderFilter, RequestOptions, WasiBody, WasiHttpCtx,
    WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

pub use self::body::Metered;
pub(super) use self::client::{Network, RecentSecrets};
use self::connection::InstanceAlive;
pub use self::exchange::GuestRequest;
use self::if_stopped::LeftRequests;
use self::mask::Mask;
use super::{InstanceState, PluginState, models};

// These bound the host memory that one of a guest's header sets or bodies can hold.
const MAX_HEADER_BYTES: usize = 64 << 10;
const BODY_CHUNK_BYTES: usize = 64 << 10;

/// Headers with which a server would act on another method, path or host than the one that the grant allowed.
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
type Sending = Box<dyn Future<Output = Result<(Response<WasiBody>, Io), Error>> + Send>;

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    repairs::link(linker)?;
    setters::link(linker)
}

/// Whether a server could take the header `name` for `other`. Servers that follow CGI read `_` as `-`.
fn reads_as(name: &HeaderName, other: &str) -> bool {
    let fold = |byte| if byte == b'_' { b'-' } else { byte };
    name.as_str().bytes().map(fold).eq(other.bytes().map(fold))
}

/// One call's outbound requests.
pub(super) struct Outbound {
    context: WasiHttpCtx,
    check: RequestCheck,
}

struct RequestCheck {
    plugin: Arc<PluginState>,
    call: Arc<CallContext>,
    alive: Arc<InstanceAlive>,
    requests: u64,
    has_asked_model: bool,
    left: LeftRequests,
    own_mask: Arc<OnceLock<Mask>>,
}

impl Outbound {
    fn new(plugin: &Arc<PluginState>, call: &Arc<CallContext>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_HEADER_BYTES);
        let (plugin, call) = (Arc::clone(plugin), Arc::clone(call));
        let alive = Arc::new(InstanceAlive);
        Self {
            context,
            check: RequestCheck {
                plugin,
                call,
                alive,
                requests: 0,
                has_asked_model: false,
                left: LeftRequests::default(),
                own_mask: Arc::default(),
            },
        }
    }

    pub(super) fn forget_left_requests(&self) {
        self.check.left.forget();
    }

    pub(super) fn send_left_requests(&self, slot: Option<Slot>) {
        self.check.left.send(&self.check.plugin, &self.check.call, slot);
    }

    /// If so, the host may hold whole bodies. Those of other requests pass through in chunks.
    pub(super) fn has_asked_model(&self) -> bool {
        self.check.has_asked_model
    }
}

impl WasiHttpView for InstanceState {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let new = || Box::new(Outbound::new(&self.plugin, &self.call));
        let Outbound { context, check } = &mut **self.outbound.get_or_insert_with(new);
        WasiHttpCtxView { hooks: check, table: &mut self.table, ctx: context }
    }
}

fn target_of(request: &Request<WasiBody>) -> Result<Target, Refusal> {
    let uri = request.uri();
    Target::new(
        request.method().as_str(),
        uri.scheme_str().unwrap_or_default(),
        uri.authority().map_or("", |authority| authority.as_str()),
        uri.path_and_query().map_or("/", |path| path.as_str()),
    )
    .map_err(|error| {
        let shown = format!("{} {}", request.method(), uri.host().unwrap_or_default());
        Refusal::new(AccessKind::Http, shown, error)
    })
}

impl RequestCheck {
    fn decide(&mut self, request: &Request<WasiBody>) -> Result<(Target, Option<Reach>), Refusal> {
        let (target, uri) = (target_of(request)?, request.uri());
        // The models host is never connected to. Its requests are checked later, against the `models` grant.
        let is_for_models = uri.host() == Some(models::HOST);
        let reach = (!is_for_models).then(|| self.plugin.access.check_http(&target)).transpose()?;
        credentials::check_given(&self.plugin.access, &target, &self.call.requester.secrets)?;
        self.requests += 1;
        if self.requests > self.plugin.limits.http_requests {
            return Err(Access::refuse_over_limit(&target, &self.plugin.limits, Limit::HttpRequests));
        }
        Ok((target, reach))
    }

    /// Whether a case would have a mock for it. Its own checks refuse the rest in the same way.
    fn needs_mock(&self, target: &Target, request: &Request<WasiBody>) -> bool {
        let is_declared = request.uri().host() == Some(models::HOST)
            || !self.plugin.access.check_http(target).is_err_and(|refusal| refusal.is_undeclared());
        is_declared
            && self.requests < self.plugin.limits.http_requests
            && !request.headers().contains_key(if_stopped::HEADER)
    }

    fn send(&mut self, mut request: Request<WasiBody>, options: Option<RequestOptions>) -> Sending {
        let (target, reach) = match self.decide(&request) {
            Ok(allowed) => allowed,
            Err(refusal) => {
                self.call.effects.refuse(refusal);
                return Box::new(async { Err(Error::HttpRequestDenied) });
            }
        };
        let (plugin, call) = (Arc::clone(&self.plugin), Arc::clone(&self.call));
        // The pool drives the connection, so the guest has nothing to keep running.
        let no_io = || Box::new(async { Ok(()) }) as Io;
        if request.headers_mut().remove(if_stopped::HEADER).is_some() {
            let keeping = self.left.clone().keep(call, (target, reach), request);
            return Box::new(async move { Ok((keeping.await?, no_io())) });
        }
        let Some(reach) = reach else {
            self.has_asked_model = true;
            let reply = tracing::Instrument::in_current_span(models::answer(plugin, call, target, request));
            return Box::new(async move { Ok((reply.await, no_io())) });
        };
        let (route, instance) = (plugin.access.route(&target, reach), Arc::downgrade(&self.alive));
        let own_mask = Arc::clone(&self.own_mask);
        // A request that no flow rule can hold is logged now, so that the receipt has the guest's order.
        let index =
            call.may_send(Outgoing { target: &target, route }).then(|| call.effects.record_request(&target));
        let sending = async move {
            let index = match index {
                Some(index) => index,
                None => {
                    let payload = payload::read(&mut request).await?;
                    if !call.clear_request(&plugin.access, Outgoing { target: &target, route }, payload).await
                    {
                        return Err(Error::HttpRequestDenied);
                    }
                    call.effects.record_request(&target)
                }
            };
            let (options, has_body) = (options.unwrap_or_default(), Default::default());
            let exchange = Arc::new(GuestRequest {
                plugin,
                call,
                target,
                reach,
                index,
                route,
                has_body,
                options,
                instance,
                own_mask,
            });
            Ok((exchange.carry_out(request).await?, no_io()))
        };
        Box::new(tracing::Instrument::in_current_span(sending))
    }
}

impl WasiHttpHooks for RequestCheck {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Io,
    ) -> Sending {
        let recorded = self.plugin.tape.clone().and_then(|tape| {
            let target = target_of(&request).ok().filter(|target| self.needs_mock(target, &request))?;
            Some((tape.note_request(&target)?, tape))
        });
        let sending = self.send(request, options);
        let Some((at, tape)) = recorded else { return sending };
        Box::new(async move {
            let (response, io) =
                Box::into_pin(sending).await.inspect_err(|error| tape.note_failure(at, error))?;
            Ok((tape.note_response(at, response), io))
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

    // The client derives `Host` from the normalised URL.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        BODY_CHUNK_BYTES
    }
}
