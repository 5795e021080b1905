//! Lets one call at a time change the notes, since two conversations' edits would overwrite each other.
//!
//! Adding to a counter is the store's only atomic update, so calls draw numbers and wait to be next.

use std::thread;
use std::time::{Duration, Instant};

use toolcell_sdk::{Result, kv};

use crate::notes::unsaved;

pub(crate) const DRAWN: &str = "turns/drawn";
const FINISHED: &str = "turns/finished";

/// A call that is cancelled never finishes its turn. After this long without progress it is passed over.
const PATIENCE: Duration = Duration::from_secs(5);
/// More patience for each place in the queue, so that the first call still waiting goes first.
const PATIENCE_PER_PLACE: Duration = Duration::from_millis(100);
const MAX_PLACES: u64 = 128;

/// Ends when dropped.
pub(crate) struct Turn(u64);

impl Turn {
    pub(crate) fn take() -> Result<Self> {
        let number = kv::increment(DRAWN, 1).map_err(unsaved)?;
        let (mut seen, mut since) = (None, Instant::now());
        loop {
            let finished = finished()?;
            if seen.replace(finished) != Some(finished) {
                since = Instant::now();
            }
            let ahead = (number - 1).saturating_sub(finished).min(MAX_PLACES) as u32;
            if ahead == 0 {
                return Ok(Self(number));
            }
            if since.elapsed() > PATIENCE + PATIENCE_PER_PLACE * ahead {
                finish(number - 1);
                return Ok(Self(number));
            }
            thread::sleep(Duration::from_millis(5) * ahead);
        }
    }

    /// No other call has had it.
    pub(crate) fn number(&self) -> u64 {
        self.0
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if finished().is_ok_and(|finished| finished < self.0) {
            finish(self.0);
        }
    }
}

fn finished() -> Result<u64> {
    Ok(kv::get_json(FINISHED)?.unwrap_or(0))
}

/// The width is fixed, so that a full store still takes it. A failure only makes the next call wait.
fn finish(number: u64) {
    _ = kv::set(FINISHED, format!("{number:20}"));
}
