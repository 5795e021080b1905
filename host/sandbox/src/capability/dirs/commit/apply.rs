//! Makes the changes of a commit, in an order that can be undone from any point.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::permissions;
use super::plan::{Cause, CommitError, SAME_FILE, Step, find};
use super::undo_log::{FileStamp, Intent, LogLine, LoggedFile, UndoLog, sync_parents};

/// The part of a commit that lies in one directory.
struct DirCommit {
    intent: Intent,
    /// The index of each of its files among all the steps.
    steps: Vec<usize>,
    /// The versions of its staged files. Empty until they are in the log, since no target changes before that.
    staged: Vec<Option<FileStamp>>,
}

/// Makes the changes. It calls `checkpoint` between any two states on disk, so that tests can stop it there.
pub(super) fn apply(
    logs: &mut [UndoLog],
    steps: &[Step<'_>],
    checkpoint: &mut dyn FnMut(),
) -> Result<(), CommitError> {
    let id = rand::random();
    let mut parts: Vec<_> = (0..logs.len()).map(|root| DirCommit::new(id, logs, root, steps)).collect();
    let changed = change(logs, &mut parts, steps, checkpoint);
    // The first log says whether the whole commit is done, so it is removed last.
    for (log, part) in logs.iter_mut().zip(&parts).rev() {
        checkpoint();
        match (log.conclude(&part.intent, if changed.is_ok() { &[] } else { &part.staged }), &changed) {
            (Ok(()), _) => {}
            (Err(error), Ok(())) => tracing::warn!("cannot tidy up in {}: {error}", log.root.display()),
            (Err(error), Err(fault)) => {
                return Err(CommitError { index: fault.index, cause: Cause::NotUndone(error) });
            }
        }
    }
    changed
}

impl DirCommit {
    fn new(id: u64, logs: &[UndoLog], root: usize, all: &[Step<'_>]) -> Self {
        let steps: Vec<_> = (0..all.len()).filter(|index| all[*index].root == root).collect();
        let target = |step: &Step<'_>| LoggedFile {
            path: step.path.clone(),
            new_dirs: step.new_dirs,
            existed: step.old.is_some(),
        };
        let intent = Intent {
            id,
            inode: logs[root].inode,
            leader: (root > 0).then(|| logs[0].root.clone()),
            followers: logs[1..].iter().filter(|_| root == 0).map(|log| log.root.clone()).collect(),
            files: steps.iter().map(|index| target(&all[*index])).collect(),
        };
        Self { intent, steps, staged: Vec::new() }
    }
}

fn change(
    logs: &mut [UndoLog],
    parts: &mut [DirCommit],
    steps: &[Step<'_>],
    checkpoint: &mut dyn FnMut(),
) -> Result<(), CommitError> {
    // One rename is atomic, so a change to a single file never needs undoing.
    let can_undo = steps.len() > 1;
    for (root, part) in parts.iter_mut().enumerate() {
        let in_log = CommitError::at(part.steps[0]);
        logs[root].append(&LogLine::Intent(part.intent.clone())).map_err(&in_log)?;
        let mut staged = Vec::new();
        for (at, &index) in part.steps.iter().enumerate() {
            checkpoint();
            let [new, _] = part.intent.spares(at);
            staged.push(stage(logs, steps, &steps[index], &new).map_err(CommitError::at(index))?);
        }
        if can_undo {
            checkpoint();
            logs[root].append(&LogLine::Staged(staged.clone())).map_err(&in_log)?;
            part.staged = staged;
            for (at, &index) in part.steps.iter().enumerate() {
                checkpoint();
                keep_old(&logs[root].dir, &steps[index], &part.intent.spares(at)[1]);
            }
            sync_parents(&logs[root].dir, &part.intent);
        }
    }
    for (log, part) in logs.iter().zip(&*parts) {
        for (at, &index) in part.steps.iter().enumerate() {
            checkpoint();
            check_unchanged(&log.dir, steps, index, &part.staged).map_err(CommitError::at(index))?;
            swap(&log.dir, &steps[index], &part.intent.spares(at), can_undo)
                .map_err(CommitError::at(index))?;
        }
        sync_parents(&log.dir, &part.intent);
    }
    checkpoint();
    if can_undo { logs[0].append(&LogLine::Done).map_err(CommitError::at(0)) } else { Ok(()) }
}

/// Writes the step's new file, if it has one, to `new`.
fn stage(logs: &[UndoLog], steps: &[Step<'_>], step: &Step<'_>, new: &Path) -> io::Result<Option<FileStamp>> {
    let (Some(contents), dir) = (step.contents, &logs[step.root].dir) else { return Ok(None) };
    if let Some(parent) = step.dirs_to_make().next() {
        dir.create_dir_all(parent)?;
    }
    let source = &steps[step.permissions_from];
    let old = source.old.as_ref().filter(|old| old.is_file());
    // Nobody else may open it before it has the old file's permissions.
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    let mut file = dir.open_with(new, OpenOptions::new().write(true).create_new(true).mode(mode))?.into_std();
    file.write_all(contents)?;
    if let Some(old) = old {
        let readable = logs[source.root].dir.open(&source.path).ok().map(cap_std::fs::File::into_std);
        permissions::copy(old, readable.as_ref(), &file)?;
    }
    file.sync_all()?;
    Ok(Some(FileStamp::of(&cap_std::fs::Metadata::from_file(&file)?)))
}

/// Gives a file that will be replaced a hard link as a backup, so that its path never stands empty.
fn keep_old(dir: &Dir, step: &Step<'_>, old: &Path) {
    if step.old.is_some() && step.contents.is_some() {
        // Where the file system has no hard links, `swap` moves the file aside instead.
        _ = dir.hard_link(&step.path, dir, old);
    }
}

/// Looks at a target again just before it is replaced, since other programs take no lock.
///
/// This also finds two spellings of one name on a file system that ignores case or Unicode form.
fn check_unchanged(
    dir: &Dir,
    steps: &[Step<'_>],
    index: usize,
    staged: &[Option<FileStamp>],
) -> Result<(), Cause> {
    let old = |step: &Step<'_>| step.old.as_ref().map(FileStamp::of);
    let (planned, found) = (old(&steps[index]), find(dir, &steps[index].path)?.as_ref().map(FileStamp::of));
    match found {
        _ if found == planned => Ok(()),
        Some(_) if staged.contains(&found) => Err(Cause::Invalid(SAME_FILE)),
        None if steps[..index].iter().any(|earlier| old(earlier) == planned) => {
            Err(Cause::Invalid(SAME_FILE))
        }
        _ => Err(Cause::Changed),
    }
}

fn swap(dir: &Dir, step: &Step<'_>, [new, old]: &[PathBuf; 2], can_undo: bool) -> io::Result<()> {
    if step.old.is_some() && (step.contents.is_none() || can_undo && find(dir, old)?.is_none()) {
        dir.rename(&step.path, dir, old)?;
    }
    if step.contents.is_some() {
        dir.rename(new, dir, &step.path)?;
    }
    Ok(())
}
