//! The HTTP routes of toolcell, and its MCP server.

mod body;
mod gate;
mod idempotency;
mod linger;
mod listen;
mod mcp;
mod models;
mod query;
mod rejection;
mod tools;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{any, get, post};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolcell_gateway::Gateway;
use toolcell_policy::Config;
use toolcell_runtime::Live;
use toolcell_wire::Format;

pub use self::listen::{ListenError, Listener, check_address};
pub use self::mcp::stdio::serve_mcp_on_stdio;
use self::rejection::Rejection;

/// What every request shares.
struct App {
    runtime: Live,
    gateway: Arc<Gateway>,
    /// Once there have been callers, removing the last must not open the host to all.
    has_had_callers: AtomicBool,
    /// Work that goes on without its client.
    detached: TaskTracker,
    bodies: body::Allowance,
    mcp: mcp::http::Endpoints,
}

impl App {
    fn needs_key(&self, config: &Config) -> bool {
        if !config.callers.is_empty() {
            self.has_had_callers.store(true, Relaxed);
        }
        self.has_had_callers.load(Relaxed)
    }
}

fn router(runtime: Live, stopping: CancellationToken, detached: TaskTracker) -> Router {
    let app = Arc::new(App {
        gateway: Gateway::new(runtime.clone()),
        has_had_callers: AtomicBool::new(!runtime.now().config().callers.is_empty()),
        bodies: body::Allowance::default(),
        mcp: mcp::http::Endpoints::new(stopping),
        detached,
        runtime,
    });
    let once = || middleware::from_fn_with_state(Arc::clone(&app), idempotency::call_once);
    let model_api = |format| {
        let once = move |State(app), request, next| idempotency::answer_once(format, app, request, next);
        let once = middleware::from_fn_with_state(Arc::clone(&app), once);
        post(move |app, request| models::respond(format, app, request)).route_layer(once)
    };
    Router::new()
        .route("/v1/tools", get(tools::list))
        .route("/v1/tools/{name}", post(tools::call).route_layer(once()))
        .route("/v1/execute", post(tools::execute).route_layer(once()))
        .route("/v1/messages", model_api(Format::Anthropic))
        .route("/v1/messages/count_tokens", post(models::count_tokens))
        .route("/v1/chat/completions", model_api(Format::OpenAiChat))
        .route("/v1/responses", model_api(Format::OpenAiResponses))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*model}", get(models::describe))
        .route("/mcp", any(mcp::http::respond))
        .route("/healthz", get(|| async { Json(json!({"status": "ok"})) }))
        .route("/readyz", get(readiness))
        .fallback(|| async { Rejection::NoRoute })
        .method_not_allowed_fallback(|| async { Rejection::WrongMethod })
        .layer(middleware::from_fn_with_state(Arc::clone(&app), gate::refuse_foreign))
        .layer(middleware::map_request(linger::discard_unread))
        .with_state(app)
}

async fn readiness(State(app): State<Arc<App>>) -> (StatusCode, Json<Value>) {
    if app.runtime.now().is_complete() {
        (StatusCode::OK, Json(json!({"status": "ok"})))
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "loading"})))
    }
}
