//! Checks every change of a commit against the files as they are, before any is made.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};

use super::undo_log::{UndoLog, is_reserved};
use crate::capability::dirs::ledger::{MAX_DEPTH, Size, Usage};
use crate::capability::dirs::{HARD_LINK, LEADS_OUTSIDE, RESERVED_NAME, SPECIAL_FILE};
use crate::capability::host_interfaces::files::{Change, Expected};

pub(super) const NOT_A_FILE_NAME: &str = "the path cannot name a file. Check the path";
const FILE_IN_THE_WAY: &str = "the path treats a file as a directory. Check the path";
pub(super) const SAME_FILE: &str = "another change names the same file, perhaps by a symlink. Change it once";

/// One change, under one of the commit's directories.
pub(super) struct FileChange {
    pub(super) root: usize,
    pub(super) path: PathBuf,
    pub(super) change: Change,
}

/// A change that has passed its checks.
pub(super) struct Step<'a> {
    pub(super) root: usize,
    /// The path below the root, with the symlinks among its directories resolved.
    pub(super) path: PathBuf,
    /// How many of the path's last directories do not exist yet.
    pub(super) new_dirs: usize,
    pub(super) old: Option<Metadata>,
    pub(super) contents: Option<&'a [u8]>,
    /// The step whose old file gives the new one its permissions.
    pub(super) permissions_from: usize,
}

/// Why a commit failed, and at which change.
#[derive(Debug)]
pub(super) struct CommitError {
    pub(super) index: usize,
    pub(super) cause: Cause,
}

#[derive(Debug)]
pub(super) enum Cause {
    Changed,
    NotGranted,
    /// A guard refused the change. The text goes into the receipt.
    Refused(&'static str),
    Invalid(&'static str),
    Io(io::Error),
    /// The commit failed, and so did undoing it.
    NotUndone(io::Error),
}

impl CommitError {
    pub(super) fn at<E: Into<Cause>>(index: usize) -> impl Fn(E) -> Self {
        move |cause| Self { index, cause: cause.into() }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // cap-std's refusal of a path that leaves the directory has no OS error code.
            ErrorKind::PermissionDenied if error.raw_os_error().is_none() => Self::Refused(LEADS_OUTSIDE),
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                Self::Refused("the permissions of the file or its directory forbid it")
            }
            ErrorKind::NotADirectory => Self::Invalid(FILE_IN_THE_WAY),
            ErrorKind::InvalidFilename => Self::Invalid("a name in the path is too long. Shorten it"),
            _ => Self::Io(error),
        }
    }
}

pub(super) fn plan<'a>(logs: &[UndoLog], requests: &'a [FileChange]) -> Result<Vec<Step<'a>>, CommitError> {
    let check = |(index, request): (usize, &'a FileChange)| {
        let permissions_from = request.change.moved_from.map_or(index, |source| source as usize);
        let step = match requests.get(permissions_from) {
            Some(_) => step(&logs[request.root].dir, request, permissions_from),
            None => Err(Cause::Invalid("its source is not among the changes. Tell the plugin's author")),
        };
        step.map_err(CommitError::at(index))
    };
    let steps = requests.iter().enumerate().map(check).collect::<Result<Vec<_>, _>>()?;
    let mut files = HashSet::new();
    if let Some(index) = steps.iter().position(|step| !files.insert((step.root, &*step.path))) {
        return Err(CommitError { index, cause: Cause::Invalid(SAME_FILE) });
    }
    let is_below_a_file = |step: &Step<'_>| step.dirs_to_make().any(|dir| files.contains(&(step.root, dir)));
    match steps.iter().position(is_below_a_file) {
        Some(index) => Err(CommitError { index, cause: Cause::Invalid(FILE_IN_THE_WAY) }),
        None => Ok(steps),
    }
}

impl Step<'_> {
    /// The directories that the step creates, deepest first.
    pub(super) fn dirs_to_make(&self) -> impl Iterator<Item = &Path> {
        self.path.ancestors().skip(1).take(self.new_dirs)
    }
}

