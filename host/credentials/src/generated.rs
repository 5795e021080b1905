//! Secrets that the host makes for itself, and keeps as files in `state`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const RANDOM_BYTES: usize = 32;

/// The secret in the file `name` of `state`, as hex. The file is made if there is none.
pub fn generated_secret(state: &Path, name: &str) -> io::Result<String> {
    let path = state.join(name);
    match read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => create(state, &path).and_then(|()| read(&path)),
        found => found,
    }
}

fn read(path: &Path) -> io::Result<String> {
    let (file, mut text) = (File::open(path)?, String::new());
    if file.metadata()?.mode() & 0o077 != 0 {
        return Err(io::Error::other("other users have access to it"));
    }
    file.take(1024).read_to_string(&mut text)?;
    match hex::decode(text.trim()) {
        Ok(bytes) if bytes.len() == RANDOM_BYTES => Ok(text.trim().to_owned()),
        _ => Err(io::Error::other("it does not hold a generated token")),
    }
}

/// The file appears whole and with mode 0600. If two hosts start at once, both use the secret that was written first.
fn create(state: &Path, path: &Path) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(state)?;
    // If root runs a command, the host's user must still be able to read the file. Only root can change an owner.
    _ = std::os::unix::fs::fchown(file.as_file(), Some(state.metadata()?.uid()), None);
    writeln!(file, "{}", hex::encode(rand::random::<[u8; RANDOM_BYTES]>()))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
