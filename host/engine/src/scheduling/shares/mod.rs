//! Who holds the host's slots, memory and descriptors, and who gets them next. These rules use no clock and no lock.
//!
//! A call starts with a little memory and asks for more as it grows, so calls that each hold a part could wait for each
//! other for ever. To prevent that, the most that one call can need is kept back as a reserve. One waiting call at a
//! time gets the reserve, runs to its end without asking again, and so frees what it held.

mod amount;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::task::Waker;

use slab::Slab;

pub use self::amount::Amount;

/// A holder of slots leaves one free for each this many that it has, and at least one.
const SLOTS_PER_FREE_SLOT: usize = 64;
/// Of fewer slots than this, a caller may take all, since one would be too large a part to leave unused.
const MIN_SLOTS_TO_LEAVE_ONE: usize = 8;
/// With this many of its calls stalled, a caller starts no more in that plugin. They would only stall too.
const MAX_STALLED: usize = 4;
/// In one plugin, a caller may hold this many times the memory and the descriptors that stay free.
const HELD_IN_PLUGIN_PER_FREE: u64 = 3;
/// The same over all plugins. It is larger, so that a caller who fills one plugin can still use another.
const HELD_PER_FREE: u64 = 7;

/// What there is to share.
#[derive(Clone, Copy, Default)]
pub(super) struct Capacity {
    pub(super) slots: usize,
    /// The calls that may wait for each plugin.
    pub(super) queue: usize,
    /// The budget, less the reserve.
    pub(super) common: Amount,
    pub(super) has_several_callers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Queued,
    /// It found the queue full, or lost its place to a caller with fewer calls there.
    TurnedAway,
    Running,
    /// It runs, and waits for more memory or descriptors.
    Stalled,
}

/// One caller's use of one plugin, by their indexes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    plugin: usize,
    caller: usize,
}

/// A call can be nested in this many others. Each level has a reserve of memory beyond the budget.
pub(crate) const MAX_DEPTH: usize = 3;

/// Which slots a call takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// It came through a door, and takes one of the host's and one of its plugin's.
    Root,
    /// Another tool made it. It takes only one of its plugin's, so parents that fill the host cannot starve it.
    Nested,
    /// The host made it for another call, and it takes none.
    Helper,
}

struct Call {
    pair: Pair,
    kind: Kind,
    /// Which reserve it uses. It starts as the number of calls that it is nested in.
    depth: usize,
    status: Status,
    /// Its part of what is common. What it uses of the reserve is not in here.
    held: Amount,
    /// All that it has asked for.
    wanted: Amount,
    arrival: u64,
    waker: Option<Waker>,
}

impl Call {
    /// A helper has reserves apart, since a nested call may keep its own while it waits for a person.
    fn reserve(&self) -> (bool, usize) {
        (self.kind == Kind::Helper, self.depth)
    }
}

#[derive(Clone, Copy, Default)]
struct Held {
    slots: usize,
    amount: Amount,
    stalled: usize,
}

#[derive(Default)]
struct PluginShare {
    slots: usize,
    concurrency: usize,
    /// Whether it leaves the last of the host's slots to the other plugins.
    yields_to_others: bool,
    /// Nested calls are left out. Their parents bound their number, so they are never turned away.
    queued: usize,
    by_caller: BTreeMap<usize, Held>,
}

#[derive(Default)]
pub(super) struct Shares {
    capacity: Capacity,
    calls: Slab<Call>,
    arrivals: u64,
    total: Held,
    plugins: Vec<PluginShare>,
    callers: Vec<Held>,
    caller_indexes: HashMap<String, usize>,
    /// No queue in here is empty. Nested calls have their own, since a root call may be waiting for their parents to end.
    queues: BTreeMap<(Kind, Pair), VecDeque<usize>>,
    /// By arrival, so that freed memory goes to a few calls that can then end.
    stalled: BTreeMap<u64, usize>,
    /// The call that has the reserve at each depth. A parent's turn with it does not keep its child waiting.
    reserve_holders: BTreeMap<(bool, usize), usize>,
}

/// What the host's calls hold and wait for at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    /// The bytes that running calls may hold together.
    pub memory_budget: u64,
    /// The bytes that they are counted for now.
    pub memory_reserved: u64,
    /// The calls that have a slot.
    pub running: usize,
    /// The calls that wait for one.
    pub queued: usize,
}

impl Shares {
    pub(super) fn set_capacity(&mut self, capacity: Capacity) {
        self.capacity = capacity;
        self.hand_out();
    }

