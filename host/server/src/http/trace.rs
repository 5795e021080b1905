//! A span for each request, which continues its client's trace. Without a tracer, none of this does any work.

use std::sync::LazyLock;

use axum::http::{HeaderName, Request, Version};
use opentelemetry::propagation::Extractor;
use opentelemetry::trace::{Link, TraceContextExt};
use opentelemetry::{Context, global};
use rmcp::model::{ErrorData, RequestId};
use toolcell_engine::ToolResult;
use tracing::Span;
use tracing::field::Empty;

const MAX_REQUEST_ID_BYTES: usize = 64;
/// The length of `tracestate` that W3C Trace Context asks everyone to carry. Each span that waits for export holds a copy.
const MAX_STATE_BYTES: usize = 512;
const PARENT: HeaderName = HeaderName::from_static("traceparent");
const STATE: HeaderName = HeaderName::from_static("tracestate");

/// A propagator is set only together with a tracer. `span_enabled!` would tell too, but if two threads first use
/// it at once, the log's filter drops the next line that one of them logs.
static IS_TRACED: LazyLock<bool> =
    LazyLock::new(|| global::get_text_map_propagator(|propagator| propagator.fields().next().is_some()));

/// The span holds the path only if that is all of the `route`. Any other path, and the query, is the client's free text.
pub(crate) fn of_request<B>(request: &Request<B>, route: Option<&str>) -> Span {
    if !*IS_TRACED {
        return Span::none();
    }
    let (method, verb) = match request.method().as_str() {
        known @ ("GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE" | "OPTIONS" | "CONNECT" | "TRACE") => {
            (known, known)
        }
        _ => ("_OTHER", "HTTP"),
    };
    let version = match request.version() {
        Version::HTTP_10 => "1.0",
        Version::HTTP_2 => "2",
        _ => "1.1",
    };
    let headers = request.headers();
    let joined = |name: HeaderName| {
        headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(",")
    };
    let parent = headers.contains_key(PARENT).then(|| remote(&joined(PARENT), &joined(STATE)));
    let _parent = parent.flatten().map(Context::attach);
    tracing::info_span!(
        "request",
        otel.name = format_args!("{verb}{}{}", route.map_or("", |_| " "), route.unwrap_or_default()),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
        url.scheme = "http",
        url.path = route.filter(|route| !route.contains('{')),
        network.protocol.version = version,
        error.type = Empty,
    )
}

pub(crate) fn set_status(request: &Span, status: u16) {
    request.record("http.response.status_code", i64::from(status));
    if status >= 500 {
        request.record("otel.status_code", "error");
        request.record("error.type", tracing::field::display(status));
    }
}

/// The ids of the current span, if it is traced. Unlike the span itself, holding them does not keep it open.
pub(crate) fn current() -> Context {
    Context::current()
}

/// The span of an MCP request. Its parent is the `traceparent` in the message's `_meta`, or else `http_span`.
pub(crate) fn of_mcp(
    method: &'static str,
    id: &RequestId,
    traceparent: Option<&str>,
    tracestate: Option<&str>,
    http_span: Context,
) -> Span {
    if !*IS_TRACED {
        return Span::none();
    }
    let parent = match traceparent.and_then(|parent| remote(parent, tracestate.unwrap_or_default())) {
        Some(named) if http_span.has_active_span() => {
            named.with_value(Link::with_context(http_span.span().span_context().clone()))
        }
        named => named.unwrap_or(http_span),
    };
    let _parent = parent.attach();
    // A client may write any text as an id.
    let is_plain = |id: &&str| {
        id.len() <= MAX_REQUEST_ID_BYTES && id.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-')
    };
    let id = id.to_string();
    // The exported parent comes from the context. A parent here would stay open for as long as a session's call runs.
    tracing::info_span!(
        parent: None,
        "mcp",
        otel.name = method,
        otel.kind = "server",
        otel.status_code = Empty,
        mcp.method.name = method,
        jsonrpc.request.id = Some(id.as_str()).filter(is_plain),
        gen_ai.operation.name = (method == "tools/call").then_some("execute_tool"),
        gen_ai.tool.name = Empty,
        rpc.status_code = Empty,
        error.type = Empty,
    )
}

/// Names the span of a `tools/call` after its tool. That waits for the result, since an unknown name is the client's text.
pub(crate) fn set_tool_result(mcp: &Span, tool: &str, result: &ToolResult) {
    if mcp.is_disabled() {
        return;
    }
    if !result.receipt().plugin.is_empty() {
        mcp.record("otel.name", format_args!("tools/call {tool}"));
        mcp.record("gen_ai.tool.name", tool);
    }
    if result.error().is_some() {
        mcp.record("otel.status_code", "error");
        mcp.record("error.type", "tool_error");
    }
}

/// The span gets no error status, since the host answers with a JSON-RPC error only for a client's mistake.
pub(crate) fn set_mcp_error(mcp: &Span, error: &ErrorData) {
    mcp.record("rpc.status_code", tracing::field::display(error.code.0));
}

/// Reads a `traceparent` and a `tracestate`. Gives None if `parent` is malformed.
fn remote(parent: &str, state: &str) -> Option<Context> {
    // The propagator would take ids that are too short.
    let is_hex = |field: &str| field.bytes().all(|byte| byte.is_ascii_hexdigit());
    let lengths = parent.split('-').take(4).map(|field| if is_hex(field) { field.len() } else { 0 });
    if !lengths.eq([2, 32, 16, 2]) {
        return None;
    }
    let state = if state.len() <= MAX_STATE_BYTES { state } else { "" };
    let fields = TraceFields { parent, state };
    let context = global::get_text_map_propagator(|it| it.extract_with_context(&Context::new(), &fields));
    let is_valid = context.span().span_context().is_valid();
    is_valid.then_some(context)
}

struct TraceFields<'a> {
    parent: &'a str,
    state: &'a str,
}

impl Extractor for TraceFields<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        match key {
            "traceparent" => Some(self.parent),
            "tracestate" => Some(self.state),
            _ => None,
        }
    }

    fn keys(&self) -> Vec<&str> {
        vec!["traceparent", "tracestate"]
    }
}
