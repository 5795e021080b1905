//! Tells whether some work still runs, in this process or in another that shares the store.
//!
//! While it has work, a process writes one beat for all of it a few times a second. No request waits for that.
//! Silence alone cannot tell a paused process from a dead one, so a beat also names the process's session with the store.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use toolcell_store::{Batch, HOLD, Journal, Session, Shelf, StoreError, Written};

const BEAT_INTERVAL: Duration = Duration::from_millis(250);
/// Shorter than a hold, so that a live process always has a beat in the store.
const IDLE_BEAT_INTERVAL: Duration = Duration::from_mins(20);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A process is silent after this many reads without a new beat. Reads are counted instead of seconds, so that a
/// slow store does not make a live process look silent.
const MAX_SILENT_READS: u32 = 100;
/// A session can outlast its process, behind a pooler or on a lost machine. So nobody waits for more than this many.
const MAX_PAUSED_READS: u32 = 2400;
const WRITE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// A process, and the number of one piece of [`Work`] in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner(u64, u64);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Beat {
    count: u64,
    /// Work from this number on began after the beat.
    next: u64,
    running: BTreeSet<u64>,
    #[serde(default)]
    session: String,
}

/// The work that this process is running.
pub struct Presence {
    store: Arc<dyn Journal>,
    process: u64,
    now: Mutex<Beat>,
    has_work: Notify,
}

/// Every process can see that this runs, until it is dropped.
pub struct Work {
    presence: Arc<Presence>,
    owner: Owner,
}

/// How long to watch work that runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    /// Until it is known whether it runs. A silent process counts as running nothing.
    Known,
    /// Until it ends, or its process is silent.
    Ended,
    /// Until it ends, or its process is dead. This is for a result that only that process can give.
    Gone,
}

/// What one request has seen of other processes.
pub(crate) struct Watch<'a> {
    presence: &'a Presence,
    seen: HashMap<u64, Signs>,
}

/// What a watcher has seen of one process.
#[derive(Default)]
struct Signs {
    beat: Beat,
    beats: u32,
    silent_reads: u32,
    /// It is silent, and its session is still open.
    is_paused: bool,
}

impl Presence {
    pub(crate) fn new(store: Arc<dyn Journal>) -> Self {
        Self { store, process: rand::random(), now: Mutex::default(), has_work: Notify::new() }
    }

    /// Begins a piece of work.
    pub fn enter(self: &Arc<Self>) -> Work {
        let mut now = self.now();
        let number = now.next;
        now.next += 1;
        now.running.insert(number);
        self.has_work.notify_one();
        Work { presence: Arc::clone(self), owner: Owner(self.process, number) }
    }

    /// Waits until that work has stored its result, or never will.
    pub async fn wait_for(&self, owner: Owner) -> Result<(), StoreError> {
        self.watch().ended(vec![owner], Until::Gone).await.map(drop)
    }

    pub(crate) fn watch(&self) -> Watch<'_> {
        Watch { presence: self, seen: HashMap::new() }
    }

    /// None if it is another process's.
    pub(crate) fn is_running_here(&self, Owner(process, number): Owner) -> Option<bool> {
        (process == self.process).then(|| self.now().running.contains(&number))
    }

    pub(crate) async fn keep_beating(self: Arc<Self>) {
        let mut session = Session::default();
        loop {
            // A failure leaves the earlier name, and the next beat tries again.
            _ = self.store.renew_session(&mut session).await;
            self.now().count += 1;
            let beat = Beat { session: session.name.clone(), ..self.now().clone() };
            let key = self.process.to_string();
            let entries = vec![(key.clone(), serde_json::to_vec(&beat).unwrap_or_default())];
            let batch = Batch { entries, hold: vec![key], ..Batch::default() };
            // The last beat says that nothing runs, and must get through.
            let is_written = matches!(self.store.write(&shelf(), batch.into()).await, Ok(Written::Done));
            if is_written && beat.running.is_empty() {
                _ = tokio::time::timeout(IDLE_BEAT_INTERVAL, self.has_work.notified()).await;
            }
            tokio::time::sleep(BEAT_INTERVAL).await;
        }
    }

    fn now(&self) -> MutexGuard<'_, Beat> {
        self.now.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Work {
    /// What a claim on this work should name.
    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// Stores the work's result and only then ends it, even if this future is dropped.
    ///
    /// If the store is down, this gives the error and goes on trying, and the work still counts as running.
    pub async fn end_with(self, shelf: Shelf, result: Batch) -> Result<Written, StoreError> {
        let (tell, told) = oneshot::channel();
        tokio::spawn(async move {
            let (store, result) = (&self.presence.store, Arc::new(result));
            let first = store.write(&shelf, Arc::clone(&result)).await;
            let has_failed = first.is_err();
            _ = tell.send(first);
            if has_failed {
                let keep_trying = async {
                    while store.write(&shelf, Arc::clone(&result)).await.is_err() {
                        tokio::time::sleep(WRITE_RETRY_INTERVAL).await;
                    }
                };
                _ = tokio::time::timeout(HOLD, keep_trying).await;
            }
            drop(self);
        });
        told.await.map_err(|error| StoreError::Query(error.into()))?
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.presence.now().running.remove(&self.owner.1);
    }
}

impl Watch<'_> {
    /// Watches `owners`, and gives those that have ended.
    pub(crate) async fn ended(
        &mut self,
        mut owners: Vec<Owner>,
        until: Until,
    ) -> Result<HashSet<Owner>, StoreError> {
        let mut ended = HashSet::new();
        loop {
            self.look(&owners, until).await?;
            owners.retain(|owner| {
                let elsewhere = || self.seen[&owner.0].is_running(owner.1);
                let is_running = self.presence.is_running_here(*owner).or_else(elsewhere);
                ended.extend((is_running == Some(false)).then_some(*owner));
                is_running.is_none_or(|is_running| is_running && until != Until::Known)
            });
            if owners.is_empty() {
                return Ok(ended);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn look(&mut self, owners: &[Owner], until: Until) -> Result<(), StoreError> {
        let Presence { store, process: ours, .. } = self.presence;
        let others: BTreeSet<_> = owners.iter().map(|owner| owner.0).filter(|id| id != ours).collect();
        if others.is_empty() {
            return Ok(());
        }
        let beats = store.read(&shelf(), others.iter().map(u64::to_string).collect()).await?;
        for (process, beat) in others.into_iter().zip(beats) {
            let signs = self.seen.entry(process).or_default();
            signs.add(beat.and_then(|bytes| serde_json::from_slice(&bytes).ok()));
            signs.is_paused = until == Until::Gone
                && (MAX_SILENT_READS..MAX_PAUSED_READS).contains(&signs.silent_reads)
                && store.has_session(&signs.beat.session).await?;
        }
        Ok(())
    }
}

impl Signs {
    fn add(&mut self, beat: Option<Beat>) {
        match beat.filter(|beat| beat.count != self.beat.count) {
            Some(beat) => *self = Self { beat, beats: self.beats + 1, ..Self::default() },
            None => self.silent_reads += 1,
        }
    }

    fn is_running(&self, number: u64) -> Option<bool> {
        let has_left = number < self.beat.next && !self.beat.running.contains(&number);
        if has_left || self.silent_reads >= MAX_SILENT_READS && !self.is_paused {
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
