//! Fits a tool's schema to a vendor's strict subset.
//!
//! The schema is first read into a [`Shape`], which has no `allOf`, `oneOf` or type array, and no `$ref` other
//! than for recursion. Optional fields are then settled, the vendor's limits checked, and the shape written out.

mod budget;
mod conjunction;
mod examples;
mod explain;
mod keywords;
mod limits;
mod optional;
mod pattern;
mod read;
mod shape;
mod values;
mod write;

use serde_json::Value;

pub use self::budget::Budget;
pub use self::explain::strict_obstacles;
use self::shape::Requirement;
use crate::{Definition, Format};

/// A strict schema, and those examples that could be made to satisfy it.
pub(crate) struct Fitted {
    pub(crate) schema: Value,
    pub(crate) examples: Vec<Value>,
    /// The model will write `null` for some fields that it would have left out.
    pub(crate) adds_nulls: bool,
}

/// Why a tool cannot be strict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unfit {
    /// It takes a value of any type, or an object with keys of the caller's choosing.
    FreeForm,
    /// It refers to itself in a way that the subset cannot say.
    Recursive,
    /// It uses a keyword or value that has no counterpart in the subset.
    Inexpressible,
    /// It exceeds the vendor's limits, or the work allowed for one schema.
    TooLarge,
    /// Earlier tools have left too little of the request's budget.
    OverBudget,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Vendor {
    Anthropic,
    OpenAi,
}

/// Makes the tool's schema strict for `format`. Only Anthropic has a `budget`, which is spent only on success.
pub(crate) fn fit(format: Format, tool: &Definition<'_>, budget: &mut Budget) -> Result<Fitted, Unfit> {
    let vendor = if format == Format::Anthropic { Vendor::Anthropic } else { Vendor::OpenAi };
    if vendor == Vendor::Anthropic && budget.is_spent() {
        return Err(Unfit::OverBudget);
    }
    let mut shape = read::shape_of(tool.input_schema)?;
    match vendor {
        Vendor::Anthropic if shape.is_recursive() => return Err(Unfit::Recursive),
        Vendor::Anthropic => {
            optional::settle(&mut shape, budget.optional_parameters());
            budget.spend(&shape)?;
        }
        Vendor::OpenAi => {
            optional::settle(&mut shape, 0);
            limits::check_openai(&shape)?;
        }
    }
    Ok(Fitted {
        schema: write::schema(&shape, vendor),
        adds_nulls: shape.fields().any(|field| field.requirement == Requirement::NullWhenAbsent),
        examples: tool
            .input_examples
            .iter()
            .filter_map(|example| examples::adjust(&shape, example))
            .collect(),
    })
}

/// The work that one schema or example may still take, in units of about a byte of output.
///
/// A few kilobytes of `$ref`s can stand for a schema of astronomical size.
struct Effort(usize);

impl Effort {
    fn new() -> Self {
        Self(512 * 1024)
    }

    fn spend(&mut self, units: usize) -> Result<(), Unfit> {
        self.0 = self.0.checked_sub(units).ok_or(Unfit::TooLarge)?;
        Ok(())
    }
}
