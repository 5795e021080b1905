//! A span for each request, which continues its client's trace. Without a tracer, none of this does any work.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::http::{HeaderMap, Method};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry::{Context, global};
use tracing::Span;
use tracing::field::Empty;

/// The length of `tracestate` that W3C Trace Context asks everyone to carry. Each span that waits for export holds a copy.
const MAX_STATE_BYTES: usize = 512;

/// A propagator is set only together with a tracer. `span_enabled!` would tell too, but if two threads first use
/// it at once, the log's filter drops the next line that one of them logs.
static IS_TRACED: LazyLock<bool> =
    LazyLock::new(|| global::get_text_map_propagator(|propagator| propagator.fields().next().is_some()));

/// The span holds the route's template and not the path or the query, which are the client's free text.
pub(crate) fn of_request(method: &Method, route: &str, headers: &HeaderMap) -> Span {
    if !*IS_TRACED {
        return Span::none();
    }
    let method = match method.as_str() {
        known @ ("GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE" | "OPTIONS") => known,
        _ => "_OTHER",
    };
    let values = |name| headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
    let [parent, state] =
        ["traceparent", "tracestate"].map(|name| values(name).collect::<Vec<_>>().join(","));
    let _parent = remote(&parent, &state).map(Context::attach);
    tracing::info_span!(
        "request",
        otel.name = format!("{method} {route}"),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
    )
}

pub(crate) fn set_status(request: &Span, status: u16) {
    request.record("http.response.status_code", i64::from(status));
    if status >= 500 {
        request.record("otel.status_code", "error");
    }
}

/// The ids of the current span, if it is traced. Unlike the span itself, holding them does not keep it open.
pub(crate) fn current() -> Option<SpanContext> {
    Context::map_current(|context| Some(context.span().span_context()).filter(|it| it.is_valid()).cloned())
}

/// The span of an MCP request. Its parent is the `traceparent` in the message's `_meta`, or else `http_span`.
pub(crate) fn of_mcp(
    method: &'static str,
    traceparent: Option<&str>,
    tracestate: Option<&str>,
    http_span: Option<SpanContext>,
) -> Span {
    if !*IS_TRACED {
        return Span::none();
    }
    let named = traceparent.and_then(|parent| remote(parent, tracestate.unwrap_or_default()));
    let link = http_span.clone().filter(|_| named.is_some());
    let of_http = || http_span.map(|it| Context::new().with_remote_span_context(it));
    let _parent = named.or_else(of_http).unwrap_or_default().attach();
    let span = tracing::info_span!("mcp", otel.name = method, otel.kind = "server", mcp.method.name = method);
    if let Some(link) = link {
        span.in_scope(|| Context::current().span().add_link(link, Vec::new()));
    }
    span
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
    let fields = [("traceparent", parent), ("tracestate", state)];
    let fields = HashMap::from(fields.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let context = global::get_text_map_propagator(|it| it.extract_with_context(&Context::new(), &fields));
    let is_valid = context.span().span_context().is_valid();
    is_valid.then_some(context)
}
