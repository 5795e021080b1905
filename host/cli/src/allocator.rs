//! The allocator, and giving what it has freed back to the system.
//!
//! glibc's allocator keeps nearly all that a burst of requests took. mimalloc returns it, but has no thread of its own,
//! and so does nothing while the host is idle unless it is asked.

use std::cell::Cell;
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RETURN_INTERVAL: Duration = Duration::from_secs(3);

thread_local! {
    static LAST_RETURN: Cell<Instant> = Cell::new(Instant::now());
}

/// Returns the free memory of this thread, and that which no thread owns, unless it did so a moment ago.
pub(crate) fn return_free_memory() {
    if LAST_RETURN.get().elapsed() >= RETURN_INTERVAL {
        mimalloc::collect(true);
        LAST_RETURN.set(Instant::now());
    }
}

/// Wakes the runtime's threads now and then, so that they [return their memory](return_free_memory).
pub(crate) async fn keep_waking_threads() {
    let threads = tokio::runtime::Handle::current().metrics().num_workers();
    loop {
        tokio::time::sleep(RETURN_INTERVAL).await;
        // A thread that is kept for a moment leaves the other tasks to the others.
        for _ in 0..threads {
            tokio::spawn(async { std::thread::sleep(Duration::from_micros(100)) });
        }
    }
}
