//! Pinned components, kept in `state` by digest.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;

use toolcell_policy::{Config, Digest};

use crate::{Result, SourceError, read_file};

const FOLDER: &str = "components";

/// The component with that digest, or `None` if it is missing or damaged.
pub(crate) fn read_cached(config: &Config, digest: Digest) -> Option<Vec<u8>> {
    let path = config.state.join(FOLDER).join(digest.hex() + ".wasm");
    read_file(&path, config.compile.size).ok().filter(|wasm| Digest::of(wasm) == digest)
}

/// Keeps `wasm` in the `state` of `config`. Other processes see all of it or none.
pub fn keep_in_cache(config: &Config, wasm: &[u8]) -> Result<()> {
    let folder = config.state.join(FOLDER);
    let write = || {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(wasm)?;
        file.persist(folder.join(Digest::of(wasm).hex() + ".wasm"))?;
        Ok(())
    };
    write().map_err(|source| SourceError::Cache { path: folder, source })
}
