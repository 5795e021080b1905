//! The state that the capabilities keep: for the whole host, for one plugin, and for one instance.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolcell_engine::{Amount, CallContext, NestedCalls, Requester, Slot, Stop, max_resources_per_call};
use toolcell_policy::{Access, AccessKind, Limit, Limits, Refusal, Target};
use wasmtime::CallHook;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};

use super::dirs::{Handles, Ledger, Ledgers, UserFolders};
use super::environment::{Environment, Use};
use super::footprint::{Copies, Footprint};
use super::http::{Network, Outbound, RecentSecrets};
use super::limiter::Limiter;
use super::log::{self, GuestLog};
use super::tape::Tape;
use super::{clock, sockets};
use crate::pacing::{Pace, Ticking};

/// Random bytes are made in one go, and cannot be interrupted.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// The host holds a request to a model, or its reply, as bytes, as JSON values and as bytes again.
const COPIES_OF_MODEL_BODIES: u64 = 3;

/// A guest that starts with this much memory holds an interpreter.
const LARGE_GUEST_BYTES: u64 = 4 << 20;

/// What all plugins share.
#[derive(Default)]
pub(crate) struct SharedState {
    pub(crate) ledgers: Ledgers,
    pub(crate) user_folders: UserFolders,
    recent_secrets: RecentSecrets,
    /// The requests of stopped calls that are still being sent.
    pub(crate) left_requests: TaskTracker,
}

