//! Works out every file's new contents in memory, before anything is written.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::{fs, mem};

use toolcell_sdk::fs::{Expected, GrantedDir};
use toolcell_sdk::{Error, Result};

use crate::diff::Diff;
use crate::operation::{Action, Edit, Label};
use crate::paths::{self, shown};
use crate::update::update;

// Old and new texts are all held at once, within the default memory limit.
const MAX_FILE_BYTES: u64 = 6 * 1024 * 1024;
const MAX_TOTAL_BYTES: u64 = 24 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct Plan<'a> {
    /// One change for each path.
    pub(crate) changes: Vec<Change<'a>>,
    pub(crate) notes: Vec<String>,
    bytes_read: u64,
}

pub(crate) struct Change<'a> {
    /// The first operation on this path.
    pub(crate) label: &'a Label,
    pub(crate) path: PathBuf,
    pub(crate) before: Expected,
    pub(crate) after: State,
}

pub(crate) enum State {
    Absent,
    /// The existing file, not read yet. A finished plan never has this variant.
    Unread,
    Written(File),
}

pub(crate) struct File {
    pub(crate) contents: Vec<u8>,
    /// The file's current path, or None if the patch creates it.
    pub(crate) origin: Option<PathBuf>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(edits: &'a [Edit], grants: &[GrantedDir]) -> Result<Self> {
        let mut plan = Self::default();
        for Edit { label, path, move_to, action } in edits {
            let path = paths::resolve(path, label, grants)?;
            let index = plan.index_of(path.clone(), label)?;
            let after = &mut plan.changes[index].after;
            match (action, mem::replace(after, State::Absent)) {
                (Action::Create(text), State::Absent) => {
                    *after = State::Written(File { contents: text.clone().into(), origin: None });
                }
                (Action::Create(_), _) => {
                    return Err(
                        label.invalid("the file exists. Use update_file, or put a delete_file first.")
                    );
                }
                (_, State::Absent) => {
                    return Err(label.invalid(format!("{} does not exist. Check the path.", shown(&path))));
                }
                (Action::Delete, _) => {}
                (Action::Update(diff), state) => {
                    let mut file = match state {
                        State::Written(file) => file,
                        _ => plan.read(index, label)?,
                    };
                    if let Some(diff) = diff {
                        file.contents = plan.updated(&file.contents, diff, label)?;
                    }
                    let to = move_to.as_ref().map(|to| paths::resolve_move(to, &path, label, grants));
                    plan.put(file, to.transpose()?.unwrap_or(path), label)?;
                }
            }
        }
        Ok(plan)
    }

    /// What happens to each file.
    pub(crate) fn summary(&self) -> Vec<String> {
        let origins: Vec<_> = self.changes.iter().filter_map(Change::moved_from).collect();
        let describe = |change: &Change| {
            let verb = match (&change.before, &change.after) {
                _ if let Some(origin) = change.moved_from() => &format!("Moved {} to", shown(origin)),
                (_, State::Absent) if origins.contains(&&change.path) => return None,
                (Expected::Absent, State::Absent) => "Created and deleted",
                (_, State::Absent) => "Deleted",
                (Expected::Absent, _) => "Created",
                _ if origins.contains(&&change.path) => "Created",
                _ => "Updated",
            };
            Some(format!("{verb} {}.", shown(&change.path)))
        };
        self.changes.iter().filter_map(describe).collect()
    }

    /// The change for `path`, which is added if it is new.
    fn index_of(&mut self, path: PathBuf, label: &'a Label) -> Result<usize> {
        if let Some(known) = self.changes.iter().position(|change| change.path == path) {
            return Ok(known);
        }
        let (before, after) = match path.symlink_metadata() {
            Ok(found) if found.is_file() || found.is_symlink() => (Expected::Anything, State::Unread),
            Ok(_) => {
                let path = shown(&path);
                return Err(
                    label.invalid(format!("{path} is a directory or a special file. Name a regular file."))
                );
            }
            Err(error) if error.kind() == ErrorKind::NotFound => (Expected::Absent, State::Absent),
            Err(error) => return Err(unreachable_file(label, &error)),
        };
        self.changes.push(Change { label, path, before, after });
        Ok(self.changes.len() - 1)
    }

    fn read(&mut self, index: usize, label: &Label) -> Result<File> {
        let Change { path, before, .. } = &mut self.changes[index];
        let metadata = path.symlink_metadata().map_err(|error| unreachable_file(label, &error))?;
        self.bytes_read += metadata.len();
        if metadata.is_symlink() {
            return Err(label.invalid("the path is a symlink. Update the file that it points to."));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(
                label.invalid(format!("the file is over {MAX_FILE_BYTES} bytes. Ask for it to be split."))
            );
        }
        if self.bytes_read > MAX_TOTAL_BYTES {
            return Err(label.invalid(format!(
                "the files to update hold over {MAX_TOTAL_BYTES} bytes. Update fewer in one call."
            )));
        }
        let contents = fs::read(&*path).map_err(|error| unreachable_file(label, &error))?;
        *before = Expected::Contents(contents.clone());
        Ok(File { contents, origin: Some(path.clone()) })
    }

    fn updated(&mut self, contents: &[u8], diff: &Diff, label: &Label) -> Result<Vec<u8>> {
        let text = str::from_utf8(contents).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
            label.invalid(
                "the file is binary or not UTF-8. Edit it with another tool, or delete and create it.",
            )
        })?;
        let updated = update(text, diff).map_err(|problem| label.invalid(problem))?;
        self.notes.extend(updated.doubts.iter().map(|doubt| label.say(doubt)));
        Ok(updated.text.into())
    }

    fn put(&mut self, file: File, path: PathBuf, label: &'a Label) -> Result<()> {
        let index = self.index_of(path, label)?;
        let Change { path, after, .. } = &mut self.changes[index];
        if !matches!(after, State::Absent) {
            let path = shown(path);
            return Err(
                label.invalid(format!("{path} exists. Move it elsewhere, or put a delete_file first."))
            );
        }
        *after = State::Written(file);
        Ok(())
    }
}

impl Change<'_> {
    pub(crate) fn moved_from(&self) -> Option<&PathBuf> {
        let State::Written(file) = &self.after else { return None };
        file.origin.as_ref().filter(|origin| **origin != self.path)
    }
}

fn unreachable_file(label: &Label, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotADirectory => label.invalid("the path treats a file as a directory. Check the path."),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => label.denied(
            "access was refused: the file is protected, or a symlink leads out of the granted directory. \
             Leave it out, or ask the operator.",
        ),
        _ => Error::new(label.say(format!("{error}. No file was changed. Check the path, and try again."))),
    }
}
