//! Visits a directory tree in name order, without following symlinks.
//!
//! On WASI 0.2 `walkdir` canonicalises and stats every directory, and each of those calls is slow.
//! The kinds that a listing gives are all that is needed here.

use std::path::{Path, PathBuf};

use crate::budget::{Budget, Stop};
use crate::gaps::{Gap, Gaps};
use crate::listing::{Kind, names};

/// Directories that are large and rarely meant. A walk may start in one, and never enters one.
const SKIPPED: [&str; 3] = [".git", "node_modules", "target"];

const FUEL_PER_ENTRY: u64 = 15_000;

pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    /// The path from the root of the walk, with `/` between names.
    pub(crate) relative: String,
    pub(crate) kind: Kind,
    pub(crate) skipped: bool,
    pub(crate) depth: usize,
}

impl Entry {
    /// What follows the name in a listing.
    pub(crate) fn suffix(&self) -> &'static str {
        match self.kind {
            _ if self.skipped => "/ (not entered)",
            Kind::Directory => "/",
            Kind::Symlink => " (symlink)",
            Kind::File => "",
            Kind::Special => " (special file)",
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
    /// One bad path should not fail a walk, but the model must know that the result has a gap.
    pub(crate) gaps: Gaps,
}

impl Walker {
    pub(crate) fn new(budget: Budget) -> Self {
        Self { budget, hidden: Hidden::Shown, any_left_out: false, gaps: Gaps::default() }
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
            if entry.kind == Kind::Directory && !entry.skipped && entry.depth < max_depth {
                let prefix = format!("{}/", entry.relative);
                pending.extend(self.children(&entry.path, &prefix, entry.depth + 1)?);
            }
        }
        Ok(())
    }

    /// A directory's entries in reverse order, ready to be popped.
    fn children(&mut self, dir: &Path, prefix: &str, depth: usize) -> Result<Vec<Entry>, Stop> {
        let mut children = Vec::new();
        let listing = names(dir);
        let mut complete = listing.is_some();
        for entry in listing.into_iter().flatten() {
            self.budget.spend(1, FUEL_PER_ENTRY)?;
            let Some((name, kind)) = entry else {
                complete = false;
                continue;
            };
            let path = dir.join(&name);
            if self.hidden == Hidden::LeftOut && name.starts_with('.') {
                self.any_left_out = true;
            } else if name.contains(char::REPLACEMENT_CHARACTER) && path.symlink_metadata().is_err() {
                // The host lists such a name with U+FFFD for its bad bytes, which names no file.
                self.gaps.record(Gap::NameNotUtf8, &path);
            } else {
                let skipped = kind == Kind::Directory && SKIPPED.contains(&&*name);
                children.push(Entry { path, relative: [prefix, &name].concat(), kind, skipped, depth });
            }
        }
        if !complete {
            self.gaps.record(Gap::Unreadable, dir);
        }
        children.sort_unstable_by(|a, b| b.relative.cmp(&a.relative));
        Ok(children)
    }
}
