//! A component with its grants and limits, ready to be called.

use std::sync::Arc;

use toolcell_policy::{Access, Limits};
use wasmtime::Store;

use crate::admission::{Admission, Rejection, Slot};
use crate::capability::dirs::Ledger;
use crate::capability::http::Network;
use crate::contract::{Context, Failure, Guest, Output};
use crate::load::Component;
use crate::run::{Job, Run, run};
use crate::sandbox::Host;
use crate::state::State;

/// What every instance of one plugin shares.
pub(crate) struct Scope {
    pub(crate) host: Arc<Host>,
    pub(crate) name: Arc<str>,
    pub(crate) access: Access,
    pub(crate) limits: Limits,
    /// One for each of `access.dirs()`.
    pub(crate) ledgers: Vec<Ledger>,
    pub(crate) network: Network,
}

impl Scope {
    pub(crate) fn new(host: &Arc<Host>, name: &str, access: Access, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            host: Arc::clone(host),
            name: name.into(),
            ledgers: access.dirs().iter().map(|dir| host.ledgers.of(&dir.host)).collect(),
            network: Network::new(access.secrets()),
            access,
            limits,
        })
    }
}

/// A component with its grants and limits.
pub struct Plugin {
    pub(crate) component: Component,
    pub(crate) scope: Arc<Scope>,
    pub(crate) admission: Admission,
    pub(crate) concurrency: usize,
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
        self.concurrency
    }

    /// Takes a slot for one call, waiting a short while if need be.
    pub async fn admit(&self) -> Result<Slot, Rejection> {
        self.admission.enter().await
    }

    /// Runs `call` in a fresh instance. Dropping the future ends the instance.
    ///
    /// The slot may be any plugin's, so that work done for a call is charged to that call.
    pub async fn call(&self, slot: &mut Slot, mut call: Call) -> Run<Result<Output, Failure>> {
        let caller = std::mem::take(&mut call.caller);
        let state = State::new(Arc::clone(&self.scope), caller, call.context.call_id.clone());
        run(&self.component.code, state, slot, call).await
    }
}

impl Job for Call {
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
