//! Every route of the host, in one router.

use std::sync::Arc;

use axum::Router;
use axum::routing::any;
use tokio_util::sync::CancellationToken;
use toolcell_wire::Format;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouterExt};
use utoipa_axum::routes;

use crate::http::api::{health, models, tools};
use crate::http::rejection::Rejection;
use crate::http::{App, openapi};
use crate::metrics::{self, Metrics};
use crate::service::{Idempotency, RouteService};
use crate::{admin, console, mcp};

/// `stopping` ends the streams that only wait for notifications.
pub(crate) fn router(app: &Arc<App>, stopping: CancellationToken) -> Router {
    let metrics = Metrics::new(app);
    // A handler gets its path and methods from its OpenAPI annotation, so every route here is documented.
    let api = [
        (routes!(tools::list), None),
        (routes!(tools::call), Some(Idempotency::Calls)),
        (routes!(tools::execute), Some(Idempotency::Calls)),
        (routes!(models::messages), Some(Idempotency::ModelReply(Format::Anthropic))),
        (routes!(models::count_tokens), None),
        (routes!(models::chat_completions), Some(Idempotency::ModelReply(Format::OpenAiChat))),
        (routes!(models::responses), Some(Idempotency::ModelReply(Format::OpenAiResponses))),
        (routes!(models::list), None),
        (routes!(models::describe), None),
        (routes!(mcp::http::respond).with_state(mcp::http::Endpoints::new(app, stopping)), None),
        (routes!(health::liveness), None),
        (routes!(health::readiness), None),
        (routes!(metrics::scrape).with_state(Arc::clone(&metrics)), None),
        (routes!(openapi::document), None),
    ];
    openapi::publish(app, api.iter().map(|(route, _)| route.clone()));

    let serve = |template: &str, routes, idempotency| {
        RouteService { app: Arc::clone(app), metrics: metrics.route(template), idempotency }.wrap(routes)
    };
    let no_route = || async { Rejection::NoRoute };
    let mut router = serve(metrics::OTHER, Router::new().fallback(no_route), None);
    for (route, idempotency) in api {
        let template = route.1.paths.keys().next().expect("an annotation has a path").clone();
        router = router.merge(serve(&template, OpenApiRouter::default().routes(route).into(), idempotency));
    }
    // The console's routes are not in the OpenAPI document. Metrics and spans name each group by one template.
    for (template, routes) in [("/admin/{*route}", admin::router(app)), ("/ui/{*file}", console::assets())] {
        router = router.merge(serve(template, routes.route(template, any(no_route)), None));
    }
    router.merge(serve("/ui", console::page(), None)).with_state(Arc::clone(app))
}
