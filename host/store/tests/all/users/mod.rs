//! End users and conversations, on every database.

mod approvals;
mod audit;
mod conversations;
mod erasing;
mod importing;
mod journal;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use toolcell_store::{Bucket, Journal, Namespace, NamespaceKind, Owner, Raise, ScopedJournal, StoredMarks};

use crate::support::owner;

const HOUR: Duration = Duration::from_hours(1);

/// A user of the caller `c`.
fn user(name: &str) -> Owner {
    owner("c", Some(name))
}

/// Text that does not compress, since PostgreSQL's limit on an index's row applies after compression.
fn noise(bytes: usize) -> String {
    let mut state = 1_u32;
    let next = |_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        char::from(b'!' + (state >> 24) as u8 % 90)
    };
    (0..bytes).map(next).collect()
}

/// Different owners that a careless way to join a caller and a user would confuse.
fn lookalikes() -> Vec<Owner> {
    let long = [noise(1024), noise(1023) + "é"];
    let names =
        ["u", "U", "u ", "/u", ":u", "c/u", "%", "_", "'", "\u{1}", "\u{1}1", "\u{1f}", &long[0], &long[1]];
    let others =
        [owner("c", None), owner("", None), owner("cu", None), owner("", Some("c")), owner("d", Some("u"))];
    names.into_iter().map(user).chain(others).collect()
}

fn bucket(plugin: &str, owner: &Owner, max_users: u64) -> Bucket {
    Bucket::new(plugin.into(), owner.clone(), "b", u64::MAX, max_users).unwrap()
}

/// A namespace with room for `entries` values of 744 bytes.
fn journal_of(store: Arc<dyn Journal>, owner: &Owner, entries: u64) -> ScopedJournal {
    let (kind, quota) = (NamespaceKind::Conversations, entries * 1000);
    ScopedJournal { store, namespace: Namespace { kind, owner: owner.clone(), quota, keep: HOUR } }
}

fn marks(untrusted: Option<&str>, private: Option<&str>) -> StoredMarks {
    StoredMarks { untrusted: untrusted.map(Into::into), private: private.map(Into::into) }
}

fn raise(owner: &Owner, conversation: &str, marks: StoredMarks) -> Raise {
    let (owner, conversation) = (owner.clone(), conversation.into());
    Raise { owner, conversation, marks, is_lasting: false, is_durable: false, max_conversations: u64::MAX }
}

fn digests(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    numbers.into_iter().map(|n| format!("{n:032x}")).collect()
}
