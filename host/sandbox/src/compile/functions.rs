//! The machine code of each function of the last component that was compiled, for an author's next build.
//!
//! An edit to a Python or TypeScript plugin changes its data and leaves the interpreter's code as it is. Only
//! `toolcell test` compiles with this, in the author's own folder: a component that exploits the compiler could plant
//! code here for another.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::CacheStore;

const CHECKSUM_BYTES: usize = 32;

/// The file is a checksum, and then keys and values in turn, each after its length.
#[derive(Debug, Default)]
pub(super) struct Functions {
    file: Vec<u8>,
    earlier: HashMap<Vec<u8>, Range<usize>>,
    /// What this compilation used: its code, or None if that is among the earlier.
    used: Mutex<HashMap<Vec<u8>, Option<Vec<u8>>>>,
}

impl Functions {
    /// A file that is missing or damaged holds nothing.
    pub(super) fn read(path: &Path) -> Self {
        let file = std::fs::read(path).unwrap_or_default();
        let is_whole =
            file.split_at_checked(CHECKSUM_BYTES).is_some_and(|(sum, rest)| Sha256::digest(rest)[..] == *sum);
        let (mut at, mut earlier) = (CHECKSUM_BYTES, HashMap::new());
        let mut next = || {
            let length = u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize;
            at += 4 + length;
            (is_whole && at <= file.len()).then(|| at - length..at)
        };
        while let Some((key, code)) = next().zip(next()) {
            earlier.insert(file[key].to_vec(), code);
        }
        Self { file, earlier, used: Mutex::default() }
    }

    /// Keeps only what this compilation used, so the file is never larger than one component's code.
    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        let used = self.used.lock();
        // Writing the whole file takes longer than compiling a few functions again.
        if used.values().flatten().count() * 100 <= used.len() {
            return Ok(());
        }
        let mut body = Vec::new();
        for (key, code) in used.iter() {
            for part in [key, code.as_deref().unwrap_or_else(|| &self.file[self.earlier[key].clone()])] {
                body.extend((part.len() as u32).to_le_bytes());
                body.extend(part);
            }
        }
        let draft = path.with_extension(format!("{}.draft", std::process::id()));
        let mut file = BufWriter::new(std::fs::File::create(&draft)?);
        [&Sha256::digest(&body)[..], &body].into_iter().try_for_each(|part| file.write_all(part))?;
        file.flush()?;
        std::fs::rename(draft, path)
    }
}

impl CacheStore for Functions {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        let code = &self.file[self.earlier.get(key)?.clone()];
        self.used.lock().entry(key.to_vec()).or_default();
        Some(code.into())
    }

    fn insert(&self, key: &[u8], code: Vec<u8>) -> bool {
        self.used.lock().insert(key.to_vec(), Some(code));
        true
    }
}
