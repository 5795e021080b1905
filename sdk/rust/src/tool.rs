//! What `#[tool]` implements.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::bindings::types;
use crate::schema::{input_schema, rounding};
use crate::{Error, Output, Result};

/// A tool, as [`plugin!`](crate::plugin!) and [`testing`](crate::testing) name it.
///
/// Only [`#[tool]`](macro@crate::tool) implements this, for a type that it names after the function.
pub trait Tool {
    #[doc(hidden)]
    const NAME: &'static str;

    #[doc(hidden)]
    fn definition() -> types::Tool;

    #[doc(hidden)]
    fn call(input: &str, context: types::Context) -> Result<Output>;
}

/// The host has checked the schema, but a type's own `Deserialize` may ask for more than that.
pub fn parse_input<T: DeserializeOwned + JsonSchema>(input: &str) -> Result<T> {
    let wrong = |problem: String| Error::invalid_input(format!("The input is wrong: {problem}"));
    let parsed = serde_json::from_str(input).map_err(|error| wrong(error.to_string()))?;
    rounding::check(input, input_schema::<T>).map_err(wrong)?;
    Ok(parsed)
}

/// Says which of Anthropic's own tools, or which command of one, a tool can answer.
pub fn answers(what: &str) -> types::Extension {
    types::Extension { name: "answers".into(), value: serde_json::Value::from(what).to_string() }
}

/// An extension that only needs to be there.
pub fn flag(name: &str) -> types::Extension {
    types::Extension { name: name.into(), value: "true".into() }
}

/// Whether the host only wants the parameters checked.
pub fn is_check(context: &types::Context) -> bool {
    context.extensions.iter().any(|extension| extension.name == "check")
}
