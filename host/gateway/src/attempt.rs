//! Lets a retried request go on from where it stopped, so that no tool runs twice.
//!
//! Each attempt is listed under the hash of its request, and saves each round before its calls run and after.
//! An equal request is a retry if an earlier attempt ended without an answer, or if its SDK says so.
//! The list changes only if it is as it was read, so replicas agree on who runs each attempt.
//!
//! The journal holds all of this against other traffic until the attempt is answered. After that it holds only how
//! many rounds ran, so that a retry whose rounds are gone is refused instead of running them again.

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
}

/// Only the owner that the journal has here can save a round.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Progress {
    owner: Owner,
    rounds: usize,
    /// When the last round was saved, or else when the attempt began.
    at: SystemTime,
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
    /// Marks that a request with an `Idempotency-Key` has run tools, long after its attempt is gone.
    key_mark: Option<Key>,
    work: Work,
    id: String,
    progress: Progress,
    /// The list as this attempt wrote it, if no other was in it.
    alone: Option<Guard>,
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
            key_mark: (!retry.idempotency_key.is_empty())
                .then(|| Digest::of("ran").with(&request.0).with(&digits.0).key()),
            id: String::new(),
            progress: Progress { owner: work.owner(), rounds: 0, at: SystemTime::now() },
            alone: None,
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
        let has_run = match &self.key_mark {
            Some(mark) => self.journal.keys().read_one::<bool>(mark).await?.is_some(),
            None => false,
        };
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
        let (owner, now) = (self.work.owner(), SystemTime::now());
        let (choice, progress) = if let Some(&at) = failed.first().or(candidates.first()) {
            (self.id, listed[at].owner, is_over[at]) = (listed[at].id.clone(), Some(owner), false);
            (Choice::Earlier, self.journal.read_one::<Progress>(&progress_key(&self.id)).await?)
        } else {
            self.id = mint_id("attempt");
            let digits = Some(self.digits.clone());
            listed.push(Listed { id: self.id.clone(), began: now, owner: Some(owner), digits });
            (Choice::New, None)
        };
        if has_run && progress.is_none() {
            return Err(rounds_are_gone());
        }
        self.progress = Progress { owner, ..progress.unwrap_or(Progress { owner, rounds: 0, at: now }) };
        let mut surplus = is_over.iter().filter(|is_over| **is_over).count().saturating_sub(MAX_LISTED);
        let mut is_over = is_over.into_iter();
        listed.retain(|_| {
            let is_dropped = is_over.next() == Some(true) && surplus > 0;
            surplus -= usize::from(is_dropped);
            !is_dropped
        });
        self.alone = (listed.len() == 1).then(|| Guard::new(&self.request, &listed));
        let mut writes = Writes::guarded(unchanged);
        writes.put_held(&self.request, &listed);
        writes.put_held(&progress_key(&self.id), &self.progress);
        Ok(if self.journal.write(writes).await? { choice } else { Choice::LookAgain })
    }

    /// Without a key, an equal request is a retry only while the journal holds the attempt. That covers the SDKs'
    /// two retries, each after ten minutes.
    async fn without_old(&self, listed: Vec<Listed>) -> Result<Vec<Listed>, Failure> {
        let is_old = |time: SystemTime| time.elapsed().is_ok_and(|age| age > HOLD);
        let runs_here = |owner| self.running.presence.is_running_here(owner) == Some(true);
        let (mut old, recent): (Vec<_>, Vec<_>) = listed.into_iter().partition(|attempt| {
            self.key_mark.is_none() && is_old(attempt.began) && !attempt.owner.is_some_and(runs_here)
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
        // One read is bounded in bytes, so only a read that finds nothing shows the end.
        loop {
            let wanted = rounds.len()..max_rounds.max(self.progress.rounds);
            let found =
                self.journal.read(wanted.clone().map(|round| self.round_key(round)).collect()).await?;
            rounds.extend(found.into_iter().map_while(|round: Option<Checkpoint>| round));
            if rounds.len() == wanted.start {
                break;
            }
        }
        if rounds.len() < self.progress.rounds {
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
        is_durable: bool,
    ) -> Result<(), Failure> {
        if let Some(mark) = self.key_mark.as_ref().filter(|_| round == 0) {
            let mut writes = Writes::default().durable_if(is_durable);
            writes.put_held(mark, &true);
            self.journal.keys().write(writes).await?;
        }
        let progress = Progress { rounds: round + 1, at: SystemTime::now(), ..self.progress };
        let still_ours = Guard::new(&progress_key(&self.id), &self.progress);
        let mut writes = Writes::guarded(still_ours).durable_if(is_durable);
        writes.put_held(&self.round_key(round), checkpoint);
        writes.put_held(&progress_key(&self.id), &progress);
        writes.hold(self.request.clone());
        (0..round).for_each(|earlier| writes.hold(self.round_key(earlier)));
        if !self.journal.write(writes).await? {
            let message = "This request stalled, and a retry of it has taken over.";
            return Err(Failure::new(StatusCode::CONFLICT, "interrupted", message));
        }
        self.progress = progress;
        Ok(())
    }

    /// Marks the attempt as answered, together with `writes`.
    pub(crate) async fn finish(&self, mut writes: Writes) -> Result<Written, Failure> {
        if self.progress.rounds > 0 {
            writes.put_held(&answered_key(&self.id), &true);
            (0..self.progress.rounds).for_each(|round| writes.release(self.round_key(round)));
            return self.journal.try_write(writes).await;
        }
        // A retry has no call to repeat, so nothing needs holding, unless an equal request has joined the list.
        writes.put(&answered_key(&self.id), &true);
        writes.release(progress_key(&self.id));
        let Some(alone) = self.alone.clone() else { return self.journal.try_write(writes).await };
        self.journal.try_write_releasing(writes, alone).await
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
