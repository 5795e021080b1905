//! A component with its grants and limits, ready to be called.

use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use toolcell_engine::{CallContext, CoreClaim, Outcome, Runner, Slot, Stop};
use toolcell_policy::{Access, Limits, Refusal};

use crate::abi::native::NativeCall;
use crate::capability::PluginState;
use crate::capability::tape::Recorder;
use crate::component::{Component, Exports};
use crate::instance::Executor;

/// A component with its grants and limits. Each call runs in a fresh instance.
pub struct Plugin {
    pub(crate) component: Component,
    pub(crate) state: Arc<PluginState>,
    pub(crate) executor: Arc<Executor>,
    pub(crate) recorder: Option<Recorder>,
}

impl Plugin {
    /// Its code and manifest.
    pub fn component(&self) -> &Component {
        &self.component
    }

    /// The same plugin, with its calls recorded if there is a `recorder`.
    #[must_use]
    pub fn recorded_by(self, recorder: Option<Recorder>) -> Self {
        Self { recorder, ..self }
    }

    /// Stops its running calls, and any that start later.
    pub fn revoke(&self) {
        self.state.revoked.cancel();
    }

    fn call(
        &self,
        tool: &str,
        input: String,
        is_check: bool,
        context: &Arc<CallContext>,
        slot: &Slot,
    ) -> BoxFuture<'_, Outcome> {
        let state = match is_check {
            true => self.state.with_config_only(),
            false if self.state.make_user_folders(context) => self.state.for_requester(&context.requester),
            false => return Box::pin(ready(Err(Stop::GrantUnavailable))),
        };
        let tape = match &self.recorder {
            _ if is_check => None,
            Some(_) => Some(Recorder::begin(&state, context, tool, &input)),
            None => state.environment.tape(),
        };
        let Some(tape) = tape else { return self.start(state, tool, input, is_check, context, slot) };
        let running = self.start(state.with_tape(&tape), tool, input, is_check, context, slot);
        let context = Arc::clone(context);
        Box::pin(async move {
            let outcome = running.await;
            tape.end(&outcome);
            if let Some(recorder) = &self.recorder {
                recorder.keep(tape, state, &context, !matches!(outcome, Ok(Ok(_)))).await;
            }
            outcome
        })
    }

    fn start(
        &self,
        state: Arc<PluginState>,
        tool: &str,
        input: String,
        is_check: bool,
        context: &Arc<CallContext>,
        slot: &Slot,
    ) -> BoxFuture<'_, Outcome> {
        let (code, context, slot) = (&self.component.code, Arc::clone(context), Some(slot.clone()));
        match &self.component.exports {
            Exports::Native { .. } => {
                let (name, binding) = self.component.binding(tool).unzip();
                let (tool, binding) = (name.unwrap_or(tool).to_owned(), binding.map(str::to_owned));
                let call = NativeCall { tool, input, binding, is_check };
                self.executor.run(call, code, state, context, slot)
            }
            Exports::Plain(plain) => match plain.prepare(tool, input) {
                Ok(invocation) => self.executor.run(invocation, code, state, context, slot),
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
        self.call(tool, input, false, context, slot)
    }

    fn check_parameters(
        &self,
        tool: &str,
        context: &Arc<CallContext>,
        slot: &Slot,
    ) -> BoxFuture<'_, Outcome> {
        self.call(tool, "{}".to_owned(), true, context, slot)
    }

    fn claim_if_backlogged(&self, caller: &str) -> Option<CoreClaim> {
        self.executor.cores.claim_if_backlogged(caller, &self.state.name)
    }

    fn check_model(&self, model: &str) -> Result<(), Refusal> {
        self.state.environment.check_model(&self.state.access, model)
    }

    fn directory_locks(&self, context: &CallContext) -> Vec<Arc<tokio::sync::Mutex<()>>> {
        let state = self.state.for_requester(&context.requester);
        let dirs = state.access.dirs().iter().zip(&state.ledgers);
        dirs.filter(|(dir, _)| dir.write).map(|(_, ledger)| Arc::clone(&ledger.exclusive)).collect()
    }
}
