//! Sends requests to the operator's model upstreams, for the gateway and for plugins.
//!
//! The operator chose these addresses, so the rules for a guest's addresses do not apply to them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, USER_AGENT, VIA};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::sync::OnceCell;
use toolcell_policy::Upstream;
use toolcell_wire::Format;

use crate::Trust;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Some servers close an idle connection after five seconds, so the pool drops it before that.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(30);

/// The headers of a client that go upstream. None chooses an account or a project, since the key is the operator's.
const FORWARDED: [&str; 4] = ["anthropic-version", "anthropic-beta", "openai-beta", "via"];

type Pool = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// The host's connections to its upstreams. It never retries, and follows no redirect, since a key would go with it.
pub struct UpstreamClient {
    trust: Trust,
    pool: OnceCell<Pool>,
    /// Names this process in the `Via` header, so that it knows its own requests if they come back.
    via: String,
}

/// Why a request got no response.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// The path or the query is not valid in a URL.
    #[error("the URL is not valid")]
    Url,
    /// The connection could not be made, or broke.
    #[error(transparent)]
    Connection(Box<dyn Error + Send + Sync>),
}

impl UpstreamClient {
    /// Makes a client that accepts the certificates that `trust` does.
    pub fn new(trust: Trust) -> Self {
        Self { trust, pool: OnceCell::new(), via: format!("1.1 toolcell-{:016x}", rand::random::<u64>()) }
    }

    /// Whose certificates it accepts. Plugins' own connections accept the same.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// The headers with which to forward a client's request, or `None` if this process has already forwarded it.
    pub fn forwarded_headers(&self, received: &HeaderMap) -> Option<HeaderMap> {
        if received.get_all(VIA).iter().any(|via| via.to_str().is_ok_and(|via| via.contains(&self.via))) {
            return None;
        }
        let forwarded = received.iter().filter(|(name, _)| FORWARDED.contains(&name.as_str()));
        let mut headers: HeaderMap = forwarded.map(|(name, value)| (name.clone(), value.clone())).collect();
        headers.append(VIA, HeaderValue::from_str(&self.via).ok()?);
        Some(headers)
    }

    /// Sends a JSON body once, with the upstream's key as `api` wants it, its `headers` and the current trace.
    ///
    /// `url` is from [`Upstream::url`]. The response may quote a secret, so pass its text through [`mask_key`].
    pub async fn send(
        &self,
        upstream: &Upstream,
        api: Format,
        method: Method,
        url: &str,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, SendError> {
        let mut request = Request::new(Full::new(body));
        *request.uri_mut() = url.try_into().map_err(|_| SendError::Url)?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(crate::USER_AGENT));
        authenticate(upstream, api, &mut headers);
        propagate_trace(&mut headers);
        for (name, value) in upstream.headers() {
            headers.insert(name, value.clone());
        }
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        let pool = self.pool.get_or_try_init(|| self.new_pool()).await;
        let pool = pool.map_err(|error| SendError::Connection(error.into()))?;
        pool.request(request).await.map_err(|error| SendError::Connection(error.into()))
    }

    async fn new_pool(&self) -> Result<Pool, rustls::Error> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(TCP_KEEP_ALIVE));
        let connector = (tcp, self.trust.https().await?.clone()).into();
        let mut builder = Client::builder(TokioExecutor::new());
        Ok(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector))
    }
}

/// Adds what `api` requires of every request: the key, and Anthropic's version if the client chose none.
fn authenticate(upstream: &Upstream, api: Format, headers: &mut HeaderMap) {
    let (name, scheme) =
        if api == Format::Anthropic { ("x-api-key", "") } else { ("authorization", "Bearer ") };
    if let Some(Ok(mut value)) = upstream.api_key().map(|key| HeaderValue::try_from([scheme, key].concat())) {
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    if api == Format::Anthropic {
        headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
    }
}

/// Names the current span in `headers`, if there is a tracer, so that the upstream can continue the trace.
fn propagate_trace(headers: &mut HeaderMap) {
    let mut fields = HashMap::<String, String>::new();
    opentelemetry::global::get_text_map_propagator(|propagator| propagator.inject(&mut fields));
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            headers.insert(name, value);
        }
    }
}

/// Replaces the upstream's key, and the secrets of its `headers` and `query`, in `text`, which that upstream sent.
pub fn mask_key<'a>(upstream: &Upstream, text: &'a str, is_error: bool) -> Cow<'a, str> {
    // Local servers take placeholders such as `lm-studio`, which a model may have reason to write.
    let shortest = if is_error { 6 } else { 16 };
    upstream.secrets().filter(|secret| secret.len() >= shortest).fold(text.into(), |text, secret| {
        if text.contains(secret) { text.replace(secret, "[upstream key]").into() } else { text }
    })
}
