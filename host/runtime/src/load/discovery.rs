//! Where the tools of a plugin that finds them come from: the lock file, an earlier load, or the plugin itself.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use toolcell_engine::Runner;
use toolcell_policy::{Capability, Config, Digest, Lock, PluginConfig, RequestSecrets, Source, format_size};
use toolcell_sandbox::Sandbox;
pub use toolcell_sandbox::{Component, Discovered, Found, Proposal};

const FOLDER: &str = "definitions";

/// Why a plugin has no tools.
pub(super) struct NotFound {
    pub(super) reason: String,
    /// Whether its server may answer later.
    pub(super) may_pass: bool,
}

/// `component` with the tools that it serves under `table`.
///
/// A server's first answer is kept in `state` until the lock file pins one. So no restart lets it change a tool.
pub(super) async fn complete(
    sandbox: &Sandbox,
    config: &Config,
    table: &PluginConfig,
    component: Component,
) -> Result<Component, NotFound> {
    if !component.finds_tools() {
        return Ok(component);
    }
    let (name, key) = (&table.name, table.discovery_key());
    let lasting = |reason| NotFound { reason, may_pass: false };
    if table.definitions.as_ref().is_some_and(|pinned| pinned.found_under != key) {
        return Err(lasting(stale(name)));
    }
    let found = match known(config, table, component.digest()).map_err(lasting)? {
        Some(found) => found,
        None => {
            let may_pass = table.grants.has_http();
            let discovered = discover(sandbox, config, table, &component, RequestSecrets::default()).await;
            let found = discovered.map_err(|reason| NotFound { reason, may_pass })?.found;
            if !found.has_tools() && component.manifest().tools.is_empty() {
                // A server that is still starting may have none yet.
                return Err(NotFound { reason: "it found no tools".to_owned(), may_pass });
            }
            if table.grants.has_http() && found.has_tools() {
                remember(&path(config, table, component.digest()), &found)
                    .map_err(|error| lasting(format!("its tools cannot be kept in `state`: {error}")))?;
            }
            found
        }
    };
    if table.grants.has_http() && table.definitions.is_none() {
        tracing::warn!(
            "plugin `{name}` serves the tools that it first found; review and pin them with `toolcell update {name}`"
        );
    }
    Ok(component.with_found(name, &found, key))
}

pub(super) fn stale(name: &str) -> String {
    format!(
        "its tools were pinned under another `config` or `source`; review and pin them again with `toolcell update {name}`"
    )
}

/// The tools that the lock file pins for `table`, or else those that a load of the component `digest` kept.
pub fn known(config: &Config, table: &PluginConfig, digest: &str) -> Result<Option<Found>, String> {
    let again = format!("pin them again with `toolcell update {}`", table.name);
    let json = match &table.definitions {
        Some(pinned) => pinned.json.to_string(),
        None if !table.grants.has_http() => return Ok(None),
        None => match std::fs::read_to_string(path(config, table, digest)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| {
                format!("the tools that it found earlier cannot be read: {error}; {again}")
            })?,
        },
    };
    Found::from_json(&json)
        .map(Some)
        .map_err(|error| format!("its pinned tools are damaged: {error}; {again}"))
}

/// The component of `table`, with the tools that are known for it. No server is asked. The error is untrusted text.
pub async fn as_served(
    sandbox: &Sandbox,
    config: &Config,
    table: &PluginConfig,
) -> Result<Component, String> {
    let component = super::source::load(sandbox, config, table).await?;
    if component.finds_tools()
        && table.grants.has_http()
        && known(config, table, component.digest())?.is_none()
    {
        return Err(stale(&table.name));
    }
    complete(sandbox, config, table, component).await.map_err(|failure| failure.reason)
}

/// The tools that `table` serves, if it has any yet, and those that its server has now. The error is untrusted text.
pub async fn served_and_current(
    sandbox: &Sandbox,
    config: &Config,
    table: &PluginConfig,
) -> Result<(Option<Found>, Found), String> {
    let component = super::source::load(sandbox, config, table).await?;
    let current = discover(sandbox, config, table, &component, RequestSecrets::default()).await?;
    Ok((known(config, table, component.digest())?, current.found))
}

/// Asks `component` for its tools, under the grants and limits of `table`. The error is untrusted text.
pub async fn discover(
    sandbox: &Sandbox,
    config: &Config,
    table: &PluginConfig,
    component: &Component,
    secrets: RequestSecrets,
) -> Result<Discovered, String> {
    let (grants, limits) = (table.grants.clone(), table.limits.clone());
    let plugin = sandbox.grant(&table.name, component.clone(), grants, limits, sandbox.environment(&[]));
    let most = table.limits.memory.min(Lock::MAX_BYTES);
    let file = |(setting, path): (&str, &str)| {
        let data = config.file_for_plugin(path).and_then(|file| read(file, most));
        let data = data.map_err(|error| {
            format!("the setting `{setting}` names {path}, which cannot be read: {error}")
        })?;
        Ok((setting.to_owned(), data))
    };
    let files = plugin.access().file_settings().map(file).collect::<Result<_, String>>()?;
    let mut discovered = plugin.discover(files, secrets).await?;
    // A proposal is written to the config, and must not carry a token there that the operator kept in a variable.
    let hidden = table.grants.origins_with_hidden_paths();
    for proposal in &mut discovered.proposals {
        if let Capability::Http(rule) = &mut proposal.need.capability
            && hidden.contains(&rule.origin())
        {
            *rule = rule.on_any_path();
        }
    }
    Ok(discovered)
}

fn read(file: PathBuf, most: u64) -> Result<Vec<u8>, String> {
    let mut data = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(most + 1).read_to_end(&mut data));
    match read.map_err(|error| error.to_string())? as u64 {
        length if length > most => Err(format!("it is over {}", format_size(most))),
        _ => Ok(data),
    }
}

/// A built-in's digest changes with each release, and its tools must not.
fn path(config: &Config, table: &PluginConfig, digest: &str) -> PathBuf {
    let code = if matches!(table.source, Source::Builtin(_)) { "" } else { digest };
    let key = Digest::of(format!("{} {} {code}", table.name, table.discovery_key()).as_bytes());
    config.state.join(FOLDER).join(key.hex() + ".json")
}

/// Other processes see all of the file or none.
fn remember(path: &std::path::Path, found: &Found) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(found.to_json().as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
