//! A component with its grants and limits, ready to be called.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use toolcell_policy::trial::Use;
use toolcell_policy::{Access, Limits, Refusal, Upstream};
use toolcell_wire::Format;
use wasmtime::Store;

use crate::admission::{Admission, Rejection, Slot};
use crate::capability::dirs::Ledger;
use crate::capability::http::Network;
use crate::contract::{Context, Failure, Guest, GuestPre, Output};
use crate::load::{Component, Exports};
use crate::lock;
use crate::run::{Job, Run, run};
use crate::sandbox::Host;
use crate::stage::Stage;
use crate::state::State;

const MAX_WAIT_FOR_DIRECTORIES: Duration = Duration::from_secs(10);

/// What every instance of one plugin shares.
pub(crate) struct Scope {
    pub(crate) host: Arc<Host>,
    pub(crate) name: Arc<str>,
    pub(crate) access: Access,
    pub(crate) limits: Limits,
    /// One for each of `access.dirs()`.
    pub(crate) ledgers: Vec<Ledger>,
    pub(crate) network: Network,
    /// For its `models` grant.
    pub(crate) upstreams: Vec<Upstream>,
    pub(crate) revoked: CancellationToken,
    /// Only in a test case.
    pub(crate) stage: Option<Arc<Stage>>,
}

impl Scope {
    pub(crate) fn new(
        host: &Arc<Host>,
        name: &str,
        access: Access,
        limits: Limits,
        stage: Option<Arc<Stage>>,
    ) -> Arc<Self> {
        let upstreams = if access.models().is_empty() { Vec::new() } else { lock(&host.upstreams).clone() };
        Arc::new(Self {
            host: Arc::clone(host),
            name: name.into(),
            ledgers: access.dirs().iter().map(|dir| host.ledgers.of(&dir.host)).collect(),
            network: Network::new(access.secrets()),
            access,
            limits,
            stage,
            upstreams,
            revoked: CancellationToken::new(),
        })
    }

    /// Tells a test case of access that was allowed.
    pub(crate) fn note(&self, used: impl FnOnce() -> Use) {
        if let Some(stage) = &self.stage {
            stage.note(used());
        }
    }
}

/// A component with its grants and limits.
pub struct Plugin {
    pub(crate) component: Component,
    pub(crate) scope: Arc<Scope>,
    pub(crate) admission: Arc<Admission>,
}

/// One call of a tool.
pub struct Call {
    /// The plugin's own name for the tool.
    pub tool: String,
    /// JSON that satisfies the tool's schema.
    pub input: String,
    /// What else the guest is told.
    pub context: Context,
    /// Whose storage the guest sees.
    pub caller: String,
}

impl Plugin {
    /// Its code and manifest.
    pub fn component(&self) -> &Component {
        &self.component
    }

    /// What it may reach.
    pub fn access(&self) -> &Access {
        &self.scope.access
    }

    /// What each call may use.
    pub fn limits(&self) -> &Limits {
        &self.scope.limits
    }

    /// How many of its calls can run at once.
    pub fn concurrency(&self) -> usize {
        self.admission.concurrency()
    }

    /// Stops its running calls, and any that start later.
    pub fn revoke(&self) {
        self.scope.revoked.cancel();
    }

    /// Takes a slot for one call, waiting a short while if need be.
    pub async fn admit(&self) -> Result<Slot, Rejection> {
        self.admission.enter().await
    }

    /// Gives back the slot of a call that will not run after all, and what it took of the plugin's rate.
    pub fn withdraw(&self, _slot: Slot) {
        self.admission.refund();
    }

    /// Like [`Plugin::admit`], and then waits until no other such call has any of its writable directories.
    pub async fn admit_exclusively(&self) -> Result<Slot, Rejection> {
        let slot = self.admit().await?;
        let dirs = self.scope.access.dirs().iter().zip(&self.scope.ledgers);
        let mut turns: Vec<_> =
            dirs.filter(|(dir, _)| dir.write).map(|(_, ledger)| &ledger.exclusive).collect();
        // In one order, so that two calls cannot wait for each other.
        turns.sort_by_key(|turn| Arc::as_ptr(turn));
        turns.dedup_by_key(|turn| Arc::as_ptr(turn));
        let deadline = tokio::time::Instant::now() + MAX_WAIT_FOR_DIRECTORIES;
        for turn in turns {
            let held = tokio::time::timeout_at(deadline, Arc::clone(turn).lock_owned()).await;
            lock(&slot.0.directory_turns).push(held.map_err(|_| Rejection::Overloaded)?);
        }
        Ok(slot)
    }

    /// Whether it may ask `model`, on some upstream.
    pub fn check_model(&self, model: &str) -> Result<(), Refusal> {
        // A stage has no upstreams, and grants every model or none.
        if self.scope.stage.is_some() && !self.scope.access.models().is_empty() {
            return Ok(());
        }
        self.scope.access.check_model(&self.scope.upstreams, model, &Format::ALL).map(drop)
    }

    /// Runs `call` with no grant but `config`, for a question that must have no effect.
    pub async fn ask(&self, call: Call) -> Result<Run<Result<Output, Failure>>, Rejection> {
        let slot = self.admission.enter_unmetered().await?;
        let Scope { host, name, access, limits, stage, .. } = &*self.scope;
        let scope = Scope::new(host, name, access.config_only(), limits.clone(), stage.clone());
        Ok(self.run(scope, &slot, call).await)
    }

    /// Runs `call` in a fresh instance. Dropping the future ends the instance.
    ///
    /// The slot may be any plugin's, so that work done for a call is charged to that call.
    pub async fn call(&self, slot: &mut Slot, call: Call) -> Run<Result<Output, Failure>> {
        self.run(Arc::clone(&self.scope), slot, call).await
    }

    async fn run(&self, scope: Arc<Scope>, slot: &Slot, mut call: Call) -> Run<Result<Output, Failure>> {
        match &self.component.exports {
            Exports::Native { code, .. } => {
                let state = State::new(scope, std::mem::take(&mut call.caller), call.context.call_id.clone());
                run(code, state, slot, call).await
            }
            // Boxed, so that a native call does not carry room for it.
            Exports::Plain(plain) => Box::pin(plain.call(scope, slot, call)).await,
        }
    }
}

impl Job for Call {
    type Code = GuestPre<State>;
    type Output = Result<Output, Failure>;

    // Whatever fits in the guest can come out, to be cut with a note. Lists whose items share
    // their bytes could otherwise grow without bound when copied.
    fn max_copy(&self, scope: &Scope) -> u64 {
        scope.limits.memory
    }

    async fn run(self, guest: &Guest, store: &mut Store<State>) -> wasmtime::Result<Self::Output> {
        guest.toolcell_plugin_provider().call_call(store, &self.tool, &self.input, &self.context).await
    }
}
