//! Test tools natively, from JSON.
//!
//! A tool is an ordinary function, so most tests just call it. These helpers also cover how its
//! input is read and what the model is shown. They apply no sandbox and no schema check: a bound
//! such as `#[schemars(range(..))]` is enforced by the host alone.
//!
//! The stand-ins for the network, storage, settings, other tools and the log are per thread, and so
//! per test.
//!
//! ```
//! use toolcell_sdk::serde_json::json;
//! use toolcell_sdk::{testing, tool};
//!
//! /// Adds two numbers.
//! #[tool(read_only)]
//! fn add(a: f64, b: f64) -> f64 {
//!     a + b
//! }
//!
//! assert_eq!(testing::call::<add>(json!({"a": 1, "b": 2})).unwrap().to_text(), "3");
//! assert_eq!(testing::definition::<add>().input_schema["required"], json!(["a", "b"]));
//! ```

use serde_json::Value;

use crate::bindings::types;
#[cfg(not(target_arch = "wasm32"))]
pub use crate::http::double::{HttpRequest, HttpResponse, serve_http};
#[cfg(not(target_arch = "wasm32"))]
pub use crate::kv::double::deny_kv;
#[cfg(not(target_arch = "wasm32"))]
pub use crate::tools::double::serve_tool;
use crate::{Output, Result, Tool};

/// A tool as the host learns of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// Its name within the plugin.
    pub name: String,
    /// Its doc comment, as the model reads it.
    pub description: String,
    /// The schema of its arguments.
    pub input_schema: Value,
    /// Its `example` options.
    pub input_examples: Vec<Value>,
    /// The schema of its [`Json`](crate::Json) result.
    pub output_schema: Option<Value>,
    /// The schema of its [`Context`](crate::Context)'s parameters.
    pub parameters_schema: Option<Value>,
    /// Whether it has the `read_only` option.
    pub read_only: bool,
    /// Whether it has the `idempotent` option.
    pub idempotent: bool,
    /// Whether it has the `destructive` option.
    pub destructive: bool,
}

/// Describes a tool.
///
/// # Panics
///
/// If one of its examples is not JSON.
pub fn definition<T: Tool>() -> Definition {
    let parse = |json: String| serde_json::from_str(&json).unwrap_or_else(|error| panic!("{json}: {error}"));
    let tool = T::definition();
    Definition {
        name: tool.name,
        description: tool.description,
        input_schema: parse(tool.input_schema),
        input_examples: tool.input_examples.into_iter().map(parse).collect(),
        output_schema: tool.output_schema.map(parse),
        parameters_schema: tool.parameters_schema.map(parse),
        read_only: tool.hints.read_only,
        idempotent: tool.hints.idempotent,
        destructive: tool.hints.destructive,
    }
}

/// Calls a tool with a model's input.
pub fn call<T: Tool>(input: Value) -> Result<Output> {
    T::call(&input.to_string(), host_context(None))
}

/// Calls a tool with a model's input and a caller's parameters.
pub fn call_with_parameters<T: Tool>(input: Value, parameters: Value) -> Result<Output> {
    T::call(&input.to_string(), host_context(Some(parameters.to_string())))
}

/// Sets what [`granted_dirs`](crate::fs::granted_dirs) gives on this thread. It confines nothing.
#[cfg(not(target_arch = "wasm32"))]
pub fn grant_dirs(dirs: Vec<crate::fs::GrantedDir>) {
    crate::fs::TEST_GRANTS.set(dirs);
}

/// Sets what [`config::get`](crate::config::get) gives for a name on this thread.
#[cfg(not(target_arch = "wasm32"))]
pub fn set_config(name: impl Into<String>, value: impl Into<String>) {
    crate::config::TEST_SETTINGS.with_borrow_mut(|settings| settings.insert(name.into(), value.into()));
}

/// Makes [`conversation_state`](crate::conversation_state) fail on this thread, as it does without the grant.
#[cfg(not(target_arch = "wasm32"))]
pub fn deny_conversation_state() {
    crate::conversation_state::TEST_STATE.set(None);
}

/// What this thread has [logged](crate::log) since it was last asked, as lines like `warn: Slow.`
#[cfg(not(target_arch = "wasm32"))]
pub fn take_logs() -> Vec<String> {
    crate::log::TEST_LINES.take()
}

pub(crate) fn host_context(parameters: Option<String>) -> types::Context {
    types::Context {
        call_id: String::new(),
        parameters,
        transcript: None,
        model: None,
        prior_usage: Vec::new(),
        extensions: Vec::new(),
    }
}
