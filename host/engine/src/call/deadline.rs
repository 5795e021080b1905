//! A time limit that counts only while it is not paused.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

const MIN_PAUSED_WAIT: Duration = Duration::from_millis(20);

/// A call's `timeout`. It is paused while the call waits for a person, a slot or memory, and runs while the tool does.
pub struct Deadline(Mutex<Countdown>);

#[derive(Clone, Copy)]
enum Countdown {
    /// Pauses can overlap: a request may wait for a person while its guest waits for memory.
    Paused {
        left: Duration,
        pauses: usize,
    },
    Running {
        ends: Instant,
    },
}

impl Countdown {
    fn left(self) -> Duration {
        match self {
            Self::Paused { left, .. } => left,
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
        Self(Mutex::new(Countdown::Paused { left, pauses: 1 }))
    }

    /// Stops the countdown until the value that it returns is dropped, and every other pause has ended.
    #[must_use]
    pub fn pause(&self) -> impl Drop + Send + '_ {
        let mut countdown = self.0.lock();
        let earlier = if let Countdown::Paused { pauses, .. } = *countdown { pauses } else { 0 };
        *countdown = Countdown::Paused { left: countdown.left(), pauses: earlier + 1 };
        Pause(self)
    }

    /// Ends one pause, such as the one that the deadline starts in.
    pub(crate) fn resume(&self) {
        let mut countdown = self.0.lock();
        *countdown = match *countdown {
            Countdown::Paused { left, pauses: 1 } => Countdown::Running { ends: Instant::now() + left },
            Countdown::Paused { left, pauses } => Countdown::Paused { left, pauses: pauses - 1 },
            running => running,
        };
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
                Countdown::Paused { left, .. } => Instant::now() + left.max(MIN_PAUSED_WAIT),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_countdown_goes_on_only_when_the_last_of_two_pauses_has_ended() {
        let deadline = Deadline::paused(Duration::from_secs(1));
        let is_running = || matches!(*deadline.0.lock(), Countdown::Running { .. });
        deadline.resume();
        let (first, second) = (deadline.pause(), deadline.pause());
        drop(first);
        assert!(!is_running());
        drop(second);
        assert!(is_running());
    }
}
