//! Tells whether an attempt still runs, in this process or in another that shares the store.
//!
//! While it has attempts, a process writes one beat for all of them a few times a second. No request waits for that.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use toolcell_store::{Journal, Shelf, StoreError};

const BEAT_INTERVAL: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A process whose beat stays the same for this many reads is gone. Not a time, which a stalled store would use up.
const MAX_SILENT_READS: u32 = 100;

/// A process, and the number of one request in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Owner(u64, u64);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Beat {
    count: u64,
    /// Requests from this number on began after the beat.
    next: u64,
    running: BTreeSet<u64>,
}

pub(crate) struct Presence {
    store: Arc<dyn Journal>,
    process: u64,
    now: Mutex<Beat>,
    has_work: Notify,
}

/// How long to watch a request that runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    Known,
    Ended,
}

/// What a watcher has seen of one process.
#[derive(Default)]
struct Signs {
    beat: Beat,
    beats: u32,
    silent_reads: u32,
}

impl Presence {
    pub(crate) fn new(store: Arc<dyn Journal>) -> Self {
        Self { store, process: rand::random(), now: Mutex::default(), has_work: Notify::new() }
    }

    pub(crate) fn enter(&self) -> Owner {
        let mut now = self.now();
        let number = now.next;
        now.next += 1;
        now.running.insert(number);
        self.has_work.notify_one();
        Owner(self.process, number)
    }

    pub(crate) fn leave(&self, Owner(_, number): Owner) {
        self.now().running.remove(&number);
    }

    /// None if it is another process's.
    pub(crate) fn is_running_here(&self, Owner(process, number): Owner) -> Option<bool> {
        (process == self.process).then(|| self.now().running.contains(&number))
    }

    pub(crate) async fn keep_beating(self: Arc<Self>) {
        loop {
            self.has_work.notified().await;
            // The last beat says that nothing runs, and must get through.
            let mut is_done = false;
            while !is_done {
                tokio::time::sleep(BEAT_INTERVAL).await;
                self.now().count += 1;
                let beat = self.now().clone();
                let entry = (self.process.to_string(), serde_json::to_vec(&beat).unwrap_or_default());
                is_done = toolcell_store::Journal::write(&*self.store, &shelf(), vec![entry]).await.is_ok()
                    && beat.running.is_empty();
            }
        }
    }

    /// Watches `owners`, and gives those that have ended.
    pub(crate) async fn ended(
        &self,
        mut owners: Vec<Owner>,
        until: Until,
    ) -> Result<HashSet<Owner>, StoreError> {
        let (mut ended, mut seen) = (HashSet::new(), HashMap::<u64, Signs>::new());
        loop {
            let others: BTreeSet<_> =
                owners.iter().map(|owner| owner.0).filter(|id| *id != self.process).collect();
            if !others.is_empty() {
                let beats = self.store.read(&shelf(), others.iter().map(u64::to_string).collect()).await?;
                for (process, beat) in others.into_iter().zip(beats) {
                    let beat = beat.and_then(|bytes| serde_json::from_slice(&bytes).ok());
                    seen.entry(process).or_default().add(beat);
                }
            }
            owners.retain(|owner| {
                let is_running = self.is_running_here(*owner).or_else(|| seen[&owner.0].is_running(owner.1));
                ended.extend((is_running == Some(false)).then_some(*owner));
                is_running.is_none_or(|is_running| is_running && until == Until::Ended)
            });
            if owners.is_empty() {
                return Ok(ended);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn now(&self) -> MutexGuard<'_, Beat> {
        self.now.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Signs {
    fn add(&mut self, beat: Option<Beat>) {
        match beat.filter(|beat| beat.count != self.beat.count) {
            Some(beat) => *self = Self { beat, beats: self.beats + 1, silent_reads: 0 },
            None => self.silent_reads += 1,
        }
    }

    fn is_running(&self, number: u64) -> Option<bool> {
        let has_left = number < self.beat.next && !self.beat.running.contains(&number);
        if has_left || self.silent_reads >= MAX_SILENT_READS {
            return Some(false);
        }
        // The first beat may be old, and the second may have been on its way before the watch began.
        (self.beats >= 3).then_some(true)
    }
}

/// No caller's name has a colon.
fn shelf() -> Shelf {
    Shelf { caller: "gateway:presence".to_owned(), quota: 16 << 20, keep: Duration::from_hours(1) }
}
