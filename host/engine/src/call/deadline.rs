//! A time limit that counts only while it is not paused.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

const MIN_PAUSED_WAIT: Duration = Duration::from_millis(20);

/// A call's `timeout`. It is paused while the call waits for a person or a slot, and runs while the tool does.
pub struct Deadline(Mutex<Countdown>);

#[derive(Clone, Copy)]
enum Countdown {
    Paused { left: Duration },
    Running { ends: Instant },
}

impl Countdown {
    /// When it would end if it ran from now on.
    fn ends(self) -> Instant {
        match self {
            Self::Paused { left } => Instant::now() + left,
            Self::Running { ends } => ends,
        }
    }

    fn left(self) -> Duration {
        match self {
            Self::Paused { left } => left,
            Self::Running { ends } => ends - Instant::now(),
        }
    }
}

struct Pause<'a>(&'a Deadline);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.resume();
    }
}

impl Deadline {
    pub(super) fn paused(left: Duration) -> Self {
        Self(Mutex::new(Countdown::Paused { left }))
    }

    /// Stops the countdown until the value that it returns is dropped.
    #[must_use]
    pub fn pause(&self) -> impl Drop + Send + '_ {
        let mut countdown = self.0.lock();
        *countdown = Countdown::Paused { left: countdown.left() };
        Pause(self)
    }

    /// Starts the countdown, or goes on with it.
    pub fn resume(&self) {
        let mut countdown = self.0.lock();
        *countdown = Countdown::Running { ends: countdown.ends() };
    }

    /// Zero once the deadline has passed.
    pub fn time_left(&self) -> Duration {
        self.0.lock().left()
    }

    /// Runs `work` until it ends, or else returns None once the deadline has passed.
    pub async fn limit<T>(&self, mut work: impl Future<Output = T> + Unpin) -> Option<T> {
        loop {
            let ends = match *self.0.lock() {
                // With little time left, a paused deadline would otherwise be checked without rest.
                Countdown::Paused { left } => Instant::now() + left.max(MIN_PAUSED_WAIT),
                Countdown::Running { ends } => ends,
            };
            match timeout_at(ends, &mut work).await {
                Ok(output) => return Some(output),
                Err(_) if self.time_left().is_zero() => return None,
                // There was a pause, so the deadline is later than it was.
                Err(_) => {}
            }
        }
    }
}
