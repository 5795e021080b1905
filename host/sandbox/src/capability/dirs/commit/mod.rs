//! `toolcell:host/files`: changes to several files that happen whole or not at all.
//!
//! A commit runs on a blocking thread, so a call that is cancelled cannot interrupt it. It stages
//! each new file beside its target and renames it into place. An undo log covers a killed process.

#[cfg_attr(target_os = "macos", path = "access_list_macos.rs")]
mod access_list;
mod apply;
mod permissions;
mod plan;
#[cfg(test)]
mod tests;
mod undo_log;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toolcell_policy::AccessKind;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::runtime::spawn_blocking;

use self::plan::{Cause, CommitError, FileChange};
use self::undo_log::UndoLog;
pub(super) use self::undo_log::is_reserved;
use super::ledger::{Ledger, UsageGuard};
use super::{MAX_PATH_BYTES, Place};
use crate::capability::InstanceState;
use crate::capability::host_interfaces::files::{self, Change, Failure, FailureKind};
use crate::capability::tape::Depth;

const MAX_CHANGES: usize = 1000;
/// How often a call checks whether another process has finished its commit. A lock is never taken by force.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    files::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

/// Undoes a commit that a killed process left in `root`. False if a live process is committing there.
pub(super) fn try_to_recover(root: &Path) -> bool {
    if UndoLog::exists_in(root)
        && let Err(error) = UndoLog::lock(root)
    {
        if error.kind() == ErrorKind::WouldBlock {
            return false;
        }
        tracing::error!("cannot undo an interrupted change in {}: {error}", root.display());
    }
    true
}

