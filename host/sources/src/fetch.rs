//! Gets the bytes of each kind of source.

use toolcell_builtins::Builtin;
use toolcell_policy::{Config, Digest, Source, nearest};

use crate::bytes::{expect, read_file};
use crate::registry::Registry;
use crate::web::Web;
use crate::{Result, SourceError, artifact, cache};

/// What `source` holds now.
pub async fn fetch(config: &Config, source: &Source) -> Result<Vec<u8>> {
    let limit = config.compile.size;
    match source {
        Source::Builtin(name) => Ok(builtin(name)?.wasm().map_err(SourceError::NotBuilt)?.into_owned()),
        Source::File(path) => read_file(path, limit),
        Source::Web(url) => Web::new(config, url).await?.download(url, limit).await,
        Source::Oci(reference) => {
            let mut registry = Registry::open(config, reference, "pull").await?;
            let digest = artifact::component_in(&registry.manifest().await?, limit)?;
            expect(digest, registry.blob(digest, limit).await?)
        }
    }
}

/// The bytes that have `digest`: from the cache, or else from `source` and into the cache.
pub async fn fetch_pinned(config: &Config, source: &Source, digest: Digest) -> Result<Vec<u8>> {
    if let Some(wasm) = cache::read_cached(config, digest) {
        return Ok(wasm);
    }
    let wasm = match source {
        // The blob is fetched by its digest, since the tag may now name another.
        Source::Oci(reference) => {
            Registry::open(config, reference, "pull").await?.blob(digest, config.compile.size).await?
        }
        _ => fetch(config, source).await?,
    };
    let wasm = expect(digest, wasm)?;
    cache::keep_in_cache(config, &wasm)?;
    Ok(wasm)
}

/// Publishes `wasm` at `reference`, which has no `oci://`. Gives the digest of the manifest.
pub async fn push(config: &Config, reference: &str, wasm: Vec<u8>) -> Result<Digest> {
    let (manifest, blobs) = artifact::pack(wasm)?;
    let mut registry = Registry::open(config, reference, "pull,push").await?;
    let digest = Digest::of(&manifest);
    registry.publish(manifest, blobs).await?;
    Ok(digest)
}

fn builtin(name: &str) -> Result<&'static Builtin> {
    let names = || toolcell_builtins::ALL.iter().map(|builtin| builtin.name);
    let found = toolcell_builtins::ALL.iter().find(|builtin| builtin.name == name);
    found.ok_or_else(|| {
        let hint = match nearest(name, names()) {
            Some(guess) => format!("did you mean `builtin:{guess}`?"),
            None => format!("there are {}", names().collect::<Vec<_>>().join(", ")),
        };
        SourceError::NoBuiltin { name: name.to_owned(), hint }
    })
}
