//! The thread that interrupts running guests, so that they yield and notice their deadline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

pub(crate) const TICK: Duration = Duration::from_millis(1);

/// Ticks without a call before the thread sleeps. Waking it for every call would cost a system call.
const IDLE_TICKS: u32 = 200;

pub(crate) struct Clock {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Default)]
struct Shared {
    running: AtomicUsize,
    stopped: AtomicBool,
}

/// Keeps the clock ticking.
pub(crate) struct Ticking(Arc<Shared>);

impl Clock {
    pub(crate) fn start(engine: Engine) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let for_thread = Arc::clone(&shared);
        let handle = thread::Builder::new().name("toolcell-clock".into()).spawn(move || {
            let mut idle = 0;
            while !for_thread.stopped.load(SeqCst) {
                thread::sleep(TICK);
                engine.increment_epoch();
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
        Ticking(Arc::clone(&self.shared))
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
