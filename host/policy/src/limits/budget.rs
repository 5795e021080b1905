//! How many model tokens may be spent in a period of the calendar.

use std::ops::Range;
use std::time::{Duration, SystemTime};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
const WEEK: u64 = 7 * DAY;
/// 1970 began on a Thursday, and a week begins on Monday.
const FIRST_WEEK_OFFSET: u64 = 3 * DAY;

/// At most `tokens` in each `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Input and output together.
    pub tokens: u64,
    period: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Period {
    #[strum(to_string = "hour", serialize = "h")]
    Hour,
    #[strum(to_string = "day", serialize = "d")]
    Day,
    Week,
    Month,
}

impl Budget {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let parse = || {
            let (tokens, period) = text.split_once('/')?;
            let tokens = tokens.trim().replace('_', "").parse::<i64>().ok()?.try_into().ok()?;
            Some(Self { tokens, period: period.trim().parse().ok()? })
        };
        parse().ok_or_else(|| {
            "expected a whole number of tokens for an hour, day, week or month, such as \"2_000_000/day\""
                .into()
        })
    }

    /// `hour`, `day`, `week` or `month`.
    pub fn period(self) -> String {
        self.period.to_string()
    }

    /// The period that `now` lies in, by UTC. All are seconds since 1970.
    pub fn period_at(self, now: u64) -> Range<u64> {
        let (start, length) = match self.period {
            Period::Hour => (now - now % HOUR, HOUR),
            Period::Day => (now - now % DAY, DAY),
            Period::Week => (now.saturating_sub((now + FIRST_WEEK_OFFSET) % WEEK), WEEK),
            Period::Month => {
                let start = start_of_month(now);
                (start, start_of_month(start + 32 * DAY) - start)
            }
        };
        start..start + length
    }
}

fn start_of_month(time: u64) -> u64 {
    let date = humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::from_secs(time)).to_string();
    let day_of_month: u64 = date["1970-01-".len()..][..2].parse().unwrap_or(1);
    time - time % DAY - (day_of_month - 1) * DAY
}

impl std::fmt::Display for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} tokens per {}", self.tokens, self.period)
    }
}

#[test]
fn a_period_follows_the_calendar_in_utc() {
    let seconds = |time: &str| {
        let time = humantime::parse_rfc3339(&format!("{time}:00:00Z")).unwrap();
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs()
    };
    for (budget, now, start, end) in [
        ("1/h", "2028-02-29T23", "2028-02-29T23", "2028-03-01T00"),
        ("1_000 / Day", "2028-02-29T23", "2028-02-29T00", "2028-03-01T00"),
        ("1/week", "2027-01-03T23", "2026-12-28T00", "2027-01-04T00"),
        ("1/week", "2027-01-04T00", "2027-01-04T00", "2027-01-11T00"),
        ("1/month", "2028-02-29T23", "2028-02-01T00", "2028-03-01T00"),
        ("0/month", "2026-12-01T00", "2026-12-01T00", "2027-01-01T00"),
    ] {
        let period = Budget::parse(budget).unwrap().period_at(seconds(now) + HOUR - 1);
        assert_eq!(period, seconds(start)..seconds(end), "{budget} at {now}");
    }
    for bad in ["100", "2M/day", "-1/day", "1.5/day", "1,000/day", "1/min", "/day", "9223372036854775808/day"]
    {
        assert!(Budget::parse(bad).is_err(), "{bad}");
    }
}
