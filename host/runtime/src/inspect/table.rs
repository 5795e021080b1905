//! What a plugin's table would make of a component that is not served yet.

use std::sync::Arc;

use toolcell_policy::PluginConfig;

use super::InspectedTool;
use crate::definition::{self, exposed_name, is_named};
use crate::runtime::Runtime;
use crate::visible::visible_line;

impl Runtime {
    /// Checks `wasm` against `table` as a load does, and grants it nothing. The error is safe to print.
    pub async fn check_under(&self, table: &PluginConfig, wasm: Arc<[u8]>) -> Result<(), String> {
        let check = async {
            let loaded = self.host.sandbox.load(&table.name, wasm, self.config.compile).await;
            let component = loaded.map_err(|error| error.to_string())?;
            let mut checked = definition::check_all(table, &component).await?;
            definition::mark_for_approval(table, &component, &mut checked.definitions)
        };
        check.await.map_err(|reason| visible_line(&format!("{reason:.2000}")))
    }
}

impl InspectedTool {
    /// The name that callers would know it by, in a plugin named `plugin`.
    pub fn exposed_name(&self, plugin: &str) -> String {
        exposed_name(plugin, &self.name)
    }

    /// Whether `table` would expose it.
    pub fn is_served_under(&self, table: &PluginConfig) -> bool {
        let is_it = |name: &String| is_named(&table.name, &self.name, name);
        table.tools.as_ref().is_none_or(|listed| listed.iter().any(is_it))
    }

    /// Whether `table` would make its calls wait for a person.
    pub fn waits_under(&self, table: &PluginConfig) -> bool {
        match &table.approval {
            Some(listed) => listed.iter().any(|name| name == "*" || is_named(&table.name, &self.name, name)),
            None => self.is_destructive(),
        }
    }

    /// Whether it says that it is destructive.
    pub fn is_destructive(&self) -> bool {
        self.hints.contains(&"destructive")
    }

    /// Whether it says that it changes nothing, and does not contradict that.
    pub fn is_read_only(&self) -> bool {
        self.hints.contains(&"read_only") && !self.is_destructive()
    }
}
