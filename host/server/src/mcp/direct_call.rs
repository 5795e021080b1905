//! Reads and answers a `tools/call` over HTTP without `rmcp`, which would pass it through three more tasks.
//!
//! This module refuses nothing. It leaves a request that it cannot prove valid to `rmcp`, which words every error
//! of the protocol, and passes a call that it accepts to the same [`CallerTools::call`].

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::pin::pin;

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use rmcp::model::{ClientCapabilities, JsonObject, ProtocolVersion, RequestId, ServerJsonRpcMessage};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use toolcell_engine::Requester;
use tracing::Instrument;

use super::result::CallResult;
use super::tools::CallerTools;
use crate::http::trace;

const STATELESS_VERSION: &str = "2026-07-28";
const METHOD: &str = "tools/call";
pub(super) const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION_HEADER: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD_HEADER: HeaderName = HeaderName::from_static("mcp-method");
const NAME_HEADER: HeaderName = HeaderName::from_static("mcp-name");

/// A call that `rmcp` would accept.
pub(super) struct DirectCall {
    pub(super) id: RequestId,
    /// If not, it has one of the versions with sessions, and is valid only in an open session.
    pub(super) is_stateless: bool,
    name: String,
    arguments: JsonObject,
    traceparent: Option<String>,
    tracestate: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    #[serde(borrow)]
    method: Cow<'a, str>,
    params: Object<Params<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: String,
    #[serde(default)]
    arguments: JsonObject,
    #[serde(rename = "_meta", default, borrow)]
    meta: Object<Meta<'a>>,
}

#[derive(Default, Deserialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion", borrow)]
    version: Option<&'a str>,
    #[serde(
        rename = "io.modelcontextprotocol/clientCapabilities",
        default,
        deserialize_with = "are_capabilities"
    )]
    has_capabilities: bool,
    traceparent: Option<String>,
    tracestate: Option<String>,
}

#[derive(Serialize)]
struct Success<'a> {
    jsonrpc: &'static str,
    id: RequestId,
    result: CallResult<'a>,
}

impl DirectCall {
    /// Gives None if the request is for `rmcp` to judge, as is a stateless call of a tool that `has_param_headers`.
    pub(super) fn read(
        request: &Parts,
        message: &[u8],
        has_param_headers: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let headers = &request.headers;
        let has = |name, value: &str| at_most_one(headers, name).flatten().is_some_and(|only| only == value);
        let content_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
        let version = at_most_one(headers, VERSION_HEADER)?;
        let is_stateless = version.is_some_and(|version| version == STATELESS_VERSION);
        let has_session = at_most_one(headers, SESSION_HEADER)?.is_some();
        let has_valid_head = request.method == Method::POST
            && if is_stateless {
                has(METHOD_HEADER, METHOD)
            } else {
                has_session && version.is_none_or(has_sessions)
            }
            && content_type.trim().eq_ignore_ascii_case("application/json")
            && accepts_both(headers);
        // The parser would not check the encoding of the strings that it skips.
        let text = has_valid_head.then(|| str::from_utf8(message).ok())??;
        let Object(Message { jsonrpc, id, method, params }) = serde_json::from_str(text).ok()?;
        let Object(Params { name, arguments, meta: Object(meta) }) = params;
        let is_valid = (jsonrpc, &*method) == ("2.0", METHOD)
            && meta.version == is_stateless.then_some(STATELESS_VERSION)
            && (!is_stateless
                || meta.has_capabilities && has(NAME_HEADER, &name) && !has_param_headers(&name));
        let Meta { traceparent, tracestate, .. } = meta;
        is_valid.then_some(Self { id, is_stateless, name, arguments, traceparent, tracestate })
    }

    /// Gives the reply: JSON if it is stateless, or else one event of a stream. Dropping the future cancels the call.
    pub(super) async fn answer(self, tools: &CallerTools, requester: &Requester) -> Vec<u8> {
        let Self { id, is_stateless, name, arguments, traceparent, tracestate } = self;
        let span =
            trace::of_mcp(METHOD, &id, traceparent.as_deref(), tracestate.as_deref(), trace::current());
        let called = pin!(tools.call(requester, &name, arguments)).instrument(span.clone()).await;
        match called {
            Ok(sealed) => {
                trace::set_tool_result(&span, &name, &sealed);
                let result = CallResult::new(&name, &sealed);
                let result = if is_stateless { result } else { result.in_session() };
                encode(result.json_bytes(), &Success { jsonrpc: "2.0", id, result }, is_stateless)
            }
            Err(error) => {
                trace::set_mcp_error(&span, &error);
                encode(0, &ServerJsonRpcMessage::error(error, Some(id)), is_stateless)
            }
        }
    }
}

