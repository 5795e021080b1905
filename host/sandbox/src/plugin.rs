//! A component with its grants and limits, ready to be called.

use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use toolcell_engine::{CallContext, Outcome, Runner, Slot};
use toolcell_policy::{Access, Limits, Refusal};

use crate::abi::native::Call;
use crate::capability::PluginState;
use crate::component::{Component, Exports};
use crate::instance::Executor;

/// A component with its grants and limits. Each call runs in a fresh instance.
pub struct Plugin {
    pub(crate) component: Component,
    pub(crate) state: Arc<PluginState>,
    pub(crate) executor: Arc<Executor>,
}

impl Plugin {
    /// Its code and manifest.
    pub fn component(&self) -> &Component {
        &self.component
    }

    /// Stops its running calls, and any that start later.
    pub fn revoke(&self) {
        self.state.revoked.cancel();
    }

    fn call(
        &self,
        state: Arc<PluginState>,
        call: Call,
        context: &Arc<CallContext>,
        slot: &Slot,
    ) -> BoxFuture<'_, Outcome> {
        let (context, slot) = (Arc::clone(context), slot.clone());
        match &self.component.exports {
            Exports::Native { code, .. } => self.executor.run(code, call, state, context, slot),
            Exports::Plain(plain) => match plain.prepare(&call.tool, &call.input, &state.limits) {
                Ok(invocation) => self.executor.run(&plain.code, invocation, state, context, slot),
                Err(failure) => Box::pin(ready(Ok(Err(failure)))),
            },
        }
    }
}

impl Runner for Plugin {
    fn access(&self) -> &Access {
        &self.state.access
    }

    fn limits(&self) -> &Limits {
        &self.state.limits
    }

    fn run(
        &self,
        tool: &str,
        input: String,
        context: &Arc<CallContext>,
        slot: &Slot,
    ) -> BoxFuture<'_, Outcome> {
        self.call(
            Arc::clone(&self.state),
            Call { tool: tool.to_owned(), input, is_check: false },
            context,
            slot,
        )
    }

    fn check_parameters(
        &self,
        tool: &str,
        context: &Arc<CallContext>,
        slot: &Slot,
    ) -> BoxFuture<'_, Outcome> {
        let PluginState { shared, name, access, limits, environment, .. } = &*self.state;
        let state =
            PluginState::new(shared, name, access.config_only(), limits.clone(), Arc::clone(environment));
        self.call(
            state,
            Call { tool: tool.to_owned(), input: "{}".to_owned(), is_check: true },
            context,
            slot,
        )
    }

    fn check_model(&self, model: &str) -> Result<(), Refusal> {
        self.state.environment.check_model(&self.state.access, model)
    }

    fn directory_locks(&self) -> Vec<Arc<tokio::sync::Mutex<()>>> {
        let dirs = self.state.access.dirs().iter().zip(&self.state.ledgers);
        dirs.filter(|(dir, _)| dir.write).map(|(_, ledger)| Arc::clone(&ledger.exclusive)).collect()
    }
}
