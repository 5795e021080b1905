//! Anthropic's limits on all the strict tools of one request together.

use serde_json::Value;

use super::shape::{InputShape, Requirement};
use super::{Obstacle, Result, read};

/// What is left of Anthropic's budget for a request's further strict tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StrictBudget {
    pub(super) tools: usize,
    pub(super) optional_parameters: usize,
    union_parameters: usize,
}

impl StrictBudget {
    pub(crate) const PER_REQUEST: Self = Self { tools: 20, optional_parameters: 24, union_parameters: 16 };

    /// What remains beside a client's own `tools` and its output format.
    pub fn left_by(tools: &[Value], output_format: Option<&Value>) -> Self {
        let schemas = tools.iter().filter(|tool| tool["strict"] == true).map(|tool| &tool["input_schema"]);
        let mut schemas =
            schemas.chain(output_format.map(|format| &format["schema"])).filter(|schema| schema.is_object());
        let spend = |mut left: Self, schema| {
            read::shape_of(schema).and_then(|shape| left.spend(&shape)).map(|()| left)
        };
        // A schema that cannot be counted may have taken the whole budget.
        schemas.try_fold(Self::PER_REQUEST, spend).unwrap_or(Self { tools: 0, ..Self::PER_REQUEST })
    }

    /// Pays for one tool in full, or not at all. A shape has its `$ref`s inlined, so each use counts.
    pub(super) fn spend(&mut self, shape: &InputShape) -> Result<()> {
        let optional = shape.fields().filter(|field| field.requirement == Requirement::Optional).count();
        let unions = shape.nodes().filter(|node| node.variants.len() > 1).count();
        let pay = |left: usize, cost| left.checked_sub(cost).ok_or(Obstacle::OverBudget);
        *self = Self {
            tools: pay(self.tools, 1)?,
            optional_parameters: pay(self.optional_parameters, optional)?,
            union_parameters: pay(self.union_parameters, unions)?,
        };
        Ok(())
    }
}
