//! Where a plugin's bytes come from, and the checks on the very bytes that run.

use std::error::Error;
use std::sync::Arc;

use toolcell_policy::{CompileLimits, Config, Digest, PluginConfig, Source};
use toolcell_sources::{fetch, fetch_pinned, verify};

use super::manifest::at;

/// The component of `plugin`, and the limits under which to compile it.
pub(super) async fn read(
    config: &Config,
    plugin: &PluginConfig,
) -> Result<(Arc<[u8]>, CompileLimits), String> {
    let wasm =
        checked(config, plugin).await.map_err(|error| at(plugin.source_place.as_ref(), error.to_string()))?;
    let is_builtin = matches!(plugin.source, Source::Builtin(_));
    Ok((wasm, if is_builtin { CompileLimits::default() } else { config.compile }))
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
