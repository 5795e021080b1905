//! Requests to the model APIs. Their keys go out here, and are kept from coming back.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, USER_AGENT, VIA};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use serde_json::Value;
use tokio::sync::OnceCell;
use toolcell_policy::{Upstream, format_duration};
use toolcell_runtime::Live;
use toolcell_wire::Format;

use crate::Request;
use crate::failure::Failure;

pub(crate) const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Under the five seconds after which some servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(30);

/// Not those that choose an account or a project: the key is the operator's, and so is that choice.
const SENT_ON: [&str; 3] = ["anthropic-version", "anthropic-beta", "openai-beta"];
/// By the start of their names.
const SENT_BACK: [&str; 6] =
    ["request-id", "x-request-id", "anthropic-ratelimit-", "x-ratelimit-", "retry-after", "x-should-retry"];

/// Local servers take placeholders such as `lm-studio`, which a model may have reason to write.
const SHORTEST_KEY_IN_REPLIES: usize = 16;
const SHORTEST_KEY_IN_ERRORS: usize = 6;

type Client = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub(crate) struct Upstreams {
    runtime: Live,
    pub(crate) all: Vec<Upstream>,
    client: OnceCell<Client>,
    /// Names this process, so that it knows its own requests if they come back.
    via: String,
}

/// One request's way to one upstream.
pub(crate) struct Link<'a> {
    upstreams: &'a Upstreams,
    pub(crate) upstream: &'a Upstream,
    headers: HeaderMap,
    pub(crate) query: Option<String>,
}

impl Upstreams {
    pub(crate) fn new(runtime: Live, all: Vec<Upstream>) -> Self {
        Self {
            runtime,
            all,
            client: OnceCell::new(),
            via: format!("1.1 toolcell-{:016x}", rand::random::<u64>()),
        }
    }

    /// The first upstream that serves `model` in one of `formats`.
    pub(crate) fn route(&self, formats: &[Format], model: &str) -> Result<&Upstream, Failure> {
        let serving = || self.all.iter().filter(|upstream| upstream.serves(model));
        serving().find(|upstream| formats.iter().any(|format| upstream.apis.contains(format))).ok_or_else(
            || {
                let advice = match serving().next() {
                    Some(other) => format!("Upstream `{}` serves it, but in another API.", other.name),
                    None if self.all.is_empty() => {
                        "The host has none: add an [upstreams.NAME] table to its config. \
                    Without a config file, set ANTHROPIC_API_KEY or OPENAI_API_KEY for it."
                            .to_owned()
                    }
                    None => "GET /v1/models lists those that are served.".to_owned(),
                };
                let message =
                    format!("No upstream serves the model `{model:.128}` over {}. {advice}", formats[0]);
                Failure::new(StatusCode::NOT_FOUND, "model_not_found", message)
            },
        )
    }

