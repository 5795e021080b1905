//! Where a plugin's bytes come from.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use toolcell_policy::{CompileLimits, Config, PluginConfig, Source, nearest};

use crate::definition::at;

/// The component of `plugin`, and the limits under which to compile it.
pub(crate) async fn read(
    config: &Config,
    plugin: &PluginConfig,
) -> Result<(Arc<[u8]>, CompileLimits), String> {
    let at_source = |reason| at(plugin.source_place.as_ref(), reason);
    Ok(match &plugin.source {
        Source::Builtin(name) => (builtin(name).map_err(at_source)?.into(), CompileLimits::default()),
        Source::File(path) => {
            let unreadable =
                |error| at_source(format!("cannot read {}: {error}; correct `source`", path.display()));
            (read_component(path, config.compile.size).map_err(unreadable)?.into(), config.compile)
        }
    })
}

fn builtin(name: &str) -> Result<&'static [u8], String> {
    let names = || toolcell_builtins::ALL.iter().map(|builtin| builtin.name);
    let found = toolcell_builtins::ALL.iter().find(|builtin| builtin.name == name);
    found.map(|builtin| builtin.wasm).ok_or_else(|| match nearest(name, names()) {
        Some(guess) => format!("there is no built-in `{name}`; did you mean `builtin:{guess}`?"),
        None => {
            format!("there is no built-in `{name}`; there are {}", names().collect::<Vec<_>>().join(", "))
        }
    })
}

/// Reads one byte past `limit`, so that the sandbox can refuse it without the rest being read.
fn read_component(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    let mut wasm = Vec::new();
    std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut wasm)?;
    Ok(wasm)
}