    /// Returns the index of a plugin that may run nothing yet.
    pub(super) fn add_plugin(&mut self) -> usize {
        self.plugins.push(PluginShare::default());
        self.plugins.len() - 1
    }

    pub(super) fn set_concurrency(&mut self, plugin: usize, concurrency: usize, yields_to_others: bool) {
        let share = &mut self.plugins[plugin];
        (share.concurrency, share.yields_to_others) = (concurrency, yields_to_others);
        self.hand_out();
    }

    pub(super) fn concurrency(&self, plugin: usize) -> usize {
        self.plugins[plugin].concurrency
    }

    /// How many calls of `plugin` one caller can start at once on an idle host.
    pub(super) fn most_of_one_caller(&self, plugin: usize) -> usize {
        let most_of = |slots: usize| {
            slots - if self.keeps_slots_free(slots) { slots.div_ceil(SLOTS_PER_FREE_SLOT) } else { 0 }
        };
        most_of(self.concurrency(plugin)).min(most_of(self.capacity.slots))
    }

    pub(super) fn load(&self, memory_budget: u64) -> Load {
        let holders = self.reserve_holders.values().map(|key| &self.calls[*key]);
        let of_reserve: u64 = holders.map(|call| (call.wanted - call.held).memory).sum();
        Load {
            memory_budget,
            memory_reserved: self.total.amount.memory + of_reserve,
            running: self.total.slots,
            queued: self.queues.values().map(VecDeque::len).sum(),
        }
    }

    /// Adds a call that needs `amount` to start. Its key must be given to [`Shares::remove`] whatever its status.
    pub(super) fn arrive(&mut self, plugin: usize, caller: &str, amount: Amount) -> (usize, Status) {
        let pair = Pair { plugin, caller: self.caller_index(caller) };
        let key = self.insert(pair, Kind::Root, 0, amount);
        (key, self.start_or_queue(key))
    }

    /// Adds a call of `plugin` that `parent` makes. It holds nothing yet, and waits only for that plugin's slots.
    pub(super) fn arrive_nested(&mut self, plugin: usize, parent: usize) -> (usize, Status) {
        let Call { pair, depth, .. } = self.calls[parent];
        let key = self.insert(Pair { plugin, ..pair }, Kind::Nested, depth + 1, Amount::default());
        let status = self.start_or_queue(key);
        if status == Status::Queued {
            self.hand_out_reserve();
        }
        (key, status)
    }

    /// Adds work that the host does for `parent`. It runs at once, and holds nothing yet.
    pub(super) fn add_helper(&mut self, parent: usize) -> usize {
        let Call { pair, depth, .. } = self.calls[parent];
        let key = self.insert(pair, Kind::Helper, depth + 1, Amount::default());
        self.start(key);
        key
    }

    fn start_or_queue(&mut self, key: usize) -> Status {
        let Call { pair, kind, .. } = self.calls[key];
        let is_root = kind == Kind::Root;
        if !self.queues.contains_key(&(kind, pair)) && self.may_start(key) {
            self.start(key);
        } else if !is_root || self.plugins[pair.plugin].queued < self.capacity.queue || self.make_room(pair) {
            self.queues.entry((kind, pair)).or_default().push_back(key);
            self.plugins[pair.plugin].queued += usize::from(is_root);
            self.calls[key].status = Status::Queued;
        }
        self.calls[key].status
    }

    /// Raises what a running call holds to `amount`. If that returns false, the call is stalled.
    pub(super) fn grow(&mut self, key: usize, amount: Amount) -> bool {
        let call = &mut self.calls[key];
        call.wanted = call.wanted.max(amount);
        let (pair, reserve, arrival) = (call.pair, call.reserve(), call.arrival);
        if call.status == Status::Stalled {
            return false;
        }
        if self.reserve_holders.get(&reserve) == Some(&key) {
            return true;
        }
        if self.has_room_for(key) {
            self.take_wanted(key);
            return true;
        }
        self.calls[key].status = Status::Stalled;
        self.stalled.insert(arrival, key);
        self.update(pair, |held| held.stalled += 1);
        self.hand_out_reserve();
        self.calls[key].status == Status::Running
    }

    /// Lowers what a running call holds to `amount`.
    pub(super) fn shrink(&mut self, key: usize, amount: Amount) {
        let call = &mut self.calls[key];
        let (pair, reserve, freed) = (call.pair, call.reserve(), call.held - amount);
        (call.wanted, call.held) = (amount, call.held - freed);
        self.update(pair, |held| held.amount = held.amount - freed);
        if self.reserve_holders.get(&reserve) == Some(&key) && self.has_room_for(key) {
            self.take_wanted(key);
            self.reserve_holders.remove(&reserve);
        }
        self.hand_out();
    }

