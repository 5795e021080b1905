//! Sends one request through `wasi:http`.
//!
//! Dropping a resource before its children traps. Locals drop in reverse order, and fields in order.

use std::time::Instant;

use url::Position;
use wasip2::clocks::monotonic_clock;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, IncomingBody, IncomingResponse, Method, OutgoingBody,
    OutgoingRequest, Scheme, http_error_code,
};
use wasip2::io::poll::{Pollable, poll};
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use super::Response;
use super::failure::{failed, from_code};
use super::headers::Headers;
use super::hop::Hop;
use crate::Result;

/// The error for a step that fails only if it is repeated, or if the host breaks the interface's rules.
const UNEXPECTED: ErrorCode = ErrorCode::InternalError(None);

pub(super) struct Body {
    stream: InputStream,
    _parent: IncomingBody,
    _upload: Option<OutgoingBody>,
    deadline: Option<Instant>,
}

impl Body {
    /// Reads into `buffer`, which must not be empty, and returns 0 at the end of the body.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorCode> {
        loop {
            wait(&[&self.stream.subscribe()], self.deadline)?;
            match self.stream.read(buffer.len() as u64) {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => {
                    buffer[..chunk.len()].copy_from_slice(&chunk);
                    return Ok(chunk.len());
                }
                Err(StreamError::Closed) => return Ok(0),
                Err(StreamError::LastOperationFailed(error)) => {
                    return Err(http_error_code(&error).unwrap_or(ErrorCode::HttpResponseIncomplete));
                }
            }
        }
    }
}

pub(super) fn send(hop: &Hop, deadline: Option<Instant>) -> Result<Response> {
    let fields = Fields::new();
    for (name, value) in hop.headers.iter() {
        fields.append(name, value.as_bytes()).map_err(|_| {
            failed(&hop.url, &format!("the host does not accept its {name:?} header. Leave that out."))
        })?;
    }
    address(fields, hop)
        .and_then(|request| Exchange::start(request, &hop.body, deadline))
        .and_then(|exchange| exchange.open(hop))
        .map_err(|code| from_code(&hop.url, &code))
}

fn address(fields: Fields, Hop { method, url, .. }: &Hop) -> Result<OutgoingRequest, ErrorCode> {
    let method = match method.as_str() {
        "GET" => Method::Get,
        "HEAD" => Method::Head,
        "POST" => Method::Post,
        "PUT" => Method::Put,
        "DELETE" => Method::Delete,
        "CONNECT" => Method::Connect,
        "OPTIONS" => Method::Options,
        "TRACE" => Method::Trace,
        "PATCH" => Method::Patch,
        other => Method::Other(other.into()),
    };
    let scheme = if url.scheme() == "https" { Scheme::Https } else { Scheme::Http };
    let request = OutgoingRequest::new(fields);
    request.set_method(&method).map_err(|()| ErrorCode::HttpRequestMethodInvalid)?;
    request
        .set_scheme(Some(&scheme))
        .and_then(|()| request.set_authority(Some(&url[Position::BeforeHost..Position::AfterPort])))
        .and_then(|()| request.set_path_with_query(Some(&url[Position::BeforePath..Position::AfterQuery])))
        .map_err(|()| ErrorCode::HttpRequestUriInvalid)?;
    Ok(request)
}

/// A request that is under way.
struct Exchange {
    pending: FutureIncomingResponse,
    response: Option<IncomingResponse>,
    /// A request body that the server did not read. Dropping it would abort the connection, and with it the
    /// rest of the response.
    unfinished: Option<OutgoingBody>,
    deadline: Option<Instant>,
}

impl Exchange {
    fn start(request: OutgoingRequest, bytes: &[u8], deadline: Option<Instant>) -> Result<Self, ErrorCode> {
        // Opening a body that stays empty would make a `GET` chunked.
        let body = (!bytes.is_empty()).then(|| request.body()).transpose().map_err(|()| UNEXPECTED)?;
        // Nothing drains the body until the request is under way.
        let pending = outgoing_handler::handle(request, None)?;
        let mut exchange = Self { pending, response: None, unfinished: None, deadline };
        if let Some(body) = body {
            let is_written = exchange.write_all(body.write().map_err(|()| UNEXPECTED)?, bytes)?;
            if is_written {
                OutgoingBody::finish(body, None)?;
            } else {
                exchange.unfinished = Some(body);
            }
        }
        Ok(exchange)
    }

    /// Writes `bytes`, and returns false if the server wants no more. Its response, or the lack of one, then
    /// says why.
    fn write_all(&mut self, stream: OutputStream, mut bytes: &[u8]) -> Result<bool, ErrorCode> {
        let writable = stream.subscribe();
        while !bytes.is_empty() {
            if !self.wait_to_write(&writable)? {
                return Ok(false);
            }
            let Ok(permit) = stream.check_write() else { return Ok(false) };
            let (chunk, rest) = bytes.split_at(permit.min(bytes.len() as u64) as usize);
            if stream.write(chunk).is_err() {
                return Ok(false);
            }
            bytes = rest;
        }
        // A host may close the stream as soon as it has the stated length, which is no failure.
        Ok(stream.flush().is_err() || self.wait_to_write(&writable)?)
    }

    /// Waits until it can write. Returns false once the server has turned the request down, since it may then
    /// never read on.
    fn wait_to_write(&mut self, writable: &Pollable) -> Result<bool, ErrorCode> {
        if self.response.is_none() {
            wait(&[writable, &self.pending.subscribe()], self.deadline)?;
            self.response = self.pending.get().and_then(Result::ok).transpose()?;
        }
        if self.response.as_ref().is_some_and(|response| response.status() >= 300) {
            return Ok(false);
        }
        wait(&[writable], self.deadline).map(|()| true)
    }

    fn open(self, hop: &Hop) -> Result<Response, ErrorCode> {
        let Self { pending, response, unfinished, deadline } = self;
        let response = match response {
            Some(response) => response,
            None => {
                wait(&[&pending.subscribe()], deadline)?;
                pending.get().and_then(Result::ok).ok_or(UNEXPECTED)??
            }
        };
        let mut headers = Headers::default();
        for (name, value) in response.headers().entries() {
            headers.append(&name, &String::from_utf8_lossy(&value));
        }
        let body = response.consume().map_err(|()| UNEXPECTED)?;
        let stream = body.stream().map_err(|()| UNEXPECTED)?;
        let body = Body { stream, _parent: body, _upload: unfinished, deadline };
        Ok(Response::new(hop.url.clone(), response.status(), headers, body))
    }
}

/// Waits for any of `events`.
///
/// The timeouts of `request-options` restart with each chunk, so a trickle would never reach them.
fn wait(events: &[&Pollable], deadline: Option<Instant>) -> Result<(), ErrorCode> {
    let Some(deadline) = deadline else {
        poll(events);
        return Ok(());
    };
    let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorCode::HttpResponseTimeout)?;
    let timer = monotonic_clock::subscribe_duration(left.as_nanos().try_into().unwrap_or(u64::MAX));
    if poll(&[&[&timer], events].concat()) == [0] { Err(ErrorCode::HttpResponseTimeout) } else { Ok(()) }
}