/// What every instance of one plugin shares.
#[derive(Clone)]
pub struct PluginState {
    /// What it may reach.
    pub access: Access,
    pub(super) shared: Arc<SharedState>,
    pub(crate) name: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) revoked: CancellationToken,
    /// One for each of `access.dirs()`.
    pub(crate) ledgers: Vec<Ledger>,
    pub(super) network: Arc<Network>,
    /// A call that is recorded or replayed has a state of its own, with this.
    pub(super) tape: Option<Arc<Tape>>,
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
            network: Arc::new(Network::new(name, access.secrets(), &shared.recent_secrets)),
            revoked: CancellationToken::new(),
            tape: None,
            access,
            limits,
            environment,
        })
    }

    /// The state for a call that only checks parameters, and so may read nothing but the plugin's config.
    pub(crate) fn with_config_only(&self) -> Arc<Self> {
        self.with(self.access.config_only())
    }

    pub(crate) fn for_discovery(&self) -> Arc<Self> {
        self.with(self.access.for_discovery())
    }

    fn with(&self, access: Access) -> Arc<Self> {
        Self::new(&self.shared, &self.name, access, self.limits.clone(), Arc::clone(&self.environment))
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
            tape: None,
            access,
        })
    }

    pub(crate) fn with_tape(&self, tape: &Arc<Tape>) -> Arc<Self> {
        Arc::new(Self { tape: Some(Arc::clone(tape)), ..self.clone() })
    }

    pub(crate) fn tape(&self) -> Option<&Tape> {
        self.tape.as_deref()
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
///
/// The state of WASI and of HTTP is made when the guest first uses it, which many never do.
pub(crate) struct InstanceState {
    pub(crate) plugin: Arc<PluginState>,
    pub(crate) call: Arc<CallContext>,
    pub(crate) limiter: Limiter,
    pub(crate) footprint: Footprint,
    pub(crate) pace: Arc<Pace>,
    pub(crate) ticking: Ticking,
    /// Whether instantiation has ended, so that a later error comes from the export or from its result.
    pub(crate) has_started: bool,
    pub(super) early_output_bytes: usize,
    pub(super) table: ResourceTable,
    pub(super) wasi: LazyWasi,
    pub(super) handles: Handles,
    pub(super) outbound: Option<Box<Outbound>>,
}

#[derive(Default)]
pub(super) struct LazyWasi {
    context: Option<Box<WasiCtx>>,
    log: Option<Arc<Mutex<GuestLog>>>,
}

impl LazyWasi {
    pub(super) fn log(&mut self) -> &Arc<Mutex<GuestLog>> {
        self.log.get_or_insert_default()
    }

    pub(super) fn context(&mut self, plugin: &PluginState) -> &mut WasiCtx {
        let Self { context, log } = self;
        context.get_or_insert_with(|| Box::new(Self::builder(plugin, log.get_or_insert_default()).build()))
    }

    fn builder(plugin: &PluginState, log: &Arc<Mutex<GuestLog>>) -> WasiCtxBuilder {
        let mut wasi = WasiCtx::builder();
        wasi.max_random_size(MAX_RANDOM_BYTES);
        sockets::prepare(&mut wasi);
        clock::prepare(&mut wasi, plugin);
        log::prepare(&mut wasi, log);
        for (name, value) in plugin.access.env() {
            wasi.env(name, value);
        }
        wasi
    }
}

impl InstanceState {
    pub(crate) fn new(
        plugin: Arc<PluginState>,
        call: Arc<CallContext>,
        slot: Option<Slot>,
        copies: Copies,
        pace: Arc<Pace>,
        ticking: Ticking,
    ) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(max_resources_per_call() as usize);
        let can_open = !plugin.access.dirs().is_empty() || plugin.access.has_network();
        Self {
            limiter: Limiter::new(plugin.limits.memory),
            footprint: Footprint::new(slot, copies, plugin.limits.memory, can_open),
            outbound: None,
            handles: Handles::default(),
            has_started: false,
            early_output_bytes: 0,
            wasi: LazyWasi::default(),
            plugin,
            call,
            pace,
            ticking,
            table,
        }
    }

    /// Fails if a granted directory can no longer be opened.
    pub(crate) fn open_directories(&mut self) -> wasmtime::Result<()> {
        if self.plugin.access.dirs().is_empty() {
            return Ok(());
        }
        let mut wasi = LazyWasi::builder(&self.plugin, self.wasi.log());
        // A guest gets its directories only once its call has left the threads that serve everyone.
        wasi.allow_blocking_current_thread(true);
        for dir in self.plugin.access.dirs() {
            let access = if dir.write { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            wasi.preopened_dir(&dir.host, &dir.guest, access)
                .map_err(|error| error.context(format!("cannot open {}", dir.host.display())))?;
        }
        self.wasi.context = Some(Box::new(wasi.build()));
        Ok(())
    }

    /// Returns false if the instance must wait before the guest runs on.
    pub(crate) fn ask_for_what_it_holds(&mut self) -> bool {
        let has_asked_model = self.outbound.as_ref().is_some_and(|outbound| outbound.has_asked_model());
        let bodies = if has_asked_model { self.call.effects.count_http_bytes(0) } else { 0 };
        let in_engine = self.early_output_bytes + self.call.nested().map_or(0, NestedCalls::held_bytes);
        let besides = Amount {
            memory: COPIES_OF_MODEL_BODIES * bodies + in_engine as u64,
            descriptors: self.plugin.access.dirs().len() as u64,
        };
        self.footprint.ask(self.limiter.used, &mut self.table, besides)
    }

    /// Notes that instantiation has ended.
    pub(crate) fn note_started(&mut self) {
        self.has_started = true;
        // A small guest starts at once, and is spared a reading of the clock.
        if self.limiter.used >= LARGE_GUEST_BYTES {
            self.pace.restart_light_time();
        }
    }

    /// Notes that the guest has returned, and so was not stopped.
    pub(crate) fn note_returned(&self) {
        self.outbound.iter().for_each(|outbound| outbound.forget_left_requests());
    }

    /// Notes that control passes between the host and the guest. Returns true if the instance must ask again.
    pub(crate) fn note_crossing(&mut self, event: CallHook) -> bool {
        self.has_started && self.footprint.note_crossing(event, &mut self.table)
    }

    /// Waits until the host may hold `bytes` that it is about to read for the guest.
    pub(super) async fn make_room_for(&mut self, bytes: u64) -> Result<(), Stop> {
        self.footprint.incoming = self.footprint.incoming.max(bytes);
        if self.ask_for_what_it_holds() { Ok(()) } else { self.wait_for_room().await }
    }

    /// Waits with the call's clock stopped, since the wait is not the guest's doing.
    pub(crate) async fn wait_for_room(&mut self) -> Result<(), Stop> {
        let Some(slot) = self.footprint.slot.clone() else { return Ok(()) };
        let (call, began) = (Arc::clone(&self.call), Instant::now());
        let _paused = call.deadline.pause();
        let has_room = slot.wait(self.plugin.limits.max_wait().saturating_sub(self.footprint.waited)).await;
        self.footprint.waited += began.elapsed();
        if has_room { Ok(()) } else { Err(Stop::HostFull) }
    }
}

impl WasiView for InstanceState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: self.wasi.context(&self.plugin), table: &mut self.table }
    }
}

impl Drop for InstanceState {
    // Logging on drop also covers a call whose client went away.
    fn drop(&mut self) {
        self.outbound.iter().for_each(|outbound| outbound.send_left_requests(self.footprint.slot.clone()));
        let log = self.wasi.log.as_ref().map(|log| std::mem::take(&mut *log.lock())).unwrap_or_default();
        self.plugin.environment.log(&self.plugin.name, &self.call, &log);
    }
}
