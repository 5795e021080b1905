//! Decides, each time that a guest is about to run on, whether it may do so where it is.
//!
//! A call starts on its caller's task, which costs nothing. Once it has computed for a while, or opens a directory, it is
//! heavy. A heavy call runs on a thread of its own whenever it is not waiting, and must share the cores with the others.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolcell_engine::CoreClaim;

/// Wall time inside `poll`, so time that a call spends waiting does not count.
const HEAVY_AFTER: Duration = Duration::from_millis(2);

/// What an instance and the future that drives it both need to know.
pub(crate) struct Pace {
    light: Mutex<LightTime>,
    is_heavy: AtomicBool,
    /// It is set before the call first runs on a thread.
    pub(crate) claim: OnceLock<CoreClaim>,
    /// Whether nobody waits for the call any more.
    pub(crate) is_abandoned: AtomicBool,
}

/// The time that a call has run on its caller's task.
struct LightTime {
    before_this_poll: Duration,
    poll_began: Instant,
}

impl Pace {
    /// The first poll must follow at once.
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            light: Mutex::new(LightTime { before_this_poll: Duration::ZERO, poll_began: Instant::now() }),
            is_heavy: false.into(),
            claim: OnceLock::new(),
            is_abandoned: false.into(),
        })
    }

    pub(crate) fn is_heavy(&self) -> bool {
        self.is_heavy.load(SeqCst)
    }

    pub(crate) fn begin_light_poll(&self) {
        self.light.lock().poll_began = Instant::now();
    }

    /// Making the instance does not count, or every call of an interpreter would pay for a move to another thread.
    pub(crate) fn restart_light_time(&self) {
        *self.light.lock() = LightTime { before_this_poll: Duration::ZERO, poll_began: Instant::now() };
    }

    pub(crate) fn end_light_poll(&self) {
        let mut light = self.light.lock();
        let time = light.poll_began.elapsed();
        light.before_this_poll += time;
    }

    /// Waits until the guest may compute up to the next tick. For an abandoned call, that is never.
    pub(crate) fn poll_turn(&self, context: &Context<'_>) -> Poll<()> {
        match self.claim.get() {
            _ if self.is_abandoned.load(SeqCst) => Poll::Pending,
            Some(claim) => {
                // Otherwise a thread that serves requests may wait out the whole of the kernel's time slice.
                std::thread::yield_now();
                claim.poll_turn(context.waker(), Instant::now())
            }
            None if self.is_heavy() || self.light_time() >= HEAVY_AFTER => self.poll_thread(),
            None => Poll::Ready(()),
        }
    }

    /// Moves the call to threads of its own for good, so that it may block.
    pub(crate) async fn leave_shared_threads(&self) {
        poll_fn(|_| self.poll_thread()).await;
    }

    /// No waker is needed, since the driver polls a call again when it has moved it.
    fn poll_thread(&self) -> Poll<()> {
        self.is_heavy.store(true, SeqCst);
        if self.claim.get().is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn light_time(&self) -> Duration {
        let light = self.light.lock();
        light.before_this_poll + light.poll_began.elapsed()
    }
}
