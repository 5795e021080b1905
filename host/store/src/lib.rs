//! What toolcell keeps between calls.
//!
//! Each kind of data is a trait, so that the rest of the host does not know which database holds it.

mod approvals;
mod audit;
mod conversations;
mod erasure;
mod journal;
mod key_value;
mod lease;
mod location;
mod oauth_tokens;
mod owner;
mod postgres;
mod spending;
mod sqlite;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

pub use approvals::{Approval, Approvals, Decision};
pub use audit::{Audit, Cursor, Filter, Record};
pub use conversations::{Conversations, Raise, StoredMarks};
pub use erasure::{Erased, Erasure};
pub use journal::{
    Guard, HOLD, Journal, Namespace, NamespaceKind, Parse, ScopedJournal, Session, Shared, WriteBatch,
    Written,
};
pub use key_value::{Bucket, Change, KeyPage, KeyValue, KvError, max_read_bytes};
pub use lease::{Claim, Lease, Leases, Token, Until, Watch};
pub use location::Location;
pub use oauth_tokens::{OAuthTokens, SealedTokens};
pub use owner::Owner;
pub use postgres::{Imported, Postgres};
pub use spending::{Spending, Spent};
pub use sqlite::Sqlite;

/// A database, with every kind of data.
pub trait Store: KeyValue + Journal + Audit + Approvals + Conversations + Spending + OAuthTokens {}

impl Store for Postgres {}
impl Store for Sqlite {}

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// The database failed. The text is for the operator, never for a guest or a model.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message shows its fields")]
pub enum StoreError {
    /// SQLite's file could not be opened or brought to the current schema.
    #[error("cannot open the database {}: {reason}; restore it, or point `state` elsewhere", path.display())]
    Open { path: PathBuf, reason: String },
    /// A later toolcell wrote SQLite's file.
    #[error("the database {} is from a newer toolcell; upgrade, or point `state` elsewhere", .0.display())]
    TooNew(PathBuf),
    /// PostgreSQL could not be reached, or brought to the current schema.
    #[error("cannot open the PostgreSQL `database`: {0}")]
    Connect(String),
    /// A later toolcell wrote PostgreSQL's schema.
    #[error("the PostgreSQL `database` is from a newer toolcell; upgrade, or name another database")]
    SchemaTooNew,
    /// SQLite's file holds plugins' storage, and the PostgreSQL database that replaces it holds none yet.
    #[error(
        "plugins' storage is in {}, and not yet in the PostgreSQL `database`; copy it with `toolcell import`, or move that file away to start empty",
        .0.display()
    )]
    NotImported(PathBuf),
    /// SQLite's data cannot be copied to PostgreSQL.
    #[error("nothing was imported: {0}")]
    Import(&'static str),
    /// No backup was made.
    #[error("cannot back up to {}: {reason}", path.display())]
    Backup { path: PathBuf, reason: String },
    /// Rows were deleted from SQLite's file, and their bytes may still be in it.
    #[error("deleted rows can still be read in {}: {reason}", path.display())]
    Scrub { path: PathBuf, reason: String },
    /// A statement failed.
    #[error("the database failed: {0}")]
    Query(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// A count or a size as both databases take it.
fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The time, in milliseconds since 1970.
fn now() -> i64 {
    ago(Duration::ZERO)
}

/// The time `age` ago, in milliseconds since 1970.
fn ago(age: Duration) -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    bigint(now.saturating_sub(age).as_millis())
}
