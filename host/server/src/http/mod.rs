//! The API's own routes, and what every HTTP handler builds on: authentication, bodies, errors and spans.

pub(crate) mod api;
pub(crate) mod auth;
pub(crate) mod body;
pub(crate) mod drain_body;
pub(crate) mod openapi;
pub(crate) mod operator;
pub(crate) mod rejection;
pub(crate) mod reply;
pub(crate) mod requester;
pub(crate) mod trace;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use toolcell_credentials::Issuers;
use toolcell_gateway::Gateway;
use toolcell_runtime::Runtime;

pub(crate) type AppState = State<Arc<App>>;
/// A parameter in a route's path. `?` turns its failure into the host's own error shape.
pub(crate) type PathParam<T = String> = Result<Path<T>, PathRejection>;

/// The state that every request shares.
pub(crate) struct App {
    pub(crate) runtime: Runtime,
    pub(crate) gateway: Arc<Gateway>,
    /// Tasks that go on after their client has left. The host waits for them before it exits.
    pub(crate) detached: TaskTracker,
    /// Stays true once the config has had callers, so that removing the last one does not open the host to all.
    has_had_callers: AtomicBool,
    issuers: Issuers,
    body_allowance: Arc<Semaphore>,
    /// The OpenAPI document, which is set when the router has been built.
    openapi: OnceLock<Bytes>,
}

impl App {
    pub(crate) fn new(runtime: Runtime) -> Arc<Self> {
        Arc::new(Self {
            gateway: Gateway::new(runtime.clone()),
            detached: TaskTracker::new(),
            has_had_callers: AtomicBool::new(!runtime.config().callers.is_empty()),
            issuers: Issuers::new(&runtime.upstream_client.dialer),
            body_allowance: Arc::new(Semaphore::new(body::MAX_BYTES_OF_ALL)),
            openapi: OnceLock::new(),
            runtime,
        })
    }
}
