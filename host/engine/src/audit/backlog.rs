//! Bounds the records that wait in memory, so that no caller's records take the room of another's.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

/// Any caller may use this much, first come first served.
const COMMON_BYTES: usize = 48 << 20;
/// Once the common bytes are used up, each caller has an equal part of these.
const RESERVED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Backlog {
    bytes: AtomicUsize,
    /// How many callers the config has. The local caller is one more.
    pub(super) callers: AtomicUsize,
    /// What each caller has added since the common bytes ran out. An ordinary call does not take this lock.
    overflow: Mutex<HashMap<String, Overflow>>,
}

#[derive(Default)]
struct Overflow {
    bytes: usize,
    turned_away: u64,
}

impl Backlog {
    /// Whether there is room for one more of `caller`'s records. If not, the call is counted.
    pub(super) fn admit(&self, caller: &str) -> bool {
        if self.bytes.load(Relaxed) < COMMON_BYTES {
            return true;
        }
        let mut overflow = self.overflow.lock();
        let own = overflow.entry(caller.to_owned()).or_default();
        let has_room = own.bytes < RESERVED_BYTES / (self.callers.load(Relaxed) + 1);
        own.turned_away += u64::from(!has_room);
        has_room
    }

    pub(super) fn add(&self, caller: &str, bytes: usize) {
        if self.bytes.fetch_add(bytes, Relaxed) >= COMMON_BYTES {
            self.overflow.lock().entry(caller.to_owned()).or_default().bytes += bytes;
        }
    }

    /// Once there is room again, gives how many calls of each caller were turned away.
    pub(super) fn remove(&self, bytes: usize) -> Vec<(String, u64)> {
        if self.bytes.fetch_sub(bytes, Relaxed) - bytes >= COMMON_BYTES {
            return Vec::new();
        }
        let overflow = std::mem::take(&mut *self.overflow.lock());
        overflow.into_iter().map(|(caller, own)| (caller, own.turned_away)).filter(|it| it.1 > 0).collect()
    }
}
