//! Commits through `toolcell:host/files`.

use super::changes::{Change, CommitError, Expected};
use crate::Error;
use crate::bindings::imports::toolcell::host::files::{self, FailureKind};

pub(super) fn commit(changes: Vec<Change>) -> Result<(), CommitError> {
    let for_host = |(index, change): (usize, Change)| {
        let path = std::path::absolute(&change.path).unwrap_or(change.path);
        let path = path.into_os_string().into_string().map_err(|path| {
            let message =
                format!("Cannot change {}: its name is not UTF-8. No file was changed.", path.display());
            CommitError { index, is_conflict: false, error: Error::invalid_input(message) }
        })?;
        let expected = match change.expected {
            Expected::Anything => files::Expected::Anything,
            Expected::Absent => files::Expected::Absent,
            Expected::Contents(bytes) => files::Expected::Contents(bytes),
        };
        let Change { follow_symlink, contents, moved_from, .. } = change;
        Ok(files::Change { path, follow_symlink, expected, contents, moved_from })
    };
    let changes = changes.into_iter().enumerate().map(for_host).collect::<Result<Vec<_>, CommitError>>()?;
    files::commit(&changes).map_err(|files::Failure { kind, index, message }| {
        let error = match kind {
            FailureKind::Denied => Error::denied(message),
            FailureKind::Invalid => Error::invalid_input(message),
            FailureKind::Changed | FailureKind::Failed => Error::new(message),
        };
        CommitError { index: index as usize, is_conflict: kind == FailureKind::Changed, error }
    })
}
