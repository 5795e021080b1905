//! Shares the processor among calls that compute for long: evenly among callers, then among a caller's plugins, and
//! then among their calls.
//!
//! As many calls compute at once as there are cores. Each asks again at every tick of the sandbox's clock, at a point
//! where it holds no lock and no connection, so a call that must wait holds up nobody.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use slab::Slab;

/// How far a call may get ahead of one that waits.
const SLICE: Duration = Duration::from_millis(3);
/// The credit that idleness earns. It is over a slice, so that whoever has been idle goes first.
const MAX_CREDIT: Duration = Duration::from_millis(8);
/// A call that has not asked again for this long is taken to be blocked on a disk, and loses its core.
const BLOCKED_AFTER: Duration = Duration::from_millis(20);
/// With this many calls waiting for each core, a caller's new calls of that plugin do not start. If all of
/// a burst shared the cores, each would get so little that all ran out of time.
const BACKLOG_PER_CORE: usize = 16;

/// The cores, and the calls that want one.
pub struct Cores {
    state: Mutex<State>,
    /// A copy of the count of waiting calls, which a quick call can read without the lock.
    waiting: AtomicUsize,
}

#[derive(Default)]
struct State {
    cores: usize,
    holders: Vec<usize>,
    claims: Slab<ClaimState>,
    callers: Vec<Usage>,
    groups: Vec<Group>,
    /// The index of each caller, and of each of its groups.
    indexes: HashMap<String, (usize, HashMap<String, usize>)>,
    /// The groups that have calls waiting.
    backlogged: Vec<usize>,
    waiting: usize,
    /// The most that any caller has used.
    lead: Duration,
}

#[derive(Default)]
struct Usage {
    used: Duration,
    /// The most that any of its groups has used.
    lead: Duration,
}

/// One caller's calls of one plugin.
struct Group {
    caller: usize,
    used: Duration,
    waiting: VecDeque<usize>,
    /// The calls that join `waiting` as it gets shorter.
    not_started: VecDeque<usize>,
}

struct ClaimState {
    group: usize,
    status: Status,
    /// Up to when its time has been counted.
    counted_to: Instant,
    /// What is left of its slice. A call that stopped early to wait for something goes on before the others of its group.
    slice_left: Duration,
    waker: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    NotStarted,
    Idle,
    Waiting,
    /// It has been given a core, and does not know yet.
    Chosen,
    Running,
}

/// One call's claim on the cores.
pub struct CoreClaim {
    cores: Arc<Cores>,
    key: usize,
}

impl Cores {
    /// Lets `cores` calls compute at once.
    pub fn new(cores: usize) -> Arc<Self> {
        let state = Mutex::new(State { cores, ..State::default() });
        Arc::new(Self { state, waiting: AtomicUsize::new(0) })
    }

    /// The claim of a call that has no core yet.
    pub fn claim(self: &Arc<Self>, caller: &str, plugin: &str, now: Instant) -> CoreClaim {
        let key = self.change(|state| {
            let group = state.group_index(caller, plugin);
            state.add_claim(group, Status::Idle, now)
        });
        CoreClaim { cores: Arc::clone(self), key }
    }

    /// None if a new call may start at once. If not, it must first [wait](CoreClaim::first_turn) for this claim.
    pub fn claim_if_backlogged(self: &Arc<Self>, caller: &str, plugin: &str) -> Option<CoreClaim> {
        if self.waiting.load(Relaxed) < BACKLOG_PER_CORE {
            return None;
        }
        let key = self.change(|state| {
            let group = state.group_index(caller, plugin);
            (state.groups[group].waiting.len() >= state.cores * BACKLOG_PER_CORE).then(|| {
                let key = state.add_claim(group, Status::NotStarted, Instant::now());
                state.groups[group].not_started.push_back(key);
                key
            })
        })?;
        Some(CoreClaim { cores: Arc::clone(self), key })
    }

