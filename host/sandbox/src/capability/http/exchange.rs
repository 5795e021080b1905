//! One allowed request: secrets go in on the way out, and are masked on the way back.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::Poll;

use futures::FutureExt;
use futures::future::maybe_done;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::client::legacy::Error as ClientError;
use hyper_util::client::legacy::connect::capture_connection;
use tokio::time::timeout;
use toolcell_policy::{Access, AccessKind, Limit, Reach, Refusal, Target};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::body::{Metered, incoming};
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
        let response = self.transmit(Request::from_parts(head, body), reach, &options).await?;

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

    async fn transmit(
        &self,
        mut request: Request<WasiBody>,
        reach: Reach,
        options: &RequestOptions,
    ) -> Result<Response<Incoming>, Error> {
        let client = self.scope.network.client(&self.scope.host.trust, &self.target, reach).await?;
        let connection = capture_connection(&mut request);
        let mut sending = client.request(request);
        // On every poll, because the client moves to another connection if a pooled one has closed.
        let mut response = maybe_done(poll_fn(|context| {
            let poll = sending.poll_unpin(context);
            connection.connection_metadata().iter().for_each(|connected| claim(connected, &self.call));
            poll
        }));
        let connected = poll_fn(|context| match response.poll_unpin(context) {
            Poll::Pending if connection.connection_metadata().is_none() => Poll::Pending,
            _ => Poll::Ready(()),
        });

        // A guest can only shorten the wait: the call's own timeout ends the rest.
        let longest = self.scope.limits.timeout * 2;
        timeout(options.connect_timeout.unwrap_or(longest), connected)
            .await
            .map_err(|_| Error::ConnectionTimeout)?;
        timeout(options.first_byte_timeout.unwrap_or(longest), &mut response)
            .await
            .map_err(|_| Error::HttpResponseTimeout)?;
        let response = Pin::new(&mut response).take_output().expect("it was awaited");
        response.map_err(|error| self.report(&error))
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
