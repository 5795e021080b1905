//! Counting calls against a rate.

use std::time::{Duration, Instant};

/// At most `calls` in a burst, refilled evenly over `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// The size of a burst.
    pub calls: u32,
    /// A second, a minute or an hour.
    pub period: Duration,
}

impl Rate {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let parse = || {
            let (calls, unit) = text.split_once('/')?;
            let seconds = match unit.trim().to_lowercase().as_str() {
                "s" | "sec" | "second" => 1,
                "m" | "min" | "minute" => 60,
                "h" | "hour" => 3600,
                _ => return None,
            };
            let calls = calls.trim().parse().ok().filter(|calls| *calls > 0)?;
            Some(Self { calls, period: Duration::from_secs(seconds) })
        };
        parse().ok_or_else(|| "expected a rate such as \"10/s\", \"60/min\" or \"1000/h\"".to_owned())
    }
}

impl std::fmt::Display for Rate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let unit = match self.period.as_secs() {
            1 => "s",
            60 => "min",
            _ => "h",
        };
        write!(f, "{}/{unit}", self.calls)
    }
}

/// Allows a burst of one period's calls, and refills evenly.
pub struct TokenBucket {
    /// The time that one call uses up.
    cost: Duration,
    period: Duration,
    /// When the bucket will be full again.
    full_at: Instant,
}

impl TokenBucket {
    /// Makes a full bucket.
    pub fn new(rate: Rate, now: Instant) -> Self {
        Self { cost: rate.period / rate.calls, period: rate.period, full_at: now }
    }

    /// Changes the rate. The calls that have been made, and not yet refilled, count against the new one.
    pub fn set_rate(&mut self, rate: Rate, now: Instant) {
        let (owed, full) = (self.full_at.saturating_duration_since(now), Self::new(rate, now));
        let owed = owed.as_nanos().saturating_mul(full.cost.as_nanos()) / self.cost.as_nanos().max(1);
        let owed = u64::try_from(owed).map_or(rate.period, Duration::from_nanos).min(rate.period);
        *self = Self { full_at: now + owed, ..full };
    }

    /// Takes one token, or fails with the time until there is one.
    pub fn take(&mut self, now: Instant) -> Result<(), Duration> {
        let full_at = self.full_at.max(now) + self.cost;
        if full_at > now + self.period {
            return Err(full_at - (now + self.period));
        }
        self.full_at = full_at;
        Ok(())
    }

    /// Undoes one [`TokenBucket::take`].
    pub fn give_back(&mut self) {
        self.full_at = self.full_at.checked_sub(self.cost).unwrap_or(self.full_at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_allows_a_burst_and_then_refills_evenly() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut bucket = TokenBucket::new(Rate { calls: 3, period: Duration::from_secs(60) }, start);
        assert_eq!([(); 3].map(|()| bucket.take(at(0))), [Ok(()); 3]);
        assert_eq!(bucket.take(at(5)), Err(Duration::from_secs(15)));
        assert_eq!(bucket.take(at(20)), Ok(()));
        assert!(bucket.take(at(21)).is_err());
        // A long pause earns one burst, not more.
        assert_eq!([(); 4].map(|()| bucket.take(at(1000)).is_ok()), [true, true, true, false]);
    }

    #[test]
    fn a_changed_rate_keeps_the_count() {
        let (now, hourly) = (Instant::now(), |calls| Rate { calls, period: Duration::from_hours(1) });
        for (calls, left) in [(1, 0), (2, 0), (3, 1), (4, 2), (10, 8)] {
            let mut bucket = TokenBucket::new(hourly(4), now);
            assert_eq!([(); 2].map(|()| bucket.take(now)), [Ok(()); 2]);
            bucket.set_rate(hourly(calls), now);
            assert_eq!((0..20).filter(|_| bucket.take(now).is_ok()).count(), left, "{calls}");
        }
    }
}
