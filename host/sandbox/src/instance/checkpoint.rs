//! The point before guest code starts or goes on, or a large result is copied out of it. There the call pays for what it
//! now holds, and gives way to others.
//!
//! Every host call, every growth of memory and every tick of the clock leads here. A tick alone would not do, since
//! compiled code looks at the epoch only where a function, a loop or a bulk operation begins, and a guest can make a
//! million slow host calls in a row without passing one.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures::future::BoxFuture;
use wasmtime::{CallHook, CallHookHandler, Store, StoreContextMut, UpdateDeadline};

use crate::capability::InstanceState;

pub(super) fn enforce(store: &mut Store<InstanceState>) {
    store.set_epoch_deadline(1);
    // The way back from this callback passes the hook.
    store.epoch_deadline_callback(|_| Ok(UpdateDeadline::Continue(1)));
    store.call_hook_async(Checkpoint);
}

struct Checkpoint;

// This is written without `async_trait`, which would allocate at every entry to and exit from the guest.
impl CallHookHandler<InstanceState> for Checkpoint {
    fn handle_call_event<'hook: 'future, 'store: 'future, 'future>(
        &'hook self,
        mut store: StoreContextMut<'store, InstanceState>,
        event: CallHook,
    ) -> BoxFuture<'future, wasmtime::Result<()>> {
        let state = store.data_mut();
        if state.note_crossing(event) || event.exiting_host() {
            let (has_ticked, has_enough) = (state.ticking.has_ticked(), state.ask_for_what_it_holds());
            let max_copy = state.footprint.max_copy(state.limiter.used);
            store.set_hostcall_fuel(max_copy);
            if has_ticked || !has_enough {
                return Box::pin(wait(store, has_enough));
            }
        }
        // Unlike an `async` block or `ready`, this future is zero-sized, so boxing it allocates nothing.
        Box::pin(poll_fn(|_| Poll::Ready(Ok(()))))
    }
}

async fn wait(mut store: StoreContextMut<'_, InstanceState>, has_enough: bool) -> wasmtime::Result<()> {
    let state = store.data_mut();
    if !has_enough {
        state.wait_for_room().await?;
    }
    let pace = Arc::clone(&state.pace);
    poll_fn(|context| pace.poll_turn(context)).await;
    // Ticks that passed during the wait are not the guest's.
    state.ticking.has_ticked();
    Ok(())
}
