//! Lets a retried request go on from where it stopped, so that no tool runs twice.
//!
//! Each round is saved under the hash of the request, before its calls run and after. The same request is a
//! retry if its SDK says so, or if the earlier one ended without an answer.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_runtime::Counters;
use toolcell_wire::Room;

use crate::digest::{Digest, Key};
use crate::failure::Failure;
use crate::history::Mark;
use crate::journal::{Journal, Writes};
use crate::json::mint_id;

/// From the last saved round. It outlasts the ten minutes after which the SDKs give up and retry.
const RETRY_WINDOW: Duration = Duration::from_secs(15 * 60);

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

#[derive(Serialize, Deserialize)]
struct Saved<C> {
    attempt: String,
    at: SystemTime,
    checkpoint: C,
}

/// How many of each request this process is running. A twin of one is no retry: clients sample in parallel.
#[derive(Default)]
pub(crate) struct Running(Mutex<HashMap<Key, usize>>);

pub(crate) struct Attempt<'a> {
    running: &'a Running,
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
        let has_twin = {
            let mut counts = running.0.lock().unwrap_or_else(PoisonError::into_inner);
            let count = counts.entry(request.clone()).or_default();
            *count += 1;
            *count > 1
        };
        let mut attempt = Self { running, request, id: mint_id("attempt") };
        if has_twin && !retry.is_declared {
            return Ok((attempt, Vec::new()));
        }
        let Some(first) = journal.read_one::<Saved<Checkpoint>>(&attempt.round_key(0)).await? else {
            return Ok((attempt, Vec::new()));
        };
        let id = first.attempt.clone();
        if !retry.is_declared && journal.read_one::<bool>(&answered_key(&id)).await?.is_some() {
            // Or a retry of this request, should it fail early, would take up the old one's rounds.
            journal.write(Writes::one(&attempt.round_key(0), &())).await?;
            return Ok((attempt, Vec::new()));
        }
        let later = journal.read((1..max_rounds).map(|round| attempt.round_key(round)).collect()).await?;
        let later = later.into_iter().map_while(|saved| saved.filter(|saved: &Saved<_>| saved.attempt == id));
        let rounds: Vec<_> = std::iter::once(first).chain(later).collect();
        if rounds.last().is_some_and(|last| last.at.elapsed().is_ok_and(|age| age > RETRY_WINDOW)) {
            return Ok((attempt, Vec::new()));
        }
        attempt.id = id;
        Ok((attempt, rounds.into_iter().map(|saved| saved.checkpoint).collect()))
    }

    pub(crate) fn save(&self, round: usize, checkpoint: &Checkpoint) -> Writes {
        Writes::one(
            &self.round_key(round),
            &Saved { attempt: self.id.clone(), at: SystemTime::now(), checkpoint },
        )
    }

    pub(crate) fn mark_answered(&self, writes: &mut Writes) {
        writes.put(&answered_key(&self.id), &true);
    }

    fn round_key(&self, round: usize) -> Key {
        Digest::of("round").with(&self.request.0).with(&round.to_string()).key()
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let mut counts = self.running.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(others @ 1..) = counts.remove(&self.request).map(|count| count - 1) {
            counts.insert(self.request.clone(), others);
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
