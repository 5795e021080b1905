//! What is recorded of each call, and for how long.

use std::time::Duration;

use crate::reader::units::{self, GIB, MIB};
use crate::reader::{Node, Result, Table};

/// The `[audit]` table.
#[derive(Clone, Copy, Debug)]
pub struct AuditSettings {
    /// Records that are older than this are removed.
    pub keep: Duration,
    /// When one caller's records take more bytes than this, the oldest of them are removed.
    pub size: u64,
    /// Whether a record holds the call's input, beside its digest.
    pub input: bool,
    /// Whether a failed call's record holds the start of its error's message.
    pub errors: bool,
}

impl AuditSettings {
    pub(super) fn read(root: &Table<'_>) -> Result<Self> {
        let table = root.section("audit", &["keep", "size", "input", "errors"])?;
        Ok(Self {
            keep: table.optional("keep", units::period)?.unwrap_or(30 * units::DAY),
            size: table.optional("size", |node| units::size(node, MIB, 1024 * GIB))?.unwrap_or(GIB),
            input: table.optional("input", Node::bool)?.unwrap_or(false),
            errors: table.optional("errors", Node::bool)?.unwrap_or(true),
        })
    }
}
