//! The notes in the key-value store.
//!
//! One value, the index, maps each path to the number under which its text is kept. So renaming or
//! deleting a directory is a single write, which happens whole or not at all. A directory is only
//! the start of some paths, and cannot be empty.

use std::collections::{BTreeMap, BTreeSet};

use toolcell_sdk::{Error, Result, kv};

use crate::path::NotePath;

const INDEX: &str = "index";
const TEXT_PREFIX: &str = "text/";

const MAX_NOTE_BYTES: usize = 1024 * 1024;
/// With the longest paths, the index still fits one value.
pub(crate) const MAX_NOTES: usize = 5000;

pub(crate) struct Notes(BTreeMap<String, u64>);

impl Notes {
    pub(crate) fn load() -> Result<Self> {
        Ok(Self(kv::get_json(INDEX)?.unwrap_or_default()))
    }

    /// What follows `path` in the path of each note at or under it, and that note's number.
    pub(crate) fn under<'a>(&'a self, path: &'a NotePath) -> impl Iterator<Item = (&'a str, u64)> {
        self.0.iter().filter_map(|(note, number)| Some((path.rest_of(note)?, *number)))
    }

    pub(crate) fn is_directory(&self, path: &NotePath) -> bool {
        path.is_root() || self.under(path).any(|(rest, _)| !rest.is_empty())
    }

    /// The note's number and text.
    pub(crate) fn read(&self, path: &NotePath) -> Result<(u64, String)> {
        if self.is_directory(path) {
            return Err(Error::invalid_input(format!(
                "{path} is a directory. View it, and name a file in it."
            )));
        }
        let number = *self.0.get(path.as_str()).ok_or_else(|| missing(path))?;
        Ok((number, text(number)?.ok_or_else(|| missing(path))?))
    }

    pub(crate) fn create(mut self, path: &NotePath, text: &str, number: u64) -> Result<()> {
        self.require_free(path)?;
        if self.0.len() >= MAX_NOTES {
            return Err(Error::new(format!("There are already {MAX_NOTES} files. Delete or merge some.")));
        }
        write(number, text)?;
        self.0.insert(path.to_string(), number);
        self.save().inspect_err(|_| _ = kv::delete(&key(number)))
    }

    /// Says how many notes went.
    pub(crate) fn delete(mut self, path: &NotePath) -> Result<usize> {
        let count = self.take(path)?.len();
        self.save()?;
        // The notes are gone by now. A text that this misses goes with the next deletion.
        _ = self.remove_unlisted_texts();
        Ok(count)
    }

    /// Says how many notes moved.
    pub(crate) fn rename(mut self, from: &NotePath, to: &NotePath) -> Result<usize> {
        let moved = self.take(from)?;
        if from.rest_of(to.as_str()).is_some() {
            return Err(Error::invalid_input(format!(
                "{from} cannot move into itself. Give another new_path."
            )));
        }
        self.require_free(to)?;
        for (rest, number) in &moved {
            self.0.insert(NotePath::parse(&format!("{to}{rest}"))?.to_string(), *number);
        }
        self.save().map(|()| moved.len())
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

    fn save(&self) -> Result<()> {
        kv::set_json(INDEX, &self.0).map_err(unsaved)
    }

    fn remove_unlisted_texts(&self) -> Result<()> {
        let listed: BTreeSet<_> = self.0.values().copied().map(key).collect();
        let is_unlisted = |key: &&String| key.starts_with(TEXT_PREFIX) && !listed.contains(*key);
        kv::keys()?.iter().filter(is_unlisted).try_for_each(|key| kv::delete(key))
    }
}

/// `None` if another call has just deleted the note.
pub(crate) fn text(number: u64) -> Result<Option<String>> {
    Ok(kv::get(&key(number))?.map(String::from_utf8).transpose()?)
}

pub(crate) fn write(number: u64, text: &str) -> Result<()> {
    if text.len() > MAX_NOTE_BYTES {
        return Err(Error::invalid_input(format!(
            "The file would be over {MAX_NOTE_BYTES} bytes. Shorten it, or split it into several."
        )));
    }
    kv::set(&key(number), text).map_err(unsaved)
}

pub(crate) fn unsaved(error: Error) -> Error {
    // The store gives one error both for no grant and for a full quota, but a full store can be read.
    if kv::get(INDEX).is_err() {
        return error;
    }
    Error::new(
        "Nothing was changed: the memory is full, or its storage failed. Delete or shorten files that you \
         no longer need, and try again.",
    )
}

fn key(number: u64) -> String {
    format!("{TEXT_PREFIX}{number}")
}

fn missing(path: &NotePath) -> Error {
    Error::invalid_input(format!("{path} does not exist. View /memories to see what does."))
}
