//! Lets a retried request go on from where it stopped, so that no tool runs twice.
//!
//! Each attempt is listed under the hash of its request, and saves each round before its calls run and after.
//! An equal request is a retry if an earlier attempt ended without an answer, or if its SDK says so.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;
use toolcell_runtime::Counters;
use toolcell_wire::Room;

use crate::digest::{Digest, Key};
use crate::failure::Failure;
use crate::history::Mark;
use crate::journal::{Journal, Writes};
use crate::json::mint_id;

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
}

/// The attempts that this process is running, by request. Clients send equal requests in parallel, to sample.
#[derive(Default)]
pub(crate) struct Running(Mutex<HashMap<Key, Arc<Twins>>>);

#[derive(Default)]
struct Twins {
    choosing: tokio::sync::Mutex<()>,
    ids: watch::Sender<HashSet<String>>,
}

pub(crate) struct Attempt<'a> {
    running: &'a Running,
    twins: Arc<Twins>,
    request: Key,
    id: String,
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
        let twins = Arc::clone(running.lock().entry(request.clone()).or_default());
        let mut attempt = Self { running, twins, request, id: String::new() };
        let mut may_wait = retry.is_declared;
        let is_retry = loop {
            if let Some(is_retry) = attempt.choose(journal, retry.is_declared, may_wait).await? {
                break is_retry;
            }
            // A proxy may have kept the first attempt alive after its client gave up.
            let others = attempt.twins.ids.borrow().clone();
            _ = attempt.twins.ids.subscribe().wait_for(|ids| ids.is_disjoint(&others)).await.map(drop);
            may_wait = false;
        };
        let keys = (0..if is_retry { max_rounds } else { 0 }).map(|round| attempt.round_key(round)).collect();
        let rounds = journal.read(keys).await?.into_iter().map_while(|round| round).collect();
        Ok((attempt, rounds))
    }

    /// Takes over an earlier attempt or lists a new one, and says which. None if it must wait to know.
    async fn choose(
        &mut self,
        journal: &Journal<'_>,
        is_declared: bool,
        may_wait: bool,
    ) -> Result<Option<bool>, Failure> {
        let _turn = self.twins.choosing.lock().await;
        let mut listed: Vec<Listed> = journal.read_one(&self.request).await?.unwrap_or_default();
        listed.retain(|attempt| !attempt.began.elapsed().is_ok_and(|age| age > RETRY_WINDOW));
        let running = self.twins.ids.borrow().clone();
        let over: Vec<_> =
            listed.iter().rev().map(|attempt| &attempt.id).filter(|id| !running.contains(*id)).collect();
        let answered = journal.read::<bool>(over.iter().map(|id| answered_key(id)).collect()).await?;
        let earlier = match answered.iter().position(Option::is_none) {
            Some(at) => Some(over[at].clone()),
            None if may_wait && !running.is_empty() => return Ok(None),
            // Its answer was lost on the way.
            None => over.first().filter(|_| is_declared).map(|id| (*id).clone()),
        };
        self.id = earlier.clone().unwrap_or_else(|| mint_id("attempt"));
        self.twins.ids.send_modify(|ids| _ = ids.insert(self.id.clone()));
        if earlier.is_none() {
            listed.push(Listed { id: self.id.clone(), began: SystemTime::now() });
            journal
                .write(Writes::one(&self.request, &&listed[listed.len().saturating_sub(MAX_LISTED)..]))
                .await?;
        }
        Ok(Some(earlier.is_some()))
    }

    pub(crate) fn save(&self, round: usize, checkpoint: &Checkpoint) -> Writes {
        Writes::one(&self.round_key(round), checkpoint)
    }

    pub(crate) fn mark_answered(&self, writes: &mut Writes) {
        writes.put(&answered_key(&self.id), &true);
    }

    fn round_key(&self, round: usize) -> Key {
        Digest::of("round").with(&self.id).with(&round.to_string()).key()
    }
}

impl Running {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Arc<Twins>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.twins.ids.send_modify(|ids| _ = ids.remove(&self.id));
        let mut running = self.running.lock();
        // Given up under the lock, so that the last of several to go knows that it is the last.
        drop(std::mem::take(&mut self.twins));
        if running.get(&self.request).is_some_and(|twins| Arc::strong_count(twins) == 1) {
            running.remove(&self.request);
        }
    }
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
