//! Streamable HTTP, at `/mcp`.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use parking_lot::RwLock;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;
use toolcell_engine::{ConversationId, Requester};
use toolcell_policy::{Caller, RequestSecrets};

use super::attachment::Attachment;
use super::direct_call::{DirectCall, SESSION_HEADER};
use super::handler::Handler;
use super::session_call::SessionCall;
use super::sessions::{Entered, Sessions};
use super::tools::CallerTools;
use super::{MAX_VALUES, resource};
use crate::http::body::{JsonBody, MAX_BYTES, RequestBody};
use crate::http::openapi::parameters::Naming;
use crate::http::openapi::shapes::Foreign;
use crate::http::rejection::Rejection;
use crate::http::requester::{Named, conversation_header};
use crate::http::{App, auth, reply};

const FOREIGN_SESSION: Rejection = Rejection::Absent(
    "This user has no such session. A session belongs to the Toolcell-User who opened it; send `initialize` to open one.",
);

/// Each caller has an endpoint of its own, so that a session's id is of no use with another caller's key.
pub(crate) struct Endpoints {
    app: Arc<App>,
    by_caller: RwLock<HashMap<String, Arc<Endpoint>>>,
    /// Ends the streams that only wait for notifications. Calls go on to their end.
    stopping: CancellationToken,
}

#[derive(Clone)]
struct Endpoint {
    service: Arc<StreamableHttpService<Handler, Sessions>>,
    sessions: Arc<Sessions>,
    /// Replaced when the key that it was made for is withdrawn. The sessions stay.
    tools: Arc<CallerTools>,
}

impl Endpoints {
    pub(crate) fn new(app: &Arc<App>, stopping: CancellationToken) -> Arc<Self> {
        Arc::new(Self { app: Arc::clone(app), by_caller: RwLock::default(), stopping })
    }

    fn of(&self, caller: &Caller) -> Arc<Endpoint> {
        if let Some(endpoint) = self.by_caller.read().get(caller.name()).filter(|it| it.tools.serves(caller))
        {
            return Arc::clone(endpoint);
        }
        let new_tools = || CallerTools::new(self.app.runtime.clone(), caller.clone(), true);
        let mut by_caller = self.by_caller.write();
        let endpoint = by_caller.entry(caller.name().to_owned()).or_insert_with(|| {
            let (tools, sessions) = (new_tools(), Arc::new(Sessions::new()));
            let config = StreamableHttpServerConfig::default()
                // `auth::refuse_foreign` has checked `Host`, on a host that has no keys to rely on.
                .disable_allowed_hosts()
                .with_json_response(true)
                .with_sse_retry(None)
                .with_max_request_body_bytes(MAX_BYTES);
            let (shared, stopping) = (Arc::clone(&tools), self.stopping.clone());
            let new_handler = move || Ok(Handler::new(Arc::clone(&shared), stopping.clone()));
            let service = StreamableHttpService::new(new_handler, Arc::clone(&sessions), config);
            Arc::new(Endpoint { service: Arc::new(service), sessions, tools })
        });
        if !endpoint.tools.serves(caller) {
            Arc::make_mut(endpoint).tools = new_tools();
        }
        Arc::clone(endpoint)
    }

    pub(crate) async fn answer(&self, request: Request<impl RequestBody>) -> Result<Response, Rejection> {
        let (app, (parts, body)) = (&*self.app, request.into_parts());
        refuse_cross_origin(&parts.headers)?;
        let challenge =
            |rejection| resource::with_challenge(rejection, &app.runtime.config(), &parts.headers);
        let caller = auth::caller(app, &parts.headers).await.map_err(challenge)?;
        let named = Named::read(&parts.headers, &caller)?;
        let mut body = JsonBody::read(app, &parts.headers, body).await?;
        let message = body.take_mcp_message(MAX_VALUES)?;
        let endpoint = self.of(&caller);
        let Endpoint { sessions, tools, .. } = &*endpoint;
        let has_param_headers = |name: &str| tools.current_list().with_headers.contains_key(name);
        let call = DirectCall::read(&parts, &message, has_param_headers);
        let entered = match text(&parts.headers, SESSION_HEADER) {
            Some(id) => sessions.enter(id, named.user.as_ref()),
            None => Entered::Nothing,
        };
        let has_conversation = call.is_some()
            || matches!(entered, Entered::Session(_))
            || (parts.method == Method::POST && may_be_call(&message));
        let requester = find_requester(app, caller, named, entered.opener(), has_conversation).await;
        let conversation = conversation_header(requester.conversation.id());
        let response = match (call, entered) {
            (_, Entered::Foreign) => {
                // Dropping the attachment records a call that the message holds.
                drop(Attachment::new(Arc::clone(tools), requester, message, None));
                return Err(FOREIGN_SESSION);
            }
            (Some(call), _) if call.is_stateless => {
                drop(message);
                reply::json(parts.headers, call.answer(tools, &requester).await)
            }
            (Some(call), Entered::Session(session)) => {
                drop(message);
                let call = SessionCall { call, session, tools: Arc::clone(tools), requester, body };
                call.answer(app, parts.headers).await
            }
            _ => Box::pin(self.pass_to_library(&endpoint, requester, parts, message, body)).await,
        };
        let has_conversation = has_conversation || response.headers().contains_key(SESSION_HEADER);
        Ok((conversation.filter(|_| has_conversation), response).into_response())
    }

