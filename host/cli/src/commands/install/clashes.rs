//! Finds tool names that another plugin has. The host serves neither of two tools with one name.

use anyhow::bail;
use toolcell_policy::{PluginConfig, Source};
use toolcell_runtime::{Runtime, discovery};
use toolcell_sources::{fetch, fetch_pinned, verify};
use toolcell_testkit::Inspection;

use super::candidate::compile_limits;
use super::{Failed, say};
use crate::Result;

/// Refuses `names`, which `plugin` would expose, if another of `plugins` has one. `fix` ends the error.
pub(super) async fn check(
    runtime: &Runtime,
    plugins: &[PluginConfig],
    plugin: &str,
    names: &[String],
    fix: &str,
) -> Result<()> {
    // A tool's name starts with its plugin's, so most plugins need not be fetched or compiled.
    let may_have = |other: &PluginConfig, name: &str| {
        name.strip_prefix(other.name.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    for other in plugins {
        if other.name == plugin || !names.iter().any(|name| may_have(other, name)) {
            continue;
        }
        let Some(found) = inspect(runtime, other).await else {
            say(format!("`{}` does not load, so its tools' names were not compared.", other.name))?;
            continue;
        };
        let served = found.tools.iter().filter(|tool| tool.is_served_under(other));
        if let Some(name) = served.map(|tool| tool.exposed_name(&other.name)).find(|it| names.contains(it)) {
            bail!(Failed(format!(
                "`{plugin}` would have a tool `{name}`, as plugin `{}` does, and neither would be served; {fix}",
                other.name
            )));
        }
    }
    Ok(())
}

/// For a pinned plugin, inspects the pinned version, which a running host serves even after its file has changed.
async fn inspect(runtime: &Runtime, plugin: &PluginConfig) -> Option<Inspection> {
    let config = &runtime.config();
    let wasm = match (&plugin.source, plugin.provenance.pinned_digest()) {
        (source, Some(digest)) => fetch_pinned(config, source, digest).await.ok()?,
        (Source::Oci(_) | Source::Web(_), None) => return None,
        (source, None) => fetch(config, source).await.ok()?,
    };
    verify(&wasm, &plugin.provenance.trusted_keys).ok()?;
    let limits = compile_limits(config, &plugin.source);
    let mut component = runtime.sandbox.load(&plugin.name, wasm.into(), limits).await.ok()?;
    if component.finds_tools() {
        let found = discovery::known(config, plugin, component.digest()).ok()??;
        component = component.with_found(&plugin.name, &found, plugin.discovery_key());
    }
    Some(toolcell_testkit::inspect_found(&plugin.name, component).await)
        .filter(|found| !found.tools.is_empty())
}