    /// `waker` is woken when a call that waits may go on, or is turned away.
    pub(super) fn poll_status(&mut self, key: usize, waker: &Waker) -> Status {
        let call = &mut self.calls[key];
        call.waker = matches!(call.status, Status::Queued | Status::Stalled).then(|| waker.clone());
        call.status
    }

    pub(super) fn remove(&mut self, key: usize) {
        match self.calls[key].status {
            Status::Queued => self.leave_queue(key),
            Status::Stalled => self.resume(key),
            Status::Running | Status::TurnedAway => {}
        }
        let reserve = self.calls[key].reserve();
        let Call { pair, kind, status, held: amount, .. } = self.calls.remove(key);
        if status == Status::Running {
            self.count_slots(pair, kind, |slots| *slots -= 1);
            self.update(pair, |held| held.amount = held.amount - amount);
            if self.reserve_holders.get(&reserve) == Some(&key) {
                self.reserve_holders.remove(&reserve);
            }
        }
        self.hand_out();
    }

    fn caller_index(&mut self, name: &str) -> usize {
        if let Some(index) = self.caller_indexes.get(name) {
            return *index;
        }
        self.caller_indexes.insert(name.to_owned(), self.callers.len());
        self.callers.push(Held::default());
        self.callers.len() - 1
    }

    fn insert(&mut self, pair: Pair, kind: Kind, depth: usize, wanted: Amount) -> usize {
        self.arrivals += 1;
        let (held, arrival, status) = (Amount::default(), self.arrivals, Status::TurnedAway);
        self.calls.insert(Call { pair, kind, depth, status, held, wanted, arrival, waker: None })
    }

    fn held_by(&self, pair: Pair) -> Held {
        self.plugins[pair.plugin].by_caller.get(&pair.caller).copied().unwrap_or_default()
    }

    fn update(&mut self, pair: Pair, change: impl Fn(&mut Held)) {
        change(&mut self.total);
        change(&mut self.callers[pair.caller]);
        change(self.plugins[pair.plugin].by_caller.entry(pair.caller).or_default());
    }

    fn count_slots(&mut self, pair: Pair, kind: Kind, change: impl Fn(&mut usize)) {
        let plugin = &mut self.plugins[pair.plugin];
        if kind != Kind::Helper {
            change(&mut plugin.slots);
            change(&mut plugin.by_caller.entry(pair.caller).or_default().slots);
        }
        if kind == Kind::Root {
            change(&mut self.total.slots);
            change(&mut self.callers[pair.caller].slots);
        }
    }

    /// A running call cannot be made to give up its slot, so a few slots stay free for whoever holds none.
    fn may_start(&self, key: usize) -> bool {
        let Call { pair, kind, .. } = self.calls[key];
        let (plugin, own) = (&self.plugins[pair.plugin], self.held_by(pair));
        let free_in_host = self.capacity.slots.saturating_sub(self.total.slots);
        let free_in_plugin = plugin.concurrency.saturating_sub(plugin.slots);
        let leaves_some = |held: usize, free: usize| held == 0 || free > held.div_ceil(SLOTS_PER_FREE_SLOT);
        let fits_plugin = free_in_plugin > 0
            && (!self.keeps_slots_free(plugin.concurrency) || leaves_some(own.slots, free_in_plugin));
        if !fits_plugin || kind != Kind::Root {
            return fits_plugin;
        }
        free_in_host > 0
            && (!self.keeps_slots_free(self.capacity.slots)
                || leaves_some(self.callers[pair.caller].slots, free_in_host))
            && (!plugin.yields_to_others || leaves_some(plugin.slots, free_in_host))
            && own.stalled < MAX_STALLED
            // An idle host takes even a call whose input is larger than its share.
            && (self.total.slots == 0 || self.has_room_for(key))
    }

    /// Whether one caller may not take all of so many `slots`.
    fn keeps_slots_free(&self, slots: usize) -> bool {
        self.capacity.has_several_callers && slots >= MIN_SLOTS_TO_LEAVE_ONE
    }

    /// The more that a caller holds, in one plugin or in all, the more it must leave free.
    fn has_room_for(&self, key: usize) -> bool {
        let Call { pair, held, wanted, .. } = self.calls[key];
        let (more, free) = (wanted - held, self.capacity.common - self.total.amount);
        let leaves_enough = |holder: Held, held_per_free: u64| {
            Amount::PARTS.into_iter().filter(|part| part(more) > 0).all(|part| {
                let left = part(free).checked_sub(part(more));
                left.is_some_and(|left| part(holder.amount + more) <= left * held_per_free)
            })
        };
        leaves_enough(self.held_by(pair), HELD_IN_PLUGIN_PER_FREE)
            && (!self.capacity.has_several_callers || leaves_enough(self.callers[pair.caller], HELD_PER_FREE))
    }

