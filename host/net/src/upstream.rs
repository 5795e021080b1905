//! Sends requests to the operator's model upstreams, for the gateway and for plugins.
//!
//! The operator chose these addresses, so the rules for a guest's addresses do not apply to them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT, VIA};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use toolcell_policy::{MissingSecret, Reach, RequestSecrets, Template, Upstream};
use toolcell_wire::Format;

use crate::{Connector, Dialer, NoToken, Resolver, TokenSource};

/// Some servers close an idle connection after five seconds, so the pool drops it before that.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_LOOKUPS: usize = 64;

/// The headers of a client that go upstream. None chooses an account or a project, since the key is the operator's.
const FORWARDED: [&str; 4] = ["anthropic-version", "anthropic-beta", "openai-beta", "via"];

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");

type Pool = Client<Connector, Full<Bytes>>;

/// The host's connections to its upstreams. It follows no redirect, since a key would go with it.
///
/// It sends a request again only with a new OAuth token, after a 401.
pub struct UpstreamClient {
    /// Plugins' own connections leave in the same way.
    pub dialer: Arc<Dialer>,
    /// Plugins' own requests get their tokens from here too.
    pub tokens: Arc<dyn TokenSource>,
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
    /// The client's request lacks a secret, so nothing was sent.
    #[error(transparent)]
    MissingSecret(#[from] MissingSecret),
    /// The upstream takes an OAuth token and there is none, so nothing was sent.
    #[error(transparent)]
    NoToken(#[from] NoToken),
    /// The connection could not be made, or broke.
    #[error(transparent)]
    Connection(Box<dyn Error + Send + Sync>),
}

impl UpstreamClient {
    /// Makes a client, which connects at its first request.
    pub fn new(dialer: Arc<Dialer>, tokens: Arc<dyn TokenSource>) -> Self {
        let via = format!("1.1 toolcell-{:016x}", rand::random::<u64>());
        Self { dialer, tokens, pool: OnceCell::new(), via }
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

    /// Sends to `upstream` for a client's request, which has `secrets`. Fails if that lacks one that it takes.
    pub fn sender<'a>(
        &'a self,
        upstream: &'a Upstream,
        secrets: &RequestSecrets,
    ) -> Result<Sender<'a>, MissingSecret> {
        let sender = Sender { client: self, upstream, secrets: secrets.clone(), sent: Mutex::default() };
        for value in values(upstream) {
            value.fill(secrets)?;
            sender.note_sent(value.parts_from(secrets).iter().map(String::as_str));
        }
        Ok(sender)
    }

    async fn request(
        &self,
        method: Method,
        uri: Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, SendError> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
        let pool = self.pool.get_or_try_init(|| Box::pin(self.new_pool())).await;
        let pool = pool.map_err(|error| SendError::Connection(error.into()))?;
        pool.request(request).await.map_err(|error| SendError::Connection(error.into()))
    }

    async fn new_pool(&self) -> Result<Pool, rustls::Error> {
        let resolver = Resolver::system(Reach::Any, Arc::new(Semaphore::new(MAX_LOOKUPS)));
        let connector = self.dialer.connector(resolver).await?;
        let mut builder = Client::builder(TokioExecutor::new());
        Ok(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector))
    }
}

/// Sends to one upstream for one client's request, and knows which secrets may come back.
pub struct Sender<'a> {
    client: &'a UpstreamClient,
    upstream: &'a Upstream,
    secrets: RequestSecrets,
    /// The secrets that it has sent and that `upstream` does not list, the longest first.
    sent: Mutex<Vec<String>>,
}

impl Sender<'_> {
    /// Sends a JSON body, with the credentials that `api` wants, the upstream's `headers` and the current trace.
    ///
    /// `upstream` is this sender's, or the same after a reload. `url` is from its [`Upstream::url`].
    /// The response may quote a secret, so pass its text through [`Sender::mask`].
    pub async fn send(
        &self,
        upstream: &Upstream,
        api: Format,
        method: Method,
        url: &str,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, SendError> {
        let uri: Uri = url.try_into().map_err(|_| SendError::Url)?;
        if !std::ptr::eq(upstream, self.upstream) {
            let own = Vec::from_iter(values(upstream).flat_map(|value| value.parts_from(&self.secrets)));
            self.note_sent(upstream.secrets().chain(own.iter().map(String::as_str)));
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(crate::USER_AGENT));
        if api == Format::Anthropic {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = upstream.api_key() {
            let (name, scheme) =
                if api == Format::Anthropic { (API_KEY, "") } else { (AUTHORIZATION, "Bearer ") };
            set_secret(&mut headers, name, &[scheme, &key.fill(&self.secrets)?].concat());
        }
        propagate_trace(&mut headers);
        for (name, value) in upstream.headers() {
            set_secret(&mut headers, name.clone(), &value.fill(&self.secrets)?);
        }
        let Some(oauth) = upstream.oauth() else {
            return self.client.request(method, uri, headers, body).await;
        };
        let with_token = async |token: &str| {
            let mut headers = headers.clone();
            self.note_sent([token].into_iter());
            set_secret(&mut headers, AUTHORIZATION, &format!("Bearer {token}"));
            self.client.request(method.clone(), uri.clone(), headers, body.clone()).await
        };
        // The future is boxed, so that a request to any other upstream need not have room for it.
        Box::pin(async {
            let token = self.client.tokens.token(oauth, None).await?;
            let response = with_token(&token).await?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return Ok(response);
            }
            match self.client.tokens.token(oauth, Some(&token)).await? {
                renewed if renewed == token => Ok(response),
                renewed => with_token(&renewed).await,
            }
        })
        .await
    }

    fn note_sent<'t>(&self, secrets: impl Iterator<Item = &'t str>) {
        for secret in secrets {
            let json = serde_json::Value::from(secret).to_string();
            let mut sent = self.sent.lock();
            sent.extend([secret.to_owned(), json[1..json.len() - 1].to_owned(), secret.replace('/', "\\/")]);
            sent.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
            sent.dedup();
        }
    }

    /// Replaces each secret of the config or the request in `text`, which the upstream sent.
    pub fn mask<'t>(&self, text: &'t str, is_error: bool) -> Cow<'t, str> {
        // Local servers take placeholders such as `lm-studio`, which a model may have reason to write.
        let (shortest, sent) = (if is_error { 6 } else { 16 }, self.sent.lock());
        let secrets = sent.iter().map(String::as_str).chain(self.upstream.secrets());
        secrets.filter(|secret| secret.len() >= shortest).fold(text.into(), |text, secret| {
            if text.contains(secret) { text.replace(secret, "[upstream key]").into() } else { text }
        })
    }
}

fn values(upstream: &Upstream) -> impl Iterator<Item = &Template> {
    upstream.api_key().into_iter().chain(upstream.headers().iter().map(|(_, value)| value))
}

/// Each source of a secret has checked that a header can hold it.
fn set_secret(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    if let Ok(mut value) = HeaderValue::try_from(text) {
        value.set_sensitive(true);
        headers.insert(name, value);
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
