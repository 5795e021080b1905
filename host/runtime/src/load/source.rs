//! Where a plugin's bytes come from, and the checks on the very bytes that run.

use std::error::Error;
use std::sync::Arc;

use toolcell_policy::{Config, Digest, PluginConfig, Source};
use toolcell_sandbox::{Component, Sandbox};
use toolcell_sources::{fetch, fetch_pinned, verify};

use super::manifest::at;

/// Reads, checks and compiles the component of `plugin`.
pub(super) async fn load(
    sandbox: &Sandbox,
    config: &Config,
    plugin: &PluginConfig,
) -> Result<Component, String> {
    let builtin = match &plugin.source {
        Source::Builtin(name) => toolcell_builtins::ALL.iter().find(|builtin| builtin.name == name),
        _ => None,
    };
    // A built-in has neither a pin nor a signature to check.
    let loaded = if let Some(builtin) = builtin {
        sandbox.load_embedded(&plugin.name, || builtin.wasm(), builtin.sha256).await
    } else {
        let wasm = checked(config, plugin).await;
        let wasm = wasm.map_err(|error| at(plugin.source_place.as_ref(), error.to_string()))?;
        sandbox.load(&plugin.name, wasm, config.compile).await
    };
    loaded.map_err(|error| error.to_string())
}

async fn checked(config: &Config, plugin: &PluginConfig) -> Result<Arc<[u8]>, Box<dyn Error + Send + Sync>> {
    let (source, provenance) = (&plugin.source, &plugin.provenance);
    let review = format!("review and pin it with `toolcell update {}`", plugin.name);
    let wasm = match (source, provenance.pinned_digest()) {
        (_, None) if provenance.pin.is_some() => {
            return Err(format!("`source` is not the one that the lock file pins; {review}").into());
        }
        (Source::Oci(_) | Source::Web(_), None) => {
            return Err(format!("a remote source runs only once the lock file pins it; {review}").into());
        }
        (Source::Oci(_) | Source::Web(_), Some(pinned)) => fetch_pinned(config, source, pinned).await?,
        (Source::File(_) | Source::Builtin(_), pinned) => {
            let wasm = fetch(config, source).await?;
            if let Some(pinned) = pinned.filter(|pinned| *pinned != Digest::of(&wasm)) {
                return Err(format!("the file is not the {pinned} that the lock file pins; {review}").into());
            }
            wasm
        }
    };
    let (wasm, keys) = (Arc::<[u8]>::from(wasm), provenance.trusted_keys.clone());
    // Hashing a large component would hold up the calls that share this thread.
    Ok(tokio::task::spawn_blocking(move || verify(&wasm, &keys).map(|_| wasm)).await??)
}
