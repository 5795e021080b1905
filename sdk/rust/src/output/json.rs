//! Structured results.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::usage::Usage;
use crate::{IntoOutput, Output, Result, schema};

/// A structured result. `T`'s schema is the tool's output schema, and the model reads the JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<T>(pub T);

impl<T> Json<T> {
    /// Adds a usage counter. Its name is lower-case letters, digits and `_`.
    pub fn count(self, name: impl Into<String>, amount: u32) -> Counted<T> {
        Counted { value: self.0, usage: Usage::default() }.count(name, amount)
    }
}

impl<T: Serialize + JsonSchema> IntoOutput for Json<T> {
    fn into_output(self) -> Result<Output> {
        Counted { value: self.0, usage: Usage::default() }.into_output()
    }

    fn output_schema() -> Option<String> {
        Counted::<T>::output_schema()
    }
}

/// A [`Json`] result with usage counters. It has the same output schema.
///
/// ```
/// use toolcell_sdk::{Counted, Json, tool};
///
/// /// Splits a text into words.
/// #[tool(read_only)]
/// fn words(text: String) -> Counted<Vec<String>> {
///     Json(text.split_whitespace().map(String::from).collect()).count("split_requests", 1)
/// }
///
/// assert_eq!(words("a b".into()).value(), &["a", "b"]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Counted<T> {
    value: T,
    usage: Usage,
}

impl<T> Counted<T> {
    /// Adds to a usage counter.
    pub fn count(mut self, name: impl Into<String>, amount: u32) -> Self {
        self.usage.add(name.into(), amount);
        self
    }

    /// The structured result.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// The counters, by name.
    pub fn usage(&self) -> &BTreeMap<String, u32> {
        self.usage.totals()
    }
}

impl<T: Serialize + JsonSchema> IntoOutput for Counted<T> {
    fn into_output(self) -> Result<Output> {
        Ok(Output::from_json(serde_json::to_string(&self.value)?, self.usage))
    }

    fn output_schema() -> Option<String> {
        Some(schema::output_schema::<T>())
    }
}
