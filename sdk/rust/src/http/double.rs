//! Stands in natively for the host and the servers behind it.

use std::cell::RefCell;
use std::io::{Cursor, Read};
use std::time::Instant;

use serde_json::Value;
use url::Position;
use wasip2::http::types::ErrorCode;

use super::Response;
use super::failure::from_code;
use super::headers::Headers;
use super::hop::Hop;
use crate::Result;

type Handler = Box<dyn FnMut(HttpRequest) -> Result<HttpResponse>>;

thread_local! {
    static HANDLER: RefCell<Option<Handler>> = const { RefCell::new(None) };
}

/// Answers this thread's [`http`](crate::http) requests, each redirect included. An error from the
/// handler becomes that of `send`. Until a handler is set, every request is denied.
pub fn serve_http(handler: impl FnMut(HttpRequest) -> Result<HttpResponse> + 'static) {
    HANDLER.set(Some(Box::new(handler)));
}

/// A request, as the handler of [`serve_http`] gets it.
#[derive(Clone, Debug)]
pub struct HttpRequest {
    /// The method, in upper case.
    pub method: String,
    /// The URL with its query, and without any fragment.
    pub url: String,
    /// The body, which is empty if the request has none.
    pub body: Vec<u8>,
    headers: Headers,
}

impl HttpRequest {
    /// The value of a header, whatever the case of its name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)
    }
}

/// What the handler of [`serve_http`] answers.
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpResponse {
    status: u16,
    headers: Headers,
    body: Vec<u8>,
    is_cut_short: bool,
}

impl HttpResponse {
    /// A response with no headers and no body.
    pub fn new(status: u16) -> Self {
        Self { status, headers: Headers::default(), body: Vec::new(), is_cut_short: false }
    }

    /// Appends a header.
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.headers.append(name.as_ref(), value.as_ref());
        self
    }

    /// Sets the body.
    pub fn body(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.body = bytes.into();
        self
    }

    /// Sets the body to JSON, and `content-type` to match.
    pub fn json(mut self, value: &Value) -> Self {
        self.headers.set("content-type", "application/json");
        self.body(value.to_string())
    }

    /// Breaks the connection after the body's bytes, as if more were due.
    pub fn cut_short(mut self) -> Self {
        self.is_cut_short = true;
        self
    }
}

pub(super) struct Body {
    bytes: Cursor<Vec<u8>>,
    /// The error that ends the body. It is reported only once, as a WASI stream would.
    failure: Option<ErrorCode>,
}

impl Body {
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorCode> {
        match self.bytes.read(buffer) {
            Ok(count @ 1..) => Ok(count),
            _ => self.failure.take().map_or(Ok(0), Err),
        }
    }
}

pub(super) fn send(hop: &Hop, _deadline: Option<Instant>) -> Result<Response> {
    let request = HttpRequest {
        method: hop.method.clone(),
        url: hop.url[..Position::AfterQuery].to_owned(),
        body: hop.body.clone(),
        headers: hop.headers.clone(),
    };
    let answer = HANDLER.with_borrow_mut(|handler| match handler {
        Some(handler) => handler(request),
        None => Err(from_code(&hop.url, &ErrorCode::HttpRequestDenied)),
    })?;
    let failure = answer.is_cut_short.then_some(ErrorCode::HttpResponseIncomplete);
    let body = Body { bytes: Cursor::new(answer.body), failure };
    Ok(Response::new(hop.url.clone(), answer.status, answer.headers, body))
}
