//! What an instance can make the host hold, which its slot must cover before the guest runs on.

use std::time::Duration;

use toolcell_engine::{Amount, Slot};
use wasmtime::CallHook;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi_http::FieldMap;

/// The guest's stack, and the host's own state for the instance.
const FIXED_BYTES: u64 = 512 << 10;
/// The most that the host buffers for one stream, request or set of headers.
const BYTES_PER_RESOURCE: u64 = 64 << 10;
/// Asking in steps keeps a guest that grows page by page off the scheduler's lock.
const STEP_BYTES: u64 = 256 << 10;
/// The host copies this much out of a guest with less memory, since its own types are larger than the guest's.
const MIN_COPY_BYTES: u64 = 1 << 20;

/// How the host's copies relate to what a guest has.
#[derive(Clone, Copy)]
pub(crate) struct Copies {
    /// The most bytes that wasmtime may count for one copy out of the guest.
    pub(crate) max: u64,
    /// The most bytes that a byte of the guest's result can become in the host.
    pub(crate) expansion: u64,
    /// The bytes that the host holds for the arguments, beyond their JSON.
    pub(crate) arguments: u64,
}

pub(crate) struct Footprint {
    /// None while a plugin describes itself, which no call waits for.
    pub(crate) slot: Option<Slot>,
    /// For how long the instance has waited for room.
    pub(crate) waited: Duration,
    /// The most that the host has read for the guest in one go, and may still hold.
    pub(super) incoming: u64,
    /// How many host calls are under way. The guest's allocator runs inside them.
    host_calls: u32,
    /// While the guest may have returned its result, this is how many resources it had then.
    resources_at_return: Option<usize>,
    asked: Amount,
    copies: Copies,
    memory_limit: u64,
    can_open: bool,
}

impl Footprint {
    /// `can_open` says whether a grant lets the guest open files or connections.
    pub(super) fn new(slot: Option<Slot>, copies: Copies, memory_limit: u64, can_open: bool) -> Self {
        let asked = slot.as_ref().map(Slot::first_amount).unwrap_or_default();
        let (waited, incoming, host_calls, resources_at_return) = Default::default();
        Self {
            slot,
            waited,
            incoming,
            host_calls,
            resources_at_return,
            asked,
            copies,
            memory_limit,
            can_open,
        }
    }

    /// Returns true if a result that expands may be copied next, so that it must be counted from now on.
    ///
    /// A return from the guest's allocator, which takes the arguments, looks the same. The count is lowered again
    /// once the guest makes or drops a resource, as it must to wait for anything, and cannot after its result.
    pub(super) fn note_crossing(&mut self, event: CallHook, table: &mut ResourceTable) -> bool {
        match event {
            _ if self.copies.expansion == 1 => {}
            CallHook::CallingHost => self.host_calls += 1,
            CallHook::ReturningFromHost => self.host_calls = self.host_calls.saturating_sub(1),
            CallHook::ReturningFromWasm if self.host_calls == 0 => {
                self.resources_at_return = Some(table.iter_mut().count());
                return true;
            }
            CallHook::ReturningFromWasm | CallHook::CallingWasm => {}
        }
        false
    }

    fn expansion(&self) -> u64 {
        self.resources_at_return.map_or(1, |_| self.copies.expansion)
    }

    /// Without this bound, a list whose items share their bytes could grow far past the guest's memory when it is copied.
    pub(crate) fn max_copy(&self, guest_bytes: u64) -> usize {
        usize::try_from(self.copy_bytes(guest_bytes).min(self.copies.max)).unwrap_or(usize::MAX)
    }

    fn copy_bytes(&self, guest_bytes: u64) -> u64 {
        (guest_bytes.max(MIN_COPY_BYTES) * self.expansion()).min(self.memory_limit.max(MIN_COPY_BYTES))
    }

    /// Asks the slot for `besides`, for the guest's memory and a copy of it, and for what is in `table`.
    ///
    /// Returns false if the instance must wait for that.
    pub(super) fn ask(&mut self, guest_bytes: u64, table: &mut ResourceTable, besides: Amount) -> bool {
        let (mut resources, mut descriptors) = (0, 0);
        for entry in table.iter_mut().filter(|entry| !entry.is::<DynPollable>()) {
            resources += 1;
            descriptors += u64::from(self.can_open && !entry.is::<FieldMap>());
        }
        let is_still_running =
            self.resources_at_return.take_if(|then| *then != table.iter_mut().count()).is_some();
        // A result that expands is written out as JSON while its values are still there. The arguments are gone by then.
        let copy = self.copy_bytes(guest_bytes);
        let copies = copy + self.copies.arguments.max(if self.expansion() > 1 { copy } else { 0 });
        let memory = FIXED_BYTES + guest_bytes + copies + self.incoming + resources * BYTES_PER_RESOURCE;
        // The guest's next host call may open one more.
        let needed = Amount { memory, descriptors: descriptors + 1 } + besides;
        if is_still_running && needed.memory < self.asked.memory {
            self.asked.memory = needed.memory;
            self.slot.as_ref().inspect(|slot| slot.shrink(self.asked));
        }
        if self.asked.covers(needed) {
            return true;
        }
        self.asked = self.asked.max(Amount { memory: needed.memory.next_multiple_of(STEP_BYTES), ..needed });
        self.slot.as_ref().is_none_or(|slot| slot.grow(self.asked))
    }
}
