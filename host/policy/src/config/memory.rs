//! `memory`: the budget of all running calls together.

use super::Config;
use crate::reader::units::{self, GIB, MIB, format_size};
use crate::reader::{Node, Result};

/// Even a guest with little memory of its own can make the host buffer this much for its files and requests.
const MIN_OF_ONE_CALL: u64 = 32 * MIB;

impl Config {
    /// The most that one call can hold: its guest's memory, the host's copy of it, and the host's buffers.
    pub fn most_memory_of_one_call(&self) -> u64 {
        3 * self.largest_memory_limit()
    }

    /// The smallest budget in which the largest call fits, and others beside it.
    pub fn least_memory(&self) -> u64 {
        4 * self.largest_memory_limit()
    }

    fn largest_memory_limit(&self) -> u64 {
        self.plugins.iter().map(|plugin| plugin.limits.memory).fold(MIN_OF_ONE_CALL, u64::max)
    }

    pub(super) fn read_memory(&self, node: &Node<'_>) -> Result<u64> {
        let (memory, least) = (units::size(node, 4 * MIN_OF_ONE_CALL, 65_536 * GIB)?, self.least_memory());
        if memory >= least {
            return Ok(memory);
        }
        let largest = self.plugins.iter().max_by_key(|plugin| plugin.limits.memory);
        Err(node.error(format!(
            "must be at least {}, four times the `memory` limit of plugin `{}`; raise it, or lower that limit",
            format_size(least),
            largest.map_or("", |plugin| &plugin.name)
        )))
    }
}
