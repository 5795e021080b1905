//! What one request to the gateway may use.

use std::time::Duration;

use crate::reader::units::{self, GIB, MIB};
use crate::reader::{Node, Result, Table};

/// The `[gateway]` table.
#[derive(Clone, Copy, Debug)]
pub struct GatewayLimits {
    /// How many rounds one request may take, the last included.
    pub rounds: usize,
    /// How many calls to the host's tools one request may make.
    pub calls: usize,
    /// After this time, a request starts no more calls.
    pub timeout: Duration,
    /// How many requests may run at once.
    pub concurrency: usize,
    /// Bytes of journal for each caller.
    pub journal_size: u64,
    /// For how long an unused record is kept.
    pub journal_keep: Duration,
}

impl GatewayLimits {
    pub(super) fn read(root: &Table<'_>) -> Result<Self> {
        let keys = ["rounds", "calls", "timeout", "concurrency", "journal_size", "journal_keep"];
        let table = root.section("gateway", &keys)?;
        let size = |node: &Node<'_>| units::size(node, MIB, 1024 * GIB);
        Ok(Self {
            rounds: table.count("rounds", 2, 1000)?.unwrap_or(32),
            calls: table.count("calls", 1, 10_000)?.unwrap_or(256),
            timeout: table.optional("timeout", units::duration)?.unwrap_or(Duration::from_mins(5)),
            concurrency: table.count("concurrency", 1, 8192)?.unwrap_or(2048),
            journal_size: table.optional("journal_size", size)?.unwrap_or(256 * MIB),
            journal_keep: table.optional("journal_keep", units::period)?.unwrap_or(7 * units::DAY),
        })
    }
}