    /// Passes on the cores of calls that are blocked. Call it at every tick.
    pub fn take_back_from_blocked(&self, now: Instant) {
        if self.waiting.load(Relaxed) == 0 {
            return;
        }
        self.change(|state| {
            let is_blocked = |claim: &ClaimState| now.duration_since(claim.counted_to) > BLOCKED_AFTER;
            while let Some(&key) = state.holders.iter().find(|key| is_blocked(&state.claims[**key])) {
                state.release(key);
            }
            state.hand_out(now);
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        self.waiting.store(state.waiting, Relaxed);
        outcome
    }
}

impl CoreClaim {
    /// Waits until the claim has got to the front of the line, and gives it up.
    pub(crate) async fn first_turn(self) {
        poll_fn(|context| {
            let now = Instant::now();
            self.resume(now);
            self.poll_turn(context.waker(), now)
        })
        .await;
    }

    /// The call's thread starts to run it. The time since it last ran does not count.
    pub fn resume(&self, now: Instant) {
        self.cores.change(|state| state.claims[self.key].counted_to = now);
    }

    /// Ready if the call may compute until the next tick. If not, `waker` is woken when it may.
    pub fn poll_turn(&self, waker: &Waker, now: Instant) -> Poll<()> {
        self.cores.change(|state| state.poll_turn(self.key, waker, now))
    }

    /// The call has stopped running, to wait for a core or for anything else.
    pub fn suspend(&self, now: Instant) {
        self.cores.change(|state| {
            state.count_time(self.key, now);
            if state.claims[self.key].status == Status::Running {
                state.release(self.key);
                state.hand_out(now);
            }
        });
    }
}

impl Drop for CoreClaim {
    fn drop(&mut self) {
        self.cores.change(|state| {
            state.release(self.key);
            state.claims.remove(self.key);
            state.hand_out(Instant::now());
        });
    }
}

impl State {
    fn group_index(&mut self, caller: &str, plugin: &str) -> usize {
        let (caller, groups) = self.indexes.entry(caller.to_owned()).or_insert_with(|| {
            self.callers.push(Usage::default());
            (self.callers.len() - 1, HashMap::new())
        });
        *groups.entry(plugin.to_owned()).or_insert_with(|| {
            self.groups.push(Group {
                caller: *caller,
                used: Duration::ZERO,
                waiting: VecDeque::new(),
                not_started: VecDeque::new(),
            });
            self.groups.len() - 1
        })
    }

    fn add_claim(&mut self, group: usize, status: Status, now: Instant) -> usize {
        self.claims.insert(ClaimState {
            group,
            status,
            counted_to: now,
            slice_left: Duration::ZERO,
            waker: None,
        })
    }

    fn count_time(&mut self, key: usize, now: Instant) {
        let claim = &mut self.claims[key];
        let time = now.duration_since(std::mem::replace(&mut claim.counted_to, now)).min(BLOCKED_AFTER);
        claim.slice_left = claim.slice_left.saturating_sub(time);
        let add = |used: &mut Duration, lead: &mut Duration| {
            *used = (*used).max(lead.saturating_sub(MAX_CREDIT)) + time;
            *lead = (*lead).max(*used);
        };
        let group = &mut self.groups[claim.group];
        let caller = &mut self.callers[group.caller];
        add(&mut caller.used, &mut self.lead);
        add(&mut group.used, &mut caller.lead);
    }

    fn poll_turn(&mut self, key: usize, waker: &Waker, now: Instant) -> Poll<()> {
        self.count_time(key, now);
        match self.claims[key].status {
            Status::Running if self.must_give_way(key) => {
                self.release(key);
                self.enqueue(key);
            }
            Status::Idle => {
                let group = self.claims[key].group;
                let is_ahead = |holder: &&usize| self.is_behind(group, self.claims[**holder].group);
                // The holder runs on until the next tick, and then finds that it must wait.
                if self.holders.len() == self.cores
                    && let Some(&holder) = self.holders.iter().find(is_ahead)
                {
                    self.take_core(holder);
                }
                self.enqueue(key);
            }
            Status::Running | Status::NotStarted | Status::Waiting | Status::Chosen => {}
        }
        self.hand_out(now);
        let claim = &mut self.claims[key];
        if matches!(claim.status, Status::NotStarted | Status::Waiting) {
            claim.waker = Some(waker.clone());
            return Poll::Pending;
        }
        claim.status = Status::Running;
        Poll::Ready(())
    }

    /// Whether `group` has had over a slice less than `other`: by caller, or else by plugin.
    fn is_behind(&self, group: usize, other: usize) -> bool {
        let (group, other) = (&self.groups[group], &self.groups[other]);
        if group.caller == other.caller {
            return group.used + SLICE < other.used;
        }
        self.callers[group.caller].used + SLICE < self.callers[other.caller].used
    }

    fn must_give_way(&self, key: usize) -> bool {
        let ClaimState { group, slice_left, .. } = self.claims[key];
        let is_turn_of_sibling = slice_left.is_zero() && !self.groups[group].waiting.is_empty();
        is_turn_of_sibling || self.next_group().is_some_and(|next| self.is_behind(next, group))
    }

    fn next_group(&self) -> Option<usize> {
        self.backlogged.iter().copied().min_by_key(|index| {
            let group = &self.groups[*index];
            (self.callers[group.caller].used, group.caller, group.used)
        })
    }

    fn enqueue(&mut self, key: usize) {
        let claim = &mut self.claims[key];
        let waiting = &mut self.groups[claim.group].waiting;
        if waiting.is_empty() {
            self.backlogged.push(claim.group);
        }
        if claim.slice_left.is_zero() {
            waiting.push_back(key)
        } else {
            waiting.push_front(key)
        }
        claim.status = Status::Waiting;
        self.waiting += 1;
    }

    /// A holder that is already on its way to the core keeps its place in line.
    fn take_core(&mut self, holder: usize) {
        let was_chosen = self.claims[holder].status == Status::Chosen;
        self.release(holder);
        if was_chosen {
            self.enqueue(holder);
        }
    }

    /// Takes the call off its core, or out of the line.
    fn release(&mut self, key: usize) {
        let claim = &mut self.claims[key];
        let Group { waiting, not_started, .. } = &mut self.groups[claim.group];
        let leave =
            |line: &mut VecDeque<usize>| _ = line.iter().position(|it| *it == key).map(|at| line.remove(at));
        match std::mem::replace(&mut claim.status, Status::Idle) {
            Status::NotStarted => leave(not_started),
            Status::Waiting => {
                leave(waiting);
                self.waiting -= 1;
                if waiting.is_empty() {
                    self.backlogged.retain(|group| *group != claim.group);
                }
                if waiting.len() < self.cores * BACKLOG_PER_CORE
                    && let Some(next) = not_started.pop_front()
                {
                    self.enqueue(next);
                }
            }
            Status::Idle | Status::Chosen | Status::Running => self.holders.retain(|holder| *holder != key),
        }
    }

    fn hand_out(&mut self, now: Instant) {
        while self.holders.len() < self.cores
            && let Some(&key) = self.next_group().and_then(|group| self.groups[group].waiting.front())
        {
            self.release(key);
            self.holders.push(key);
            let claim = &mut self.claims[key];
            (claim.status, claim.counted_to) = (Status::Chosen, now);
            if claim.slice_left.is_zero() {
                claim.slice_left = SLICE;
            }
            claim.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}
