//! Streamable HTTP, at `/mcp`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::Response;
use futures::StreamExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;
use toolcell_policy::Caller;
use toolcell_runtime::Live;

use super::carried::Carried;
use super::door::{Door, View};
use super::sessions::Sessions;
use super::{MAX_VALUES, shortcut};
use crate::App;
use crate::body::{JsonBody, MAX_BYTES};
use crate::gate::Authenticated;
use crate::openapi::shapes::Foreign;
use crate::rejection::Rejection;

const SESSION: &str = "mcp-session-id";

/// One caller's service, and its view of the tools.
type Served = (Arc<Endpoint>, Arc<View>);

/// A service for each caller, so that a session's id is of no use with another's key.
pub(crate) struct Endpoints {
    by_caller: Mutex<HashMap<String, Served>>,
    /// Ends the streams that only wait for news. Calls go on to their end.
    stopping: CancellationToken,
}

struct Endpoint {
    service: StreamableHttpService<Door, LocalSessionManager>,
    sessions: Sessions,
}

impl Endpoints {
    pub(crate) fn new(stopping: CancellationToken) -> Self {
        Self { by_caller: Mutex::default(), stopping }
    }

    /// The caller's endpoint, and the view for the key that it came with.
    fn of(&self, caller: &Caller, runtime: &Live) -> (Arc<Endpoint>, Arc<View>) {
        let new_view = || View::keyed(runtime.clone(), caller.clone(), self.stopping.clone());
        let mut by_caller = self.by_caller.lock().unwrap_or_else(PoisonError::into_inner);
        let (endpoint, view) = by_caller.entry(caller.name().to_owned()).or_insert_with(|| {
            let (view, sessions) = (new_view(), Sessions::new());
            let config = StreamableHttpServerConfig::default()
                // The gate has checked `Host`, where there is no key to rely on.
                .disable_allowed_hosts()
                .with_json_response(true)
                .with_sse_retry(None)
                .with_max_request_body_bytes(MAX_BYTES);
            let shared = Arc::clone(&view);
            let service = StreamableHttpService::new(
                move || Ok(Door::new(&shared)),
                Arc::clone(&sessions.manager),
                config,
            );
            (Arc::new(Endpoint { service, sessions }), view)
        });
        if !view.has_key_of(caller) {
            *view = new_view();
        }
        (Arc::clone(endpoint), Arc::clone(view))
    }
}

/// Refuses a page from anywhere but this host, with a key or without, as MCP demands.
pub(crate) struct SameOrigin;

impl<S: Sync> axum::extract::FromRequestParts<S> for SameOrigin {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Rejection> {
        let host = text(&parts.headers, HOST.as_str());
        let is_ours = parts.headers.get_all(ORIGIN).iter().all(|origin| {
            let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            matches!(origin.zip(host), Some((("http" | "https", page), host)) if page.eq_ignore_ascii_case(host))
        });
        if is_ours { Ok(Self) } else { Err(Rejection::CrossOrigin) }
    }
}

/// MCP over Streamable HTTP
///
/// `POST` carries a JSON-RPC message, `GET` opens a session's stream, and `DELETE` ends the session.
#[utoipa::path(
    method(get, post, delete), path = "/mcp", operation_id = "mcp", tag = "mcp",
    request_body = Option<Foreign>,
    params(("Mcp-Session-Id" = Option<String>, Header, nullable = false, description = "For the versions that have sessions")),
    responses(
        (status = 200, description = "JSON-RPC messages",
            content((Foreign = "application/json"), (String = "text/event-stream"))),
        (status = 202, description = "The notification was accepted"),
        (status = 204, description = "The session has ended"),
        (status = "default", description = "The host's error, a JSON-RPC error, or the transport's reason",
            content((Foreign = "application/json"), (String = "text/plain"))),
        (status = 401, description = "No caller has the key", body = crate::openapi::Rejected),
    ),
)]
pub(crate) async fn respond(
    State(app): State<Arc<App>>,
    _: SameOrigin,
    Authenticated(caller): Authenticated,
    mut parts: Parts,
    mut body: JsonBody,
) -> Result<Response, Rejection> {
    let message = body.take_mcp_message(MAX_VALUES)?;
    let ((endpoint, view), method) = (app.mcp.of(&caller, &app.runtime), parts.method.clone());
    if let Some(response) = shortcut::answer(&view, &parts, &message).await {
        return Ok(response);
    }
    match text(&parts.headers, SESSION) {
        Some(id) => endpoint.sessions.touch(id).await,
        // Here too, since a client that leaves during `initialize` has still made a session.
        None => endpoint.sessions.trim().await,
    }
    Carried::attach(&mut parts, view, message.clone(), body);
    crate::trace::hand_on(&mut parts);
    let handled = Box::pin(endpoint.service.handle(Request::from_parts(parts, Body::from(message))));
    let mut response = handled.await.map(Body::new);
    if let Some(id) = text(response.headers(), SESSION) {
        endpoint.sessions.touch(id).await;
        endpoint.sessions.trim().await;
    }
    if method == Method::GET {
        let stopping = app.mcp.stopping.clone().cancelled_owned();
        response = response.map(|events| Body::from_stream(events.into_data_stream().take_until(stopping)));
    } else if method == Method::DELETE && response.status().is_success() {
        // The Python client reports the library's 202 as a failure.
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    Ok(response)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
