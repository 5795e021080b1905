//! Chooses the upstream for a client's request, and reads that upstream's responses without leaking its key.

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::header::{CONTENT_TYPE, RETRY_AFTER, VIA};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use toolcell_engine::CallerDenied;
use toolcell_net::{SendError, Sender};
use toolcell_policy::{Caller, Config, Endpoint, MissingSecret, Upstream, format_duration};
use toolcell_runtime::Runtime;
use toolcell_wire::{ApiError, EventParser, Format, ReplyError, parse_turn};

use crate::failure::{Failure, Result};
use crate::request::Request;

pub(crate) const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 1 << 20;
const NO_UPSTREAMS: &str = "The host has none: add an [upstreams.NAME] table to its config. \
    Without a config file, set ANTHROPIC_API_KEY or OPENAI_API_KEY for it.";

/// The upstream's headers that reach the client, by the start of their names.
const SENT_BACK: [&str; 6] =
    ["request-id", "x-request-id", "anthropic-ratelimit-", "x-ratelimit-", "retry-after", "x-should-retry"];

/// The upstreams of the config that was current when a request arrived.
pub(crate) struct Upstreams<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) config: Arc<Config>,
}

/// Sends to one upstream on behalf of one client's request.
pub(crate) struct Link<'a> {
    runtime: &'a Runtime,
    sender: Sender<'a>,
    pub(crate) upstream: &'a Upstream,
    /// The API that it is asked in.
    pub(crate) format: Format,
    /// The upstream's own name for the model.
    pub(crate) model: String,
    client_format: Format,
    headers: HeaderMap,
    pub(crate) query: Option<String>,
    /// The client's headers that mean nothing in the upstream's API.
    pub(crate) dropped_headers: Vec<&'static str>,
}

