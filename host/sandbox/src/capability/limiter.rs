//! One budget for all of a guest's memories and tables.

use wasmtime::{ResourceLimiter, Result};

use crate::compile::engine::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

pub(crate) struct Limiter {
    limit: u64,
    /// The bytes in use. Memory never shrinks, so this is also the peak.
    pub(crate) used: u64,
    /// Whether growth was ever refused. The guest sees only -1, and usually traps soon after.
    pub(crate) has_refused: bool,
}

impl Limiter {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, used: 0, has_refused: false }
    }

    // Nothing is refunded when growth then fails: wasmtime also reports failures of growth that it never asked for.
    fn grow(&mut self, bytes: usize, is_within_own_maximum: bool) -> bool {
        let total = self.used.saturating_add(bytes as u64);
        let is_allowed = total <= self.limit && is_within_own_maximum;
        if is_allowed {
            self.used = total;
        }
        self.has_refused |= !is_allowed;
        is_allowed
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        Ok(self.grow(desired.saturating_sub(current), maximum.is_none_or(|maximum| desired <= maximum)))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let bytes = desired.saturating_sub(current).saturating_mul(size_of::<usize>());
        // The pool has this bound too. A call must end the same way whether or not its instance is pooled.
        Ok(self.grow(bytes, desired <= maximum.unwrap_or(usize::MAX).min(MAX_TABLE_ELEMENTS)))
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}
