//! What is recorded of each call, and how long one waits for a person.

use std::time::Duration;

use crate::reader::{Node, Result};
use crate::units::{self, GIB, MIB};

/// The `[audit]` table.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AuditSettings {
    /// Older records are removed.
    pub keep: Duration,
    /// Past this many bytes of one caller's, that caller's oldest are removed.
    pub size: u64,
    /// Whether a record holds the call's input, beside its digest.
    pub input: bool,
    /// Whether a failed call's record holds the start of its error's message.
    pub errors: bool,
}

impl Default for AuditSettings {
    fn default() -> Self {
        Self { keep: Duration::from_hours(30 * 24), size: GIB, input: false, errors: true }
    }
}

impl AuditSettings {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        let (table, default) = (node.table(&["keep", "size", "input", "errors"])?, Self::default());
        Ok(Self {
            keep: table.optional("keep", units::period)?.unwrap_or(default.keep),
            size: table.optional("size", |node| units::size(node, MIB, 1024 * GIB))?.unwrap_or(default.size),
            input: table.optional("input", Node::bool)?.unwrap_or(default.input),
            errors: table.optional("errors", Node::bool)?.unwrap_or(default.errors),
        })
    }
}

/// The `[approvals]` table.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ApprovalSettings {
    /// How long a call waits for a decision.
    pub timeout: Duration,
    /// How long after it was asked for an approval can be given and used.
    pub keep: Duration,
}

impl Default for ApprovalSettings {
    fn default() -> Self {
        Self { timeout: Duration::from_mins(2), keep: Duration::from_hours(1) }
    }
}

impl ApprovalSettings {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        let (table, default) = (node.table(&["timeout", "keep"])?, Self::default());
        let timeout = table.optional("timeout", units::duration)?.unwrap_or(default.timeout);
        match table.optional("keep", units::period)?.unwrap_or(default.keep.max(timeout)) {
            keep if keep < timeout => Err(node.error("`keep` must be at least as long as `timeout`")),
            keep => Ok(Self { timeout, keep }),
        }
    }
}
