//! Which tools there are, and which of them a caller sees.

mod parameters;
mod programs;
pub(crate) mod search;
mod signature;
mod tool;

use std::collections::BTreeMap;
use std::sync::Arc;

use toolcell_policy::{Caller, Config, ToolSearch, nearest};

use self::programs::Descriptions;
use self::search::Searcher;
pub(crate) use self::tool::DIRECT_ONLY;
pub use self::tool::{CalledBy, Definition, Hints, Listing, Plugin, Tool, escaped_review};
use crate::error::{ErrorCode, ToolError};
use crate::text::escape_line;

/// An immutable snapshot of a config and the tools that have loaded under it. A reload makes a new one.
pub struct Catalog {
    /// The config that is served.
    pub config: Arc<Config>,
    /// The plugins that loaded, in the order of the config.
    pub plugins: Vec<Arc<Plugin>>,
    /// Why some plugins or tools of the config are not served.
    pub problems: Vec<Problem>,
    /// Whether every plugin has loaded or failed. Once true, it stays true through reloads.
    pub is_complete: bool,
    /// Why the config's file, as it is now, is not the one in use.
    pub bad_edit: Option<String>,
    /// The keys whose edits take effect only at the next start.
    pub needs_restart: Vec<&'static str>,
    pub(crate) tools: BTreeMap<String, Tool>,
    searcher: Searcher,
    /// By the name of each tool that runs programs.
    program_descriptions: BTreeMap<String, Descriptions>,
}

/// Why a plugin, or one of its tools, is not served.
#[derive(Clone, Debug, serde::Serialize, thiserror::Error)]
#[error("plugin `{plugin}`: {message}")]
pub struct Problem {
    /// The plugin's key in the config.
    pub plugin: String,
    /// The cause and the fix, on one line that is safe to print.
    pub message: String,
}

impl Catalog {
    /// A catalog in which nothing has loaded yet.
    pub fn empty(config: &Arc<Config>) -> Self {
        let (plugins, problems, is_complete, bad_edit, needs_restart, tools, searcher) = Default::default();
        let (config, program_descriptions) = (Arc::clone(config), BTreeMap::new());
        Self {
            config,
            plugins,
            problems,
            is_complete,
            bad_edit,
            needs_restart,
            tools,
            searcher,
            program_descriptions,
        }
    }

    /// Serves `tool` under its name.
    pub fn insert(&mut self, tool: Tool) {
        if tool.definition.runs_programs {
            self.program_descriptions.insert(tool.name().to_owned(), Descriptions::new(&self.config));
        }
        self.tools.insert(tool.name().to_owned(), tool);
    }

    /// The tool of that name, if `caller` may use it.
    pub fn tool(&self, caller: &Caller, name: &str) -> Option<&Tool> {
        self.tools.get(name).filter(|_| caller.may_use(name))
    }

    /// The tools that `caller` may use, by name.
    pub fn tools<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a Tool> {
        self.tools.values().filter(|tool| caller.may_use(tool.name()))
    }

    /// The tool list of `caller`: all that it may call directly, or with `tool_search` those that are always listed.
    pub fn listings<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = Listing<'a>> {
        let own =
            self.has_search_for(caller).then(|| [search::SEARCH.listing(false), search::CALL.listing(true)]);
        let listed = self.tools(caller).filter(|tool| tool.is_direct() && self.is_listed(tool)).map(|tool| {
            let mut listing = tool.listing();
            listing.description = self.description_for(caller, tool);
            listing
        });
        own.into_iter().flatten().chain(listed)
    }

    /// Whether `caller` is offered the host's two tools for tool search.
    pub fn has_search_for(&self, caller: &Caller) -> bool {
        self.config.tool_search.is_some() && !caller.wants_no_tools()
    }

    fn is_listed(&self, tool: &Tool) -> bool {
        self.config.tool_search.as_ref().is_none_or(|search| search.is_always_listed(tool.name()))
    }

    /// Whether the tool list is the same whatever plugins load.
    pub fn has_fixed_list(&self) -> bool {
        self.config.tool_search.as_ref().is_some_and(ToolSearch::lists_no_other)
    }

    /// Whether `name` is one of the host's two tools for tool search, and they are turned on.
    pub fn is_for_search(&self, name: &str) -> bool {
        self.config.tool_search.is_some() && [ToolSearch::SEARCH, ToolSearch::CALL].contains(&name)
    }

    /// The same error whether no tool has `name` or the caller may not use it.
    pub(crate) fn unknown_tool(&self, caller: &Caller, name: &str) -> ToolError {
        let name = escape_line(&name[..name.floor_char_boundary(128)]);
        let by_own_name = self.tools(caller).find(|tool| tool.definition.own_name == name).map(Tool::name);
        let guess = by_own_name.or_else(|| nearest(&name, self.tools(caller).map(Tool::name)));
        let advice = match guess.filter(|guess| *guess != name) {
            Some(guess) => format!("Did you mean `{guess}`?"),
            None if self.has_search_for(caller) => format!("Find one with `{}`.", ToolSearch::SEARCH),
            None => "Use one of the tools that are listed.".to_owned(),
        };
        ErrorCode::InvalidInput.with(format!("There is no tool named `{name}`. {advice}"))
    }
}
