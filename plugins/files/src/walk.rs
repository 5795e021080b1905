//! Visits a directory tree in name order, without following symlinks.
//!
//! On WASI 0.2 `walkdir` canonicalises and stats every directory, and each of those calls is slow.
//! The types that `read_dir` gives are all that is needed here.

use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use crate::budget::{Budget, Stop};
use crate::page::{Page, counted};

/// Directories that are large and rarely meant. A walk may start in one, and never enters one.
const SKIPPED: [&str; 3] = [".git", "node_modules", "target"];

const FUEL_PER_ENTRY: u64 = 15_000;

pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    /// From the root of the walk, with `/` between names.
    pub(crate) relative: String,
    pub(crate) kind: FileType,
    pub(crate) skipped: bool,
    depth: usize,
}

impl Entry {
    /// What follows the name in a listing.
    pub(crate) fn suffix(&self) -> &'static str {
        match self.kind {
            _ if self.skipped => "/ (not entered)",
            kind if kind.is_dir() => "/",
            kind if kind.is_symlink() => " (symlink)",
            kind if kind.is_file() => "",
            _ => " (special file)",
        }
    }
}

/// What to do with names that start with a dot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hidden {
    Shown,
    LeftOut,
}

/// The state that all of one call's walks share.
pub(crate) struct Walker {
    pub(crate) budget: Budget,
    pub(crate) hidden: Hidden,
    pub(crate) any_left_out: bool,
    unreadable: usize,
    first_unreadable: Option<PathBuf>,
}

impl Walker {
    pub(crate) fn new(budget: Budget) -> Self {
        Self { budget, hidden: Hidden::Shown, any_left_out: false, unreadable: 0, first_unreadable: None }
    }

    /// Visits everything up to `max_depth` levels below `root`, each directory before its content.
    pub(crate) fn walk(
        &mut self,
        root: &Path,
        max_depth: usize,
        visit: &mut dyn FnMut(&mut Self, &Entry) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let mut pending = self.children(root, "", 1)?;
        while let Some(entry) = pending.pop() {
            visit(self, &entry)?;
            if entry.kind.is_dir() && !entry.skipped && entry.depth < max_depth {
                let prefix = format!("{}/", entry.relative);
                pending.extend(self.children(&entry.path, &prefix, entry.depth + 1)?);
            }
        }
        Ok(())
    }

    /// One bad path should not fail a walk, but the model must know that the result has a gap.
    pub(crate) fn record_unreadable(&mut self, path: &Path) {
        self.unreadable += 1;
        self.first_unreadable.get_or_insert_with(|| path.to_owned());
    }

    pub(crate) fn note_unreadable(&self, page: &mut Page) {
        if let Some(first) = &self.first_unreadable {
            let count = counted(self.unreadable, "path");
            page.note(&format!("{count} could not be read in full, starting with {}.", first.display()));
        }
    }

    /// In reverse order, ready to be popped.
    fn children(&mut self, dir: &Path, prefix: &str, depth: usize) -> Result<Vec<Entry>, Stop> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok()?;
            let (name, kind) = (entry.file_name(), entry.file_type().ok()?);
            let skipped = kind.is_dir() && SKIPPED.iter().any(|skipped| name == *skipped);
            let relative = [prefix, &name.to_string_lossy()].concat();
            Some(Entry { path: entry.path(), relative, kind, skipped, depth })
        };
        let mut children = Vec::new();
        let listing = fs::read_dir(dir);
        let mut complete = listing.is_ok();
        for entry in listing.into_iter().flatten() {
            self.budget.spend(1, FUEL_PER_ENTRY)?;
            match describe(entry) {
                Some(entry)
                    if self.hidden == Hidden::LeftOut && entry.relative[prefix.len()..].starts_with('.') =>
                {
                    self.any_left_out = true;
                }
                Some(entry) => children.push(entry),
                None => complete = false,
            }
        }
        if !complete {
            self.record_unreadable(dir);
        }
        children.sort_unstable_by(|a, b| b.relative.cmp(&a.relative));
        Ok(children)
    }
}
