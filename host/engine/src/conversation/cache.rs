//! A map that forgets what is not in use once it has grown.

use std::collections::HashMap;
use std::hash::Hash;

const SWEEP_AT: usize = 4096;
/// Not even entries that claim to be in use can grow it past this.
const MAX_ENTRIES: usize = 64 * SWEEP_AT;

pub(super) struct Cache<K, V> {
    entries: HashMap<K, V>,
    is_in_use: fn(&V) -> bool,
    sweep_at: usize,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub(super) fn new(is_in_use: fn(&V) -> bool) -> Self {
        Self { entries: HashMap::new(), is_in_use, sweep_at: SWEEP_AT }
    }

    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key)
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.entries.len() >= self.sweep_at {
            let is_full = self.entries.len() >= MAX_ENTRIES;
            self.entries.retain(|_, value| !is_full && (self.is_in_use)(value));
            // The next sweep waits for as many new entries as this one kept, so that a sweep costs each insert little.
            self.sweep_at = (2 * self.entries.len()).clamp(SWEEP_AT, MAX_ENTRIES);
        }
        self.entries.insert(key, value);
    }
}

#[test]
fn it_stays_small_and_keeps_what_is_in_use() {
    let mut cache = Cache::new(|is_in_use| *is_in_use);
    (0..10 * SWEEP_AT).for_each(|key| cache.insert(key, key == 7));
    assert!(cache.entries.len() <= SWEEP_AT && cache.get_mut(&7).is_some());
    (0..2 * MAX_ENTRIES).for_each(|key| cache.insert(key, true));
    assert!(cache.entries.len() <= MAX_ENTRIES);
}
