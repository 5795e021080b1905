//! What the loop does when the journal has no room.

use http::StatusCode;
use toolcell_store::{ScopedJournal, Written};

use crate::failure::{Failure, Result};

/// Says whether a write was made, and fails if there was no room for it.
pub(super) fn require_room(written: Written) -> Result<bool> {
    match written {
        Written::Done | Written::Changed => Ok(written == Written::Done),
        Written::Full => {
            let message = "This key's journal is full of requests that are running or may be retried. \
                Try again later, or raise `journal_size` under [gateway].";
            Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "journal_full", message))
        }
        Written::TooLarge => {
            let message = "The model's turn is larger than the journal, so its calls did not run. \
                Raise `journal_size` under [gateway].";
            Err(Failure::new(StatusCode::INSUFFICIENT_STORAGE, "journal_too_small", message))
        }
    }
}

pub(super) fn warn_of_loss(journal: &ScopedJournal, loss: &str) {
    let caller = &*journal.namespace.caller;
    tracing::warn!(caller, "the journal has no room, so {loss}; raise `journal_size`");
}
