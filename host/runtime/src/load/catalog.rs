//! Makes a catalog from the plugins as they have loaded so far.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use toolcell_engine::{Catalog, Problem, Tool, escape_line};
use toolcell_policy::Config;

use super::PluginEntry;

/// Once `is_complete`, a plugin that a reload adds is simply absent until it has loaded.
pub(super) fn assemble(
    config: &Arc<Config>,
    entries: &HashMap<String, PluginEntry>,
    is_complete: bool,
) -> Catalog {
    let mut catalog = Catalog::empty(config);
    catalog.is_complete = is_complete;
    let (mut claims, mut loading) = (BTreeMap::<&str, Vec<&Tool>>::new(), Vec::new());
    for name in config.plugins.iter().map(|table| table.name.as_str()) {
        let version = entries.get(name).and_then(|entry| entry.version.as_ref());
        for tool in version.iter().flat_map(|version| &version.tools) {
            claims.entry(tool.name()).or_default().push(tool);
        }
        catalog.plugins.extend(version.map(|version| Arc::clone(&version.plugin)));
        match (version, entries.get(name).and_then(|entry| entry.error.as_ref())) {
            (Some(_), Some(error)) => report(
                &mut catalog,
                name,
                &format!("not reloaded, so its last good version is served: {error}"),
            ),
            (None, Some(error)) => report(&mut catalog, name, &format!("not loaded: {error}")),
            (None, None) if !is_complete => loading.push(name),
            (_, None) => {}
        }
    }
    // A plugin that is still loading may yet claim a name that starts with its own, so such a name is not served yet.
    let starts = |name: &str, plugin| {
        name.strip_prefix(plugin).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    claims.retain(|name, _| !loading.iter().any(|plugin| starts(name, *plugin)));
    for (name, tools) in claims {
        // Neither side gets a contested name, so that no plugin can take over another's calls.
        match tools[..] {
            [tool] => catalog.insert(tool.clone()),
            _ => report(&mut catalog, &tools[1].plugin.name, &clash(name, &tools)),
        }
    }
    catalog
}

fn report(catalog: &mut Catalog, plugin: &str, message: &str) {
    let message = escape_line(&message[..message.floor_char_boundary(2000)]);
    catalog.problems.push(Problem { plugin: plugin.to_owned(), message });
}

fn clash(name: &str, tools: &[&Tool]) -> String {
    let side = |tool: &&Tool| format!("tool `{}` of plugin `{}`", tool.definition.own_name, tool.plugin.name);
    let sides = tools.iter().map(side).collect::<Vec<_>>().join(" and ");
    format!(
        "{sides} would both be named `{name}`, so neither is served; rename a plugin, or leave one out with `tools`"
    )
}
