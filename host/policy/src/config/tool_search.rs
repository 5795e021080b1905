//! Whether models search for tools in place of being given them all.

use wildmatch::WildMatch;

use super::PluginConfig;
use crate::reader::{Node, Result};

/// The `tool_search` key, when it is on.
#[derive(Clone, Debug, Default)]
pub struct ToolSearch {
    always: Vec<WildMatch>,
}

impl ToolSearch {
    /// The tool that finds others.
    pub const SEARCH: &str = "toolcell_search";
    /// The tool that calls what was found.
    pub const CALL: &str = "toolcell_call";

    /// Whether the tool with this exposed name is listed beside the search and call tools.
    pub fn is_always_listed(&self, tool: &str) -> bool {
        self.always.iter().any(|pattern| pattern.matches(tool))
    }

    /// Whether the search and call tools are all that is listed.
    pub fn lists_no_other(&self) -> bool {
        self.always.is_empty()
    }

    /// Lists the tool of each `builtin:code` too, since no model would think of searching for it.
    pub(crate) fn listing_code(mut self, plugins: &[PluginConfig]) -> Self {
        let names = plugins.iter().filter(|plugin| plugin.source.is_code()).map(|plugin| &*plugin.name);
        let exposed = names.map(|name| if name == "code" { name.to_owned() } else { format!("{name}_code") });
        self.always.extend(exposed.map(|name| WildMatch::new(&name)));
        self
    }

    pub(crate) fn read(node: &Node<'_>, plugins: &[(&str, Node<'_>)]) -> Result<Option<Self>> {
        let always = if node.is_table() {
            node.table(&["always"])?.list("always", Node::pattern)?
        } else if node.bool()? {
            Vec::new()
        } else {
            return Ok(None);
        };
        // Only a plugin with one of these names could expose a tool under a name of the host's.
        match plugins.iter().find(|(name, _)| ["toolcell", Self::SEARCH, Self::CALL].contains(name)) {
            Some((_, plugin)) => Err(plugin.error("`tool_search` needs this name; rename the plugin")),
            None => Ok(Some(Self { always })),
        }
    }
}
