//! Lets a retried request go on from where it stopped, so that no tool runs twice.
//!
//! Each attempt is listed under the hash of its request, and saves each round before its calls run and after.
//! An equal request is a retry if an earlier attempt ended without an answer, or if its SDK says so.
//! The list changes only if it is as it was read, so replicas agree on who runs each attempt.
//!
//! Once a round has effects, the journal holds all of this against other traffic until the attempt is answered. Marks on
//! the keys' shelf outlast it, so that a retry whose rounds are gone is refused instead of running them again.

mod resume;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use toolcell_runtime::Counters;
use toolcell_store::{Store, Written};
use toolcell_wire::Room;

pub(crate) use self::resume::Retry;
use crate::digest::{Digest, Key};
use crate::failure::Failure;
use crate::history::Mark;
use crate::journal::{Guard, Journal, Writes};
use crate::presence::{Owner, Presence, Until, Watch, Work};

/// What a request has used so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) usage: Value,
    pub(crate) counters: Counters,
    pub(crate) calls: usize,
}

/// One round that the loop went on from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) mark: Mark,
    pub(crate) turns: Vec<Value>,
    pub(crate) tally: Tally,
    pub(crate) room: Room,
    /// Set while its calls run. Their answers then say that they were interrupted.
    #[serde(default)]
    pub(crate) runner: Option<Owner>,
}

/// An entry in a request's list of attempts.
#[derive(Serialize, Deserialize)]
struct Listed {
    id: String,
    began: SystemTime,
    /// The last to run it.
    #[serde(default)]
    owner: Option<Owner>,
    /// Requests share a list if they differ only in how their numbers are written.
    #[serde(default)]
    digits: Option<Key>,
    /// It has had effects and no answer, so whoever writes the list must hold it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_held: bool,
}

/// Stored once an attempt has effects or is taken over. From then on, only this owner can save a round.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Progress {
    owner: Owner,
    rounds: usize,
    /// When the last round was saved, or else when the attempt began.
    at: SystemTime,
    #[serde(default)]
    has_effects: bool,
}

/// The attempts that this process is running. Clients send equal requests in parallel, to sample.
pub(crate) struct Running {
    pub(crate) presence: Arc<Presence>,
    /// By request. Equal ones choose in turn, or all but one would lose the race to the store and start over.
    turns: Mutex<HashMap<Key, Arc<tokio::sync::Mutex<()>>>>,
    _beats: AbortOnDropHandle<()>,
}

pub(crate) struct Attempt<'a> {
    running: &'a Running,
    journal: Journal,
    watch: Watch<'a>,
    turn: Arc<tokio::sync::Mutex<()>>,
    request: Key,
    digits: Key,
    has_key: bool,
    work: Work,
    id: String,
    progress: Progress,
    /// Whether `progress` has been stored.
    has_progress: bool,
    is_held: bool,
}

