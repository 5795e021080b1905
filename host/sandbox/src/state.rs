//! What the host holds for one instance.

use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use crate::capability::dirs::Handles;
use crate::capability::http::Outbound;
use crate::capability::log::{Channel, LogStream};
use crate::limiter::Limiter;
use crate::lock;
use crate::plugin::Scope;
use crate::trail::Trail;

/// Random bytes are made in one go, and cannot be interrupted.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub(crate) struct State {
    pub(crate) scope: Arc<Scope>,
    pub(crate) caller: String,
    pub(crate) call_id: String,
    pub(crate) trail: Arc<Trail>,
    pub(crate) limiter: Limiter,
    pub(crate) table: ResourceTable,
    pub(crate) wasi: WasiCtx,
    pub(crate) handles: Handles,
    pub(crate) outbound: Outbound,
}

impl State {
    /// Fails if a granted directory can no longer be opened.
    pub(crate) fn new(scope: Arc<Scope>, caller: String, call_id: String) -> wasmtime::Result<Self> {
        let trail = Arc::new(Trail::default());
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .stdout(LogStream::new(&trail, Channel::Stdout))
            .stderr(LogStream::new(&trail, Channel::Stderr));
        if let Some(stage) = &scope.stage {
            stage.dress(&mut wasi);
        }
        for (name, value) in scope.access.env() {
            wasi.env(name, value);
        }
        for dir in scope.access.dirs() {
            let access = if dir.write { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            wasi.preopened_dir(&dir.host, &dir.guest, access)
                .map_err(|error| error.context(format!("cannot open {}", dir.host.display())))?;
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(scope.host.max_resources);
        Ok(Self {
            limiter: Limiter::new(scope.limits.memory),
            outbound: Outbound::new(&scope, &trail),
            handles: Handles::default(),
            wasi: wasi.build(),
            scope,
            caller,
            call_id,
            trail,
            table,
        })
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl Drop for State {
    // Here, so that a call whose client went away is logged too.
    fn drop(&mut self) {
        if let Some(stage) = &self.scope.stage {
            return lock(&stage.log).extend(lock(&self.trail.log).lines());
        }
        let (plugin, call) = (&*self.scope.name, &*self.call_id);
        lock(&self.trail.log).emit(plugin, call);
        for refusal in lock(&self.trail.refusals).iter() {
            let fix =
                refusal.fix.as_ref().map(|line| format!(". To allow it, in [plugins.{plugin}]: {line}"));
            let (target, reason) = (refusal.target.escape_debug(), &refusal.reason);
            tracing::warn!(plugin, call, "refused {target}: {reason}{}", fix.unwrap_or_default());
        }
    }
}
