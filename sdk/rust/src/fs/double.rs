//! Stands in natively for the host's commits. It checks every change first, and confines nothing.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::changes::{Change, CommitError, Expected};
use crate::Error;

pub(super) fn commit(changes: Vec<Change>) -> Result<(), CommitError> {
    let fail = |index: usize, is_conflict, make: fn(String) -> Error, reason: &str| {
        let message = format!("Cannot change {}: {reason}.", changes[index].path.display());
        CommitError { index, is_conflict, error: make(message) }
    };
    let paths: Vec<_> = changes.iter().map(|change| resolve(&change.path, change.follow_symlink)).collect();
    for (index, (change, path)) in changes.iter().zip(&paths).enumerate() {
        let invalid =
            |reason| fail(index, false, Error::invalid_input, &format!("{reason}. No file was changed"));
        let clashes = |other: &PathBuf| other.starts_with(path) || path.starts_with(other);
        if paths[..index].contains(path) {
            return Err(invalid("another change names the same file"));
        } else if change.moved_from == Some(changes.len() as u32) {
            return Err(invalid("its source is not among the changes"));
        } else if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Err(invalid("it is a directory"));
        } else if path.ancestors().skip(1).any(Path::is_file) || paths[..index].iter().any(clashes) {
            return Err(invalid("the path treats a file as a directory"));
        }
        let is_as_expected = match &change.expected {
            Expected::Anything => true,
            Expected::Absent => path.symlink_metadata().is_err(),
            Expected::Contents(bytes) => fs::read(path).is_ok_and(|found| found == *bytes),
        };
        if !is_as_expected {
            return Err(fail(index, true, Error::new, "it changed after it was read. No file was changed"));
        }
    }
    let modes = paths.iter().map(|path| path.symlink_metadata().ok().filter(fs::Metadata::is_file));
    let modes: Vec<_> = modes.map(|file| file.map(|file| file.permissions())).collect();
    for (index, (change, path)) in changes.iter().zip(&paths).enumerate() {
        let mode = modes[change.moved_from.map_or(index, |source| source as usize)].clone();
        put(path, change.contents.as_deref(), mode)
            .map_err(|error| fail(index, false, Error::new, &error.to_string()))?;
    }
    Ok(())
}

fn resolve(path: &Path, follow_symlink: bool) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) if follow_symlink => real,
        (_, Some((parent, name))) => resolve(parent, true).join(name),
        (_, None) => path.to_owned(),
    }
}

fn put(path: &Path, contents: Option<&[u8]>, mode: Option<fs::Permissions>) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path)?;
    }
    let Some(contents) = contents else { return Ok(()) };
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, contents)?;
    mode.map_or(Ok(()), |mode| fs::set_permissions(path, mode))
}
