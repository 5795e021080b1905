//! Tools that a plugin finds when it loads, from its settings or from a server.
//!
//! ```
//! use toolcell_sdk::discovery::{Call, Finder, Found, FoundTool, Request};
//! use toolcell_sdk::{Need, Output, Result, config, plugin};
//!
//! struct Greetings;
//!
//! impl Finder for Greetings {
//!     fn discover(_: Request) -> Result<Found> {
//!         let tool = |word: &str| FoundTool {
//!             name: format!("say {word}"),
//!             description: format!("Says {word}."),
//!             binding: toolcell_sdk::serde_json::json!(word).to_string(),
//!             ..FoundTool::default()
//!         };
//!         let words = config::get("words").unwrap_or_default();
//!         Ok(Found { tools: words.split(',').map(tool).collect(), ..Found::default() })
//!     }
//!
//!     fn call(call: Call<'_>) -> Result<Output> {
//!         Ok(Output::text(toolcell_sdk::serde_json::from_str::<String>(call.binding)?))
//!     }
//! }
//!
//! plugin! {
//!     tools: [],
//!     needs: [Need::config("words", "Each becomes a tool")],
//!     finder: Greetings,
//! }
//! ```

use crate::bindings::finder;
use crate::bindings::types::{self, Hints};
use crate::{Context, Error, Need, Output, Result};

/// Finds tools and runs them. Name it as `finder` in [`plugin!`](crate::plugin!).
pub trait Finder {
    /// Runs at load, under the plugin's grants. An error's message is for the operator.
    ///
    /// If the plugin is granted any origin, the host pins the answer until `toolcell update`.
    fn discover(request: Request) -> Result<Found>;

    /// Runs one of the tools that were found.
    fn call(call: Call<'_>) -> Result<Output>;
}

/// What the host gives a plugin to find its tools with.
#[derive(Clone, Debug, Default)]
pub struct Request {
    files: Vec<(String, Vec<u8>)>,
}

impl Request {
    /// Takes the content of the file that a [`Need::file_setting`] names. None if its value is a URL.
    pub fn take_file(&mut self, setting: &str) -> Option<Vec<u8>> {
        let at = self.files.iter().position(|(name, _)| name == setting)?;
        Some(self.files.swap_remove(at).1)
    }

    /// Adds a file, for a test.
    pub fn with_file(mut self, setting: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        self.files.push((setting.into(), data.into()));
        self
    }
}

/// What a plugin found.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// A name for the plugin that `toolcell add` proposes. It may be empty.
    pub name: String,
    /// The version of what was found. It may be empty.
    pub version: String,
    /// What was found, for the operator. It may be empty.
    pub description: String,
    /// They are served beside the plugin's other tools.
    pub tools: Vec<FoundTool>,
    /// The name of each thing that could not be made a tool, and why.
    pub skipped: Vec<(String, String)>,
    /// The [`Need::http`] and [`Need::secret`] that finding and calling these tools takes. `toolcell add`
    /// proposes them in place of those that the plugin declares, which still bound what it gets.
    pub needs: Vec<Need>,
}

/// One tool that was found. Its schemas and its binding are JSON text, so that numbers stay exact.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FoundTool {
    /// Any text. The host makes a valid name from it, and a [`Call`] has the original.
    pub name: String,
    /// What it does, for the model.
    pub description: String,
    /// A JSON Schema for an object. The default takes any.
    pub input_schema: String,
    /// If present, every successful call has a structured result that satisfies it.
    pub output_schema: Option<String>,
    /// It changes nothing.
    pub read_only: bool,
    /// Repeating it with the same input changes nothing more.
    pub idempotent: bool,
    /// It does what a person should confirm first.
    pub destructive: bool,
    /// All that a call needs to know of the tool. It is kept in the lock file, so it holds no secret.
    pub binding: String,
}

impl Default for FoundTool {
    fn default() -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            input_schema: r#"{"type":"object"}"#.into(),
            output_schema: None,
            read_only: false,
            idempotent: false,
            destructive: false,
            binding: "null".into(),
        }
    }
}

/// One call of a tool that was found.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    /// The tool's [`FoundTool::name`].
    pub name: &'a str,
    /// The tool's [`FoundTool::binding`].
    pub binding: &'a str,
    /// JSON that satisfies the tool's input schema.
    pub input: &'a str,
    /// What the host knows about the call.
    pub context: Context,
}

#[doc(hidden)]
pub fn __discover<F: Finder>(request: finder::Request) -> Result<finder::Found, types::Failure> {
    let files = request.files.into_iter().map(|file| (file.setting, file.data)).collect();
    let found = F::discover(Request { files }).map_err(Error::into_wit)?;
    Ok(finder::Found {
        name: found.name,
        version: found.version,
        description: found.description,
        tools: found.tools.into_iter().map(FoundTool::into_wit).collect(),
        skipped: found.skipped.into_iter().map(|(name, reason)| finder::Skipped { name, reason }).collect(),
        needs: found.needs.into_iter().map(Need::into_wit).collect(),
        extensions: Vec::new(),
    })
}

/// Whether the call is of a tool that was found, since only those have a binding.
#[doc(hidden)]
pub fn __is_found(context: &types::Context) -> bool {
    context.extensions.iter().any(|extension| extension.name == "binding")
}

#[doc(hidden)]
pub fn __call<F: Finder>(
    name: &str,
    input: &str,
    mut context: types::Context,
) -> Result<types::Output, types::Failure> {
    let binding = context.extensions.iter_mut().find(|extension| extension.name == "binding");
    let binding = &binding.map(|extension| std::mem::take(&mut extension.value)).unwrap_or_default();
    let output =
        Context::__from_host(context).and_then(|context| F::call(Call { name, binding, input, context }));
    output.map(Output::into_wit).map_err(Error::into_wit)
}

impl FoundTool {
    fn into_wit(self) -> finder::FoundTool {
        let Self { read_only, idempotent, destructive, .. } = self;
        let tool = types::Tool {
            name: self.name,
            description: self.description,
            input_schema: self.input_schema,
            input_examples: Vec::new(),
            output_schema: self.output_schema,
            parameters_schema: None,
            hints: Hints { read_only, idempotent, destructive },
            extensions: Vec::new(),
        };
        finder::FoundTool { tool, binding: self.binding }
    }
}
