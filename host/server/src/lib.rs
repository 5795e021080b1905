//! The HTTP routes of toolcell.

mod body;
mod gate;
mod linger;
mod listen;
mod query;
mod rejection;
mod tools;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use toolcell_policy::Caller;
use toolcell_runtime::Live;

pub use self::listen::{ListenError, Listener, check_address};
use self::rejection::Rejection;

/// What every request shares.
struct App {
    runtime: Live,
    callers: Vec<Caller>,
    bodies: body::Allowance,
}

fn router(runtime: Live, callers: Vec<Caller>) -> Router {
    let app = Arc::new(App { runtime, callers, bodies: body::Allowance::default() });
    Router::new()
        .route("/v1/tools", get(tools::list))
        .route("/v1/tools/{name}", post(tools::call))
        .route("/v1/execute", post(tools::execute))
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
