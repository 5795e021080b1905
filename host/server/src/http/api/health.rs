//! The probes, which need no key.

use axum::Json;
use axum::http::StatusCode;

use crate::http::AppState;
use crate::http::openapi::Rejections;

#[derive(serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case", tag = "status")]
pub(crate) enum Health {
    Ok,
    Loading,
}

/// Whether the process runs
#[utoipa::path(
    get, path = "/healthz", tag = "host", security(()),
    responses((status = 200, description = "It does", body = Health), Rejections),
)]
pub(crate) async fn liveness() -> Json<Health> {
    Json(Health::Ok)
}

/// Whether every plugin has loaded or failed
#[utoipa::path(
    get, path = "/readyz", tag = "host", security(()),
    responses(
        (status = 200, description = "All have", body = Health),
        (status = 503, description = "Some are still loading", body = Health),
        Rejections,
    ),
)]
pub(crate) async fn readiness(app: AppState) -> (StatusCode, Json<Health>) {
    if app.runtime.catalog().is_complete {
        (StatusCode::OK, Json(Health::Ok))
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, Json(Health::Loading))
    }
}