    pub(crate) fn link<'a>(&'a self, upstream: &'a Upstream, request: &Request) -> Result<Link<'a>, Failure> {
        let is_ours = |via: &HeaderValue| via.to_str().is_ok_and(|via| via.contains(&self.via));
        if request.headers.get_all(VIA).iter().any(is_ours) {
            return Err(Failure::invalid(format!(
                "The address of upstream `{}` leads back to this host. Correct its `base_url`, or start the host \
                 without ANTHROPIC_BASE_URL and OPENAI_BASE_URL.",
                upstream.name
            )));
        }
        let is_sent_on = |name: &str| name == VIA || SENT_ON.contains(&name);
        let sent_on = request.headers.iter().filter(|(name, _)| is_sent_on(name.as_str()));
        let mut headers: HeaderMap = sent_on.map(|(name, value)| (name.clone(), value.clone())).collect();
        if let Ok(via) = HeaderValue::from_str(&self.via) {
            headers.append(VIA, via);
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("toolcell/", env!("CARGO_PKG_VERSION"))));
        let is_anthropic = request.format == Format::Anthropic;
        if is_anthropic {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = upstream.api_key() {
            let (name, value) = if is_anthropic {
                ("x-api-key", key.to_owned())
            } else {
                ("authorization", format!("Bearer {key}"))
            };
            if let Ok(mut value) = HeaderValue::try_from(value) {
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        Ok(Link { upstreams: self, upstream, headers, query: request.query.clone() })
    }

    async fn client(&self) -> Result<&Client, Failure> {
        let build = || async {
            let tls = self.runtime.now().tls().await.map_err(Failure::broken)?;
            let mut tcp = HttpConnector::new();
            tcp.enforce_http(false);
            tcp.set_nodelay(true);
            tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
            tcp.set_keepalive(Some(TCP_KEEP_ALIVE));
            let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
            Ok(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build((tcp, tls).into()))
        };
        self.client.get_or_try_init(build).await
    }
}

impl Link<'_> {
    /// Any status but a success is a failure. A redirect is not followed, since the key would go with it.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Incoming>, Failure> {
        let query = self.query.as_ref().map_or(String::new(), |query| format!("?{query}"));
        let url = format!("{}{path}{query}", self.upstream.base_url);
        let mut request = http::Request::new(Full::new(body));
        *request.uri_mut() =
            url.parse().map_err(|_| Failure::invalid("The request's URL cannot be sent on."))?;
        (*request.method_mut(), *request.headers_mut()) = (method, self.headers.clone());
        let response =
            self.upstreams.client().await?.request(request).await.map_err(|error| self.broken(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status.is_redirection() {
            return Err(Failure::malformed(format!("it is a redirect ({status})")));
        }
        let mut headers = self.headers_for_client(&response);
        headers.extend(response.headers().get(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind.clone())));
        let body = self.read(response, MAX_ERROR_BYTES).await.unwrap_or_default();
        let body = self.mask_error(&String::from_utf8_lossy(&body)).into_owned();
        Err(Failure::relayed(status, headers, body.into()))
    }

    pub(crate) async fn within_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::time::timeout(self.upstream.timeout, work).await.unwrap_or_else(|_| {
            let message =
                format!("The upstream did not answer within {}.", format_duration(self.upstream.timeout));
            Err(Failure::new(StatusCode::GATEWAY_TIMEOUT, "upstream_timeout", message))
        })
    }

    pub(crate) fn headers_for_client(&self, response: &Response<Incoming>) -> HeaderMap {
        let is_harmless =
            |value: &HeaderValue| value.to_str().is_ok_and(|text| self.mask_error(text) == text);
        let headers = response.headers().iter().filter(|(name, value)| {
            SENT_BACK.iter().any(|start| name.as_str().starts_with(start)) && is_harmless(value)
        });
        headers.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub(crate) async fn read_json(
        &self,
        response: Response<Incoming>,
    ) -> Result<(HeaderMap, Value), Failure> {
        let headers = self.headers_for_client(&response);
        let body = self.read(response, MAX_REPLY_BYTES).await?;
        Ok((headers, self.parse(&String::from_utf8_lossy(&body))?))
    }

    /// Reads a reply or an event.
    pub(crate) fn parse(&self, text: &str) -> Result<Value, Failure> {
        let parse = |text: &str| toolcell_wire::parse_json(text.as_bytes()).map_err(Failure::malformed);
        let value = parse(&self.mask(text, SHORTEST_KEY_IN_REPLIES))?;
        let is_error =
            !value["error"].is_null() || !value["response"]["error"].is_null() || value["type"] == "error";
        if is_error { parse(&self.mask_error(text)) } else { Ok(value) }
    }

    async fn read(&self, response: Response<Incoming>, limit: usize) -> Result<Bytes, Failure> {
        match Limited::new(response.into_body(), limit).collect().await {
            Ok(body) => Ok(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(Failure::malformed("it is larger than 32 MiB"))
            }
            Err(error) => Err(self.broken(&*error)),
        }
    }

    pub(crate) fn broken(&self, error: &(dyn std::error::Error + 'static)) -> Failure {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        tracing::warn!(
            upstream = self.upstream.name,
            "the connection to {} failed: {cause}",
            self.upstream.base_url
        );
        Failure::broken(cause)
    }

    fn mask_error<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.mask(text, SHORTEST_KEY_IN_ERRORS)
    }

    fn mask<'t>(&self, text: &'t str, shortest: usize) -> Cow<'t, str> {
        match self.upstream.api_key().filter(|key| key.len() >= shortest && text.contains(key)) {
            Some(key) => text.replace(key, "[upstream key]").into(),
            None => text.into(),
        }
    }
}
