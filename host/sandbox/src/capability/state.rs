//! The state that the capabilities keep: for the whole host, for one plugin, and for one instance.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use toolcell_engine::{CallContext, Requester};
use toolcell_policy::{Access, AccessKind, Limit, Limits, Refusal, Target};
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use super::dirs::{Handles, Ledger, Ledgers, UserFolders};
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
    pub(crate) user_folders: UserFolders,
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
    pub(super) network: Arc<Network>,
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
            network: Arc::new(Network::new(access.secrets())),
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

    /// The state for a call of `requester`. It is this one, unless the plugin gives a user folders of their own.
    pub(crate) fn for_requester(self: &Arc<Self>, Requester { caller, user, .. }: &Requester) -> Arc<Self> {
        let Some(user) = user.as_ref().filter(|_| !self.access.user_dirs().is_empty()) else {
            return Arc::clone(self);
        };
        let access = self.access.for_user(caller.name(), user);
        Arc::new(Self {
            shared: Arc::clone(&self.shared),
            name: Arc::clone(&self.name),
            ledgers: access.dirs().iter().map(|dir| self.shared.ledgers.of(&dir.host)).collect(),
            network: Arc::clone(&self.network),
            revoked: self.revoked.clone(),
            limits: self.limits.clone(),
            environment: Arc::clone(&self.environment),
            access,
        })
    }

    /// Makes the folders of the call's user, if it has one. False if one cannot be made.
    pub(crate) fn make_user_folders(&self, call: &CallContext) -> bool {
        let Requester { caller, user: Some(user), .. } = &call.requester else { return true };
        self.access.user_dirs().iter().all(|dir| match self.shared.user_folders.make(dir, caller, user) {
            Ok(true) => true,
            Ok(false) => {
                let reason = "as many of the caller's users have a folder as its `max_users` allows";
                call.effects.refuse(Refusal::new(AccessKind::Dirs, &dir.guest, reason));
                tracing::warn!(plugin = &*self.name, caller = caller.name(), "{reason}");
                false
            }
            Err(error) => {
                tracing::error!(
                    plugin = &*self.name,
                    "cannot make a user's folder in {}: {error}",
                    dir.host.display()
                );
                false
            }
        })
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
