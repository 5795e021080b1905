//! Answers an ordinary stateless `tools/call` without the library, which starts three tasks for each request.
//!
//! Anything unusual or wrong is left to the library, so the rules and errors of the protocol are its alone.

use std::marker::PhantomData;

use axum::Json;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use rmcp::model::{
    CallToolResult, ClientCapabilities, Implementation, JsonObject, ProgressToken, RequestId, ResultType,
};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::door::View;

const VERSION: &str = "2026-07-28";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    #[serde(borrow)]
    params: Object<Params<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: &'a str,
    #[serde(default)]
    arguments: JsonObject,
    #[serde(borrow, rename = "_meta")]
    meta: Object<Meta<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: &'a str,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    _capabilities: ClientCapabilities,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    _client: Option<Implementation>,
    #[serde(rename = "progressToken")]
    _progress: Option<ProgressToken>,
}

/// A derived struct would also take its fields from an array.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

struct Fields<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields))
    }
}

#[derive(Serialize)]
struct Reply {
    jsonrpc: &'static str,
    id: RequestId,
    result: CallToolResult,
}

/// None if nothing has run, and the library must answer. Dropping the future cancels the call.
pub(super) async fn answer(view: &View, parts: &Parts, message: &[u8]) -> Option<Response> {
    let has = |name, value| is_only(&parts.headers, name, value);
    let is_ordinary = parts.method == Method::POST
        && has("mcp-method", "tools/call")
        && has("mcp-protocol-version", VERSION)
        && has("content-type", "application/json")
        && (has("accept", "application/json, text/event-stream") || has("accept", "text/event-stream, application/json"))
        && !parts.headers.contains_key("mcp-session-id")
        // The library's path makes the request's span.
        && !tracing::span_enabled!(tracing::Level::INFO);
    if !is_ordinary {
        return None;
    }
    let Object(Call { jsonrpc, id, method, params }) = serde_json::from_slice(message).ok()?;
    let Object(Params { name, arguments, meta: Object(meta) }) = params;
    if (jsonrpc, method, meta.version) != ("2.0", "tools/call", VERSION)
        || !has("mcp-name", name)
        || view.checks_headers(name)
    {
        return None;
    }
    let mut result = view.call(name, arguments.into()).await.ok()?;
    result.result_type = Some(ResultType::COMPLETE);
    Some(Json(Reply { jsonrpc: "2.0", id, result }).into_response())
}

fn is_only(headers: &HeaderMap, name: &str, value: &str) -> bool {
    let mut values = headers.get_all(name).iter();
    values.next().is_some_and(|first| first == value) && values.next().is_none()
}
