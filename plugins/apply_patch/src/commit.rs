//! Changes every file or none.
//!
//! New texts are staged first, which is where a full quota shows. Renames then swap them in, and
//! undoing a rename needs no space.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use toolcell_sdk::{Error, Result};

use crate::plan::{Before, Change};
use crate::staging::Staging;

/// Gives warnings about a patch that was applied.
pub(crate) fn commit(changes: &[Change], staging: Staging) -> Result<Vec<String>> {
    let slots = |(index, change): (usize, _)| Slots::new(index, change);
    let files: Vec<_> = changes.iter().enumerate().map(slots).collect();
    for file in &files {
        file.stage().map_err(|error| {
            // WASI streams carry no error code, so a full disk often arrives as a plain I/O error.
            Error::new(file.change.label.say(format!(
                "could not write it: {error}. No file was changed. The disk or its quota may be full, and \
                 a patch needs room for both versions of its files. Patch less at once, or ask the operator \
                 for more space."
            )))
        })?;
    }
    let mut done = Steps::default();
    for file in &files {
        if let Err(error) = file.swap(&mut done) {
            let state = if done.undo() {
                "No file was changed. Check the path, the file and the directory's quota, and send the \
                 whole patch again."
                    .to_owned()
            } else {
                format!(
                    "Undoing the patch failed too, so check its files. The old ones are in {}.",
                    staging.keep()
                )
            };
            return Err(Error::new(file.change.label.say(format!("{error}. {state}"))));
        }
    }
    let reset = files.iter().filter(|file| file.keep_permissions().is_err());
    Ok(reset.map(|file| file.change.label.say("the file now has default permissions.")).collect())
}

struct Slots<'a> {
    change: &'a Change<'a>,
    old: PathBuf,
    new: PathBuf,
}

impl<'a> Slots<'a> {
    fn new(index: usize, change: &'a Change<'a>) -> Self {
        let slot = |version| Staging::slot(change.target, index, version);
        Self { change, old: slot("old"), new: slot("new") }
    }

    fn stage(&self) -> io::Result<()> {
        self.change.after.as_ref().map_or(Ok(()), |text| fs::write(&self.new, text))
    }

    fn swap(&self, done: &mut Steps) -> io::Result<()> {
        let Change { target, before, after, .. } = self.change;
        // Another program may have written it, or this patch under a second name.
        let changed = || io::Error::other("the file changed after it was read");
        if *before != Before::Absent {
            done.rename(&target.path, &self.old)?;
        }
        if matches!(before, Before::Text(text) if fs::read(&self.old)? != text.as_bytes()) {
            return Err(changed());
        }
        if after.is_some() {
            done.make_parents(&target.path)?;
            if target.path.symlink_metadata().is_ok() {
                return Err(changed());
            }
            done.rename(&self.new, &target.path)?;
        }
        Ok(())
    }

    /// WASI cannot set a mode, so a script would stop being executable. Now that the old file is not
    /// needed for undoing, it takes the new text and goes back in place.
    fn keep_permissions(&self) -> io::Result<()> {
        match &self.change.after {
            Some(text) if self.old.symlink_metadata().is_ok_and(|old| old.is_file()) => {
                fs::write(&self.old, text)?;
                fs::rename(&self.old, &self.change.target.path)
            }
            _ => Ok(()),
        }
    }
}

enum Step {
    Renamed { from: PathBuf, to: PathBuf },
    MadeDirectory(PathBuf),
}

#[derive(Default)]
struct Steps(Vec<Step>);

impl Steps {
    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        self.0.push(Step::Renamed { from: from.into(), to: to.into() });
        Ok(())
    }

    fn make_parents(&mut self, path: &Path) -> io::Result<()> {
        let is_missing = |dir: &&Path| dir.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let missing: Vec<_> = path.ancestors().skip(1).take_while(is_missing).collect();
        for dir in missing.into_iter().rev() {
            fs::create_dir(dir)?;
            self.0.push(Step::MadeDirectory(dir.into()));
        }
        Ok(())
    }

    /// Undoes as much as it can, and says whether that was everything.
    fn undo(self) -> bool {
        let undone = self.0.into_iter().rev().map(|step| match step {
            Step::Renamed { from, to } => fs::rename(to, from),
            Step::MadeDirectory(dir) => fs::remove_dir(dir),
        });
        undone.filter(Result::is_err).count() == 0
    }
}
