//! Reads a reply that is not a stream, and tells what a JSON-RPC message is.

use std::io::Read;

use serde_json::value::RawValue;
use toolcell_bridging::shorten;
use toolcell_sdk::http::Response;

use super::endpoint::Endpoint;
use crate::failure::{Failure, MAX_QUOTE_BYTES, Refusal};
use crate::json;

/// The most that is read for one request. A few copies of it fit in the default memory limit.
pub(super) const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: u64 = 64 << 10;
/// Version 2025-03-26 lets a server send an array of messages.
const MAX_BATCH: usize = 1000;

pub(super) type Answer = Result<Box<RawValue>, Failure>;

/// A message that concerns the client.
pub(super) enum Incoming {
    /// The answer to the request that waits.
    Answer(Answer),
    /// A request from the server.
    Request { id: Box<RawValue>, is_ping: bool },
}

/// The messages in `json`, without notifications and the answers to requests other than `awaited`.
pub(super) fn incoming(json: &RawValue, awaited: &str) -> impl Iterator<Item = Incoming> {
    let messages = json::items(Some(json), MAX_BATCH).map_or(vec![json], |(batch, _)| batch);
    messages.into_iter().filter_map(move |message| {
        let [id, method, result, error] = json::fields(Some(message), ["id", "method", "result", "error"]);
        if method.is_some() {
            let is_ping = json::text(method).is_some_and(|method| method == "ping");
            return Some(Incoming::Request { id: id?.to_owned(), is_ping });
        }
        let is_awaited = json::text(id).is_some_and(|id| id == awaited);
        // An error has no id if the server could not read the request.
        if error.is_some() && (is_awaited || id.is_none()) {
            return Some(Incoming::Answer(Err(Failure::Refused(Refusal::from_rpc(200, error)))));
        }
        let result = || result.map(RawValue::to_owned).ok_or(Failure::broken("answered with no result"));
        is_awaited.then(|| Incoming::Answer(result()))
    })
}

pub(super) fn has_type(response: &Response, media_type: &str) -> bool {
    let found = response.header("content-type").and_then(|value| value.split(';').next());
    found.is_some_and(|found| found.trim().eq_ignore_ascii_case(media_type))
}

pub(super) fn too_large() -> Failure {
    Failure::broken(format!("sent a reply of more than {} MiB", MAX_REPLY_BYTES >> 20))
}

pub(super) fn read_json(response: Response, awaited: &str) -> Answer {
    let mut body = Vec::new();
    let read = response.take(MAX_REPLY_BYTES as u64 + 1).read_to_end(&mut body);
    if read.map_err(|error| Failure::Http(error.into()))? > MAX_REPLY_BYTES {
        return Err(too_large());
    }
    let json = json::parse(body).ok_or(Failure::broken("sent a reply that is not JSON"))?;
    let answer = incoming(&json, awaited).find_map(|message| match message {
        Incoming::Answer(answer) => Some(answer),
        Incoming::Request { .. } => None,
    });
    answer.unwrap_or(Err(Failure::broken("sent JSON that does not answer the request")))
}

/// Reads a response with a status of 400 or more.
pub(super) fn read_refusal(response: Response, endpoint: &Endpoint) -> Failure {
    let status = response.status();
    let retry_after = response.header("retry-after").and_then(|seconds| seconds.parse().ok());
    let mut body = Vec::new();
    // A page says little in its first lines, and a stream may never end.
    if !has_type(&response, "text/html") && !has_type(&response, "text/event-stream") {
        // The status tells enough if the body breaks off.
        let _ = response.take(MAX_ERROR_BYTES).read_to_end(&mut body);
    }
    let body = endpoint.hide_in(&String::from_utf8_lossy(&body));
    let json = json::parse(body.clone().into_bytes());
    let [error] = json::fields(json.as_deref(), ["error"]);
    let mut refusal = Refusal { retry_after, ..Refusal::from_rpc(status, error) };
    if refusal.code.is_none() {
        refusal.text = shorten(&body, MAX_QUOTE_BYTES);
    }
    Failure::Refused(refusal)
}
