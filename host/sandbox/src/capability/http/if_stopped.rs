//! Requests that a guest leaves with the host, to be sent only if its call is stopped before it returns.
//!
//! A stopped guest runs no more code, so this is its only way to cancel work at a server.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use parking_lot::Mutex;
use toolcell_engine::{CallContext, Outgoing, Slot};
use toolcell_policy::{AccessKind, Reach, Refusal, Target};
use wasmtime_wasi_http::{Error, WasiBody};

use super::connection::InstanceAlive;
use super::{GuestRequest, payload};
use crate::capability::PluginState;

pub(super) const HEADER: &str = "toolcell-if-stopped";

const MAX_REQUESTS: usize = 4;
const MAX_BODY_BYTES: usize = 64 << 10;
/// For all of one call's requests together.
const TIMEOUT: Duration = Duration::from_secs(3);

/// Each has been allowed by a grant.
#[derive(Clone, Default)]
pub(super) struct LeftRequests(Arc<Mutex<Vec<LeftRequest>>>);

struct LeftRequest {
    target: Target,
    reach: Reach,
    request: Request<WasiBody>,
}

impl LeftRequests {
    /// Keeps `request`, and gives the response that says so.
    pub(super) async fn keep(
        self,
        call: Arc<CallContext>,
        (target, reach): (Target, Option<Reach>),
        mut request: Request<WasiBody>,
    ) -> Result<Response<WasiBody>, Error> {
        let payload = payload::read(&mut request).await?;
        let mut left = self.0.lock();
        let fits = left.len() < MAX_REQUESTS && !payload.is_body_cut && payload.body.len() <= MAX_BODY_BYTES;
        let Some(reach) = reach.filter(|_| fits) else {
            let reason =
                "a call can leave four requests to an origin, each with a whole body of at most 64 KiB";
            call.effects.refuse(Refusal::new(AccessKind::Http, &target, reason));
            return Err(Error::HttpRequestDenied);
        };
        left.push(LeftRequest { target, reach, request });
        let mut response = Response::<WasiBody>::default();
        *response.status_mut() = StatusCode::ACCEPTED;
        Ok(response)
    }

    pub(super) fn forget(&self) {
        self.0.lock().clear();
    }

    /// Sends them in order. Nobody is there to ask, so one that a flow rule could hold is dropped.
    ///
    /// They keep the call's `slot`, which bounds how many are under way.
    pub(super) fn send(&self, plugin: &Arc<PluginState>, call: &Arc<CallContext>, slot: Option<Slot>) {
        let left = std::mem::take(&mut *self.0.lock());
        if left.is_empty() || plugin.revoked.is_cancelled() {
            return;
        }
        let alive = Arc::new(InstanceAlive);
        let exchanges =
            Vec::from_iter(left.into_iter().filter_map(|LeftRequest { target, reach, request }| {
                let route = plugin.access.route(&target, reach);
                let index = call
                    .may_send(Outgoing { target: &target, route })
                    .then(|| call.effects.record_request(&target))?;
                let (plugin, call, instance) = (Arc::clone(plugin), Arc::clone(call), Arc::downgrade(&alive));
                let (options, has_body, own_mask) = Default::default();
                Some((
                    GuestRequest {
                        plugin,
                        call,
                        target,
                        reach,
                        index,
                        route,
                        has_body,
                        options,
                        instance,
                        own_mask,
                    },
                    request,
                ))
            }));
        let sending = async move {
            let _held = (alive, slot);
            for (exchange, request) in exchanges {
                let environment = Arc::clone(&exchange.plugin.environment);
                _ = environment.send(Arc::new(exchange), request).await;
            }
        };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            plugin
                .shared
                .left_requests
                .spawn_on(async { _ = tokio::time::timeout(TIMEOUT, sending).await }, &runtime);
        }
    }
}
