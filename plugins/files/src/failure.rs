//! Turns file-system errors into advice.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::Path;

use toolcell_sdk::fs::granted_dirs;
use toolcell_sdk::{Error, Result};

use crate::paths;

/// Attaches a path, and what to do next, to an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| explain(&error, path))
    }
}

pub(crate) fn explain(error: &io::Error, path: &Path) -> Error {
    let path = paths::shown(path);
    match error.kind() {
        ErrorKind::NotFound if path.contains(char::REPLACEMENT_CHARACTER) => Error::invalid_input(format!(
            "{path} cannot be opened. In a listing, \u{fffd} stands for bytes that are not UTF-8, and no tool \
             here can use such a name. Ask for it to be renamed."
        )),
        ErrorKind::NotFound => {
            Error::invalid_input(format!("{path} does not exist. View its directory to find the right path."))
        }
        ErrorKind::NotADirectory => {
            Error::invalid_input(format!("{path} treats a file as a directory. Check the path."))
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Error::denied(format!(
            "Access to {path} was refused: a symlink leads out of its granted directory, or the file's \
             permissions forbid it. {} Use another path, or ask the operator for access.",
            paths::describe(&granted_dirs())
        )),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => Error::new(format!(
            "There is no room for {path}: the disk or its quota is full. Write less, or ask the operator \
             for more space."
        )),
        _ => Error::new(format!("Could not use {path}: {error}. If a retry fails too, tell the operator.")),
    }
}

/// Call before opening: opening a FIFO or a device can block for good.
pub(crate) fn require_regular(metadata: &Metadata, path: &Path) -> Result<()> {
    if metadata.is_file() {
        return Ok(());
    }
    let what = if metadata.is_dir() { "a directory" } else { "a FIFO, socket or device" };
    Err(Error::invalid_input(format!("{} is {what}. Give the path of a regular file.", paths::shown(path))))
}
