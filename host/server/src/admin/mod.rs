//! The operator's JSON routes, on which the console is built.

mod approvals;
mod bridges;
mod callers;
mod calls;
mod conversations;
mod plugins;
mod redact;
mod series;
mod tools;

use std::sync::Arc;

use axum::extract::{Query, Request};
use axum::http::header::CACHE_CONTROL;
use axum::http::{HeaderValue, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router, middleware};
use serde::de::DeserializeOwned;
use toolcell_store::StoreError;

use crate::http::rejection::Rejection;
use crate::http::{App, AppState, operator};

type JsonReply = Result<Json<serde_json::Value>, Rejection>;

pub(crate) fn router(app: &Arc<App>) -> Router<Arc<App>> {
    let (series, checks) = (series::observe(&app.runtime), Extension(bridges::Checks::default()));
    Router::new()
        .route("/admin/plugins", get(plugins::list))
        .route("/admin/tools/{name}", get(tools::describe).post(tools::call))
        .route("/admin/calls", get(calls::list))
        .route("/admin/calls/{id}", get(calls::show))
        .route("/admin/conversations", get(conversations::list))
        .route("/admin/conversations/{key}", get(conversations::show))
        .route("/admin/callers", get(callers::list))
        .route("/admin/bridges", get(bridges::list).layer(checks.clone()))
        .route("/admin/bridges/{name}/check", post(bridges::check).layer(checks))
        .route("/admin/series", get(series::read).with_state(series))
        .route("/admin/approvals", get(approvals::list))
        .route("/admin/approvals/{id}", get(approvals::show))
        .route("/admin/approvals/{id}/approve", post(approvals::approve))
        .route("/admin/approvals/{id}/refuse", post(approvals::refuse))
        .route("/admin/approvals/{id}/withdraw", post(approvals::withdraw))
        // The token is checked in a layer, so that no route above can be added without the check.
        .route_layer(middleware::from_fn_with_state(Arc::clone(app), for_operator))
}

/// Requires the operator's token, and keeps the response out of caches.
async fn for_operator(app: AppState, request: Request, next: Next) -> Response {
    let mut response = match operator::require(&app, request.headers()).await {
        Ok(()) => next.run(request).await,
        Err(rejection) => rejection.into_response(),
    };
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn read_query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Rejection> {
    let query = Query::try_from_uri(uri).map_err(|error| format!("{:.300}.", error.body_text()));
    query.map(|Query(query)| query).map_err(Rejection::BadQuery)
}

fn unavailable(error: StoreError) -> Rejection {
    tracing::error!("cannot answer the operator: {error}");
    Rejection::StoreUnavailable
}
