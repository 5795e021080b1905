//! Keeps calls that compute for long off the threads that serve everyone else.
//!
//! A call starts on its caller's task, which costs nothing. Once it has used its share of time
//! there, it moves to threads of lower priority, and the kernel lets quick calls overtake it.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// Wall time inside `poll`, so time that a call spends waiting does not count.
const DEMOTE_AFTER: Duration = Duration::from_millis(2);

pub(crate) struct LowPriority {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl LowPriority {
    pub(crate) fn new() -> std::io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .thread_name("toolcell-slow")
            .on_thread_start(lower_priority)
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// Runs `call`, and ends it if dropped. Returns None if it panicked.
    ///
    /// The future comes boxed, since it is kilobytes large and would be copied into each future that held it.
    pub(crate) async fn run_or_demote<T: Send + 'static>(
        &self,
        call: Pin<Box<impl Future<Output = T> + Send + 'static>>,
    ) -> Option<T> {
        let mut call = AssertUnwindSafe(call).catch_unwind();
        let mut spent = Duration::ZERO;
        let finished = poll_fn(|context| {
            let started = Instant::now();
            if let Poll::Ready(outcome) = call.poll_unpin(context) {
                return Poll::Ready(Some(outcome));
            }
            spent += started.elapsed();
            if spent < DEMOTE_AFTER { Poll::Pending } else { Poll::Ready(None) }
        });
        match finished.await {
            Some(outcome) => outcome.ok(),
            None => AbortOnDropHandle::new(self.handle.spawn(call.in_current_span())).await.ok()?.ok(),
        }
    }
}

impl Drop for LowPriority {
    fn drop(&mut self) {
        // A plain drop blocks, which tokio forbids inside a task.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn lower_priority() {
    // Only Linux keeps niceness for each thread. Elsewhere it would slow the whole process.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
    #[cfg(target_os = "macos")]
    let _ = thread_priority::set_current_thread_priority(thread_priority::ThreadPriority::Min);
}
