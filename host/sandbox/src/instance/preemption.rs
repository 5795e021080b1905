//! Makes a running guest give up its thread about once a tick, whatever it does.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Instant;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use wasmtime::{CallHook, CallHookHandler, Store, StoreContextMut, UpdateDeadline};

use super::clock::TICK;
use crate::capability::InstanceState;

/// Each time slice ends with a yield, so that a timeout or a disconnect can end the call.
pub(super) fn enforce(store: &mut Store<InstanceState>) {
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|store| {
        if store.data().call.deadline.time_left().is_zero() {
            return Ok(UpdateDeadline::Interrupt);
        }
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    });
    store.call_hook_async(BetweenHostCalls { slice_began: Mutex::new(Instant::now()) });
}

/// Yields between host calls, since compiled code looks at the epoch only where a function, a loop or a bulk operation begins. A
/// guest can make a million slow host calls in a row without passing one.
struct BetweenHostCalls {
    slice_began: Mutex<Instant>,
}

// This is written without `async_trait`, which would allocate at every entry to and exit from the guest.
impl CallHookHandler<InstanceState> for BetweenHostCalls {
    fn handle_call_event<'hook: 'future, 'store: 'future, 'future>(
        &'hook self,
        _: StoreContextMut<'store, InstanceState>,
        event: CallHook,
    ) -> BoxFuture<'future, wasmtime::Result<()>> {
        if !matches!(event, CallHook::CallingHost) || self.slice_began.lock().elapsed() < TICK {
            // Unlike an `async` block or `ready`, this future is zero-sized, so boxing it allocates nothing.
            return Box::pin(poll_fn(|_| Poll::Ready(Ok(()))));
        }
        Box::pin(async {
            tokio::task::yield_now().await;
            *self.slice_began.lock() = Instant::now();
            Ok(())
        })
    }
}
