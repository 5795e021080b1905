//! `/openapi.json`, gathered from the annotations on the handlers that are routed.

mod errors;
pub(crate) mod parameters;
pub(crate) mod shapes;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa::OpenApi;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

pub(crate) use self::errors::{Rejected, Rejections, VendorErrors};
use crate::http::{App, AppState};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "toolcell",
        description = "Runs an agent's tools as sandboxed WebAssembly components. A host with callers needs a caller's \
                       key, and one without serves only its own machine. `/ui` and `/admin` belong to the console, \
                       and are left out.",
    ),
    components(schemas(Rejected, errors::VendorError, parameters::Format, parameters::Unknown)),
    security((), ("bearer" = []), ("api_key" = [])),
)]
struct Head;

/// Routes `routes`, and makes the document from their annotations, for [`document`] to serve.
pub(crate) fn documented(
    app: &App,
    routes: impl Iterator<Item = UtoipaMethodRouter<Arc<App>>>,
) -> Router<Arc<App>> {
    let head = OpenApiRouter::with_openapi(Head::openapi());
    let (router, mut api) = routes.fold(head, OpenApiRouter::routes).split_for_parts();
    let bearer = |description: &str| {
        let scheme = Http::builder().scheme(HttpAuthScheme::Bearer);
        SecurityScheme::Http(scheme.description(Some(description)).build())
    };
    let api_key = ApiKey::Header(ApiKeyValue::with_description("x-api-key", "A caller's key"));
    let components = api.components.get_or_insert_default();
    components.add_security_scheme("bearer", bearer("A caller's key"));
    components.add_security_scheme("api_key", SecurityScheme::ApiKey(api_key));
    components.add_security_scheme("operator", bearer("The operator's token"));

    for (template, mut item) in std::mem::take(&mut api.paths.paths) {
        // One handler may take several methods, and each needs its own id.
        if item.post.is_some() {
            for (method, operation) in [("get", &mut item.get), ("delete", &mut item.delete)] {
                if let Some(id) = operation.as_mut().and_then(|it| it.operation_id.as_mut()) {
                    *id = format!("{id}_{method}");
                }
            }
        }
        // OpenAPI has no way to say that a parameter may hold slashes.
        api.paths.paths.insert(template.replace("{*", "{"), item);
    }
    app.openapi.get_or_init(|| api.to_json().expect("the document is plain data").into());
    router
}

/// This document
#[utoipa::path(
    get, path = "/openapi.json", operation_id = "openapi", tag = "host", security(()),
    responses((status = 200, description = "OpenAPI 3.1", body = Object), Rejections),
)]
pub(crate) async fn document(app: AppState) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], app.openapi.get().cloned().unwrap_or_default())
}
