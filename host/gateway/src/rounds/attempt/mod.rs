//! Lets a retried request go on from where it stopped, so that no tool runs twice.
//!
//! Each attempt is listed under the hash of its request. The list changes only by compare-and-swap, so replicas agree
//! on who runs each attempt. The request that runs one has a lease on it, whose claim is an [`AttemptClaim`],
//! and which fences the checkpoint that it saves before each round's calls.
//!
//! Once a round has effects, the journal holds all of this against eviction until the attempt is answered. Small
//! notes of the effects, in another namespace, outlast it, so a retry whose rounds are gone is refused.

mod choose;
mod released;
mod resume;

use std::time::{Duration, SystemTime};

use futures::future::{Either, select};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use toolcell_engine::{ConversationId, Counters};
use toolcell_policy::Marks;
use toolcell_store::{Lease, Leases, NamespaceKind, ScopedJournal, Token, Watch, WriteBatch, Written};
use toolcell_wire::{Entry, OutputBudget, Usage};

pub(super) use self::resume::Retry;
use super::journal::{KeyLocks, require_room};
use crate::digest::{Key, KeyHasher};
use crate::failure::{Failure, Result};
use crate::history::Position;
use crate::versions::Version;

const LISTING_DELAY: Duration = Duration::from_millis(5);

/// What a request has used so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    /// The sum of its rounds, in the client's format.
    pub(super) usage: Usage,
    pub(super) counters: Counters,
    pub(super) calls: usize,
    /// As in a reply's record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) branch: Option<String>,
}

/// One round that the loop went on from.
#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub(super) version: Version,
    /// The name of the upstream that wrote it. None in a checkpoint of version 1.
    pub(super) upstream: Option<String>,
    pub(super) start: Position,
    pub(super) entries: Vec<Entry>,
    /// Of this round alone.
    #[serde(default)]
    pub(super) usage: Usage,
    pub(super) tally: Tally,
    pub(super) room: OutputBudget,
    /// Set while the round's calls run. Their answers then say that they were interrupted.
    pub(super) runner: Option<Token>,
    /// The conversation's marks after the round. None in an earlier release's checkpoint.
    pub(super) marks: Option<Marks>,
}

/// An entry in a request's list of attempts.
#[derive(Clone, Serialize, Deserialize)]
struct Listed {
    id: String,
    began: SystemTime,
    /// The lease of the last request to run the attempt.
    owner: Token,
    /// Requests share a list if they differ only in how their numbers are written. The first release stored none.
    digits: Option<Key>,
    /// The attempt has had effects and no answer, so whoever writes the list must hold it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_held: bool,
    /// None in an earlier release's list.
    conversation: Option<Belonging>,
}

/// The conversation of a request or an attempt.
#[derive(Clone, Serialize, Deserialize)]
struct Belonging {
    id: String,
    /// Whether the client named it.
    is_named: bool,
    /// Whether it was found by the history.
    #[serde(default)]
    is_continued: bool,
}

impl Belonging {
    /// Equal requests in two conversations are not retries of each other. A retry may name the conversation that
    /// the host gave its first attempt.
    fn may_resume(&self, attempt: &Self) -> bool {
        if self.is_named || self.is_continued && attempt.is_continued {
            self.id == attempt.id
        } else {
            !attempt.is_named
        }
    }
}

/// The claim on an attempt. It is first stored when the attempt has effects or is taken over.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct AttemptClaim {
    owner: Token,
    rounds: usize,
    /// When the last round was saved, or else when the attempt began.
    at: SystemTime,
    #[serde(default)]
    has_effects: bool,
}

/// What the attempts of one process share.
pub(crate) struct Attempts {
    pub(crate) leases: Leases,
    list_locks: KeyLocks,
}

impl Attempts {
    pub(crate) fn new(leases: Leases) -> Self {
        Self { leases, list_locks: KeyLocks::new() }
    }
}

/// Where the attempts at one request are stored.
struct AttemptList<'a> {
    attempts: &'a Attempts,
    journal: ScopedJournal,
    key: Key,
    digits: Key,
    /// Whether the request has an `Idempotency-Key`.
    has_key: bool,
    conversation: Belonging,
}

impl AttemptList<'_> {
    /// The key of the note that says when an attempt at this request last had effects.
    fn note_key(&self) -> Key {
        let request = KeyHasher::of("ran").with(&self.key).with(&self.digits);
        if self.conversation.is_named && !self.has_key {
            request.with(&self.conversation.id)
        } else {
            request
        }
        .key()
    }

    async fn read_note(&self, key: &Key) -> Result<Option<SystemTime>> {
        Ok(self.journal.with_kind(NamespaceKind::Claims).read_one(key).await?)
    }

    fn put(&self, listed: &[Listed], batch: &mut WriteBatch) {
        batch.put_held_if(listed.iter().any(|attempt| attempt.is_held), &self.key, &listed);
    }

    /// Holds the list for one attempt, or ceases to. If the list lacks the attempt, this adds it.
    async fn set_held(&self, ours: &Listed, is_held: bool) -> Result<()> {
        let _lock = self.attempts.list_locks.of(&self.key).lock().await;
        loop {
            let (listed, unchanged) = self.journal.read_guarded::<Vec<Listed>>(&self.key).await?;
            let mut listed = listed.unwrap_or_default();
            match listed.iter_mut().find(|attempt| attempt.id == ours.id) {
                Some(attempt) => attempt.is_held = is_held,
                None => listed.push(Listed { is_held, began: SystemTime::now(), ..ours.clone() }),
            }
            let mut batch = WriteBatch { guard: Some(unchanged), ..WriteBatch::default() };
            self.put(&listed, &mut batch);
            if require_room(self.journal.write(batch).await?)? {
                return Ok(());
            }
        }
    }
}

