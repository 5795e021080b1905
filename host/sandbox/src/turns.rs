//! Makes a running guest give up its thread about once a tick, whatever it does.

use std::sync::Mutex;
use std::time::Instant;

use wasmtime::{CallHook, CallHookHandler, Store, StoreContextMut, UpdateDeadline};

use crate::clock::TICK;
use crate::lock;
use crate::state::State;

/// Each turn ends with a yield, so that a timeout or a client that went away can end the call.
pub(crate) fn enforce(store: &mut Store<State>, deadline: Instant) {
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |_| {
        if Instant::now() >= deadline {
            return Ok(UpdateDeadline::Interrupt);
        }
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    });
    store.call_hook_async(BetweenHostCalls { turn_began: Mutex::new(Instant::now()) });
}

/// Compiled code looks at the epoch only where a function, a loop or a bulk operation begins. A
/// guest can make a million slow host calls in a row without passing one.
struct BetweenHostCalls {
    turn_began: Mutex<Instant>,
}

#[async_trait::async_trait]
impl CallHookHandler<State> for BetweenHostCalls {
    async fn handle_call_event(
        &self,
        _: StoreContextMut<'_, State>,
        event: CallHook,
    ) -> wasmtime::Result<()> {
        if matches!(event, CallHook::CallingHost) && lock(&self.turn_began).elapsed() >= TICK {
            tokio::task::yield_now().await;
            *lock(&self.turn_began) = Instant::now();
        }
        Ok(())
    }
}
