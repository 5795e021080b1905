//! The API's routes. A handler gets its path and methods from its OpenAPI entry, so none is routed without one.

use std::sync::Arc;

use axum::extract::State;
use axum::{Router, middleware};
use toolcell_wire::Format;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use crate::{App, health, idempotency, mcp, metrics, models, openapi, tools};

/// What an `Idempotency-Key` makes happen only once.
pub(crate) enum Once {
    Nothing,
    Calls,
    Answer(Format),
}

type Table = Vec<(UtoipaMethodRouter<Arc<App>>, Once)>;

pub(crate) fn table() -> Table {
    vec![
        (routes!(tools::list), Once::Nothing),
        (routes!(tools::call), Once::Calls),
        (routes!(tools::execute), Once::Calls),
        (routes!(models::messages), Once::Answer(Format::Anthropic)),
        (routes!(models::count_tokens), Once::Nothing),
        (routes!(models::chat_completions), Once::Answer(Format::OpenAiChat)),
        (routes!(models::responses), Once::Answer(Format::OpenAiResponses)),
        (routes!(models::list), Once::Nothing),
        (routes!(models::describe), Once::Nothing),
        (routes!(mcp::http::respond), Once::Nothing),
        (routes!(health::liveness), Once::Nothing),
        (routes!(health::readiness), Once::Nothing),
        (routes!(metrics::scrape), Once::Nothing),
        (routes!(openapi::document), Once::Nothing),
    ]
}

pub(crate) fn router(table: &Table) -> Router<Arc<App>> {
    table.iter().map(|(route, _)| route.clone()).fold(OpenApiRouter::default(), OpenApiRouter::routes).into()
}

/// For requests that have an `Idempotency-Key`.
pub(crate) fn keyed_router(app: &Arc<App>, table: Table) -> Router<Arc<App>> {
    let routes = table.into_iter().map(|(route, once)| {
        let app = Arc::clone(app);
        route.map(|route| match once {
            Once::Nothing => route,
            Once::Calls => route.route_layer(middleware::from_fn_with_state(app, idempotency::call_once)),
            Once::Answer(format) => {
                let once =
                    move |State(app), request, next| idempotency::answer_once(format, app, request, next);
                route.route_layer(middleware::from_fn_with_state(app, once))
            }
        })
    });
    routes.fold(OpenApiRouter::default(), OpenApiRouter::routes).into()
}
