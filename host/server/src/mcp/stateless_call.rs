//! Reads and answers a stateless `tools/call` over HTTP on the request's own task. `rmcp` would start three more.
//!
//! This module refuses nothing. It leaves a request that it cannot prove valid to `rmcp`, which words every error
//! of the protocol, and passes a call that it accepts to the same [`CallerTools::call`].

use std::borrow::Cow;

use axum::Json;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use rmcp::model::{ClientCapabilities, JsonObject, RequestId, ServerJsonRpcMessage, ServerResult};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toolcell_engine::Requester;
use tracing::Instrument;

use super::tools::CallerTools;
use crate::http::trace;

const VERSION: &str = "2026-07-28";
const METHOD: &str = "tools/call";

// Each struct has a flattened field, without which serde would also read it from a JSON array.
#[derive(Deserialize)]
pub(super) struct StatelessCall<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    #[serde(borrow)]
    method: Cow<'a, str>,
    params: Params<'a>,
    #[serde(flatten)]
    others: JsonObject,
}

#[derive(Deserialize)]
struct Params<'a> {
    name: &'a str,
    #[serde(default)]
    arguments: JsonObject,
    #[serde(rename = "_meta")]
    meta: Meta<'a>,
    #[serde(flatten)]
    others: JsonObject,
}

#[derive(Deserialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: &'a str,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    _capabilities: ClientCapabilities,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    _client: Option<IgnoredAny>,
    traceparent: Option<String>,
    tracestate: Option<String>,
    #[serde(flatten)]
    _others: IgnoredAny,
}

impl<'a> StatelessCall<'a> {
    /// Gives None if the request is for `rmcp` to judge, as is any call of a tool that `has_param_headers`.
    pub(super) fn read(
        request: &Parts,
        message: &'a [u8],
        has_param_headers: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let headers = &request.headers;
        let is_single = |name| headers.get_all(name).iter().nth(1).is_none();
        let has =
            |name, value: &str| headers.get(name).is_some_and(|first| first == value) && is_single(name);
        let content_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
        let has_valid_head = request.method == Method::POST
            && has("mcp-method", METHOD)
            && has("mcp-protocol-version", VERSION)
            && is_single("mcp-session-id")
            && content_type.trim().eq_ignore_ascii_case("application/json")
            && accepts(headers, "application/json")
            && accepts(headers, "text/event-stream");
        let call: Self = has_valid_head.then(|| serde_json::from_slice(message).ok())??;
        let Params { name, meta, others, .. } = &call.params;
        let is_valid = (call.jsonrpc, &*call.method, meta.version) == ("2.0", METHOD, VERSION)
            && call.others.is_empty()
            && others.is_empty()
            && has("mcp-name", name)
            && !has_param_headers(name);
        is_valid.then_some(call)
    }

    /// Dropping the future cancels the call.
    pub(super) async fn answer(self, tools: &CallerTools, requester: &Requester) -> Response {
        let Params { name, arguments, meta, .. } = self.params;
        let span =
            trace::of_mcp(METHOD, meta.traceparent.as_deref(), meta.tracestate.as_deref(), trace::current());
        let reply = match tools
            .call(requester, name, arguments)
            .instrument(span)
            .await
            .map(ServerResult::CallToolResult)
        {
            Ok(mut result) => {
                result.fill_missing_result_type();
                ServerJsonRpcMessage::response(result, self.id)
            }
            Err(error) => ServerJsonRpcMessage::error(error, Some(self.id)),
        };
        Json(reply).into_response()
    }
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
            let request = request.header("mcp-method", METHOD).header("mcp-protocol-version", VERSION);
            let request = request.header(CONTENT_TYPE, "application/json; charset=utf-8").body(()).unwrap();
            assert!(StatelessCall::read(&request.into_parts().0, message, |_| false).is_some(), "{accept}");
        }
    }
}
