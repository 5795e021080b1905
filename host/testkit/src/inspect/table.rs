//! Applies a plugin's table in the config to a component that is not served yet.

use toolcell_engine::escape_line;
use toolcell_policy::{PluginConfig, RecipientRule};
use toolcell_runtime::manifest;
use toolcell_sandbox::Component;

use super::InspectedTool;

/// Checks `component` against `table` as a load does, and grants it nothing. The error is safe to print.
pub async fn check_under(table: &PluginConfig, component: &Component) -> Result<(), String> {
    let checked = manifest::check_under(table, component).await;
    checked.map(drop).map_err(|reason| escape_line(&format!("{reason:.2000}")))
}

impl InspectedTool {
    /// The name that callers would know the tool by, in a plugin named `plugin`.
    pub fn exposed_name(&self, plugin: &str) -> String {
        manifest::exposed_name(plugin, &self.name)
    }

    /// Whether `table` would expose the tool.
    pub fn is_served_under(&self, table: &PluginConfig) -> bool {
        manifest::is_served(table, &self.name)
    }

    /// Whether `table` would make the tool's calls wait for a person.
    pub fn waits_under(&self, table: &PluginConfig) -> bool {
        manifest::needs_approval(table, &self.name, self.is_destructive())
    }

    /// The entry of `table`'s `recipients` for the tool, if it has one.
    pub fn recipients_under<'a>(&self, table: &'a PluginConfig) -> Option<&'a RecipientRule> {
        table.recipients.iter().find(|rule| manifest::is_named(&table.name, &self.name, &rule.tool))
    }

    /// Whether the tool has the `destructive` hint.
    pub fn is_destructive(&self) -> bool {
        self.hints.contains(&"destructive")
    }

    /// Whether the tool has the `read_only` hint, and not `destructive` too.
    pub fn is_read_only(&self) -> bool {
        self.hints.contains(&"read_only") && !self.is_destructive()
    }
}
