//! One allowed request: secrets go in on the way out, and are masked on the way back.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::client::legacy::Error as ClientError;
use hyper_util::client::legacy::connect::capture_connection;
use tokio::time::sleep;
use toolcell_policy::{Access, AccessKind, Limit, Reach, Refusal, Target};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::body::{Metered, incoming};
use super::client::Client;
use super::connection::{Presence, claim};
use super::{credentials, failure};
use crate::plugin::Scope;
use crate::trail::Trail;

pub(super) struct Exchange {
    pub(super) scope: Arc<Scope>,
    pub(super) trail: Arc<Trail>,
    pub(super) call: Weak<Presence>,
    pub(super) target: Target,
    /// Of its record in the trail.
    pub(super) index: usize,
}

/// The connection that an attempt got.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    Connecting,
    Fresh,
    Reused,
}

impl Exchange {
    pub(super) async fn send(
        self: Arc<Self>,
        request: Request<WasiBody>,
        reach: Reach,
        options: RequestOptions,
    ) -> Result<Response<WasiBody>, Error> {
        let (mut head, body) = request.into_parts();
        let carries_secret = self.address(&mut head)?;
        let body = Metered::new(body, Arc::clone(&self)).boxed_unsync();
        let response = self.transmit(head, body, reach, &options).await?;

        let (mut head, body) = response.into_parts();
        self.trail.record_status(self.index, head.status.as_u16());
        if carries_secret && credentials::is_encoded(&head.headers) {
            let reason = "the response is compressed, so an echoed secret could not be masked";
            self.trail.refuse(Refusal::new(AccessKind::Http, &self.target, reason));
            return Err(Error::HttpResponseContentCoding(None));
        }
        if let Some(mask) = &self.scope.network.mask {
            head.headers = mask.headers(&head.headers);
        }
        head.extensions.clear();
        Ok(Response::from_parts(head, incoming(body, self, options.between_bytes_timeout)))
    }

    /// Points the request at the normalised target and adds its secrets. True if there were any.
    fn address(&self, head: &mut Parts) -> Result<bool, Error> {
        let mut query = self.target.query().map(str::to_owned);
        let mut carries_secret = false;
        for secret in self.scope.access.secrets_for(&self.target) {
            carries_secret = true;
            credentials::add(secret, &mut head.headers, &mut query);
        }
        if carries_secret {
            credentials::ask_for_plain_response(&mut head.headers);
        }
        let url = self.target.url() + &query.map(|query| format!("?{query}")).unwrap_or_default();
        head.uri = url.parse().map_err(|_| Error::HttpRequestUriInvalid)?;
        head.method = self.target.method().parse().map_err(|_| Error::HttpRequestMethodInvalid)?;
        Ok(carries_secret)
    }

    /// An origin may close an idle connection just as it is reused. What is safe to repeat is repeated.
    async fn transmit(
        &self,
        head: Parts,
        mut body: WasiBody,
        reach: Reach,
        options: &RequestOptions,
    ) -> Result<Response<Incoming>, Error> {
        let client =
            self.scope.network.client(self.scope.host.upstream_client.trust(), &self.target, reach).await?;
        let is_repeatable = head.method.is_safe() && body.is_end_stream();
        loop {
            let request = Request::from_parts(head.clone(), std::mem::take(&mut body));
            match self.attempt(&client, request, options).await {
                (Err(Error::ConnectionTerminated), Line::Reused) if is_repeatable => {}
                (outcome, _) => return outcome,
            }
        }
    }

    async fn attempt(
        &self,
        client: &Client,
        mut request: Request<WasiBody>,
        options: &RequestOptions,
    ) -> (Result<Response<Incoming>, Error>, Line) {
        let connection = capture_connection(&mut request);
        let mut sending = client.request(request);
        // A guest can only shorten the wait: the call's own timeout ends the rest.
        let patience = |wanted: Option<Duration>| sleep(wanted.unwrap_or(self.scope.limits.timeout * 2));
        let mut timer = pin!(patience(options.connect_timeout));
        let mut line = Line::Connecting;
        let outcome = poll_fn(|context| {
            let response = sending.poll_unpin(context);
            // On every poll, because the client moves to another connection if a pooled one has closed.
            if let Some(connected) = &*connection.connection_metadata() {
                let was_used = claim(connected, &self.call);
                if line == Line::Connecting {
                    line = if was_used { Line::Reused } else { Line::Fresh };
                    timer.set(patience(options.first_byte_timeout));
                }
            }
            match response {
                Poll::Ready(response) => Poll::Ready(response.map_err(|error| self.report(&error))),
                Poll::Pending => timer.as_mut().poll(context).map(|()| match line {
                    Line::Connecting => Err(Error::ConnectionTimeout),
                    Line::Fresh | Line::Reused => Err(Error::HttpResponseTimeout),
                }),
            }
        });
        (outcome.await, line)
    }

    /// Tells the operator what only the operator can mend, and gives the guest's part.
    fn report(&self, error: &ClientError) -> Error {
        if let Some(fault) = failure::certificate_fault(error) {
            let hint = matches!(fault, rustls::CertificateError::UnknownIssuer)
                .then_some("; `ca_file` adds a private authority");
            // Quoted, because the names in it are the origin's own text.
            let fault = format!("{:.300}", fault.to_string());
            let (plugin, origin) = (&*self.scope.name, self.target.origin());
            tracing::warn!(
                plugin,
                "the certificate of {origin} is refused: {fault:?}{}",
                hint.unwrap_or_default()
            );
        }
        let seen = failure::for_guest(error);
        if matches!(seen, Error::DestinationIpProhibited) {
            self.trail.refuse(self.scope.access.refuse_address(&self.target));
        }
        seen
    }

    /// Counts body bytes, in either direction, against the call's limit.
    pub(super) fn count(&self, bytes: usize) -> bool {
        let is_within = self.trail.count_http_bytes(bytes) <= self.scope.limits.http_bytes;
        if !is_within {
            self.trail.refuse(Access::refuse_over_limit(&self.target, &self.scope.limits, Limit::HttpBytes));
        }
        is_within
    }
}
