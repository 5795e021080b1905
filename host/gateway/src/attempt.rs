//! Lets a retried request go on from where it stopped, so that no tool runs twice.
//!
//! Each attempt is listed under the hash of its request, and saves each round before its calls run and after.
//! An equal request is a retry if an earlier attempt ended without an answer, or if its SDK says so.
//! The list changes only if it is as it was read, so replicas agree on who runs each attempt.
//!
//! Once a round has effects, the journal holds all of this against other traffic until the attempt is answered. Marks on
//! the keys' shelf outlast it, so that a retry whose rounds are gone is refused instead of running them again.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use http::{HeaderMap, HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use toolcell_runtime::Counters;
use toolcell_store::{HOLD, Store, Written};
use toolcell_wire::Room;

use crate::digest::{Digest, Key};
use crate::failure::Failure;
use crate::history::Mark;
use crate::journal::{Guard, Journal, Writes};
use crate::json::mint_id;
use crate::presence::{Owner, Presence, Until, Watch, Work};

/// Of attempts that are over.
const MAX_LISTED: usize = 256;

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

/// What a request has learnt while it looks for its attempt.
struct Search {
    is_declared: bool,
    has_waited: bool,
    /// Of other processes' attempts. None before the first look: one that is listed after that has only just begun.
    ended: Option<HashSet<Owner>>,
}

enum Choice {
    New,
    Earlier,
    /// It depends on what becomes of these.
    Watch(Vec<Owner>, Until),
    /// Another process changed the list meanwhile.
    LookAgain,
}

impl<'a> Attempt<'a> {
    /// Gives the rounds that an earlier attempt got through, if this is a retry of it.
    pub(crate) async fn begin(
        running: &'a Running,
        journal: Journal,
        request: Digest,
        retry: &Retry,
        max_rounds: usize,
    ) -> Result<(Self, Vec<Checkpoint>), Failure> {
        let (digits, request) = (request.digits(), request.with(&retry.idempotency_key).key());
        let work = running.presence.enter();
        let mut attempt = Self {
            watch: running.presence.watch(),
            turn: Arc::clone(running.turns().entry(request.clone()).or_default()),
            has_key: !retry.idempotency_key.is_empty(),
            id: String::new(),
            progress: Progress { owner: work.owner(), rounds: 0, at: SystemTime::now(), has_effects: false },
            has_progress: false,
            is_held: false,
            running,
            journal,
            request,
            digits,
            work,
        };
        let mut search = Search { is_declared: retry.is_declared, has_waited: false, ended: None };
        loop {
            let choice = attempt.choose(&search).await?;
            let ended = search.ended.get_or_insert_default();
            match choice {
                Choice::New => return Ok((attempt, Vec::new())),
                Choice::Earlier => break,
                Choice::Watch(owners, until) => {
                    ended.extend(attempt.watch.ended(owners, until).await?);
                    search.has_waited |= until == Until::Ended;
                }
                Choice::LookAgain => {}
            }
        }
        let rounds = attempt.earlier_rounds(max_rounds).await?;
        Ok((attempt, rounds))
    }

    /// Takes over an earlier attempt or lists a new one, if it can tell which is right.
    async fn choose(&mut self, search: &Search) -> Result<Choice, Failure> {
        let _turn = self.turn.lock().await;
        // Before the list, so that an attempt which begins in between does not look as if it were lost.
        let last_run = if search.is_declared { self.read_mark(&self.request_mark()).await? } else { None };
        let (listed, unchanged) = self.journal.read_guarded::<Vec<Listed>>(&self.request).await?;
        let mut listed = self.without_old(listed.unwrap_or_default()).await?;
        // Before the answers are read, so that one that ends in between does not look as if it had failed.
        let is_running: Vec<_> = listed.iter().map(|attempt| self.is_running(attempt, search)).collect();
        let (alive, over): (Vec<_>, Vec<_>) = (0..listed.len())
            .rev()
            .filter(|at| listed[*at].digits.as_ref().is_none_or(|digits| *digits == self.digits))
            .partition(|at| is_running[*at] == Some(true));
        let answers = over.iter().map(|at| answered_key(&listed[*at].id)).collect();
        let (mut failed, mut is_over) =
            (Vec::new(), Vec::from_iter(is_running.iter().map(|it| *it == Some(false))));
        for (&at, answer) in over.iter().zip(self.journal.read::<bool>(answers).await?) {
            if answer.is_some() { is_over[at] = true } else { failed.push(at) }
        }

        let candidates = if search.is_declared { &over } else { &failed };
        let unknown = candidates.iter().filter(|at| is_running[**at].is_none());
        let unknown: Vec<_> = unknown.filter_map(|at| listed[*at].owner).collect();
        if !unknown.is_empty() {
            return Ok(Choice::Watch(unknown, Until::Known));
        }
        // A proxy may have kept the first attempt alive after its client gave up.
        if search.is_declared && failed.is_empty() && (!search.has_waited || over.is_empty()) {
            let alive: Vec<_> = alive.iter().filter_map(|at| listed[*at].owner).collect();
            if !alive.is_empty() {
                return Ok(Choice::Watch(alive, Until::Ended));
            }
        }
        // If none failed, a declared retry's answer was lost on the way.
        let mut earlier = None;
        if let Some(&at) = failed.first().or(candidates.first()) {
            let progress = self.journal.read_one::<Progress>(&progress_key(&listed[at].id)).await?;
            let is_gone =
                progress.is_none() && self.read_mark(&attempt_mark(&listed[at].id)).await?.is_some();
            // If it had effects and is not held, it had its answer, and the note of that has been pushed out.
            let was_answered = is_gone || progress.is_some_and(|it| it.has_effects && !listed[at].is_held);
            if is_gone && search.is_declared {
                return Err(rounds_are_gone());
            }
            is_over[at] |= was_answered;
            earlier = (search.is_declared || !was_answered).then_some((at, progress));
        }
        let has_run = match earlier {
            Some((_, progress)) => self.has_key && last_run.is_some() && progress.is_none(),
            None => last_run.is_some_and(|time| self.has_key || !is_old(time)),
        };
        if has_run {
            return Err(rounds_are_gone());
        }
        let (owner, mut writes) = (self.work.owner(), Writes::guarded(unchanged));
        let fresh = Progress { owner, rounds: 0, at: SystemTime::now(), has_effects: false };
        self.progress = Progress { owner, ..earlier.and_then(|(_, progress)| progress).unwrap_or(fresh) };
        self.has_progress = earlier.is_some();
        self.is_held = earlier.is_some_and(|(at, _)| listed[at].is_held && !failed.is_empty());
        let choice = if let Some((at, _)) = earlier {
            (self.id, is_over[at]) = (listed[at].id.clone(), false);
            (listed[at].owner, listed[at].is_held) = (Some(owner), self.is_held);
            writes.put_held_if(self.is_held, &progress_key(&self.id), &self.progress);
            Choice::Earlier
        } else {
            self.id = mint_id("attempt");
            listed.push(self.listing());
            Choice::New
        };
        let mut surplus = is_over.iter().filter(|is_over| **is_over).count().saturating_sub(MAX_LISTED);
        let mut is_over = is_over.into_iter();
        listed.retain(|_| {
            let is_dropped = is_over.next() == Some(true) && surplus > 0;
            surplus -= usize::from(is_dropped);
            !is_dropped
        });
        writes.put_held_if(listed.iter().any(|attempt| attempt.is_held), &self.request, &listed);
        Ok(if self.journal.write(writes).await? { choice } else { Choice::LookAgain })
    }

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

