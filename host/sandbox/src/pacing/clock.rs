//! The thread that interrupts running guests, so that they give way to others and can be stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(1);

/// Ticks without a call before the thread sleeps. Waking it for every call would cost a system call.
const IDLE_TICKS: u32 = 200;

pub(crate) struct Clock {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Default)]
struct Shared {
    running: AtomicUsize,
    ticks: AtomicU64,
    stopped: AtomicBool,
}

/// Keeps the clock ticking.
pub(crate) struct Ticking {
    shared: Arc<Shared>,
    last_seen: u64,
}

impl Clock {
    pub(crate) fn start(on_tick: impl Fn() + Send + 'static) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let for_thread = Arc::clone(&shared);
        let handle = thread::Builder::new().name("toolcell-clock".into()).spawn(move || {
            let mut idle = 0;
            while !for_thread.stopped.load(SeqCst) {
                thread::sleep(TICK);
                // The count goes first, so that a guest which `on_tick` interrupts sees it.
                for_thread.ticks.fetch_add(1, SeqCst);
                on_tick();
                idle = if for_thread.running.load(SeqCst) == 0 { idle + 1 } else { 0 };
                if idle == IDLE_TICKS {
                    // A call that began since the load has left its wake-up, so this returns at once.
                    thread::park();
                    idle = 0;
                }
            }
        })?;
        Ok(Self { shared, thread: handle.thread().clone() })
    }

    pub(crate) fn keep_ticking(&self) -> Ticking {
        if self.shared.running.fetch_add(1, SeqCst) == 0 {
            self.thread.unpark();
        }
        let last_seen = self.shared.ticks.load(SeqCst);
        Ticking { shared: Arc::clone(&self.shared), last_seen }
    }
}

impl Ticking {
    /// Whether the clock has ticked since this was last asked.
    pub(crate) fn has_ticked(&mut self) -> bool {
        let ticks = self.shared.ticks.load(SeqCst);
        std::mem::replace(&mut self.last_seen, ticks) != ticks
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.shared.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
