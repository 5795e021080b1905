//! Changes to files that happen whole or not at all.

use std::fmt;
use std::path::PathBuf;

use crate::Error;

/// What must be at a path for [`Changes`] to go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    /// Whatever is there.
    Anything,
    /// Nothing.
    Absent,
    /// A file with exactly these bytes. Give what you read, and no other writer's edit can be lost.
    Contents(Vec<u8>),
}

#[derive(Debug)]
pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) follow_symlink: bool,
    pub(super) expected: Expected,
    pub(super) contents: Option<Vec<u8>>,
    pub(super) moved_from: Option<u32>,
}

/// Up to 1,000 changes to different files, which happen together or not at all, even if the call
/// times out, its client leaves or the host is killed.
///
/// ```
/// use toolcell_sdk::fs::{Changes, Expected};
///
/// /// Moves the first line of one file to a new one.
/// fn split() -> toolcell_sdk::Result<()> {
///     let old = std::fs::read_to_string("/data/all.txt")?;
///     let (first, rest) = old.split_once('\n').unwrap_or((&old, ""));
///     Changes::new()
///         .write("/data/first.txt", first, Expected::Absent)
///         .write("/data/all.txt", rest, Expected::Contents(old.clone().into()))
///         .commit()?;
///     Ok(())
/// }
/// ```
#[derive(Debug, Default)]
#[must_use = "nothing changes until `commit`"]
pub struct Changes {
    list: Vec<Change>,
    /// The index of each file that moves, and where from.
    sources: Vec<(usize, PathBuf)>,
}

impl Changes {
    /// No changes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes or replaces a file, and any missing directories. A file keeps its permissions, and a
    /// symlink stands for the file that it points to.
    pub fn write(self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>, expected: Expected) -> Self {
        self.add(path.into(), true, Some(contents.into()), expected, None)
    }

    /// Like [`Changes::write`], but a symlink is itself replaced.
    pub fn replace(self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>, expected: Expected) -> Self {
        self.add(path.into(), false, Some(contents.into()), expected, None)
    }

    /// Removes a file or a symlink.
    pub fn remove(self, path: impl Into<PathBuf>, expected: Expected) -> Self {
        self.add(path.into(), false, None, expected, None)
    }

    /// Like [`Changes::replace`], with the permissions that the file at `source` had. Another of these
    /// changes must remove or replace that file, under the same spelling of its path.
    pub fn write_moved(
        self,
        source: impl Into<PathBuf>,
        path: impl Into<PathBuf>,
        contents: impl Into<Vec<u8>>,
        expected: Expected,
    ) -> Self {
        self.add(path.into(), false, Some(contents.into()), expected, Some(source.into()))
    }

    /// Makes the changes, which are on disk when this returns.
    pub fn commit(mut self) -> Result<(), CommitError> {
        for (index, source) in self.sources {
            // A source that is not found gets an index past the end, which the host refuses.
            let found = self.list.iter().position(|change| change.path == source);
            self.list[index].moved_from = Some(found.unwrap_or(self.list.len()) as u32);
        }
        super::host::commit(self.list)
    }

    fn add(
        mut self,
        path: PathBuf,
        follow_symlink: bool,
        contents: Option<Vec<u8>>,
        expected: Expected,
        source: Option<PathBuf>,
    ) -> Self {
        self.sources.extend(source.map(|source| (self.list.len(), source)));
        self.list.push(Change { path, follow_symlink, expected, contents, moved_from: None });
        self
    }
}

/// Why [`Changes`] were not made. `?` turns it into an [`Error`] that names the file and the cause.
#[derive(Debug)]
pub struct CommitError {
    pub(super) index: usize,
    pub(super) is_conflict: bool,
    pub(super) error: Error,
}

impl CommitError {
    /// The change at fault, counting from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Whether a file was not as [`Expected`], so that reading it again and retrying may succeed.
    pub fn is_conflict(&self) -> bool {
        self.is_conflict
    }
}

impl fmt::Display for CommitError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(formatter)
    }
}

impl From<CommitError> for Error {
    fn from(failure: CommitError) -> Self {
        failure.error
    }
}
