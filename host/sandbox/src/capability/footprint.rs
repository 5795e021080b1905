//! What an instance can make the host hold, which its slot must cover before the guest runs on.

use std::time::Duration;

use toolcell_engine::{Amount, Slot};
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
    /// The most bytes that a byte of the guest's can become in the host.
    pub(crate) expansion: u64,
    /// The bytes that the host holds for the arguments, beyond their JSON.
    pub(crate) arguments: u64,
}

pub(crate) struct Footprint {
    /// None while a plugin describes itself, which no call waits for.
    pub(crate) slot: Option<Slot>,
    /// For how long the instance has waited for room.
    pub(crate) waited: Duration,
    asked: Amount,
    copies: Copies,
    memory_limit: u64,
    can_open: bool,
}

impl Footprint {
    /// `can_open` says whether a grant lets the guest open files or connections.
    pub(super) fn new(slot: Option<Slot>, copies: Copies, memory_limit: u64, can_open: bool) -> Self {
        let asked = slot.as_ref().map(Slot::first_amount).unwrap_or_default();
        Self { slot, waited: Duration::ZERO, asked, copies, memory_limit, can_open }
    }

    /// Without this bound, a list whose items share their bytes could grow far past the guest's memory when it is copied.
    pub(crate) fn max_copy(&self, guest_bytes: u64) -> usize {
        usize::try_from(self.copy_bytes(guest_bytes).min(self.copies.max)).unwrap_or(usize::MAX)
    }

    fn copy_bytes(&self, guest_bytes: u64) -> u64 {
        (guest_bytes.max(MIN_COPY_BYTES) * self.copies.expansion).min(self.memory_limit.max(MIN_COPY_BYTES))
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
        // A result that expands is written out as JSON while its values are still there.
        let copies = self.copy_bytes(guest_bytes) * self.copies.expansion.min(2) + self.copies.arguments;
        let memory = FIXED_BYTES + guest_bytes + copies + resources * BYTES_PER_RESOURCE;
        // The guest's next host call may open one more.
        let needed = Amount { memory, descriptors: descriptors + 1 } + besides;
        if self.asked.covers(needed) {
            return true;
        }
        self.asked = self.asked.max(Amount { memory: needed.memory.next_multiple_of(STEP_BYTES), ..needed });
        self.slot.as_ref().is_none_or(|slot| slot.grow(self.asked))
    }
}