    /// Without a key, an equal request is a retry only while the journal holds the attempt. That covers the SDKs'
    /// two retries, each after ten minutes.
    async fn without_old(&self, listed: Vec<Listed>) -> Result<Vec<Listed>, Failure> {
        let runs_here = |owner| self.running.presence.is_running_here(owner) == Some(true);
        let (mut old, recent): (Vec<_>, Vec<_>) = listed.into_iter().partition(|attempt| {
            !self.has_key && is_old(attempt.began) && !attempt.owner.is_some_and(runs_here)
        });
        let keys = old.iter().map(|attempt| progress_key(&attempt.id)).collect();
        let mut progress = self.journal.read::<Progress>(keys).await?.into_iter();
        old.retain(|_| progress.next().flatten().is_some_and(|progress| !is_old(progress.at)));
        old.extend(recent);
        Ok(old)
    }

    /// None if only watching its process can tell.
    fn is_running(&self, attempt: &Listed, search: &Search) -> Option<bool> {
        let Some(owner) = attempt.owner else { return Some(false) };
        let elsewhere = || search.ended.as_ref().map(|ended| !ended.contains(&owner));
        self.running.presence.is_running_here(owner).or_else(elsewhere)
    }

    async fn earlier_rounds(&mut self, max_rounds: usize) -> Result<Vec<Checkpoint>, Failure> {
        let mut rounds = Vec::new();
        // The host that had the attempt may have saved one more round while it was being taken over.
        let count = max_rounds.max(self.progress.rounds);
        // One read is bounded in bytes, so only a read that finds nothing shows the end.
        loop {
            let wanted = rounds.len()..count;
            let found =
                self.journal.read(wanted.clone().map(|round| self.round_key(round)).collect()).await?;
            rounds.extend(found.into_iter().map_while(|round: Option<Checkpoint>| round));
            if rounds.len() == wanted.start {
                break;
            }
        }
        if self.progress.has_effects && rounds.len() < self.progress.rounds {
            return Err(rounds_are_gone());
        }
        for (round, checkpoint) in rounds.iter_mut().enumerate() {
            if let Some(runner) = checkpoint.runner {
                self.wait_for(runner).await?;
                if let Some(ended) = self.journal.read_one(&self.round_key(round)).await? {
                    *checkpoint = ended;
                }
            }
        }
        Ok(rounds)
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

fn is_old(time: SystemTime) -> bool {
    time.elapsed().is_ok_and(|age| age > HOLD)
}

fn taken_over() -> Failure {
    Failure::new(
        StatusCode::CONFLICT,
        "interrupted",
        "This request stalled, and a retry of it has taken over.",
    )
}

fn rounds_are_gone() -> Failure {
    let message = "This is a retry of a request whose tools have run, and the journal no longer has their results. \
        Nothing ran again. To run them anew, send it as a new request, with a new Idempotency-Key if it had one.";
    let mut failure = Failure::new(StatusCode::CONFLICT, "interrupted", message);
    failure.headers.insert("x-should-retry", HeaderValue::from_static("false"));
    failure
}

/// What a request's headers say of its being a retry.
pub(crate) struct Retry {
    is_declared: bool,
    idempotency_key: String,
}

impl Retry {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let key =
            headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
        let is_counted = headers.get("x-stainless-retry-count").is_some_and(|count| count != "0");
        Self { is_declared: is_counted || key.is_some(), idempotency_key: key.unwrap_or_default() }
    }
}
