//! The operator's JSON routes, on which the console is built.

mod approvals;
mod calls;
mod plugins;
mod redact;
mod series;
mod token;
mod trial;

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Query};
use axum::http::header::CACHE_CONTROL;
use axum::http::{HeaderValue, Uri};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Router, middleware};
use serde::de::DeserializeOwned;
use toolcell_store::StoreError;

use self::series::Series;
pub(crate) use self::token::Operator;
pub use self::token::{TokenError, console_link};
use crate::App;
use crate::rejection::Rejection;

/// `/admin/…`, and the console at `/ui`.
pub(crate) fn router(app: &Arc<App>) -> Router<Arc<App>> {
    let series = Series::observing(&app.runtime.now());
    Router::new()
        .route("/admin/plugins", get(plugins::list))
        .route("/admin/tools/{name}", get(trial::describe).post(trial::call))
        .route("/admin/calls", get(calls::list))
        .route("/admin/calls/{id}", get(calls::show))
        .route("/admin/series", get(move |uri| series.respond(uri)))
        .route("/admin/approvals", get(approvals::list))
        .route("/admin/approvals/{id}", get(approvals::show))
        .route("/admin/approvals/{id}/approve", post(approvals::approve))
        .route("/admin/approvals/{id}/refuse", post(approvals::refuse))
        .route("/admin/approvals/{id}/withdraw", post(approvals::withdraw))
        // A layer, so that no route above can be added without the check.
        .route_layer(middleware::from_extractor_with_state::<Operator, _>(Arc::clone(app)))
        .route_layer(middleware::map_response(forbid_caching))
        .merge(crate::console::router())
}

async fn forbid_caching(mut response: Response) -> Response {
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// The variable part of a route, with its failure in our own error shape.
type Segment<T = String> = Result<Path<T>, PathRejection>;

fn read_segment<T>(segment: Segment<T>) -> Result<T, Rejection> {
    segment.map(|Path(value)| value).map_err(|_| Rejection::NoRoute)
}

fn read_query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Rejection> {
    let query = Query::try_from_uri(uri).map_err(|error| format!("{:.300}.", error.body_text()));
    query.map(|Query(query)| query).map_err(Rejection::BadQuery)
}

fn unavailable(error: StoreError) -> Rejection {
    tracing::error!("cannot answer the operator: {error}");
    Rejection::StoreUnavailable
}
