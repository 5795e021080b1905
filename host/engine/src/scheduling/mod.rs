//! Who gets to run now: the callers' rights and rates, and the plugins' rates and slots.
//!
//! These counts outlive reloads, so that a reload is no way around a limit.

mod admission;
mod callers;

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolcell_policy::{Rate, TokenBucket};

pub(crate) use self::admission::Scheduler;
pub use self::admission::{Admission, Slot};
pub use self::callers::CallerDenied;
pub(crate) use self::callers::Callers;

/// Counts against a `rate`, if there is one.
#[derive(Default)]
struct RateLimiter(Mutex<Option<TokenBucket>>);

impl RateLimiter {
    /// What has been counted so far counts against the new rate.
    fn set(&self, rate: Option<Rate>) {
        match (&mut *self.0.lock(), rate) {
            (Some(bucket), Some(rate)) => bucket.set_rate(rate, Instant::now()),
            (bucket, rate) => *bucket = rate.map(|rate| TokenBucket::new(rate, Instant::now())),
        }
    }

    /// The error is the time to wait.
    fn take(&self) -> Result<(), Duration> {
        self.0.lock().as_mut().map_or(Ok(()), |bucket| bucket.take(Instant::now()))
    }

    fn give_back(&self) {
        self.0.lock().iter_mut().for_each(TokenBucket::give_back);
    }
}
