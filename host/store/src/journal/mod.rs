//! The journal: bytes under keys, in namespaces that each have a quota and an expiry.

pub(crate) mod batch;
mod scoped;

use std::any::Any;
use std::borrow::Cow;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::batch::{Guard, HOLD, WriteBatch, Written};
pub use self::scoped::ScopedJournal;
use crate::owner::KeySpace;
use crate::{Owner, Result, ago};

/// One read returns at most this many bytes. The keys after that read as absent.
pub(crate) const MAX_READ_BYTES: usize = 64 << 20;
/// A read renews an entry at most this often, so that most reads write nothing.
const RENEWAL: Duration = Duration::from_secs(60);

/// What a [`Namespace`] holds. Each kind has its own quota, so entries of one kind never evict those of another.
#[derive(Clone, Copy, Debug)]
pub enum NamespaceKind {
    /// The gateway's hidden rounds and attempts.
    Conversations,
    /// Small notes that something has run: claims on idempotency keys, and attempts that had effects.
    Claims,
    /// The replies that are kept for an `Idempotency-Key`.
    Replies,
    /// What plugins keep for each conversation.
    PluginState,
    /// Calls as they were recorded for a replay.
    Recordings,
    /// The heartbeat of each process. This kind has no caller.
    Heartbeats,
}

/// One owner's part of the journal, for one kind of entry.
#[derive(Clone, Debug)]
pub struct Namespace {
    /// What it holds.
    pub kind: NamespaceKind,
    /// No other owner can read or change its entries.
    pub owner: Owner,
    /// Past this many bytes, the entries that have gone unused the longest are evicted, unless they are held.
    /// All of a caller's owners share this, so that more users do not make a larger journal.
    pub quota: u64,
    /// An entry that is neither read, written nor held for this long expires.
    pub keep: Duration,
}

impl Namespace {
    /// The name in the database of the caller's entries of this kind. No caller's name has a colon, so it is theirs alone.
    pub(crate) fn name(&self) -> Cow<'_, str> {
        match self.kind {
            NamespaceKind::Conversations => Cow::Borrowed(&self.owner.caller),
            NamespaceKind::Claims => format!("keys:{}", self.owner.caller).into(),
            NamespaceKind::Replies => format!("idempotency:{}", self.owner.caller).into(),
            NamespaceKind::PluginState => format!("state:{}", self.owner.caller).into(),
            NamespaceKind::Recordings => format!("recordings:{}", self.owner.caller).into(),
            NamespaceKind::Heartbeats => "gateway:presence".into(),
        }
    }

    /// The caller in a namespace's [name](Self::name).
    pub(crate) fn caller_in(name: &str) -> &str {
        name.split_once(':').map_or(name, |(_, caller)| caller)
    }

    pub(crate) fn keys(&self) -> KeySpace {
        KeySpace::of(self.owner.user.as_deref())
    }

    /// A read renews the entries that were last used before this time.
    pub(crate) fn renew_before(&self) -> i64 {
        ago(RENEWAL.min(self.keep / 100))
    }
}

/// A process's session with the database. The system closes it when the process dies, and not when it is paused.
#[derive(Debug, Default)]
pub struct Session {
    /// What another process passes to [`Journal::has_session`].
    pub name: String,
    /// On SQLite, a session is a lock on this file.
    pub(crate) lock: Option<File>,
}

/// A value as a [`Parse`] gave it, which several readers may hold.
pub type Shared = Arc<dyn Any + Send + Sync>;
/// Reads a stored value. None if it is not of the kind expected.
pub type Parse = fn(&[u8]) -> Option<Shared>;

/// A database's journal. Old entries are evicted to make room for new ones, unless they are held.
#[async_trait]
pub trait Journal: Send + Sync {
    /// The value of each key, in order.
    async fn read(&self, namespace: &Namespace, keys: Vec<String>) -> Result<Vec<Option<Vec<u8>>>>;

    /// Like [`Journal::read`], for small values that many requests read. A key must always be read with one `parse`.
    async fn read_shared(
        &self,
        namespace: &Namespace,
        keys: &[&str],
        parse: Parse,
    ) -> Result<Vec<Option<Shared>>> {
        let values = self.read(namespace, keys.iter().map(|key| (*key).to_owned()).collect()).await?;
        Ok(values.into_iter().map(|bytes| parse(&bytes?)).collect())
    }

    /// Applies all of `batch`, or none of it.
    async fn write(&self, namespace: &Namespace, batch: Arc<WriteBatch>) -> Result<Written>;

    /// Removes the entries of every namespace that have gone unused for `keep`.
    async fn expire(&self, keep: Duration) -> Result<()>;

    /// Opens `session`, or brings its name up to date.
    async fn renew_session(&self, session: &mut Session) -> Result<()>;

    /// Whether a session is still open. Behind a connection pooler, a session can outlast its process.
    async fn has_session(&self, name: &str) -> Result<bool>;
}
