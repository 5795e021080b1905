//! Reading a component's file, and checking bytes against their digest.

use std::io::Read;
use std::path::Path;

use toolcell_policy::Digest;

use crate::{Result, SourceError};

/// Reads a file up to one byte past `limit`, so that the sandbox can refuse a larger one without reading it all.
pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || {
        if !path.metadata()?.is_file() {
            return Err(std::io::Error::other("it is not a file"));
        }
        let mut wasm = Vec::new();
        std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut wasm)?;
        Ok(wasm)
    };
    read().map_err(|source| SourceError::Unreadable { path: path.to_owned(), source })
}

pub(crate) fn expect(expected: Digest, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let found = Digest::of(&bytes);
    if found == expected { Ok(bytes) } else { Err(SourceError::Tampered { expected, found }) }
}
