//! The notes in the key-value store.
//!
//! One value, the index, maps each path to the number under which its text is kept. So renaming or
//! deleting a directory is a single write, which happens whole or not at all. A directory is only
//! the start of some paths, and cannot be empty. Each change is a transaction, so none overwrites another.

use std::collections::{BTreeMap, BTreeSet};

use toolcell_sdk::kv::{self, Transaction};
use toolcell_sdk::{Error, ErrorKind, Result};

use crate::path::NotePath;

const INDEX: &str = "index";
const TEXT_PREFIX: &str = "text/";
/// Counts the numbers that notes have had, so that none is used twice. Stored memories have it under this key.
const LAST_NUMBER: &str = "turns/drawn";
const MAX_KEYS_AT_ONCE: usize = 1000;

const MAX_NOTE_BYTES: usize = 1024 * 1024;
/// The most notes, chosen so that the index fits one value even with the longest paths.
pub(crate) const MAX_NOTES: usize = 5000;

pub(crate) struct Notes(BTreeMap<String, u64>);

impl Notes {
    pub(crate) fn load() -> Result<Self> {
        Ok(Self(kv::get_json(INDEX)?.unwrap_or_default()))
    }

    pub(crate) fn load_in(store: &mut Transaction) -> Result<Self> {
        Ok(Self(store.get_json(INDEX)?.unwrap_or_default()))
    }

    /// What follows `path` in the path of each note at or under it, and that note's number.
    pub(crate) fn under<'a>(&'a self, path: &'a NotePath) -> impl Iterator<Item = (&'a str, u64)> {
        self.0.iter().filter_map(|(note, number)| Some((path.rest_of(note)?, *number)))
    }

    pub(crate) fn is_directory(&self, path: &NotePath) -> bool {
        path.is_root() || self.under(path).any(|(rest, _)| !rest.is_empty())
    }

    pub(crate) fn number_of(&self, path: &NotePath) -> Result<u64> {
        if self.is_directory(path) {
            return Err(Error::invalid_input(format!(
                "{path} is a directory. View it, and name a file in it."
            )));
        }
        self.0.get(path.as_str()).copied().ok_or_else(|| missing(path))
    }

    pub(crate) fn read(&self, path: &NotePath) -> Result<String> {
        text(self.number_of(path)?)?.ok_or_else(|| missing(path))
    }

    fn take(&mut self, path: &NotePath) -> Result<Vec<(String, u64)>> {
        if path.is_root() {
            return Err(Error::invalid_input(format!("{path} itself must stay. Name something in it.")));
        }
        let taken: Vec<_> = self.under(path).map(|(rest, number)| (rest.to_owned(), number)).collect();
        self.0.retain(|note, _| path.rest_of(note).is_none());
        if taken.is_empty() { Err(missing(path)) } else { Ok(taken) }
    }

    fn require_free(&self, path: &NotePath) -> Result<()> {
        let mut parents = path.as_str().match_indices('/').map(|(end, _)| &path.as_str()[..end]);
        let problem = if self.is_directory(path) {
            format!("{path} is a directory. Give a path that is free, such as one inside it.")
        } else if self.0.contains_key(path.as_str()) {
            format!("{path} already exists. Edit it, delete it first, or use another path.")
        } else if let Some(file) = parents.find(|parent| self.0.contains_key(*parent)) {
            format!("{file} is a file, so nothing can go under it. Use another path.")
        } else {
            return Ok(());
        };
        Err(Error::invalid_input(problem))
    }
}

pub(crate) fn create(path: &NotePath, text: &str) -> Result<()> {
    let number = kv::increment(LAST_NUMBER, 1).map_err(with_advice)?;
    change_index(|notes, store| {
        notes.require_free(path)?;
        if notes.0.len() >= MAX_NOTES {
            return Err(Error::new(format!("There are already {MAX_NOTES} files.")));
        }
        notes.0.insert(path.as_str().into(), number);
        write_in(store, number, text)
    })
}

/// Deletes a note or a directory, and returns how many notes were deleted.
pub(crate) fn delete(path: &NotePath) -> Result<usize> {
    let count = change_index(|notes, _| Ok(notes.take(path)?.len()))?;
    // The notes are gone by now. A text that this misses goes with the next deletion.
    _ = remove_unlisted_texts();
    Ok(count)
}

/// Moves a note or a directory, and returns how many notes were moved.
pub(crate) fn rename(from: &NotePath, to: &NotePath) -> Result<usize> {
    change_index(|notes, _| {
        let moved = notes.take(from)?;
        if from.rest_of(to.as_str()).is_some() {
            return Err(Error::invalid_input(format!(
                "{from} cannot move into itself. Give another new_path."
            )));
        }
        notes.require_free(to)?;
        for (rest, number) in &moved {
            notes.0.insert(NotePath::parse(&[to.as_str(), rest].concat())?.as_str().into(), *number);
        }
        Ok(moved.len())
    })
}

fn change_index<T>(change: impl Fn(&mut Notes, &mut Transaction) -> Result<T>) -> Result<T> {
    kv::transaction(|store| {
        let mut notes = Notes::load_in(store)?;
        let outcome = change(&mut notes, store)?;
        store.set_json(INDEX, &notes.0).map(|()| outcome)
    })
    .map_err(with_advice)
}

/// Rewords the error for a full quota: the host's says to ask the operator, but here the model can delete
/// notes.
pub(crate) fn with_advice(error: Error) -> Error {
    if error.kind() != ErrorKind::Failed {
        return error;
    }
    Error::new(format!(
        "{error}\nIf the memory is full, delete or shorten files that you no longer need, and try again."
    ))
}

fn remove_unlisted_texts() -> Result<()> {
    // The keys are read first, so that a note created meanwhile is not among them or is in the index.
    let mut unlisted = kv::keys()?;
    let listed: BTreeSet<_> = Notes::load()?.0.into_values().map(key).collect();
    unlisted.retain(|key| key.starts_with(TEXT_PREFIX) && !listed.contains(key));
    unlisted.chunks(MAX_KEYS_AT_ONCE).try_for_each(|keys| {
        kv::transaction(|store| {
            keys.iter().for_each(|key| store.delete(key));
            Ok(())
        })
    })
}

/// `None` if another call has just deleted the note.
pub(crate) fn text(number: u64) -> Result<Option<String>> {
    Ok(kv::get(&key(number))?.map(String::from_utf8).transpose()?)
}

pub(crate) fn read_in(store: &mut Transaction, number: u64, path: &NotePath) -> Result<String> {
    Ok(String::from_utf8(store.get(&key(number))?.ok_or_else(|| missing(path))?)?)
}

pub(crate) fn write_in(store: &mut Transaction, number: u64, text: &str) -> Result<()> {
    if text.len() > MAX_NOTE_BYTES {
        return Err(Error::invalid_input(format!(
            "The file would be over {MAX_NOTE_BYTES} bytes. Shorten it, or split it into several."
        )));
    }
    store.set(&key(number), text);
    Ok(())
}

fn key(number: u64) -> String {
    format!("{TEXT_PREFIX}{number}")
}

fn missing(path: &NotePath) -> Error {
    Error::invalid_input(format!("{path} does not exist. View /memories to see what does."))
}
