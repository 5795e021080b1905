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
use crate::service::{HostService, Post, Route};
use crate::{admin, console, mcp};

/// `stopping` ends the streams that only wait for notifications.
pub(crate) fn service(app: &Arc<App>, stopping: CancellationToken) -> HostService {
    let (metrics, endpoints) = (Metrics::new(app), mcp::http::Endpoints::new(app, stopping));
    let model = |format| Post::Keyed(Idempotency::ModelReply(format));
    // A handler gets its path and methods from its OpenAPI annotation, so every route here is documented.
    let api = [
        (routes!(tools::list), Post::Routed),
        (routes!(tools::call), Post::CallTool),
        (routes!(tools::execute), Post::Execute),
        (routes!(models::messages), model(Format::Anthropic)),
        (routes!(models::count_tokens), Post::Routed),
        (routes!(models::chat_completions), model(Format::OpenAiChat)),
        (routes!(models::responses), model(Format::OpenAiResponses)),
        (routes!(models::input_tokens), Post::Routed),
        (routes!(models::list), Post::Routed),
        (routes!(models::describe), Post::Routed),
        (routes!(mcp::http::respond).with_state(Arc::clone(&endpoints)), Post::Mcp),
        (routes!(mcp::resource::metadata), Post::Routed),
        (routes!(health::liveness), Post::Routed),
        (routes!(health::readiness), Post::Routed),
        (routes!(metrics::scrape).with_state(Arc::clone(&metrics)), Post::Routed),
        (routes!(openapi::document), Post::Routed),
    ];
    let router = openapi::documented(app, api.iter().map(|(route, _)| route.clone()))
        .merge(admin::router(app))
        .merge(console::router())
        .fallback(async || Rejection::NoRoute)
        .method_not_allowed_fallback(async || Rejection::WrongMethod)
        .with_state(Arc::clone(app));

    let route = |label: &str, post| Route { metrics: metrics.requests.route(label), post };
    let mut routes = matchit::Router::new();
    let mut add = |path: &str, label: &str, post| {
        routes.insert(path, route(label, post)).expect("no two routes overlap");
    };
    for ((_, annotation, _), post) in &api {
        annotation.paths.keys().for_each(|path| add(path, path, *post));
    }
    // The console's routes are not in the OpenAPI document. Metrics and spans name each group by one template.
    for path in ["/admin/{*route}", "/ui", "/ui/{*file}"] {
        add(path, path, Post::Routed);
    }
    add("/ui/", "/ui/{*file}", Post::Routed);
    let unrouted = route(metrics::OTHER, Post::Routed);
    HostService { app: Arc::clone(app), mcp: endpoints, router, routes, unrouted }
}
