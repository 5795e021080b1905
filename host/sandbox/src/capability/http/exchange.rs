//! One allowed request: secrets go in on the way out, and are masked on the way back.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use http::header::LOCATION;
use http::request::Parts;
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Error as ClientError;
use hyper_util::client::legacy::connect::capture_connection;
use tokio::time::sleep;
use toolcell_engine::{CallContext, Outgoing};
use toolcell_net::{Dialer, UpstreamClient};
use toolcell_policy::{AccessKind, Reach, Refusal, Route, SecretValue, Target, has_plain_headers};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::body::{Metered, incoming};
use super::client::GuestClient;
use super::connection::{InstanceAlive, claim};
use super::mask::Mask;
use super::{credentials, failure, payload};
use crate::capability::PluginState;

/// A request that a grant allows, from the decision to the end of the response's body.
pub struct GuestRequest {
    /// The plugin that makes it.
    pub plugin: Arc<PluginState>,
    /// The call that makes it.
    pub call: Arc<CallContext>,
    /// Its method and normalised URL.
    pub target: Target,
    /// The addresses that the grant lets it reach.
    pub reach: Reach,
    /// Its index in the call's effect log.
    pub index: usize,
    pub(super) route: Route,
    /// Whether any byte of a body has left.
    pub(super) has_body: AtomicBool,
    pub(super) options: RequestOptions,
    pub(super) instance: Weak<InstanceAlive>,
    /// For the secrets of the client's request. The call's requests share it, and it ends with them.
    pub(super) own_mask: Arc<OnceLock<Mask>>,
}

/// Whether a request has a connection yet, and whether that came from the pool.
#[derive(Clone, Copy, PartialEq)]
enum ConnectionUse {
    Connecting,
    Fresh,
    Reused,
}

impl GuestRequest {
    /// Has the environment send the request, and tells the call what it has read before the guest sees any of it.
    pub(super) async fn carry_out(
        self: Arc<Self>,
        request: Request<WasiBody>,
    ) -> Result<Response<WasiBody>, Error> {
        let has_plain_headers = has_plain_headers(request.headers());
        let response = self.plugin.environment.send(Arc::clone(&self), request).await?;
        self.call.note_response(&self.target.url(), self.route.marks);
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        if let Some(location) = location.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            && self.target.method() == "GET"
            && !self.has_body.load(SeqCst)
        {
            self.call.note_redirect(&self.target, has_plain_headers, &location).await;
        }
        Ok(response)
    }

    /// Whether the flow rules let more of the request's body leave.
    pub(super) fn may_send_body(&self) -> bool {
        self.has_body.store(true, SeqCst);
        self.call.may_go_on_sending(&self.plugin.access, Outgoing { target: &self.target, route: self.route })
    }

    pub(in crate::capability) async fn send(
        self: Arc<Self>,
        request: Request<WasiBody>,
        client: &UpstreamClient,
    ) -> Result<Response<WasiBody>, Error> {
        let (head, mut body) = request.into_parts();
        let carries_secret = self.plugin.access.secrets_for(&self.target).next().is_some();
        let (addressed, tokens) = self.address(head.clone(), client, &[]).await?;
        // An origin may refuse a token before its time, and has then not acted on the request.
        let copy = if tokens.is_empty() { None } else { Some(payload::read_start(&mut body).await?) };
        let body = Metered::new(body, Arc::clone(&self)).boxed_unsync();
        let mut response = self.transmit(addressed, body, &client.dialer).await?;
        if let Some((copy, is_cut)) = copy.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
            self.call.effects.record_status(self.index, response.status().as_u16());
            let (addressed, renewed) = self.address(head, client, &tokens).await?;
            if renewed != tokens
                && !is_cut
                && (copy.is_empty() || self.may_send_body())
                && self.count(copy.len())
            {
                let body = Full::from(copy).map_err(|never| match never {}).boxed_unsync();
                response = self.transmit(addressed, body, &client.dialer).await?;
            }
        }

