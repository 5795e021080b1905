//! Tells whether a lease is still live, in this process or in another that shares the database.
//!
//! While a process has leases, it writes one heartbeat for all of them a few times a second. No request waits for that.
//! A lease has ended once a beat leaves it out, or its process is silent. Silence alone cannot tell a paused process
//! from a dead one, so a beat also names the process's session with the database.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{
    Guard, Journal, Namespace, NamespaceKind, Owner, Result, ScopedJournal, Session, WriteBatch, Written,
};

const BEAT_INTERVAL: Duration = Duration::from_millis(250);
/// An idle process still beats more often than a hold lasts, so that a live process always has a beat in the database.
const IDLE_BEAT_INTERVAL: Duration = Duration::from_mins(20);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A process is silent after this many reads without a new beat. Reads are counted instead of seconds, so that a
/// slow database does not make a live process look silent.
const MAX_SILENT_READS: u32 = 100;
/// A session can outlast its process, behind a pooler or on a lost machine. So a silent process counts as paused for
/// at most this many reads.
const MAX_PAUSED_READS: u32 = 2400;

/// The fencing token of a lease: its process, and its number in that process. No two leases have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Token(u64, u64);

/// A stored value that is a claim while its work runs, and is then replaced by the work's result.
pub trait Claim: DeserializeOwned {
    /// The lease that runs the work. None if this value is not a claim.
    fn holder(&self) -> Option<Token>;
}

impl<C: Claim> Claim for Option<C> {
    fn holder(&self) -> Option<Token> {
        self.as_ref()?.holder()
    }
}

/// How long to watch a lease that is live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// Until it is known whether the lease is live. The leases of a silent process count as ended.
    Known,
    /// Until the lease ends or its process is silent. This is for work that can be taken over.
    EndedOrSilent,
    /// Until the lease ends or its process is dead. This is for a result that only that process can store.
    EndedOrDead,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Beat {
    count: u64,
    /// Leases from this number on were issued after the beat.
    next: u64,
    running: BTreeSet<u64>,
    #[serde(default)]
    session: String,
}

/// The live leases of this process.
pub(super) struct Heartbeat {
    journal: ScopedJournal,
    process: u64,
    beat: Mutex<Beat>,
    has_leases: Notify,
}

impl Heartbeat {
    pub(super) fn new(store: Arc<dyn Journal>) -> Self {
        let (kind, keep) = (NamespaceKind::Heartbeats, Duration::from_hours(1));
        let journal = ScopedJournal {
            store,
            namespace: Namespace { kind, owner: Owner::default(), quota: 16 << 20, keep },
        };
        Self { journal, process: rand::random(), beat: Mutex::default(), has_leases: Notify::new() }
    }

    pub(super) fn begin(&self) -> Token {
        let mut beat = self.beat.lock();
        let number = beat.next;
        beat.next += 1;
        beat.running.insert(number);
        self.has_leases.notify_one();
        Token(self.process, number)
    }

    pub(super) fn end(&self, Token(_, number): Token) {
        self.beat.lock().running.remove(&number);
    }

    pub(super) async fn keep_beating(self: Arc<Self>) {
        let mut session = Session::default();
        for count in 1.. {
            // If this fails, the session keeps its earlier name, and the next beat tries again.
            _ = self.journal.store.renew_session(&mut session).await;
            let beat = Beat { count, session: session.name.clone(), ..self.beat.lock().clone() };
            let mut batch = WriteBatch::default();
            batch.put_held_if(true, &self.process.to_string(), &beat);
            // The process goes idle only once it has stored a beat that shows no leases.
            if matches!(self.journal.write(batch).await, Ok(Written::Done)) && beat.running.is_empty() {
                _ = tokio::time::timeout(IDLE_BEAT_INTERVAL, self.has_leases.notified()).await;
            }
            tokio::time::sleep(BEAT_INTERVAL).await;
        }
    }
}

/// One request's view of other leases. It remembers each process's silence, so the request waits that out only once.
pub struct Watch<'a> {
    heartbeat: &'a Heartbeat,
    processes: HashMap<u64, WatchedProcess>,
}

impl<'a> Watch<'a> {
    pub(super) fn new(heartbeat: &'a Heartbeat) -> Self {
        Self { heartbeat, processes: HashMap::new() }
    }

    /// Whether a lease of this process is live. None for another process's lease, which must be watched.
    pub fn is_live_here(&self, Token(process, number): Token) -> Option<bool> {
        (process == self.heartbeat.process).then(|| self.heartbeat.beat.lock().running.contains(&number))
    }

    /// Like [`ScopedJournal::read_guarded`], but first waits for the holder of a claim to store its result.
    /// So a claim that this returns has lost its holder.
    pub async fn read_settled<C: Claim>(
        &mut self,
        journal: &ScopedJournal,
        key: &str,
    ) -> Result<(Option<C>, Guard)> {
        let found = journal.read_guarded::<C>(key).await?;
        let Some(holder) = found.0.holder() else { return Ok(found) };
        drop(found);
        self.wait(vec![holder], Until::EndedOrDead).await?;
        journal.read_guarded(key).await
    }

    /// Watches the leases of `tokens`, and gives those that have ended.
    pub async fn wait(&mut self, mut tokens: Vec<Token>, until: Until) -> Result<HashSet<Token>> {
        let mut ended = HashSet::new();
        loop {
            self.read_beats(&tokens, until).await?;
            tokens.retain(|token| {
                let is_live = self.is_live_here(*token).or_else(|| self.processes[&token.0].is_live(token.1));
                ended.extend((is_live == Some(false)).then_some(*token));
                is_live.is_none_or(|is_live| is_live && until != Until::Known)
            });
            if tokens.is_empty() {
                return Ok(ended);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn read_beats(&mut self, tokens: &[Token], until: Until) -> Result<()> {
        let Heartbeat { journal, process: ours, .. } = self.heartbeat;
        let others: BTreeSet<_> = tokens.iter().map(|token| token.0).filter(|id| id != ours).collect();
        let beats = journal.read::<Beat>(others.iter().map(u64::to_string).collect()).await?;
        for (process, beat) in others.into_iter().zip(beats) {
            let seen = self.processes.entry(process).or_default();
            match beat.filter(|beat| beat.count != seen.beat.count) {
                Some(beat) => (seen.beat, seen.beats, seen.silent_reads) = (beat, seen.beats + 1, 0),
                None => seen.silent_reads += 1,
            }
            seen.is_paused = until == Until::EndedOrDead
                && (MAX_SILENT_READS..MAX_PAUSED_READS).contains(&seen.silent_reads)
                && journal.store.has_session(&seen.beat.session).await?;
        }
        Ok(())
    }
}

/// What a watcher has seen of one process.
#[derive(Default)]
struct WatchedProcess {
    beat: Beat,
    beats: u32,
    silent_reads: u32,
    /// The process is silent, and its session is still open.
    is_paused: bool,
}

impl WatchedProcess {
    /// The liveness rule. None while the process has neither shown life nor been silent for long enough.
    fn is_live(&self, number: u64) -> Option<bool> {
        let is_left_out = number < self.beat.next && !self.beat.running.contains(&number);
        if is_left_out || self.silent_reads >= MAX_SILENT_READS && !self.is_paused {
            return Some(false);
        }
        // The first beat may be old, and the second may have been on its way before the watch began.
        (self.beats >= 3).then_some(true)
    }
}