impl<'a> Upstreams<'a> {
    pub(crate) fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, config: runtime.config() }
    }

    /// Checks that the latest config lets `caller` ask `model`. With `is_counted`, its `model_rate` applies.
    pub(crate) fn admit(&self, caller: &Caller, model: &str, is_counted: bool) -> Result<()> {
        match self.runtime.check_model(caller, model, is_counted) {
            Ok(()) => Ok(()),
            Err(CallerDenied::Revoked) => {
                let message = format!(
                    "This key may not use the model `{model:.128}`. GET /v1/models lists those that it may."
                );
                Err(Failure::new(StatusCode::FORBIDDEN, "forbidden", message))
            }
            Err(CallerDenied::OverRate(wait)) => {
                let seconds = wait.as_secs() + 1;
                let message =
                    format!("This key is over its rate of model requests. Try again in {seconds} s.");
                let mut failure = Failure::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", message);
                failure.headers.insert(RETRY_AFTER, seconds.into());
                Err(failure)
            }
        }
    }

    /// The way to the upstream that serves `model`, in the request's own API if any does.
    pub(crate) fn route(&'a self, request: &Request, model: &str) -> Result<Link<'a>> {
        let upstreams = &self.config.upstreams;
        let (upstream, format) =
            Upstream::route(upstreams, request.body.format(), model).ok_or_else(|| {
                let advice = if upstreams.is_empty() {
                    NO_UPSTREAMS
                } else {
                    "GET /v1/models lists those that are served."
                };
                let message = format!("No upstream serves the model `{model:.128}`. {advice}");
                Failure::new(StatusCode::NOT_FOUND, "model_not_found", message)
            })?;
        Ok(Link {
            model: upstream.alias(model).unwrap_or(model).to_owned(),
            ..self.link(upstream, format, request)?
        })
    }

    pub(crate) fn link(&self, upstream: &'a Upstream, format: Format, request: &Request) -> Result<Link<'a>> {
        let (client, client_format) = (&self.runtime.upstream_client, request.body.format());
        let mut headers = client.forwarded_headers(&request.headers).ok_or_else(|| {
            Failure::invalid(format!(
                "The address of upstream `{}` leads back to this host. Correct its `base_url`, or start the host \
                 without ANTHROPIC_BASE_URL and OPENAI_BASE_URL.",
                upstream.name
            ))
        })?;
        let (mut query, mut dropped_headers) = (request.query.clone(), Vec::new());
        if format != client_format {
            dropped_headers
                .extend(["anthropic-beta", "openai-beta"].into_iter().filter(|it| headers.contains_key(*it)));
            (headers, query) = (headers.get_all(VIA).iter().map(|via| (VIA, via.clone())).collect(), None);
        }
        Ok(Link {
            runtime: self.runtime,
            sender: client.sender(upstream, &request.secrets).map_err(|why| lacks_secret(upstream, &why))?,
            upstream,
            format,
            model: String::new(),
            client_format,
            headers,
            query,
            dropped_headers,
        })
    }
}

fn lacks_secret(upstream: &Upstream, missing: &MissingSecret) -> Failure {
    let message = format!("Upstream `{}` was not asked: {missing}.", upstream.name);
    Failure::new(StatusCode::UNAUTHORIZED, "missing_secret", message)
}

impl Link<'_> {
    /// Sends one request. Any status but a success is a failure, a redirect included.
    pub(crate) async fn send(
        &self,
        method: Method,
        endpoint: Endpoint<'_>,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        // A loop can run for many minutes, and its upstream's key may be replaced meanwhile.
        let latest = self.runtime.config();
        let is_same = |it: &&Upstream| it.name == self.upstream.name && it.base_url == self.upstream.base_url;
        let upstream = latest.upstreams.iter().find(is_same).unwrap_or(self.upstream);
        let url = upstream.url(self.format, endpoint, &self.model, self.query.as_deref());
        let sent = self.sender.send(upstream, self.format, method, &url, self.headers.clone(), body);
        let response = sent.await.map_err(|error| match error {
            SendError::Url => Failure::invalid("The request's URL cannot be sent on."),
            SendError::MissingSecret(missing) => lacks_secret(upstream, &missing),
            SendError::NoToken(why) => {
                let message = format!("Upstream `{}` was not asked: {why}.", upstream.name);
                let mut failure = Failure::new(StatusCode::BAD_GATEWAY, "upstream_unavailable", message);
                failure.is_transient = why.may_pass;
                failure
            }
            SendError::Connection(error) => self.broken(&*error),
        })?;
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
        let body = self.sender.mask(&String::from_utf8_lossy(&body), true).into_owned();
        Err(Failure::relayed(Some(status), headers, body.into(), self.client_api()))
    }

    fn client_api(&self) -> (Format, bool) {
        (self.client_format, self.client_format != self.format)
    }

    pub(crate) fn failure(&self, error: ReplyError) -> Failure {
        Failure::of_reply(error, self.client_api())
    }

    /// This is no `async fn`, whose future would have room for `work` twice.
    pub(crate) fn within_timeout<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        let limit = self.upstream.timeout;
        let timed_out = move |_| {
            let message = format!("The upstream did not answer within {}.", format_duration(limit));
            Err(Failure::new(StatusCode::GATEWAY_TIMEOUT, "upstream_timeout", message))
        };
        tokio::time::timeout(limit, work).map(move |outcome| outcome.unwrap_or_else(timed_out))
    }

    pub(crate) fn headers_for_client(&self, response: &Response<Incoming>) -> HeaderMap {
        let is_harmless =
            |value: &HeaderValue| value.to_str().is_ok_and(|text| self.sender.mask(text, true) == text);
        let headers = response.headers().iter().filter(|(name, value)| {
            SENT_BACK.iter().any(|start| name.as_str().starts_with(start)) && is_harmless(value)
        });
        headers.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Sends one request, and reads its whole reply. Also gives the headers that the client gets.
    pub(crate) async fn fetch(
        &self,
        method: Method,
        endpoint: Endpoint<'_>,
        body: Bytes,
    ) -> Result<(HeaderMap, Value)> {
        let response = self.send(method, endpoint, body).await?;
        Ok((self.headers_for_client(&response), self.read_json(response).await?))
    }

    pub(crate) async fn read_json(&self, response: Response<Incoming>) -> Result<Value> {
        let body = self.read(response, MAX_REPLY_BYTES).await?;
        if body.len() > MAX_REPLY_BYTES {
            return Err(Failure::too_large("32 MiB"));
        }
        self.parse(&String::from_utf8_lossy(&body), None)
    }

    /// Reads a reply, or with `events` the next event of a stream.
    pub(crate) fn parse(&self, text: &str, events: Option<&mut EventParser>) -> Result<Value> {
        let masked = self.sender.mask(text, false);
        let value = match events {
            Some(events) => events.parse(masked.as_bytes()),
            None => parse_turn(masked.as_bytes()),
        };
        let value = value.map_err(Failure::malformed)?;
        if ApiError::is_in(&value) {
            parse_turn(self.sender.mask(text, true).as_bytes()).map_err(Failure::malformed)
        } else {
            Ok(value)
        }
    }

    /// Reads the body, and stops as soon as it has more than `limit` bytes.
    async fn read(&self, response: Response<Incoming>, limit: usize) -> Result<Vec<u8>> {
        let (mut body, mut bytes) = (response.into_body(), Vec::new());
        while bytes.len() <= limit
            && let Some(frame) = body.frame().await
        {
            bytes.extend_from_slice(
                &frame.map_err(|error| self.broken(&error))?.into_data().unwrap_or_default(),
            );
        }
        Ok(bytes)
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
}
