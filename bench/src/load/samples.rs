//! Timings and their percentiles.

use std::time::Duration;

use super::Outcome;

#[derive(Default)]
pub(crate) struct Samples {
    times: Vec<Duration>,
    /// Calls that were `overloaded`. They have no time here.
    pub(crate) refused: usize,
}

impl Samples {
    pub(crate) fn add(&mut self, sample: Duration) {
        self.times.push(sample);
    }

    pub(crate) fn add_call(&mut self, outcome: Outcome, time: Duration) {
        match outcome {
            Outcome::Answered => self.add(time),
            Outcome::Refused => self.refused += 1,
        }
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.times.extend(other.times);
        self.refused += other.refused;
    }

    pub(crate) fn count(&self) -> usize {
        self.times.len()
    }

    /// In microseconds. Infinite if no call was answered, so that it meets no target.
    pub(crate) fn percentile(&mut self, percent: usize) -> f64 {
        self.times.sort_unstable();
        let Some(last) = self.times.len().checked_sub(1) else { return f64::INFINITY };
        self.times[last * percent / 100].as_secs_f64() * 1e6
    }

    pub(crate) fn milliseconds<const N: usize>(&mut self, percents: [usize; N]) -> [f64; N] {
        percents.map(|percent| self.percentile(percent) / 1000.0)
    }
}