        let (mut head, body) = response.into_parts();
        self.call.effects.record_status(self.index, head.status.as_u16());
        if carries_secret && credentials::is_encoded(&head.headers) {
            let reason = "the response is compressed, so an echoed secret could not be masked";
            self.call.effects.refuse(Refusal::new(AccessKind::Http, &self.target, reason));
            return Err(Error::HttpResponseContentCoding(None));
        }
        let own = || credentials::mask_of_given(&self.plugin.access, &self.call.requester.secrets);
        let mask = self.plugin.network.mask().and(self.own_mask.get_or_init(own));
        if !mask.is_empty() {
            head.headers = mask.headers(&head.headers);
        }
        head.extensions.clear();
        Ok(Response::from_parts(head, incoming(body, mask, self)))
    }

    /// Points the request at the normalised target and adds its secrets. Also gives the OAuth tokens among those.
    ///
    /// `refused` has the tokens of an earlier try.
    async fn address(
        &self,
        mut head: Parts,
        client: &UpstreamClient,
        refused: &[Arc<str>],
    ) -> Result<(Parts, Vec<Arc<str>>), Error> {
        let (mut query, mut tokens) = (self.target.query().map(str::to_owned), Vec::new());
        let secrets = Vec::from_iter(self.plugin.access.secrets_for(&self.target));
        for secret in &secrets {
            let text = match secret.value() {
                SecretValue::Text(text) => {
                    text.fill(&self.call.requester.secrets).map_err(|why| self.refuse(why))?
                }
                SecretValue::OAuth(oauth) => {
                    let token = client.tokens.token(oauth, refused.get(tokens.len()).map(|it| &**it)).await;
                    let token = token.map_err(|why| {
                        if why.may_pass { Error::DestinationUnavailable } else { self.refuse(why) }
                    })?;
                    self.plugin.network.note_token(&oauth.id, &token);
                    format!("Bearer {}", tokens.push_mut(token)).into()
                }
            };
            credentials::add(secret.placement(), &text, &mut head.headers, &mut query)
                .map_err(|_| Error::ConfigurationError)?;
        }
        if !secrets.is_empty() {
            credentials::ask_for_plain_response(&mut head.headers);
        }
        let url = self.target.url() + &query.map(|query| format!("?{query}")).unwrap_or_default();
        head.uri = url.parse().map_err(|_| Error::HttpRequestUriInvalid)?;
        head.method = self.target.method().parse().map_err(|_| Error::HttpRequestMethodInvalid)?;
        Ok((head, tokens))
    }

    fn refuse(&self, reason: impl std::fmt::Display) -> Error {
        self.call.effects.refuse(Refusal::new(AccessKind::Http, &self.target, reason));
        Error::HttpRequestDenied
    }

    /// Sends the request. If the origin closes a pooled connection just then, a safe request is sent again.
    async fn transmit(
        &self,
        head: Parts,
        mut body: WasiBody,
        dialer: &Dialer,
    ) -> Result<Response<Incoming>, Error> {
        let client = self.plugin.network.client(dialer, &self.target, self.reach).await?;
        let is_repeatable = head.method.is_safe() && body.is_end_stream();
        loop {
            let request = Request::from_parts(head.clone(), std::mem::take(&mut body));
            match self.send_once(&client, request).await {
                (Err(Error::ConnectionTerminated), ConnectionUse::Reused) if is_repeatable => {}
                (outcome, _) => return outcome,
            }
        }
    }

    async fn send_once(
        &self,
        client: &GuestClient,
        mut request: Request<WasiBody>,
    ) -> (Result<Response<Incoming>, Error>, ConnectionUse) {
        let connection = capture_connection(&mut request);
        let mut sending = client.request(request);
        // A guest's timeouts can only shorten the wait, since the call's own timeout still applies.
        let timer_for = |wanted: Option<Duration>| sleep(wanted.unwrap_or(self.plugin.limits.timeout * 2));
        let mut timer = pin!(timer_for(self.options.connect_timeout));
        let mut usage = ConnectionUse::Connecting;
        let outcome = poll_fn(|context| {
            let response = sending.poll_unpin(context);
            // The connection is claimed on every poll, because the client moves to another connection if a pooled one has closed.
            if let Some(connected) = &*connection.connection_metadata() {
                let was_used = claim(connected, &self.instance);
                if usage == ConnectionUse::Connecting {
                    usage = if was_used { ConnectionUse::Reused } else { ConnectionUse::Fresh };
                    timer.set(timer_for(self.options.first_byte_timeout));
                }
            }
            match response {
                Poll::Ready(response) => Poll::Ready(response.map_err(|error| self.report(&error))),
                Poll::Pending => timer.as_mut().poll(context).map(|()| match usage {
                    ConnectionUse::Connecting => Err(Error::ConnectionTimeout),
                    ConnectionUse::Fresh | ConnectionUse::Reused => Err(Error::HttpResponseTimeout),
                }),
            }
        });
        (outcome.await, usage)
    }

    /// Logs what only the operator can fix, and returns the error that the guest sees.
    fn report(&self, error: &ClientError) -> Error {
        if let Some(fault) = failure::certificate_fault(error) {
            let is_unknown = matches!(fault, rustls::CertificateError::UnknownIssuer);
            let hint = if is_unknown { "; `ca_file` adds a private authority" } else { "" };
            // The fault is quoted, because the names in it are the origin's own text.
            let fault = format!("{:.300}", fault.to_string());
            let (plugin, origin) = (&*self.plugin.name, self.target.origin());
            tracing::warn!(plugin, "the certificate of {origin} is refused: {fault:?}{hint}");
        }
        if let Some(fault) = failure::proxy_fault(error) {
            tracing::warn!(plugin = &*self.plugin.name, "cannot reach {}: {fault}", self.target.origin());
        }
        let seen = failure::for_guest(error);
        if matches!(seen, Error::DestinationIpProhibited) {
            self.call.effects.refuse(self.plugin.access.refuse_address(&self.target));
        }
        seen
    }

    /// Counts body bytes, in either direction, against the call's limit. Returns whether they are within it.
    pub fn count(&self, bytes: usize) -> bool {
        self.plugin.count_http_bytes(&self.call, &self.target, bytes)
    }
}
