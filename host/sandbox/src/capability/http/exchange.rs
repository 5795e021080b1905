//! One allowed request: secrets go in on the way out, and are masked on the way back.

use std::sync::Arc;

use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, IF_RANGE, RANGE, TE, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::BodyExt;
use toolcell_policy::{Access, AccessKind, Limit, Placement, Reach, Refusal, Target};
use url::form_urlencoded;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::body::{Metered, incoming};
use super::client::for_guest;
use crate::plugin::Scope;
use crate::trail::Trail;

pub(super) struct Exchange {
    pub(super) scope: Arc<Scope>,
    pub(super) trail: Arc<Trail>,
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
        let client = self.scope.network.client(&self.scope.host.trust, &self.target, reach).await?;

        // A guest can only shorten the wait: the call's own timeout ends the rest.
        let connecting = options.connect_timeout.unwrap_or_default();
        let patience = options.first_byte_timeout.map(|first_byte| first_byte.saturating_add(connecting));
        let response = client.request(Request::from_parts(head, body));
        let response =
            tokio::time::timeout(patience.unwrap_or(self.scope.limits.timeout * 2), response).await;
        let response = response.map_err(|_| Error::HttpResponseTimeout)?.map_err(|error| {
            let seen = for_guest(&error);
            if matches!(seen, Error::DestinationIpProhibited) {
                self.trail.refuse(self.scope.access.refuse_address(&self.target));
            }
            seen
        })?;

        let (mut head, body) = response.into_parts();
        self.trail.record_status(self.index, head.status.as_u16());
        if carries_secret && is_encoded(&head.headers) {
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
            match secret.placement() {
                Placement::Header(name, value) => drop(head.headers.insert(name, value.clone())),
                Placement::Query(name, value) => query = Some(with_parameter(query.as_deref(), name, value)),
            }
        }
        if carries_secret {
            // An echo in slices, or compressed, would slip past the mask.
            head.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            for name in [RANGE.as_str(), IF_RANGE.as_str(), "request-range", TE.as_str()] {
                head.headers.remove(name);
            }
        }
        let url = self.target.url() + &query.map(|query| format!("?{query}")).unwrap_or_default();
        head.uri = url.parse().map_err(|_| Error::HttpRequestUriInvalid)?;
        head.method = self.target.method().parse().map_err(|_| Error::HttpRequestMethodInvalid)?;
        Ok(carries_secret)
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

/// `query` with `name` set to `value`, in place of any value of the guest's.
fn with_parameter(query: Option<&str>, name: &str, value: &str) -> String {
    let is_another =
        |pair: &&str| form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| key != name);
    let others: Vec<_> = query.unwrap_or_default().split('&').filter(is_another).collect();
    form_urlencoded::Serializer::for_suffix(others.join("&"), 0).append_pair(name, value).finish()
}

fn is_encoded(headers: &HeaderMap) -> bool {
    let is_other_than = |name, plain: &str| {
        headers
            .get_all(name)
            .iter()
            .any(|value| !value.is_empty() && !value.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    };
    is_other_than(CONTENT_ENCODING, "identity") || is_other_than(TRANSFER_ENCODING, "chunked")
}