    fn take_wanted(&mut self, key: usize) {
        let call = &mut self.calls[key];
        let (pair, more) = (call.pair, call.wanted - call.held);
        call.held = call.wanted;
        self.update(pair, |held| held.amount = held.amount + more);
    }

    fn start(&mut self, key: usize) {
        let Call { pair, kind, .. } = self.calls[key];
        self.count_slots(pair, kind, |slots| *slots += 1);
        self.take_wanted(key);
        self.set_status(key, Status::Running);
    }

    fn resume(&mut self, key: usize) {
        let Call { pair, arrival, .. } = self.calls[key];
        self.stalled.remove(&arrival);
        self.update(pair, |held| held.stalled -= 1);
        self.set_status(key, Status::Running);
    }

    fn set_status(&mut self, key: usize, status: Status) {
        let call = &mut self.calls[key];
        call.status = status;
        call.waker.take().into_iter().for_each(Waker::wake);
    }

    fn leave_queue(&mut self, key: usize) {
        let Call { pair, kind, .. } = self.calls[key];
        let Some(queue) = self.queues.get_mut(&(kind, pair)) else { return };
        if queue.pop_back_if(|last| *last == key).is_none() {
            queue.iter().position(|other| *other == key).map(|at| queue.remove(at));
        }
        self.plugins[pair.plugin].queued -= usize::from(kind == Kind::Root);
        if queue.is_empty() {
            self.queues.remove(&(kind, pair));
        }
    }

    /// Turns away the newest call of the caller with the most in a full queue, if that has more than its share.
    fn make_room(&mut self, pair: Pair) -> bool {
        let of_caller = |caller| (Kind::Root, Pair { caller, ..pair });
        let of_plugin = self.queues.range(of_caller(0)..=of_caller(usize::MAX));
        let own = self.queues.get(&of_caller(pair.caller)).map_or(0, VecDeque::len);
        let longest = of_plugin.map(|(_, queue)| queue).max_by_key(|queue| queue.len());
        let Some(&newest) = longest.filter(|queue| queue.len() > own + 1).and_then(VecDeque::back) else {
            return false;
        };
        self.leave_queue(newest);
        self.set_status(newest, Status::TurnedAway);
        true
    }

    /// Gives what is free to those that wait: first to running calls, and then to whoever holds least.
    fn hand_out(&mut self) {
        if !self.stalled.is_empty() {
            for key in Vec::from_iter(self.stalled.values().copied()) {
                if self.has_room_for(key) {
                    self.take_wanted(key);
                    self.resume(key);
                }
            }
            self.hand_out_reserve();
        }
        while let Some(key) = self.next_to_start() {
            self.leave_queue(key);
            self.start(key);
        }
    }

    fn hand_out_reserve(&mut self) {
        // A nested call may be queued for a stalled call's slot while its parent has the reserve that this one waits for.
        for (_, queue) in self.queues.iter().filter(|((kind, _), _)| *kind == Kind::Nested) {
            let Call { pair, depth, .. } = self.calls[queue[0]];
            for key in self.stalled.values() {
                let call = &mut self.calls[*key];
                if call.pair.plugin == pair.plugin {
                    call.depth = call.depth.max(depth.min(MAX_DEPTH));
                }
            }
        }
        while let Some(key) = self.next_for_reserve() {
            self.reserve_holders.insert(self.calls[key].reserve(), key);
            self.resume(key);
        }
    }

    fn next_for_reserve(&self) -> Option<usize> {
        let is_free = |key: &usize| !self.reserve_holders.contains_key(&self.calls[*key].reserve());
        self.stalled.values().copied().filter(is_free).min_by_key(|key| {
            let pair = self.calls[*key].pair;
            (self.callers[pair.caller].amount.memory, self.held_by(pair).amount.memory)
        })
    }

    fn next_to_start(&self) -> Option<usize> {
        let heads = self.queues.values().filter_map(|queue| queue.front().copied());
        heads.filter(|key| self.may_start(*key)).min_by_key(|key| {
            let Call { pair, kind, arrival, .. } = self.calls[*key];
            // Of one caller's calls, a nested one goes first, since its parent holds memory while it waits.
            (self.held_by(pair).slots, self.callers[pair.caller].slots, kind == Kind::Root, arrival)
        })
    }
}
