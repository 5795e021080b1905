//! What a model is told that it can call.

use serde_json::Value;
use toolcell_policy::{Caller, ToolSearch};
use toolcell_wire::{Definition, Format};

use crate::catalog::Tool;
use crate::runtime::Runtime;
use crate::search;

/// One entry of a tool list: a plugin's tool, or one of the host's two for tool search.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Listing<'a> {
    /// Its name, description, input schema and examples.
    pub definition: Definition<'a>,
    /// What its structured output satisfies.
    pub output_schema: Option<&'a Value>,
    /// What it does to the world.
    pub hints: Hints,
}

/// What a tool does to the world. All but `is_open_world` are its plugin's own claims.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Hints {
    /// It changes nothing.
    pub is_read_only: bool,
    /// A repeated call changes nothing more.
    pub is_idempotent: bool,
    /// It can do what cannot be undone. None if that is not known.
    pub is_destructive: Option<bool>,
    /// It can reach the network.
    pub is_open_world: bool,
}

impl Tool {
    /// As a tool list has it.
    pub fn listing(&self) -> Listing<'_> {
        Listing {
            definition: self.for_model(),
            output_schema: self.definition.output.as_ref().map(|schema| schema.document()),
            hints: Hints {
                is_read_only: self.definition.is_read_only,
                is_idempotent: self.definition.is_idempotent,
                is_destructive: self.definition.is_destructive,
                is_open_world: self.plugin.sandboxed.access().has_network(),
            },
        }
    }
}

impl Runtime {
    /// The tool list of `caller`: all its tools, or with `tool_search` those that are always listed.
    pub fn listings<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = Listing<'a>> {
        let search = self.config.tool_search.as_ref();
        let is_listed = move |tool: &&Tool| search.is_none_or(|search| search.is_always_listed(tool.name()));
        let own = search.map(|_| search::listings()).into_iter().flatten();
        own.chain(self.tools(caller).filter(is_listed).map(Tool::listing))
    }

    /// Whether `tool_search` is on.
    pub fn has_tool_search(&self) -> bool {
        self.config.tool_search.is_some()
    }

    /// Whether the tool list is the same whatever plugins load.
    pub fn has_fixed_list(&self) -> bool {
        self.config.tool_search.as_ref().is_some_and(ToolSearch::lists_no_other)
    }

    /// [`Runtime::listings`] as the `tools` of a request in `format`.
    pub fn tool_list(&self, caller: &Caller, format: Format, strict: bool) -> Vec<Value> {
        toolcell_wire::tool_list(format, &self.definitions(caller), strict)
    }

    pub(crate) fn definitions<'a>(&'a self, caller: &'a Caller) -> Vec<Definition<'a>> {
        self.listings(caller).map(|listing| listing.definition).collect()
    }
}
