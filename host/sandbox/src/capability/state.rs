//! The state that the capabilities keep: for the whole host, for one plugin, and for one instance.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use toolcell_engine::CallContext;
use toolcell_policy::{Access, Limit, Limits, Target};
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use super::dirs::{Handles, Ledger, Ledgers};
use super::environment::{Environment, Use};
use super::http::{Network, Outbound};
use super::limiter::Limiter;
use super::log::{self, GuestLog};
use super::{clock, sockets};

/// Random bytes are made in one go, and cannot be interrupted.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// What all plugins share.
pub(crate) struct SharedState {
    pub(crate) ledgers: Ledgers,
    /// The files, streams and requests that one instance may hold at once.
    pub(crate) max_resources: usize,
}

/// What every instance of one plugin shares.
pub struct PluginState {
    /// What it may reach.
    pub access: Access,
    shared: Arc<SharedState>,
    pub(crate) name: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) revoked: CancellationToken,
    /// One for each of `access.dirs()`.
    pub(crate) ledgers: Vec<Ledger>,
    pub(super) network: Network,
}

impl PluginState {
    pub(crate) fn new(
        shared: &Arc<SharedState>,
        name: &str,
        access: Access,
        limits: Limits,
        environment: Arc<dyn Environment>,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: Arc::clone(shared),
            name: name.into(),
            ledgers: access.dirs().iter().map(|dir| shared.ledgers.of(&dir.host)).collect(),
            network: Network::new(access.secrets()),
            revoked: CancellationToken::new(),
            access,
            limits,
            environment,
        })
    }

    /// The state for a call that only checks parameters, and so may read nothing but the plugin's config.
    pub(crate) fn with_config_only(&self) -> Arc<Self> {
        let environment = Arc::clone(&self.environment);
        Self::new(&self.shared, &self.name, self.access.config_only(), self.limits.clone(), environment)
    }

    /// Counts HTTP body bytes against the call's limit. Past the limit, it records a refusal and returns false.
    pub(super) fn count_http_bytes(&self, call: &CallContext, target: &Target, bytes: usize) -> bool {
        let is_within = call.effects.count_http_bytes(bytes) <= self.limits.http_bytes;
        if !is_within {
            call.effects.refuse(Access::refuse_over_limit(target, &self.limits, Limit::HttpBytes));
        }
        is_within
    }

    /// Tells the environment of an access that was allowed.
    pub(super) fn observe(&self, used: impl Fn() -> Use) {
        self.environment.observe(&used);
    }
}

/// What the host holds for one instance. It is the data of wasmtime's `Store`.
pub(crate) struct InstanceState {
    pub(crate) plugin: Arc<PluginState>,
    pub(crate) call: Arc<CallContext>,
    pub(crate) limiter: Limiter,
    /// Whether instantiation has ended, so that a later error comes from the export or from its result.
    pub(crate) has_started: bool,
    pub(super) table: ResourceTable,
    pub(super) wasi: WasiCtx,
    pub(super) handles: Handles,
    pub(super) outbound: Outbound,
    pub(super) log: Arc<Mutex<GuestLog>>,
}

impl InstanceState {
    /// Fails if a granted directory can no longer be opened.
    pub(crate) fn new(plugin: Arc<PluginState>, call: Arc<CallContext>) -> wasmtime::Result<Self> {
        let mut wasi = WasiCtx::builder();
        wasi.max_random_size(MAX_RANDOM_BYTES);
        sockets::prepare(&mut wasi);
        clock::prepare(&mut wasi, &*plugin.environment);
        let log = log::prepare(&mut wasi);
        for (name, value) in plugin.access.env() {
            wasi.env(name, value);
        }
        for dir in plugin.access.dirs() {
            let access = if dir.write { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            wasi.preopened_dir(&dir.host, &dir.guest, access)
                .map_err(|error| error.context(format!("cannot open {}", dir.host.display())))?;
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(plugin.shared.max_resources);
        Ok(Self {
            limiter: Limiter::new(plugin.limits.memory),
            outbound: Outbound::new(&plugin, &call),
            handles: Handles::default(),
            has_started: false,
            wasi: wasi.build(),
            plugin,
            call,
            table,
            log,
        })
    }
}

impl WasiView for InstanceState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl Drop for InstanceState {
    // Logging on drop also covers a call whose client went away.
    fn drop(&mut self) {
        self.plugin.environment.log(&self.plugin.name, &self.call, &self.log.lock());
    }
}
