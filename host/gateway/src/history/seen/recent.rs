//! Remembers how the exchanges of recent histories look, since a client sends each again with every request.
//!
//! Only hashes are kept, and each depends on nothing but the bytes that its key stands for. So it is never out of date.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use highway::{HighwayHash, HighwayHasher};
use parking_lot::Mutex;
use toolcell_wire::Entry;

use super::SeenReply;

/// Each generation holds this many, of about 700 bytes.
const MAX_EXCHANGES: usize = 4096;

/// Stands for a history up to the end of a reply, byte for byte.
pub(super) type Prefix = [u64; 2];

pub(crate) struct RecentExchanges {
    /// The hash is keyed, so that no client can make two histories collide.
    secret: highway::Key,
    /// The newer generation, and the older.
    generations: Mutex<[HashMap<Prefix, Arc<SeenReply>, RandomState>; 2]>,
}

impl RecentExchanges {
    pub(crate) fn new() -> Self {
        Self { secret: highway::Key(rand::random()), generations: Mutex::default() }
    }

    pub(super) fn first(&self, parts: &[&[u8]]) -> Prefix {
        self.hash([0; 2], parts.iter().copied())
    }

    pub(super) fn after(&self, prefix: Prefix, entries: &[Entry]) -> Prefix {
        self.hash(prefix, entries.iter().map(|entry| entry.json().raw().as_bytes()))
    }

    fn hash<'a>(&self, prefix: Prefix, parts: impl Iterator<Item = &'a [u8]>) -> Prefix {
        let mut hasher = HighwayHasher::new(self.secret);
        hasher.append(prefix.map(u64::to_le_bytes).as_flattened());
        for part in parts {
            hasher.append(&(part.len() as u64).to_le_bytes());
            hasher.append(part);
        }
        hasher.finalize128()
    }

    pub(super) fn get(&self, prefix: Prefix) -> Option<Arc<SeenReply>> {
        let mut generations = self.generations.lock();
        if let Some(reply) = generations[0].get(&prefix) {
            return Some(Arc::clone(reply));
        }
        let reply = generations[1].remove(&prefix)?;
        drop(generations);
        self.insert(prefix, Arc::clone(&reply));
        Some(reply)
    }

    pub(super) fn insert(&self, prefix: Prefix, reply: Arc<SeenReply>) {
        let mut generations = self.generations.lock();
        if generations[0].len() >= MAX_EXCHANGES {
            generations[1] = std::mem::take(&mut generations[0]);
        }
        generations[0].insert(prefix, reply);
    }
}
