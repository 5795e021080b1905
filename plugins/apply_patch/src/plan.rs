//! Works out every file's new text in memory, before anything is written.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use toolcell_sdk::{Error, Result};

use crate::operation::{Action, Edit, Label};
use crate::paths::Target;
use crate::update::update;

// Old and new texts are all held at once, within the default memory limit.
const MAX_FILE_BYTES: u64 = 6 * 1024 * 1024;
const MAX_TOTAL_BYTES: usize = 24 * 1024 * 1024;

pub(crate) struct Plan<'a> {
    /// One for each file.
    pub(crate) changes: Vec<Change<'a>>,
    pub(crate) notes: Vec<String>,
}

pub(crate) struct Change<'a> {
    /// The first operation on this file.
    pub(crate) label: &'a Label,
    pub(crate) target: &'a Target<'a>,
    pub(crate) before: Before,
    /// `None` if the file is to be absent.
    pub(crate) after: Option<String>,
}

#[derive(PartialEq)]
pub(crate) enum Before {
    Absent,
    /// Its text does not matter, since it is deleted first.
    Unread,
    Text(String),
}

impl<'a> Plan<'a> {
    pub(crate) fn new(edits: &'a [Edit], targets: &'a [Target]) -> Result<Self> {
        let (mut changes, mut notes, mut total) = (Vec::<Change>::new(), Vec::new(), 0);
        for (edit, target) in edits.iter().zip(targets) {
            let label = &edit.label;
            let known = changes.iter().position(|change| change.target.path == target.path);
            if known.is_none() {
                changes.push(Change { label, target, before: inspect(edit, target)?, after: None });
            }
            let index = known.unwrap_or(changes.len() - 1);
            let Change { before, after, .. } = &mut changes[index];
            let (exists, text) = match (known, &*before) {
                (Some(_), _) => (after.is_some(), after.as_deref()),
                (None, Before::Text(text)) => (true, Some(text.as_str())),
                (None, before) => (*before == Before::Unread, None),
            };
            total += text.filter(|_| known.is_none()).map_or(0, str::len);
            if total > MAX_TOTAL_BYTES {
                return Err(label.invalid(format!(
                    "the files to update hold over {MAX_TOTAL_BYTES} bytes. Update fewer in one call."
                )));
            }
            *after = match (&edit.action, text) {
                (Action::Create(_), _) if exists => {
                    return Err(
                        label.invalid("the file exists. Use update_file, or put a delete_file first.")
                    );
                }
                (Action::Create(text), _) => Some(text.clone()),
                (Action::Delete, _) if exists => None,
                (Action::Update(diff), Some(text)) => {
                    let updated = update(text, diff).map_err(|problem| label.invalid(problem))?;
                    notes.extend(updated.doubts.iter().map(|doubt| label.say(doubt)));
                    Some(updated.text)
                }
                _ => {
                    let path = target.path.display();
                    return Err(label.invalid(format!("{path} does not exist. Check the path.")));
                }
            };
        }
        Ok(Self { changes, notes })
    }
}

impl Change<'_> {
    pub(crate) fn summary(&self) -> String {
        let verb = match (&self.before, &self.after) {
            (Before::Absent, None) => "Created and deleted",
            (Before::Absent, Some(_)) => "Created",
            (_, None) => "Deleted",
            (_, Some(_)) => "Updated",
        };
        format!("{verb} {}.", self.target.path.display())
    }
}

fn inspect(edit: &Edit, target: &Target) -> Result<Before> {
    let (label, path) = (&edit.label, &target.path);
    let metadata = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Before::Absent),
        found => found.map_err(|error| unreachable_file(label, &error))?,
    };
    if !metadata.is_file() && !metadata.is_symlink() {
        return Err(label.invalid("the path is a directory or a special file. Name a regular file."));
    }
    if !matches!(edit.action, Action::Update(_)) {
        return Ok(Before::Unread);
    }
    if metadata.is_symlink() {
        return Err(label.invalid("the path is a symlink. Update the file that it points to."));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(
            label.invalid(format!("the file is over {MAX_FILE_BYTES} bytes. Ask for it to be split."))
        );
    }
    if target.grant.writable {
        // A rename would get round the file's own permissions, and split a hard link.
        File::options().write(true).open(path).map_err(|error| unreachable_file(label, &error))?;
    }
    let bytes = fs::read(path).map_err(|error| unreachable_file(label, &error))?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.map(Before::Text).ok_or_else(|| {
        label.invalid("the file is binary or not UTF-8. Ask for it to be converted, or delete and create it.")
    })
}

fn unreachable_file(label: &Label, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotADirectory => label.invalid("the path treats a file as a directory. Check the path."),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => label.denied(
            "access was refused: the file is protected or has a second hard link, or a symlink leads out \
             of the granted directory. Leave it out, or ask the operator.",
        ),
        _ => Error::new(label.say(format!("{error}. No file was changed. Check the path, and try again."))),
    }
}
