//! The `kv` grant.

use super::Labels;
use crate::reader::units::{self, GIB, MIB, format_size};
use crate::reader::{Node, Result};

const DEFAULT_QUOTA: u64 = 16 * MIB;
pub(crate) const MAX_KV_QUOTA: u64 = 1024 * GIB;

/// A plugin's key-value storage.
#[derive(Clone, Copy, Debug)]
pub struct StorageGrant {
    /// The most bytes in each store.
    pub quota: u64,
    /// Whether all of a caller's users have one store. Otherwise each has their own.
    pub is_shared: bool,
    /// It is never `trusted`.
    pub labels: Labels,
}

impl Default for StorageGrant {
    fn default() -> Self {
        Self { quota: DEFAULT_QUOTA, is_shared: false, labels: Labels::default() }
    }
}

impl StorageGrant {
    pub(super) fn read(node: &Node<'_>) -> Result<Option<Self>> {
        if !node.is_table() {
            let granted = node.bool().map_err(|_| node.expected("true, false or { quota = \"16MiB\" }"))?;
            return Ok(granted.then(Self::default));
        }
        let table = node.table(&["quota", "shared", "public", "trusted"])?;
        let labels = Labels::read(&table)?;
        if let Some(trusted) = table.get("trusted").filter(|_| labels.trusted) {
            return Err(trusted.error(
                "storage cannot be trusted, since the plugin can write an attacker's text to it; remove this key",
            ));
        }
        Ok(Some(Self {
            quota: table
                .optional("quota", |node| units::size(node, 1, MAX_KV_QUOTA))?
                .unwrap_or(DEFAULT_QUOTA),
            is_shared: table.optional("shared", Node::bool)?.unwrap_or(false),
            labels,
        }))
    }

    pub(super) fn covers(self, earlier: Self) -> bool {
        self.is_shared == earlier.is_shared && self.labels.covers(earlier.labels)
    }

    pub(crate) fn to_toml(self) -> String {
        let shared = if self.is_shared { ", shared = true" } else { "" };
        format!("{{ quota = \"{}\"{shared}{} }}", format_size(self.quota), self.labels.to_toml())
    }
}
