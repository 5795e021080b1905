//! Fits a tool's schema to a vendor's strict subset.
//!
//! The schema is first read into an [`InputShape`], which has no `allOf`, `oneOf` or type array, and no `$ref` other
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

pub use self::budget::StrictBudget;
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

/// Why a tool cannot be strict. Each message goes on from a subject, which is a property or the whole schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error(
        "takes a value of any type, or keys of the caller's choosing; give each value a type, and each object its properties"
    )]
    FreeForm,
    #[error("refers to itself; give it a fixed depth")]
    Recursive,
    #[error("has a keyword, name or constant that the strict subset cannot say; simplify it")]
    Inexpressible,
    /// The schema exceeds the vendor's limits, or the work allowed for one schema.
    #[error("is too deep, or has too many properties or enum values; split the tool")]
    TooLarge,
    /// Too little is left of the request's budget.
    #[error("has too many optional or union-typed parameters; require more, or split the tool")]
    OverBudget,
}

type Result<T, E = Obstacle> = std::result::Result<T, E>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Vendor {
    Anthropic,
    OpenAi,
}

/// Makes the tool's schema strict for `format`. Only Anthropic has a `budget`, which is spent only on success.
pub(crate) fn fit(format: Format, tool: &Definition<'_>, budget: &mut StrictBudget) -> Result<Fitted> {
    let vendor = if format == Format::Anthropic { Vendor::Anthropic } else { Vendor::OpenAi };
    if vendor == Vendor::Anthropic && budget.tools == 0 {
        return Err(Obstacle::OverBudget);
    }
    let mut shape = read::shape_of(tool.input_schema)?;
    match vendor {
        Vendor::Anthropic if shape.is_recursive() => return Err(Obstacle::Recursive),
        Vendor::Anthropic => {
            optional::settle(&mut shape, budget.optional_parameters);
            budget.spend(&shape)?;
        }
        Vendor::OpenAi => {
            optional::settle(&mut shape, 0);
            limits::check_openai(&shape)?;
        }
    }
    let examples = tool.input_examples.iter().filter_map(|example| examples::adjust(&shape, example));
    let adds_nulls = shape.fields().any(|field| field.requirement == Requirement::NullWhenAbsent);
    Ok(Fitted { schema: write::schema(&shape, vendor), examples: examples.collect(), adds_nulls })
}

/// The work that one schema or example may still take, in units of about a byte of output.
///
/// A few kilobytes of `$ref`s can stand for a schema of astronomical size.
struct Effort(usize);

impl Effort {
    fn new() -> Self {
        Self(512 * 1024)
    }

    fn spend(&mut self, units: usize) -> Result<()> {
        self.0 = self.0.checked_sub(units).ok_or(Obstacle::TooLarge)?;
        Ok(())
    }
}
