//! The files that `${file:PATH}` names.

use std::cell::RefCell;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 64 << 10;

/// Differs after any change to a file. None if there is no file.
pub type Stamp = Option<(u64, u64, i64, i64)>;

/// The stamp of the file that `path` leads to now.
pub fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

/// A file that holds a secret. Its `Debug` form leaves the secret out.
#[derive(Clone)]
pub struct SecretFile {
    /// An absolute path, with its links unresolved.
    pub path: PathBuf,
    /// Taken before the file was read, so that no later change is missed.
    pub stamp: Stamp,
    /// Why the file could not be used, so that its earlier secret stands.
    pub(crate) fault: Option<String>,
    text: String,
}

impl std::fmt::Debug for SecretFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

/// The files of one reading of a config. Each is read once, so that all its uses agree.
#[derive(Default)]
pub(crate) struct SecretFiles<'a> {
    /// Those of the config that is served. A file is empty or gone for a moment while it is being replaced.
    pub(crate) earlier: &'a [SecretFile],
    /// The paths whose content is not to be used, and why.
    pub(crate) refused: &'a [(PathBuf, String)],
    pub(crate) read: RefCell<Vec<SecretFile>>,
}

impl SecretFiles<'_> {
    pub(super) fn read(&self, path: PathBuf) -> Result<String, String> {
        let text_in =
            |files: &[SecretFile]| files.iter().find(|it| it.path == path).map(|it| it.text.clone());
        if let Some(text) = text_in(&self.read.borrow()) {
            return Ok(text);
        }
        let stamp = stamp(&path);
        let refusal = self.refused.iter().find(|(refused, _)| *refused == path);
        let (text, fault) =
            match refusal.map_or_else(|| read_secret(&path), |(_, why)| Err(io::Error::other(&**why))) {
                Ok(text) => (text, None),
                Err(error) => {
                    let fault = format!("cannot use the secret's file {}: {error}", path.display());
                    (text_in(self.earlier).ok_or_else(|| fault.clone())?, Some(fault))
                }
            };
        self.read.borrow_mut().push(SecretFile { path, stamp, fault, text: text.clone() });
        Ok(text)
    }
}

fn read_secret(path: &Path) -> io::Result<String> {
    // Opening a pipe could block for good.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not an ordinary file"));
    }
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is over 64 KiB; check that it is the right file"));
    }
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| io::Error::other("it is not UTF-8 text; save it with that encoding"))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(io::Error::other("it is empty; write the secret to it")),
        secret => Ok(secret.to_owned()),
    }
}