    async fn pass_to_library(
        &self,
        Endpoint { service, sessions, tools }: &Endpoint,
        requester: Requester,
        mut parts: Parts,
        message: Bytes,
        body: JsonBody,
    ) -> Response {
        if text(&parts.headers, SESSION_HEADER).is_none() {
            // A client that leaves during `initialize` makes a session, and never gets to the trim below.
            sessions.trim().await;
        }
        let method = parts.method.clone();
        parts.extensions.insert(Attachment::new(
            Arc::clone(tools),
            requester.clone(),
            message.clone(),
            Some(body),
        ));
        let mut response =
            service.handle(Request::from_parts(parts, Body::from(message))).await.map(Body::new);
        if let Some(id) = text(response.headers(), SESSION_HEADER) {
            // A secret lasts for one request, and the session may last for a day.
            sessions.assign(id, Requester { secrets: RequestSecrets::default(), ..requester });
            sessions.trim().await;
        }
        if method == Method::GET {
            let stopping = self.stopping.clone().cancelled_owned();
            response =
                response.map(|events| Body::from_stream(events.into_data_stream().take_until(stopping)));
        } else if method == Method::DELETE && response.status().is_success() {
            // The Python client reports `rmcp`'s 202 as a failure.
            *response.status_mut() = StatusCode::NO_CONTENT;
        }
        response
    }
}

/// MCP over Streamable HTTP
///
/// `POST` carries a JSON-RPC message, `GET` opens a session's stream, and `DELETE` ends the session.
#[utoipa::path(
    method(get, post, delete), path = "/mcp", operation_id = "mcp", tag = "mcp",
    request_body = Option<Foreign>,
    params(
        ("Mcp-Session-Id" = Option<String>, Header, nullable = false, description = "For the versions that have sessions"),
        Naming,
    ),
    responses(
        (status = 200, description = "JSON-RPC messages",
            headers(("toolcell-conversation" = String, description = "The conversation of a call or a session")),
            content((Foreign = "application/json"), (String = "text/event-stream"))),
        (status = 202, description = "The notification was accepted"),
        (status = 204, description = "The session has ended"),
        (status = "default", description = "The host's error, a JSON-RPC error, or the transport's reason",
            content((Foreign = "application/json"), (String = "text/plain"))),
        (status = 401, description = "No caller has the key or takes the token", body = crate::http::openapi::Rejected),
    ),
)]
pub(crate) async fn respond(
    State(mcp): State<Arc<Endpoints>>,
    request: Request,
) -> Result<Response, Rejection> {
    mcp.answer(request).await
}

/// The headers come first, then the session. A call outside a session is in the caller's and user's own conversation.
async fn find_requester(
    app: &App,
    caller: Caller,
    named: Named,
    opener: Option<&Requester>,
    has_conversation: bool,
) -> Requester {
    let requester = match (opener, named.conversation) {
        (Some(opener), id) => {
            let id = id.unwrap_or_else(|| opener.conversation.id().clone());
            app.runtime.requester_in(caller, opener.user.clone(), id)
        }
        // The message may open a session. The session's own id is a credential, so the conversation gets another.
        (_, None) if !has_conversation => {
            app.runtime.requester_in(caller, named.user, ConversationId::mint())
        }
        (_, id) => app.runtime.requester(caller, named.user, id).await,
    };
    Requester { secrets: named.secrets, ..requester }
}

/// A message that cannot be read here counts as a call, so that no call gets a new conversation without marks.
fn may_be_call(message: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Envelope {
        method: Option<String>,
    }
    !serde_json::from_slice(message).is_ok_and(|Envelope { method }| method.as_deref() != Some("tools/call"))
}

/// Refuses a web page from anywhere but this host, with a key or without, as MCP demands.
fn refuse_cross_origin(headers: &HeaderMap) -> Result<(), Rejection> {
    let is_ours = headers.get_all(ORIGIN).iter().all(|origin| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        let pair = origin.zip(text(headers, HOST));
        matches!(pair, Some((("http" | "https", page), host)) if page.eq_ignore_ascii_case(host))
    });
    if is_ours { Ok(()) } else { Err(Rejection::CrossOrigin) }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