/// The attempt that one request is running.
pub(super) struct Attempt<'a> {
    pub(super) watch: Watch<'a>,
    list: AttemptList<'a>,
    lease: Lease,
    listed: Listed,
    progress: AttemptClaim,
    is_listed: bool,
    /// A write that is abandoned may still be made.
    may_be_listed: bool,
}

impl Attempt<'_> {
    /// Lets a retry find the attempt. It must come before any call runs.
    pub(super) async fn list(&mut self) -> Result<()> {
        if !self.is_listed {
            self.may_be_listed = true;
            self.list.set_held(&self.listed, false).await?;
            self.is_listed = true;
        }
        Ok(())
    }

    /// Lists the attempt while the model is `asking`, so that the write delays no token.
    ///
    /// If the reply comes sooner than any client retries, the attempt stays unlisted until it has calls to run.
    pub(super) async fn list_during<T>(
        &mut self,
        asking: impl Future<Output = Result<T>> + Unpin,
    ) -> Result<T> {
        if self.is_listed {
            return asking.await;
        }
        let listing = Box::pin(async {
            // Setting so short a timer wakes another thread, which can wait until the request has left.
            tokio::task::yield_now().await;
            tokio::time::sleep(LISTING_DELAY).await;
            self.list().await
        });
        let reply = match select(asking, listing).await {
            Either::Left((reply, _)) => reply,
            Either::Right((listed, asking)) => {
                listed?;
                asking.await
            }
        };
        if reply.is_err() {
            Box::pin(self.list()).await?;
        }
        reply
    }

    /// Fails if a retry has taken over, as it does from a process that stalls. So only one of them runs the next call.
    pub(super) async fn save(
        &mut self,
        round: usize,
        checkpoint: &Checkpoint,
        has_effects: bool,
    ) -> Result<()> {
        let (id, was_held) = (&self.listed.id, self.lease.is_held());
        // A retry that took over may have been answered so long ago that its claim is gone, and only its note is left.
        if has_effects && !self.progress.has_effects && self.list.read_note(&note_key(id)).await?.is_some() {
            return Err(taken_over());
        }
        let is_held = has_effects || self.progress.has_effects;
        let progress =
            AttemptClaim { rounds: round + 1, at: SystemTime::now(), has_effects: is_held, ..self.progress };
        let mut batch = WriteBatch { is_durable: has_effects, ..WriteBatch::default() };
        batch.put_held_if(is_held, &self.round_key(round), checkpoint);
        if is_held || self.lease.has_claim() {
            batch.put_held_if(is_held, &progress_key(id), &progress);
        }
        if self.lease.has_claim() {
            // If read-only rounds were evicted and are made anew, the later ones that are left must not follow them.
            batch.put(self.round_key(round + 1), &());
        }
        if is_held {
            batch
                .hold
                .extend((0..round).map(|earlier| self.round_key(earlier)).chain([self.list.key.clone()]));
        }
        if !require_room(self.lease.write_fenced(batch).await?)? {
            return Err(taken_over());
        }
        self.progress = progress;
        if is_held && !was_held {
            self.list.set_held(&self.listed, true).await?;
        }
        if has_effects {
            // An idempotency key counts for longer than the checkpoint is held, so its notes wait for the disk.
            let mut notes = WriteBatch { is_durable: self.list.has_key, ..WriteBatch::default() };
            notes.put(self.list.note_key(), &progress.at);
            notes.put(note_key(id), &progress.at);
            require_room(self.list.journal.with_kind(NamespaceKind::Claims).write(notes).await?)?;
        }
        Ok(())
    }

    /// Whether any of the attempt's rounds had a call that is not read-only.
    pub(super) fn has_effects(&self) -> bool {
        self.progress.has_effects
    }

    /// Marks the attempt as answered and releases its holds, together with `batch`.
    pub(super) async fn finish(&self, mut batch: WriteBatch) -> Result<Written> {
        if self.may_be_listed {
            batch.put(answered_key(&self.listed.id), &true);
        }
        if self.lease.is_held() {
            batch.release.push(progress_key(&self.listed.id));
            batch.release.extend((0..self.progress.rounds).map(|round| self.round_key(round)));
        }
        let written = self.list.journal.write(batch).await?;
        if self.lease.is_held() && written == Written::Done {
            // The answer stands even if this fails: the hold then runs out by itself.
            _ = self.list.set_held(&self.listed, false).await;
        }
        Ok(written)
    }

    pub(super) fn round_key(&self, round: usize) -> Key {
        round_key(&self.listed.id, round)
    }

    pub(super) fn id(&self) -> &str {
        &self.listed.id
    }

    /// The conversation that the attempt's rounds are in. After a retry, it may be an earlier request's.
    pub(super) fn conversation(&self) -> Option<ConversationId> {
        ConversationId::parse(&self.listed.conversation.as_ref()?.id).ok()
    }
}

fn round_key(attempt: &str, round: usize) -> Key {
    KeyHasher::of("round").with(attempt).with(&round.to_string()).key()
}

fn progress_key(attempt: &str) -> Key {
    KeyHasher::of("progress").with(attempt).key()
}

fn answered_key(attempt: &str) -> Key {
    KeyHasher::of("answered").with(attempt).key()
}

/// The key of the note that says when an attempt last had effects.
fn note_key(attempt: &str) -> Key {
    KeyHasher::of("ran").with(attempt).key()
}

fn taken_over() -> Failure {
    let message = "This request stalled, and a retry of it has taken over.";
    Failure::new(StatusCode::CONFLICT, "interrupted", message)
}
