//! Keeps journal entries that are read again and again, as they were parsed, and which keys have none.
//!
//! It is used only while the connection is held, so a read through it gives what the database has. This process's
//! writes take out what they change, and another's empty it.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use rusqlite::Connection;

use crate::{Namespace, Shared, WriteBatch, now};

/// It is emptied once it holds entries of this many stored bytes. Parsed, they take a few times that.
const MAX_BYTES: usize = 4 << 20;
const MAX_ENTRY_BYTES: usize = MAX_BYTES / 32;
const ENTRY_OVERHEAD: usize = 256;

/// A namespace's name and user.
type Space = (String, Option<Arc<str>>);

#[derive(Default)]
pub(super) struct JournalCache {
    /// SQLite's count of other connections' commits.
    data_version: i64,
    spaces: HashMap<Space, HashMap<String, Option<Cached>, RandomState>>,
    rows: HashMap<i64, (Space, String)>,
    bytes: usize,
}

pub(super) struct Cached {
    pub(super) row: i64,
    pub(super) used_at: i64,
    pub(super) value: Shared,
}

fn space_of(namespace: &Namespace) -> Space {
    (namespace.name().into_owned(), namespace.owner.user.clone())
}

impl JournalCache {
    pub(super) fn clear(&mut self) {
        *self = Self { data_version: self.data_version, ..Self::default() };
    }

    /// For each key that is here and that a read need not renew, its value or that it has none.
    pub(super) fn find(
        &mut self,
        connection: &Connection,
        namespace: &Namespace,
        keys: &[&str],
    ) -> rusqlite::Result<Vec<Option<Option<Shared>>>> {
        let version = connection.prepare_cached("PRAGMA data_version")?.query_one([], |row| row.get(0))?;
        if std::mem::replace(&mut self.data_version, version) != version {
            self.clear();
        }
        let (space, renew_before) = (self.spaces.get(&space_of(namespace)), namespace.renew_before());
        let known = |key: &&str| match space?.get(*key)? {
            Some(cached) => (cached.used_at >= renew_before).then(|| Some(Arc::clone(&cached.value))),
            None => Some(None),
        };
        Ok(keys.iter().map(known).collect())
    }

    pub(super) fn insert(&mut self, namespace: &Namespace, key: &str, bytes: usize, cached: Option<Cached>) {
        if bytes > MAX_ENTRY_BYTES {
            return;
        }
        if self.bytes + bytes > MAX_BYTES {
            self.clear();
        }
        self.bytes += bytes + ENTRY_OVERHEAD;
        self.rows.extend(cached.as_ref().map(|it| (it.row, (space_of(namespace), key.to_owned()))));
        self.spaces.entry(space_of(namespace)).or_default().insert(key.to_owned(), cached);
    }

    /// Takes out what `batch` replaces, and each held entry that it releases, since that will then expire sooner.
    pub(super) fn remove(&mut self, namespace: &Namespace, batch: &WriteBatch) {
        let Some(space) = self.spaces.get_mut(&space_of(namespace)) else { return };
        let is_held = |key: &&String| matches!(space.get(*key), Some(Some(cached)) if cached.used_at > now());
        let released = Vec::from_iter(batch.release.iter().filter(is_held));
        let keys = batch.entries.iter().map(|(key, _)| key).chain(released);
        keys.filter_map(|key| space.remove(key)?).for_each(|cached| _ = self.rows.remove(&cached.row));
    }

    pub(super) fn remove_row(&mut self, row: i64) {
        if let Some((space, key)) = self.rows.remove(&row) {
            self.spaces.get_mut(&space).map(|space| space.remove(&key));
        }
    }
}
