//! The files and storage that a call read or wrote, and the marks that its reads raise.

use serde::Serialize;
use toolcell_policy::{AccessKind, Marks};

use crate::text::cut_line;

const MAX_PLACES: usize = 100;
const MAX_TARGET_BYTES: usize = 300;
const MAX_CAUSES: usize = 5;

/// A file, a directory, a key of storage, or the transcript.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    /// The grant that it is under.
    pub access: AccessKind,
    /// Its path or key as the guest gave it, cut short and with hidden characters escaped.
    pub target: String,
}

/// The first distinct places, and a count of the accesses to others.
#[derive(Default)]
pub(super) struct Places {
    pub(super) listed: Vec<Place>,
    pub(super) more: u64,
}

impl Places {
    pub(super) fn add(&mut self, access: AccessKind, target: &str) {
        let target = cut_line(target, MAX_TARGET_BYTES);
        match self.listed.iter().any(|place| place.access == access && place.target == target) {
            true => {}
            false if self.listed.len() < MAX_PLACES => self.listed.push(Place { access, target }),
            false => self.more += 1,
        }
    }
}

/// The marks that a call's reads raise, each with the first few of those reads.
#[derive(Default)]
pub(super) struct Exposure {
    pub(super) marks: Marks,
    untrusted: Vec<String>,
    private: Vec<String>,
}

impl Exposure {
    /// A read that `is_vague`, such as a look at the size of a file, is listed only if it is the first.
    pub(super) fn add(&mut self, marks: Marks, what: &str, is_vague: bool) {
        let earlier = self.marks;
        self.marks |= marks;
        let each = [
            (marks.untrusted, earlier.untrusted, &mut self.untrusted),
            (marks.private, earlier.private, &mut self.private),
        ];
        for (_, was_up, reads) in each.into_iter().filter(|(is_raised, ..)| *is_raised) {
            if reads.len() < MAX_CAUSES && !(is_vague && was_up) {
                let what = cut_line(what, MAX_TARGET_BYTES);
                if !reads.contains(&what) {
                    reads.push(what);
                }
            }
        }
    }

    pub(super) fn reads_behind(&self, mark: Marks) -> Vec<String> {
        if mark.private { self.private.clone() } else { self.untrusted.clone() }
    }
}
