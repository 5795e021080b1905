//! The two things that a call holds besides its slot.

use std::ops::{Add, Sub};

/// So much of the host's memory, and so many of its open files and connections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// Bytes.
    pub memory: u64,
    /// File descriptors.
    pub descriptors: u64,
}

impl Amount {
    pub(super) const PARTS: [fn(Self) -> u64; 2] = [|it| it.memory, |it| it.descriptors];

    /// The larger of each part.
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self { memory: self.memory.max(other.memory), descriptors: self.descriptors.max(other.descriptors) }
    }

    /// Whether no part of `other` is larger.
    pub fn covers(self, other: Self) -> bool {
        self.max(other) == self
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { memory: self.memory + other.memory, descriptors: self.descriptors + other.descriptors }
    }
}

/// Each part stops at zero, since a reload can lower the budget below what is held.
impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            memory: self.memory.saturating_sub(other.memory),
            descriptors: self.descriptors.saturating_sub(other.descriptors),
        }
    }
}
