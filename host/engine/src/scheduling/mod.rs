//! Who gets to run now: the callers' rights and rates, and each one's share of the slots, the memory and the cores.
//!
//! These counts outlive reloads, so that a reload is no way around a limit.

mod admission;
mod callers;
mod cores;
mod machine;
mod shares;
mod slot;
mod waiting_room;

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolcell_policy::{Rate, TokenBucket};

pub use self::admission::{Admission, max_resources_per_call};
pub(crate) use self::admission::{PlaceToWait, Scheduler};
pub use self::callers::CallerDenied;
pub(crate) use self::callers::Callers;
pub use self::cores::{CoreClaim, Cores};
pub(crate) use self::shares::MAX_DEPTH;
pub use self::shares::{Amount, Load};
pub use self::slot::Slot;
pub(crate) use self::slot::overloaded;
pub(crate) use self::waiting_room::WaitingRoom;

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
