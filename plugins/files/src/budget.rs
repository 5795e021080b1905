//! Ends long work before the host does, so that what was found so far is not lost.

use std::time::{Duration, Instant};

use toolcell_sdk::{config, log};

// A guest cannot read its limits. These leave a margin under 5 billion fuel, which is about two seconds, and 30 s.
const FUEL: u64 = 4_000_000_000;
const SECONDS: u32 = 20;
/// The clock is a call to the host, and so is read only once for this much fuel. That is a few files or names.
const FUEL_PER_CLOCK_READ: u64 = 100_000;

/// The setting with which an operator who changes the timeout also changes the time budget.
pub(crate) const SECONDS_SETTING: &str = "search_seconds";

/// What one call may still spend. Callers charge rates that were measured under wasmtime in the
/// `guest` profile, and rounded up.
pub(crate) struct Budget {
    fuel: u64,
    deadline: Instant,
    /// The clock is next read when no more fuel than this is left.
    read_clock_at: u64,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self::with_fuel(FUEL)
    }

    pub(crate) fn with_fuel(fuel: u64) -> Self {
        Self { fuel, deadline: Instant::now() + Duration::from_secs(seconds().into()), read_clock_at: fuel }
    }

    /// Charges for `count` units of work, and says whether they may be done.
    pub(crate) fn spend(&mut self, count: usize, fuel_each: u64) -> Result<(), Stop> {
        self.fuel = self.fuel.saturating_sub((count as u64).saturating_mul(fuel_each));
        if self.fuel <= self.read_clock_at {
            if self.fuel == 0 || Instant::now() > self.deadline {
                return Err(Stop::BudgetSpent);
            }
            self.read_clock_at = self.fuel.saturating_sub(FUEL_PER_CLOCK_READ);
        }
        Ok(())
    }
}

fn seconds() -> u32 {
    let Some(setting) = config::get(SECONDS_SETTING) else { return SECONDS };
    setting.parse().unwrap_or_else(|_| {
        log::warn(format!("`{SECONDS_SETTING}` is not a whole number, so {SECONDS} is used."));
        SECONDS
    })
}

/// Why work ended before it was complete.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stop {
    BudgetSpent,
    PageFull,
}

impl Stop {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::BudgetSpent => "this is as much work as one call may do",
            Self::PageFull => "the result is full",
        }
    }
}
