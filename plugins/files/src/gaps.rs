//! What a listing or a search left out, and how to reach it.

use std::collections::BTreeMap;
use std::path::Path;

use crate::page::Page;
use crate::paths::shown;

/// How many bytes of paths are named for each kind of gap. Further paths are only counted.
const NAMED_BYTES: usize = 600;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    Unreadable,
    NameNotUtf8,
    NotUtf8,
    LongLine,
    NotText,
    Symlink,
    SkippedDirectory,
}

impl Gap {
    fn heading(self) -> &'static str {
        match self {
            Self::Unreadable => "Could not be read in full",
            Self::NameNotUtf8 => "Cannot be opened until someone renames it, since its name is not UTF-8",
            Self::NotUtf8 => {
                "Not UTF-8, so a letter such as é does not match there. View it, or search for a part of the \
                 text that is ASCII"
            }
            Self::LongLine => "Has a line of over 1 MiB, where a match that crosses each MiB is missed",
            Self::NotText => "Not searched, since it is binary or in an encoding that cannot be read",
            Self::Symlink => "Symlinks are followed only when given as `path`",
            Self::SkippedDirectory => "Entered only when given as `path`",
        }
    }
}

#[derive(Default)]
pub(crate) struct Gaps(BTreeMap<Gap, Paths>);

#[derive(Default)]
struct Paths {
    named: String,
    unnamed: usize,
}

impl Gaps {
    pub(crate) fn record(&mut self, gap: Gap, path: &Path) {
        let Paths { named, unnamed } = self.0.entry(gap).or_default();
        if named.len() > NAMED_BYTES {
            *unnamed += 1;
        } else {
            named.extend([if named.is_empty() { "" } else { ", " }, &shown(path)]);
        }
    }

    pub(crate) fn note(&self, page: &mut Page) {
        for (gap, Paths { named, unnamed }) in &self.0 {
            let more = match unnamed {
                0 => String::new(),
                _ => format!(" and {unnamed} more, which a narrower call names"),
            };
            page.note(&format!("{}: {named}{more}", gap.heading()));
        }
    }
}
