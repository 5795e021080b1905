//! The places of calls that wait for a person, shared evenly among callers and then among each caller's plugins.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) struct WaitingRoom {
    capacity: usize,
    /// Oldest first.
    occupants: Mutex<Vec<Arc<Occupant>>>,
}

struct Occupant {
    caller: String,
    plugin: String,
}

pub(crate) struct Place<'a> {
    room: &'a WaitingRoom,
    occupant: Arc<Occupant>,
}

impl WaitingRoom {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, occupants: Mutex::default() }
    }

    /// In a full room, this takes the newest place of whoever has most, if that is more than an even share.
    pub(crate) fn enter(&self, caller: &str, plugin: &str) -> Option<Place<'_>> {
        let mut occupants = self.occupants.lock();
        if occupants.len() >= self.capacity {
            let of = |caller: &str| -> Vec<_> { occupants.iter().filter(|it| it.caller == caller).collect() };
            let greedy_caller = greediest(occupants.iter().map(|it| &*it.caller), Some(caller));
            // Another caller gives up a place whatever it is for. This one only if the plugin is not the same.
            let rivals = of(greedy_caller.unwrap_or(caller));
            let own_plugin = greedy_caller.is_none().then_some(plugin);
            let greedy_plugin = greediest(rivals.iter().map(|it| &*it.plugin), own_plugin)?;
            let newest = Arc::clone(rivals.iter().rfind(|it| it.plugin == greedy_plugin)?);
            occupants.retain(|it| !Arc::ptr_eq(it, &newest));
        }
        let occupant = Arc::new(Occupant { caller: caller.to_owned(), plugin: plugin.to_owned() });
        occupants.push(Arc::clone(&occupant));
        Some(Place { room: self, occupant })
    }
}

/// The most frequent of `names`, unless it would be behind `newcomer` after giving it one place.
fn greediest<'a>(names: impl Iterator<Item = &'a str>, newcomer: Option<&str>) -> Option<&'a str> {
    let mut counts = HashMap::<_, usize>::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let least = newcomer.map_or(0, |name| counts.get(name).copied().unwrap_or(0) + 2);
    counts.into_iter().filter(|(_, count)| *count >= least).max_by_key(|(_, count)| *count).map(|it| it.0)
}

impl Place<'_> {
    /// False once another call has taken it.
    pub(crate) fn is_kept(&self) -> bool {
        Arc::strong_count(&self.occupant) > 1
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.room.occupants.lock().retain(|it| !Arc::ptr_eq(it, &self.occupant));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_room_is_split_among_callers_and_then_among_a_callers_plugins() {
        let room = WaitingRoom::new(8);
        let crowd =
            |caller, plugin| -> Vec<_> { (0..20).filter_map(|_| room.enter(caller, plugin)).collect() };
        let crowds = [crowd("a", "mail"), crowd("b", "mail"), crowd("b", "files")];
        let kept = crowds.each_ref().map(|places| places.iter().filter(|place| place.is_kept()).count());
        assert_eq!(kept, [4, 2, 2]);
        assert!(crowds[0][..4].iter().all(Place::is_kept), "the oldest stay");
        drop(crowds);
        assert_eq!(crowd("c", "mail").len(), 8);
    }
}
