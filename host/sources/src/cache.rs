//! Pinned components, kept in `state` by digest.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use toolcell_policy::{Config, Digest};

use crate::{Result, SourceError, read_file};

/// The components that have been pinned.
pub struct Cache {
    directory: PathBuf,
    limit: u64,
}

impl Cache {
    /// The cache in the `state` of `config`.
    pub fn of(config: &Config) -> Self {
        Self { directory: config.state.join("components"), limit: config.compile.size }
    }

    /// The component with that digest, or `None` if it is missing or damaged.
    pub fn get(&self, digest: Digest) -> Option<Vec<u8>> {
        read_file(&self.path(digest), self.limit).ok().filter(|wasm| Digest::of(wasm) == digest)
    }

    /// Keeps `wasm`. Other processes see all of it or none.
    pub fn put(&self, wasm: &[u8]) -> Result<()> {
        let write = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
            file.write_all(wasm)?;
            file.persist(self.path(Digest::of(wasm)))?;
            Ok(())
        };
        write().map_err(|source| SourceError::Cache { path: self.directory.clone(), source })
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.directory.join(digest.hex() + ".wasm")
    }
}
