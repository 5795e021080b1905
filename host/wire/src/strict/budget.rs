//! Anthropic's limits on all the strict tools of one request together.

use super::Unfit;
use super::shape::{Presence, Shape};

/// What is left for further strict tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Budget {
    tools: usize,
    optional_parameters: usize,
    union_parameters: usize,
}

impl Budget {
    pub(crate) const PER_REQUEST: Self = Self { tools: 20, optional_parameters: 24, union_parameters: 16 };

    pub(super) fn optional_parameters(&self) -> usize {
        self.optional_parameters
    }

    /// Pays for one tool in full, or not at all. A shape has its `$ref`s inlined, so each use counts.
    pub(super) fn spend(&mut self, shape: &Shape) -> Result<(), Unfit> {
        let optional = shape.fields().filter(|field| field.presence == Presence::Optional).count();
        let unions = shape.nodes().filter(|node| node.variants.len() > 1).count();
        let pay = |left: usize, cost| left.checked_sub(cost).ok_or(Unfit::OverBudget);
        *self = Self {
            tools: pay(self.tools, 1)?,
            optional_parameters: pay(self.optional_parameters, optional)?,
            union_parameters: pay(self.union_parameters, unions)?,
        };
        Ok(())
    }
}
