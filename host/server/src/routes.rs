//! Every route of the host, in one router.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolcell_wire::Format;
use utoipa_axum::router::UtoipaMethodRouterExt;
use utoipa_axum::routes;

use crate::http::api::idempotency::Idempotency;
use crate::http::api::{health, models, tools};
use crate::http::rejection::Rejection;
use crate::http::{App, openapi};
use crate::metrics::{self, Metrics};
use crate::service::HostService;
use crate::{admin, console, mcp};

/// `stopping` ends the streams that only wait for notifications.
pub(crate) fn service(app: &Arc<App>, stopping: CancellationToken) -> HostService {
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
    let router = openapi::documented(app, api.iter().map(|(route, _)| route.clone()))
        .merge(admin::router(app))
        .merge(console::router())
        .fallback(async || Rejection::NoRoute)
        .method_not_allowed_fallback(async || Rejection::WrongMethod)
        .with_state(Arc::clone(app));

    let mut routes = matchit::Router::new();
    let mut add = |path: &str, label: &str, idempotency| {
        routes.insert(path, (metrics.requests.route(label), idempotency)).expect("no two routes overlap");
    };
    for ((_, annotation, _), idempotency) in &api {
        annotation.paths.keys().for_each(|path| add(path, path, *idempotency));
    }
    // The console's routes are not in the OpenAPI document. Metrics and spans name each group by one template.
    for path in ["/admin/{*route}", "/ui", "/ui/{*file}"] {
        add(path, path, None);
    }
    add("/ui/", "/ui/{*file}", None);
    HostService { app: Arc::clone(app), router, routes, unrouted: metrics.requests.route(metrics::OTHER) }
}