fn step<'a>(dir: &Dir, request: &'a FileChange, permissions_from: usize) -> Result<Step<'a>, Cause> {
    let Change { follow_symlink, expected, contents, .. } = &request.change;
    let (path, missing_dirs) = resolve(dir, &request.path, *follow_symlink)?;
    if path.iter().any(|name| is_reserved(name.as_encoded_bytes())) {
        return Err(Cause::Refused(RESERVED_NAME));
    }
    let old = find(dir, &path)?;
    match &old {
        Some(old) if old.is_dir() => {
            return Err(Cause::Invalid("it is a directory. Give the path of a file"));
        }
        Some(old) if !old.is_file() && !old.is_symlink() => return Err(Cause::Refused(SPECIAL_FILE)),
        Some(old) if old.is_file() && contents.is_some() => check_writable(dir, &path, old)?,
        _ => {}
    }
    let is_as_expected = match (expected, &old) {
        (Expected::Anything, _) | (Expected::Absent, None) => true,
        (Expected::Contents(bytes), Some(old)) if old.is_file() => holds(dir, &path, bytes)?,
        _ => false,
    };
    if !is_as_expected {
        return Err(Cause::Changed);
    }
    let new_dirs = if contents.is_some() { missing_dirs } else { 0 };
    Ok(Step { root: request.root, path, new_dirs, old, contents: contents.as_deref(), permissions_from })
}

/// Gives the path without symlinks, and how many of its directories are missing.
fn resolve(dir: &Dir, path: &Path, follow_symlink: bool) -> Result<(PathBuf, usize), Cause> {
    if path.iter().count() > MAX_DEPTH {
        return Err(Cause::Invalid("the path is over 100 directories deep. Shorten it"));
    }
    let broken_link = || Cause::Invalid("the path goes through a broken symlink. Use another path");
    let canonical = |path: &Path| match dir.canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(broken_link()),
        found => Ok(found?.iter().filter(|name| *name != ".").collect::<PathBuf>()),
    };
    if follow_symlink && find(dir, path)?.is_some_and(|found| found.is_symlink()) {
        return Ok((canonical(path)?, 0));
    }
    let (mut existing, mut names) = (path, Vec::new());
    loop {
        names.push(existing.file_name().ok_or(Cause::Invalid(NOT_A_FILE_NAME))?);
        existing = existing.parent().unwrap_or(Path::new(""));
        if existing.as_os_str().is_empty() || find(dir, existing)?.is_some() {
            break;
        }
    }
    let mut resolved = canonical(&Path::new(".").join(existing))?;
    resolved.extend(names.iter().rev());
    Ok((resolved, names.len() - 1))
}

/// What is at `path` itself, or None if nothing is.
pub(super) fn find(dir: &Dir, path: &Path) -> io::Result<Option<Metadata>> {
    match dir.symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Refuses a read-only file and a hard link: replacing by rename would ignore the one and split the other.
fn check_writable(dir: &Dir, path: &Path, old: &Metadata) -> Result<(), Cause> {
    if old.nlink() > 1 {
        return Err(Cause::Refused(HARD_LINK));
    }
    match dir.open_with(path, OpenOptions::new().write(true)) {
        Err(error) if error.kind() != ErrorKind::ExecutableFileBusy => Err(error.into()),
        _ => Ok(()),
    }
}

fn holds(dir: &Dir, path: &Path, expected: &[u8]) -> io::Result<bool> {
    let mut found = Vec::with_capacity(expected.len() + 1);
    dir.open(path)?.take(expected.len() as u64 + 1).read_to_end(&mut found)?;
    Ok(found == expected)
}

/// The net growth of a directory after all the steps, so that files in a full one can still be shortened.
pub(super) fn growth<'a>(steps: impl Iterator<Item = &'a Step<'a>>, usage: &Usage) -> Size {
    let (mut added, mut freed, mut dirs) = (Size::default(), Size::default(), HashSet::new());
    let open = usage.open_files();
    for step in steps {
        dirs.extend(step.dirs_to_make());
        if let Some(contents) = step.contents {
            added = added.plus(Size { bytes: contents.len() as u64, files: 1 });
        }
        // A replaced file keeps its space for as long as a guest has it open.
        if let Some(old) = step.old.as_ref().filter(|old| !open.contains(&(old.dev(), old.ino()))) {
            freed = freed.plus(Size { bytes: old.len(), files: 1 });
        }
    }
    Size {
        bytes: added.bytes.saturating_sub(freed.bytes),
        files: (added.files + dirs.len() as u64).saturating_sub(freed.files),
    }
}
