//! Has the host change every file or none.

use toolcell_sdk::fs::{Changes, Expected, GrantedDir};
use toolcell_sdk::{Error, ErrorKind, Result};

use crate::operation::Edit;
use crate::plan::{Change, Plan, State};

/// How often a patch is tried, since another process may write a file between its read and the commit.
const MAX_ATTEMPTS: usize = 5;

/// Applies the edits, and returns lines that say what happened and what the model should check.
pub(crate) fn apply(edits: &[Edit], grants: &[GrantedDir]) -> Result<Vec<String>> {
    let mut attempts = 1;
    loop {
        let plan = Plan::new(edits, grants)?;
        let messages = [plan.summary(), plan.notes].concat();
        let (mut changes, mut labels) = (Changes::new(), Vec::new());
        for change in plan.changes {
            let source = change.moved_from().cloned();
            let Change { label, path, before, after } = change;
            changes = match (after, source) {
                (State::Written(file), Some(source)) => {
                    changes.write_moved(source, path, file.contents, before)
                }
                (State::Written(file), None) => changes.replace(path, file.contents, before),
                (State::Absent, _) if before != Expected::Absent => changes.remove(path, before),
                (State::Absent | State::Unread, _) => continue,
            };
            labels.push(label);
        }
        let Err(failure) = changes.commit() else { return Ok(messages) };
        if failure.is_conflict() && attempts < MAX_ATTEMPTS {
            attempts += 1;
            continue;
        }
        let message = labels.get(failure.index()).map_or(failure.to_string(), |label| label.say(&failure));
        return Err(match Error::from(failure).kind() {
            ErrorKind::Failed => Error::new(message),
            ErrorKind::InvalidInput => Error::invalid_input(message),
            ErrorKind::Denied => Error::denied(message),
        });
    }
}
