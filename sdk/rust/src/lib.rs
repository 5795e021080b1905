#![doc = include_str!("../README.md")]

// The macros name this crate from outside, and the unit tests use them.
#[cfg(test)]
extern crate self as toolcell_sdk;

mod bindings;
pub mod config;
mod context;
pub mod conversation_state;
pub mod discovery;
mod error;
pub mod escapes;
pub mod fs;
pub mod http;
pub mod kv;
pub mod log;
pub mod models;
mod need;
mod output;
mod plugin;
mod schema;
pub mod testing;
mod tool;
pub mod tools;
mod usage;

pub use {schemars, serde, serde_json};

/// Derives `Serialize`, `Deserialize` and `JsonSchema` through this crate's re-exports, so that a
/// struct or enum can be an argument, a [`Json`] result or a [`Context`]'s parameters.
///
/// Doc comments become descriptions. `#[serde(..)]` and `#[schemars(..)]` go below it.
///
/// ```
/// #[toolcell_sdk::data]
/// #[serde(rename_all = "snake_case")]
/// enum Order {
///     NewestFirst,
///     OldestFirst,
/// }
/// ```
pub use toolcell_sdk_macros::data;
/// Makes a function a tool. List it in [`plugin!`] to export it.
///
/// The doc comment is the description that the model reads, so say what the tool does, when to use
/// it and when not. Each argument is a property of the input, described by its own doc comment and
/// shaped by any `#[serde(..)]` and `#[schemars(..)]`; an `Option` may be left out. Those two
/// attributes also go on the function, below `#[tool]`, to shape the input as a whole. One argument
/// may be a `&`[`Context`]. The function returns any [`IntoOutput`].
///
/// | Option | Meaning |
/// |---|---|
/// | `read_only` | It changes nothing, so it may run beside other such calls |
/// | `idempotent` | Repeating it with the same input changes nothing more |
/// | `destructive` | It does what a person should confirm first |
/// | `exclusive` | It reads files and writes them back, so no other such call may run meanwhile in its writable directories |
/// | `check = function` | A `fn(&Context<P>) -> Result<()>` that checks the caller's parameters before any model is asked. It has no grant but `config` |
/// | `name = "…"` | Its name, instead of the function's |
/// | `example = "…"` | A typical input, as JSON. May be repeated |
/// | `answers = "…"` | It takes the input of Anthropic's `memory` tool, or of one command of its editor, as in `text_editor.view` |
///
/// ```
/// /// Repeats a text.
/// #[toolcell_sdk::tool(read_only, example = r#"{"text": "ab", "times": 3}"#)]
/// #[serde(deny_unknown_fields)]
/// fn repeat(
///     text: String,
///     /// Twice if left out.
///     #[schemars(range(min = 1, max = 10))]
///     times: Option<usize>,
/// ) -> String {
///     text.repeat(times.unwrap_or(2))
/// }
///
/// assert_eq!(repeat("ab".into(), None), "abab");
/// ```
///
/// The macro adds a [`Tool`] type with the function's name, so the function cannot share a scope
/// with a module of that name. Move it into the module, or rename it and use `name`.
pub use toolcell_sdk_macros::tool;

pub use crate::context::{Context, Turn};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::need::Need;
pub use crate::output::{Content, Counted, IntoOutput, Json, Output};
pub use crate::tool::Tool;

/// What the macros expand to. No part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::bindings::discovery as discovery_bindings;
    pub use crate::bindings::generated as bindings;
    pub use crate::bindings::types::{Context as HostContext, Hints, Tool as Definition};
    pub use crate::plugin::{Entry, Plugin};
    pub use crate::schema::doc_text::unwrap_lines;
    pub use crate::schema::input_schema;
    pub use crate::tool::{answers, flag, is_check, parse_input};
}