impl Attempt<'_> {
    fn listing(&self) -> Listed {
        let (owner, digits) = (Some(self.progress.owner), Some(self.digits.clone()));
        Listed { id: self.id.clone(), began: self.progress.at, owner, digits, is_held: false }
    }

    /// Holds the list for this attempt, or ceases to. Until it is held, it can be pushed out, so this may list it anew.
    async fn hold_list(&self, is_held: bool) -> Result<(), Failure> {
        let _turn = self.turn.lock().await;
        loop {
            let (listed, unchanged) = self.journal.read_guarded::<Vec<Listed>>(&self.request).await?;
            let mut listed = listed.unwrap_or_default();
            match listed.iter_mut().find(|attempt| attempt.id == self.id) {
                Some(attempt) => attempt.is_held = is_held,
                None => listed.push(Listed { is_held, ..self.listing() }),
            }
            let mut writes = Writes::guarded(unchanged);
            writes.put_held_if(listed.iter().any(|attempt| attempt.is_held), &self.request, &listed);
            if self.journal.write(writes).await? {
                return Ok(());
            }
        }
    }

    /// Says when an attempt at this request last ran a round with effects.
    fn request_mark(&self) -> Key {
        Digest::of("ran").with(&self.request.0).with(&self.digits.0).key()
    }

    async fn read_mark(&self, mark: &Key) -> Result<Option<SystemTime>, Failure> {
        self.journal.keys().read_one(mark).await
    }

    /// Waits until the calls that another request runs have stored their results, or never will.
    pub(crate) async fn wait_for(&mut self, runner: Owner) -> Result<(), Failure> {
        Ok(self.watch.ended(vec![runner], Until::Gone).await.map(drop)?)
    }

    /// Fails if a retry has taken over, as it does from a process that stalls. So only one of them runs the next call.
    pub(crate) async fn save(
        &mut self,
        round: usize,
        checkpoint: &Checkpoint,
        has_effects: bool,
    ) -> Result<(), Failure> {
        // The retry may have been answered so long ago that its progress is gone.
        if has_effects
            && !self.progress.has_effects
            && self.read_mark(&attempt_mark(&self.id)).await?.is_some()
        {
            return Err(taken_over());
        }
        let (key, is_held) = (progress_key(&self.id), has_effects || self.progress.has_effects);
        let progress =
            Progress { rounds: round + 1, at: SystemTime::now(), has_effects: is_held, ..self.progress };
        let has_progress = self.has_progress || is_held;
        let write = |still_ours| {
            let mut writes = Writes::guarded(still_ours).durable_if(has_effects);
            writes.put_held_if(is_held, &self.round_key(round), checkpoint);
            if has_progress {
                writes.put_held_if(is_held, &key, &progress);
            }
            if self.has_progress {
                // If read-only rounds were pushed out and are made anew, the later ones that are left must not follow.
                writes.put(&self.round_key(round + 1), &Value::Null);
            }
            if is_held {
                writes.hold(self.request.clone());
                (0..round).for_each(|earlier| writes.hold(self.round_key(earlier)));
            }
            self.journal.write(writes)
        };
        // Progress that is not held may have been pushed out.
        let is_saved = self.has_progress && write(Guard::new(&key, &self.progress)).await?
            || !self.is_held && write(Guard::absent(&key)).await?;
        if !is_saved {
            return Err(taken_over());
        }
        (self.progress, self.has_progress) = (progress, has_progress);
        if is_held && !self.is_held {
            self.hold_list(true).await?;
            self.is_held = true;
        }
        if has_effects {
            // A key counts for longer than the checkpoint is held.
            let mut marks = Writes::default().durable_if(self.has_key);
            marks.put(&self.request_mark(), &progress.at);
            marks.put(&attempt_mark(&self.id), &progress.at);
            self.journal.keys().write(marks).await?;
        }
        Ok(())
    }

    /// Whether any of its rounds had a call that is not read-only.
    pub(crate) fn has_effects(&self) -> bool {
        self.progress.has_effects
    }

    /// Marks the attempt as answered, together with `writes`.
    pub(crate) async fn finish(&self, mut writes: Writes) -> Result<Written, Failure> {
        writes.put(&answered_key(&self.id), &true);
        if !self.is_held {
            return self.journal.try_write(writes).await;
        }
        writes.release(progress_key(&self.id));
        (0..self.progress.rounds).for_each(|round| writes.release(self.round_key(round)));
        let written = self.journal.try_write(writes).await?;
        if written == Written::Done {
            // The answer stands even if this fails: the hold then runs out by itself.
            _ = self.hold_list(false).await;
        }
        Ok(written)
    }

    pub(crate) fn round_key(&self, round: usize) -> Key {
        Digest::of("round").with(&self.id).with(&round.to_string()).key()
    }
}

impl Running {
    pub(crate) fn start(store: Arc<dyn Store>) -> Self {
        let presence = Arc::new(Presence::new(store));
        let beats = tokio::spawn(Arc::clone(&presence).keep_beating());
        Self { presence, turns: Mutex::default(), _beats: AbortOnDropHandle::new(beats) }
    }

    fn turns(&self) -> MutexGuard<'_, HashMap<Key, Arc<tokio::sync::Mutex<()>>>> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let mut turns = self.running.turns();
        // Given up under the lock, so that the last of several to go knows that it is the last.
        drop(std::mem::take(&mut self.turn));
        if turns.get(&self.request).is_some_and(|turn| Arc::strong_count(turn) == 1) {
            turns.remove(&self.request);
        }
    }
}

fn progress_key(attempt: &str) -> Key {
    Digest::of("progress").with(attempt).key()
}

fn answered_key(attempt: &str) -> Key {
    Digest::of("answered").with(attempt).key()
}

/// Says when an attempt last ran a round with effects.
fn attempt_mark(attempt: &str) -> Key {
    Digest::of("ran").with(attempt).key()
}

fn taken_over() -> Failure {
    Failure::new(
        StatusCode::CONFLICT,
        "interrupted",
        "This request stalled, and a retry of it has taken over.",
    )
}