/// Waits until `root` holds no part of an unfinished commit.
pub(super) async fn wait_for_unfinished(root: &Path, ledger: &Ledger) {
    while UndoLog::exists_in(root) {
        let (root, usage) = (root.to_owned(), ledger.lock_to_shrink().await);
        let recover = move || {
            let _usage = usage;
            try_to_recover(&root)
        };
        if spawn_blocking(recover).await {
            return;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// A commit whose paths have been matched with grants.
struct Commit {
    /// The host's directories, sorted, so that all commits take their locks in one order.
    roots: Vec<PathBuf>,
    requests: Vec<FileChange>,
    /// The place of each request, in the same order.
    places: Vec<Place>,
}

impl files::Host for InstanceState {
    async fn commit(&mut self, changes: Vec<Change>) -> wasmtime::Result<Result<(), Failure>> {
        Ok(match self.prepare_commit(changes) {
            Ok(commit) => Arc::new(commit).run().await,
            Err(failure) => Err(failure),
        })
    }
}

impl InstanceState {
    fn prepare_commit(&self, changes: Vec<Change>) -> Result<Commit, Failure> {
        if let Some(extra) = changes.get(MAX_CHANGES) {
            let cause = Cause::Invalid("a commit holds at most 1,000 changes. Change fewer files at once");
            return Err(failure(MAX_CHANGES, &extra.path, &cause));
        }
        let locate = |(index, change): (usize, &Change)| {
            self.locate(&change.path).map_err(|cause| failure(index, &change.path, &cause))
        };
        let located = changes.iter().enumerate().map(locate).collect::<Result<Vec<_>, _>>()?;
        let (places, paths): (Vec<_>, Vec<_>) = located.into_iter().unzip();
        let mut roots: Vec<_> = places.iter().map(|place| place.grant().host.clone()).collect();
        roots.sort();
        roots.dedup();
        let request = |((change, path), place): ((_, _), &Place)| FileChange {
            root: roots.partition_point(|root| *root < place.grant().host),
            path,
            change,
        };
        let requests = changes.into_iter().zip(paths).zip(&places).map(request).collect();
        Ok(Commit { roots, requests, places })
    }

    /// The innermost grant that holds a guest's path, as WASI chooses it, and the path relative to it.
    fn locate(&self, path: &str) -> Result<(Place, PathBuf), Cause> {
        if path.len() > MAX_PATH_BYTES || path.contains('\0') || path.ends_with('/') {
            return Err(Cause::Invalid(plan::NOT_A_FILE_NAME));
        }
        let path = Path::new("/").join(path);
        let grants = self.plugin.access.dirs().iter().enumerate();
        let holders = grants.filter_map(|(at, dir)| Some((at, dir, path.strip_prefix(&dir.guest).ok()?)));
        let (grant, _, rest) = holders.max_by_key(|(_, dir, _)| dir.guest.len()).ok_or(Cause::NotGranted)?;
        let place = Place::root(&self.plugin, &self.call, grant).join(&rest.to_string_lossy());
        place.check_writable().map_err(|_| Cause::NotGranted)?;
        place.record(Depth::Content);
        Ok((place, rest.to_owned()))
    }
}

impl Commit {
    async fn run(self: Arc<Self>) -> Result<(), Failure> {
        // The outcome says whether each file is as the guest expects.
        self.places.iter().for_each(Place::note_glimpse);
        let Some(first) = self.places.first() else { return Ok(()) };
        if first.clear_change().await.is_err() {
            return Err(failure(0, &self.requests[0].change.path, &Cause::Refused("a flow rule holds it")));
        }
        let paths: Vec<_> = self.places.iter().map(|place| place.path.clone()).collect();
        let take_back = first.call.effects.record_writes(AccessKind::Dirs, &paths);
        loop {
            let mut usage = Vec::with_capacity(self.roots.len());
            for root in 0..self.roots.len() {
                usage.push(self.places[self.first_in(root)].ledger().lock().await);
            }
            let commit = Arc::clone(&self);
            match spawn_blocking(move || commit.try_once(usage)).await {
                Ok(()) => return Ok(()),
                Err(CommitError { cause: Cause::Io(io), .. }) if io.kind() == ErrorKind::WouldBlock => {}
                Err(CommitError { index, cause }) => {
                    if let Cause::Refused(reason) = cause {
                        self.places[index].refuse(reason);
                    }
                    if !matches!(cause, Cause::NotUndone(_)) {
                        take_back();
                    }
                    return Err(failure(index, &self.requests[index].change.path, &cause));
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Tries the commit once. It owns the ledgers' locks, so that no other call can open a file until it
    /// ends, even if its own call is cancelled.
    fn try_once(&self, mut usage: Vec<UsageGuard>) -> Result<(), CommitError> {
        let lock = |(at, root): (usize, &PathBuf)| {
            UndoLog::lock(root)
                .map_err(|error| CommitError { index: self.first_in(at), cause: unlockable(error) })
        };
        let mut logs = self.roots.iter().enumerate().map(lock).collect::<Result<Vec<_>, _>>()?;
        let steps = plan::plan(&logs, &self.requests)?;
        for (root, usage) in usage.iter_mut().enumerate() {
            let index = self.first_in(root);
            let growth = plan::growth(steps.iter().filter(|step| step.root == root), usage);
            self.places[index].charge(usage, growth).map_err(CommitError::at(index))?;
            usage.note_shrinking();
        }
        apply::apply(&mut logs, &steps, &mut || {})
    }

    fn first_in(&self, root: usize) -> usize {
        self.requests.iter().position(|request| request.root == root).unwrap_or(0)
    }
}

fn unlockable(error: io::Error) -> Cause {
    match error.kind() {
        ErrorKind::PermissionDenied => {
            Cause::Refused("the host may not write in the granted directory itself")
        }
        _ => Cause::Io(error),
    }
}

fn failure(index: usize, path: &str, cause: &Cause) -> Failure {
    let mut state = "No file was changed.";
    let (kind, reason) = match cause {
        Cause::Changed => {
            (FailureKind::Changed, "it changed after it was read. Read it again, and retry".to_owned())
        }
        Cause::NotGranted => (
            FailureKind::Denied,
            "it is in no writable directory. Use another path, or ask the operator to allow it".to_owned(),
        ),
        Cause::Refused(reason) => {
            (FailureKind::Denied, format!("{reason}. Use another path, or ask the operator"))
        }
        Cause::Invalid(reason) => (FailureKind::Invalid, (*reason).to_owned()),
        Cause::Io(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => (
            FailureKind::Failed,
            "the disk or its quota is full. Write less, or ask the operator for more space".to_owned(),
        ),
        Cause::Io(error) => {
            (FailureKind::Failed, format!("{error}. If a retry fails too, tell the operator"))
        }
        Cause::NotUndone(error) => {
            state = "Some files may be changed until the host can undo them, which it tries at each use.";
            (FailureKind::Failed, format!("{error}. Tell the operator"))
        }
    };
    let path = &path[..path.floor_char_boundary(300)];
    Failure { kind, index: index as u32, message: format!("Cannot change {path}: {reason}. {state}") }
}