fn encode(expected_bytes: usize, reply: &impl Serialize, is_stateless: bool) -> Vec<u8> {
    let (before, after) = if is_stateless { ("", "") } else { ("data: ", "\n\n") };
    let mut bytes = Vec::with_capacity(expected_bytes);
    bytes.extend_from_slice(before.as_bytes());
    serde_json::to_writer(&mut bytes, reply).expect("a reply is plain data");
    bytes.extend_from_slice(after.as_bytes());
    bytes
}

/// The header's value, if it has one. Gives None if the header is repeated.
fn at_most_one(headers: &HeaderMap, name: HeaderName) -> Option<Option<&HeaderValue>> {
    let mut values = headers.get_all(name).into_iter();
    let first = values.next();
    values.next().is_none().then_some(first)
}

fn has_sessions(version: &HeaderValue) -> bool {
    ProtocolVersion::KNOWN_VERSIONS.iter().any(|known| version == known.as_str() && known.has_initialize())
}

fn are_capabilities<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    ClientCapabilities::deserialize(deserializer).map(|_| true)
}

/// A struct that must be written as a JSON object. By itself, serde would also read it from an array.
#[derive(Default)]
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = Object<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Object<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields)).map(Object)
    }
}

fn accepts_both(headers: &HeaderMap) -> bool {
    // Nearly every client sends exactly this.
    headers.get(ACCEPT).is_some_and(|value| value == "application/json, text/event-stream")
        || accepts(headers, "application/json") && accepts(headers, "text/event-stream")
}

/// Whether `Accept` names `media_type` with a weight above zero. A value with quotes could hide a comma, and is skipped.
fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let is_zero_weight = |(name, value): (&str, &str)| {
        name.trim().eq_ignore_ascii_case("q") && value.trim().parse() == Ok(0.0)
    };
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    values.filter(|value| !value.contains('"')).flat_map(|value| value.split(',')).any(|range| {
        let mut parts = range.split(';');
        parts.next().is_some_and(|name| name.trim().eq_ignore_ascii_case(media_type))
            && !parts.filter_map(|parameter| parameter.split_once('=')).any(is_zero_weight)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_read_however_its_headers_are_spelt_and_whatever_else_its_meta_holds() {
        let message = br#"{"jsonrpc": "2.0", "id": 1, "method": "tools\/call", "params": {"name": "echo", "_meta": {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {},
            "traceparent": "any", "progressToken": 1.5}}}"#;
        for accept in ["application/json, text/event-stream", "*/*,TEXT/event-stream;q=0.5,application/json"]
        {
            let request = axum::http::Request::post("/mcp").header(ACCEPT, accept).header("mcp-name", "echo");
            let request = request.header("mcp-method", METHOD).header(VERSION_HEADER, STATELESS_VERSION);
            let request = request.header(CONTENT_TYPE, "application/json; charset=utf-8").body(()).unwrap();
            assert!(DirectCall::read(&request.into_parts().0, message, |_| false).is_some(), "{accept}");
        }
    }

    #[test]
    fn a_call_in_a_session_is_read_with_a_version_that_has_sessions_or_with_none() {
        let message = br#"{"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": "echo"}}"#;
        for (versions, is_read) in [
            (&[][..], true),
            (&["2024-11-05"], true),
            (&["2025-11-25"], true),
            (&["2025-11-26"], false),
            (&["2025-11-25"; 2], false),
            (&[STATELESS_VERSION], false),
        ] {
            let request = axum::http::Request::post("/mcp").header(SESSION_HEADER, "id");
            let request = request.header(ACCEPT, "application/json, text/event-stream");
            let request = versions.iter().fold(request, |it, version| it.header(VERSION_HEADER, *version));
            let request = request.header(CONTENT_TYPE, "application/json").body(()).unwrap().into_parts().0;
            assert_eq!(DirectCall::read(&request, message, |_| true).is_some(), is_read, "{versions:?}");
        }
    }
}
