//! The HTTP routes of toolcell, and its MCP server.

mod admin;
mod body;
mod console;
mod entrance;
mod gate;
mod health;
mod idempotency;
mod linger;
mod listen;
mod mcp;
mod metrics;
mod models;
mod openapi;
mod query;
mod rejection;
mod routes;
mod tools;
mod trace;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::body::Bytes;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolcell_gateway::Gateway;
use toolcell_policy::Config;
use toolcell_runtime::Live;

pub use self::admin::{TokenError, console_link};
use self::entrance::Entrance;
pub use self::listen::{ListenError, Listener, check_address};
pub use self::mcp::stdio::serve_mcp_on_stdio;
use self::rejection::Rejection;

/// What every request shares.
struct App {
    runtime: Live,
    gateway: Arc<Gateway>,
    /// Once there have been callers, removing the last must not open the host to all.
    has_had_callers: AtomicBool,
    /// Work that goes on without its client.
    detached: TaskTracker,
    bodies: body::Allowance,
    mcp: mcp::http::Endpoints,
    metrics: metrics::Metrics,
    openapi: Bytes,
}

impl App {
    fn needs_key(&self, config: &Config) -> bool {
        if !config.callers.is_empty() {
            self.has_had_callers.store(true, Relaxed);
        }
        self.has_had_callers.load(Relaxed)
    }
}

fn entrance(runtime: Live, stopping: CancellationToken, detached: TaskTracker) -> Entrance {
    let (gateway, table) = (Gateway::new(runtime.clone()), routes::table());
    let api = openapi::Api::of(table.iter().map(|(route, _)| route.clone()));
    let app = Arc::new(App {
        metrics: metrics::Metrics::new(&runtime.now(), &gateway, api.templates.iter().map(String::as_str)),
        openapi: api.document,
        gateway,
        has_had_callers: AtomicBool::new(!runtime.now().config().callers.is_empty()),
        bodies: body::Allowance::default(),
        mcp: mcp::http::Endpoints::new(stopping),
        detached,
        runtime,
    });
    let admin = admin::router(&app);
    let whole = |api: Router<Arc<App>>| {
        api.merge(admin.clone())
            .fallback(|| async { Rejection::NoRoute })
            .method_not_allowed_fallback(|| async { Rejection::WrongMethod })
            .with_state(Arc::clone(&app))
    };
    let (routes, keyed_routes) = (whole(routes::router(&table)), whole(routes::keyed_router(&app, table)));
    Entrance { app, routes, keyed_routes }
}
