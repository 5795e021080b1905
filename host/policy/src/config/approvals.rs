//! How long a call waits for a person.

use std::time::Duration;

use crate::reader::{Result, Table, units};

/// The `[approvals]` table.
#[derive(Clone, Copy, Debug)]
pub struct ApprovalSettings {
    /// How long a call waits for a decision.
    pub timeout: Duration,
    /// For how long an approval can be given and used, from when it was asked for.
    pub keep: Duration,
}

impl ApprovalSettings {
    pub(super) fn read(root: &Table<'_>) -> Result<Self> {
        let table = root.section("approvals", &["timeout", "keep"])?;
        let timeout = table.optional("timeout", units::duration)?.unwrap_or(Duration::from_mins(2));
        match table.optional("keep", units::period)?.unwrap_or(Duration::from_hours(1).max(timeout)) {
            keep if keep < timeout => Err(table.node.error("`keep` must be at least as long as `timeout`")),
            keep => Ok(Self { timeout, keep }),
        }
    }
}
