//! The HTTP routes of toolcell.

mod body;
mod gate;
mod linger;
mod listen;
mod query;
mod rejection;
mod tools;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::json;
use toolcell_policy::Caller;
use toolcell_runtime::Runtime;

pub use self::listen::{ListenError, Listener, check_address};
use self::rejection::Rejection;

/// What every request shares.
struct App {
    runtime: Runtime,
    callers: Vec<Caller>,
    bodies: body::Allowance,
}

fn router(runtime: Runtime, callers: Vec<Caller>) -> Router {
    let app = Arc::new(App { runtime, callers, bodies: body::Allowance::default() });
    // Requests are served only once the plugins have loaded, so alive and ready are the same.
    let healthy = || async { Json(json!({"status": "ok"})) };
    Router::new()
        .route("/v1/tools", get(tools::list))
        .route("/v1/tools/{name}", post(tools::call))
        .route("/v1/execute", post(tools::execute))
        .route("/healthz", get(healthy))
        .route("/readyz", get(healthy))
        .fallback(|| async { Rejection::NoRoute })
        .method_not_allowed_fallback(|| async { Rejection::WrongMethod })
        .layer(middleware::from_fn_with_state(Arc::clone(&app), gate::refuse_foreign))
        .layer(middleware::map_request(linger::discard_unread))
        .with_state(app)
}
