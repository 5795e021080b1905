//! Lets a retried request go on from where it stopped, so that no tool runs twice.
//!
//! Each attempt is listed under the hash of its request, and saves each round before its calls run and after.
//! An equal request is a retry if an earlier attempt ended without an answer, or if its SDK says so.
//! The list changes only if it is as it was read, so replicas agree on who runs each attempt.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use toolcell_runtime::Counters;
use toolcell_store::Store;
use toolcell_wire::Room;

use crate::digest::{Digest, Key};
use crate::failure::Failure;
use crate::history::Mark;
use crate::journal::{Guard, Journal, Writes};
use crate::json::mint_id;
use crate::presence::{Owner, Presence, Until};

/// From an attempt's start. It covers the SDKs' two retries, each after ten minutes.
const RETRY_WINDOW: Duration = Duration::from_mins(30);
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
}

/// An entry in a request's list of attempts.
#[derive(Serialize, Deserialize)]
struct Listed {
    id: String,
    began: SystemTime,
    /// The last to run it.
    #[serde(default)]
    owner: Option<Owner>,
}

/// The attempts that this process is running. Clients send equal requests in parallel, to sample.
pub(crate) struct Running {
    presence: Arc<Presence>,
    /// By request. Equal ones choose in turn, or all but one would lose the race to the store and start over.
    turns: Mutex<HashMap<Key, Arc<tokio::sync::Mutex<()>>>>,
    _beats: AbortOnDropHandle<()>,
}

pub(crate) struct Attempt<'a> {
    running: &'a Running,
    turn: Arc<tokio::sync::Mutex<()>>,
    request: Key,
    owner: Owner,
    id: String,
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
        journal: &Journal<'_>,
        request: Digest,
        retry: &Retry,
        max_rounds: usize,
    ) -> Result<(Self, Vec<Checkpoint>), Failure> {
        let request = request.with(&retry.idempotency_key).key();
        let turn = Arc::clone(running.turns().entry(request.clone()).or_default());
        let mut attempt = Self { running, turn, request, owner: running.presence.enter(), id: String::new() };
        let mut search = Search { is_declared: retry.is_declared, has_waited: false, ended: None };
        loop {
            let choice = attempt.choose(journal, &search).await?;
            let ended = search.ended.get_or_insert_default();
            match choice {
                Choice::New => return Ok((attempt, Vec::new())),
                Choice::Earlier => break,
                Choice::Watch(owners, until) => {
                    ended.extend(running.presence.ended(owners, until).await?);
                    search.has_waited |= until == Until::Ended;
                }
                Choice::LookAgain => {}
            }
        }
        let keys = (0..max_rounds).map(|round| attempt.round_key(round)).collect();
        let rounds = journal.read(keys).await?.into_iter().map_while(|round| round).collect();
        Ok((attempt, rounds))
    }

    /// Takes over an earlier attempt or lists a new one, if it can tell which is right.
    async fn choose(&mut self, journal: &Journal<'_>, search: &Search) -> Result<Choice, Failure> {
        let _turn = self.turn.lock().await;
        let (listed, unchanged) = journal.read_guarded::<Vec<Listed>>(&self.request).await?;
        let mut listed = listed.unwrap_or_default();
        listed.retain(|attempt| !attempt.began.elapsed().is_ok_and(|age| age > RETRY_WINDOW));
        // Before the answers are read, so that one that ends in between does not look as if it had failed.
        let is_running: Vec<_> = listed.iter().map(|attempt| self.is_running(attempt, search)).collect();
        let over: Vec<_> = (0..listed.len()).rev().filter(|at| is_running[*at] != Some(true)).collect();
        let answered =
            journal.read::<bool>(over.iter().map(|at| answered_key(&listed[*at].id)).collect()).await?;
        let failed: Vec<_> =
            over.iter().zip(answered).filter(|(_, is_so)| is_so.is_none()).map(|(at, _)| *at).collect();

        let candidates = if search.is_declared { &over } else { &failed };
        let unknown = candidates.iter().filter(|at| is_running[**at].is_none());
        let unknown: Vec<_> = unknown.filter_map(|at| listed[*at].owner).collect();
        if !unknown.is_empty() {
            return Ok(Choice::Watch(unknown, Until::Known));
        }
        // A proxy may have kept the first attempt alive after its client gave up.
        if search.is_declared && failed.is_empty() && (!search.has_waited || over.is_empty()) {
            let alive = listed.iter().zip(is_running).filter(|(_, is_running)| *is_running == Some(true));
            let alive: Vec<_> = alive.filter_map(|(attempt, _)| attempt.owner).collect();
            if !alive.is_empty() {
                return Ok(Choice::Watch(alive, Until::Ended));
            }
        }
        // If none failed, a declared retry's answer was lost on the way.
        let (mut writes, owner) = (Writes::default(), Some(self.owner));
        let choice = if let Some(&at) = failed.first().or(candidates.first()) {
            (self.id, listed[at].owner) = (listed[at].id.clone(), owner);
            writes.put(&taker_key(&self.id), &self.owner);
            Choice::Earlier
        } else {
            self.id = mint_id("attempt");
            listed.push(Listed { id: self.id.clone(), began: SystemTime::now(), owner });
            Choice::New
        };
        writes.put(&self.request, &&listed[listed.len().saturating_sub(MAX_LISTED)..]);
        Ok(if journal.write_guarded(unchanged, writes).await? { choice } else { Choice::LookAgain })
    }

    /// None if only watching its process can tell.
    fn is_running(&self, attempt: &Listed, search: &Search) -> Option<bool> {
        let Some(owner) = attempt.owner else { return Some(false) };
        let elsewhere = || search.ended.as_ref().map(|ended| !ended.contains(&owner));
        self.running.presence.is_running_here(owner).or_else(elsewhere)
    }

    /// Fails if a retry has taken over, as it does from a process that stalls. So only one of them runs the next call.
    pub(crate) async fn save(
        &self,
        journal: &Journal<'_>,
        round: usize,
        checkpoint: &Checkpoint,
    ) -> Result<(), Failure> {
        let still_ours = Guard::new(taker_key(&self.id), &self.owner);
        if journal.write_guarded(still_ours, Writes::one(&self.round_key(round), checkpoint)).await? {
            return Ok(());
        }
        let message = "This request stalled, and a retry of it has taken over.";
        Err(Failure::new(StatusCode::CONFLICT, "interrupted", message))
    }

    pub(crate) fn mark_answered(&self, writes: &mut Writes) {
        writes.put(&answered_key(&self.id), &true);
    }

    fn round_key(&self, round: usize) -> Key {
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
        self.running.presence.leave(self.owner);
        let mut turns = self.running.turns();
        // Given up under the lock, so that the last of several to go knows that it is the last.
        drop(std::mem::take(&mut self.turn));
        if turns.get(&self.request).is_some_and(|turn| Arc::strong_count(turn) == 1) {
            turns.remove(&self.request);
        }
    }
}

/// Holds the owner that took an attempt over, if one has.
fn taker_key(attempt: &str) -> Key {
    Digest::of("taker").with(attempt).key()
}

fn answered_key(attempt: &str) -> Key {
    Digest::of("answered").with(attempt).key()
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
