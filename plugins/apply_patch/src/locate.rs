//! Finds where in a file a hunk belongs.

use std::borrow::Cow;
use std::cmp::Reverse;

use crate::diff::{Hunk, quote};

type Normalise = fn(&str) -> &str;

/// The ways to compare lines, strictest first. A match anywhere in the file beats one at a looser level.
const LEVELS: [Normalise; 3] = [|line| line, str::trim_end, str::trim];

/// The most line comparisons that go into explaining a miss.
const EXPLAINING_EFFORT: usize = 2_000_000;

pub(crate) struct Place {
    pub(crate) start: usize,
    /// Why the model should check the result.
    pub(crate) doubt: Option<String>,
}

/// A file's lines, without their endings.
pub(crate) struct Lines<'a> {
    /// The lines. A final newline adds an empty last one, since models quote that as context.
    pub(crate) all: Vec<&'a str>,
    /// The number of lines without that empty last one.
    pub(crate) real: usize,
}

impl Lines<'_> {
    /// Finds `old`, the lines that `hunk` keeps or removes, at or after `cursor`.
    pub(crate) fn locate(&self, hunk: &Hunk, old: &[&str], cursor: usize) -> Result<Place, String> {
        if hunk.is_appended() {
            let doubt = "has no context, so it was added at the end of the file.";
            return Ok(Place {
                start: self.real,
                doubt: (!hunk.at_end && self.real > 0).then(|| doubt.into()),
            });
        }
        let (mut from, mut lost_anchor) = (cursor, None);
        for (index, anchor) in hunk.anchors.iter().enumerate() {
            match self.pass(anchor, from, index == 0) {
                Some(next) => from = next,
                None if hunk.anchors.len() == 1 => lost_anchor = Some(anchor),
                None => return Err(no_anchor(anchor)),
            }
        }
        if hunk.at_end
            && let Some(start) = self.real.checked_sub(old.len()).filter(|start| *start >= from)
            && let Some((start, level)) = self.find(old, start)
        {
            return Ok(Place { start, doubt: loose(start, level) });
        }
        let is_anchored = from > cursor;
        if let Some(anchor) = hunk.anchors.last().filter(|_| old.is_empty() && !is_anchored) {
            return Err(if lost_anchor.is_some() { no_anchor(anchor) } else { passed_anchor(anchor) });
        }
        // Models often repeat the anchor as the first line of context.
        let from = from - usize::from(is_anchored && self.fits_loosely(old, from - 1));
        let (mut start, mut level) = self.find(old, from).ok_or_else(|| self.explain_miss(old, from))?;
        // Trailing space must not send a hunk past the lines under its anchor.
        if is_anchored && level == 0 {
            (start, level) = (self.find_at_level(old, from, LEVELS[1]).unwrap_or(start), 1);
        }
        let again = self.find_at_level(old, start + 1, LEVELS[level]).filter(|_| !old.is_empty());
        let doubt = match (lost_anchor, again) {
            // If the anchor is not found, the hunk is placed only if its context fits exactly one place.
            (Some(anchor), Some(_)) => return Err(no_anchor(anchor)),
            _ if hunk.at_end => {
                while let Some(later) = self.find_at_level(old, start + 1, LEVELS[level]) {
                    start = later;
                }
                Some(format!(
                    "does not fit the file's end. It went to line {}, the last that it fits.",
                    start + 1
                ))
            }
            _ if let Some(rival) = self.rival(&hunk.anchors, old, start, level) => Some(format!(
                "went to line {}, the first place that it fits. It also fits line {}.",
                start + 1,
                rival + 1
            )),
            _ if hunk.anchors.is_empty() && old.iter().all(|line| line.trim().is_empty()) => {
                Some(format!("has only empty lines as context, and went to line {}.", start + 1))
            }
            _ => loose(start, level),
        };
        Ok(Place { start, doubt })
    }

    fn fits_loosely(&self, old: &[&str], start: usize) -> bool {
        let lines = self.all.get(start..start + old.len()).filter(|lines| !lines.is_empty());
        lines.is_some_and(|lines| lines.iter().zip(old).all(|(line, old)| line.trim() == old.trim()))
    }

    /// A later place that `anchors` could as well have meant: one that fits, after they all occur again.
    fn rival(&self, anchors: &[Cow<str>], old: &[&str], start: usize, level: usize) -> Option<usize> {
        // Lines that are only added go under their anchor, where context may start with it.
        let (after, under) = if old.is_empty() { (start, 1) } else { (start + 1, 0) };
        let mut from = start + 1;
        for anchor in anchors {
            let offset = self.all[after..].iter().position(|line| line.trim() == anchor.trim())?;
            from = from.max(after + offset + under);
        }
        self.find_at_level(old, from, LEVELS[level])
    }

    /// The line after `anchor`, from which the search goes on. An outer anchor may be shared with an earlier
    /// hunk.
    fn pass(&self, anchor: &str, from: usize, is_outer: bool) -> Option<usize> {
        [LEVELS[0], LEVELS[2]].into_iter().find_map(|normalise| {
            let is_anchor = |line: &&str| normalise(line) == normalise(anchor);
            if is_outer && self.all[..from].iter().any(is_anchor) {
                return Some(from);
            }
            self.all[from..].iter().position(is_anchor).map(|offset| from + offset + 1)
        })
    }

    fn find(&self, old: &[&str], from: usize) -> Option<(usize, usize)> {
        (0..LEVELS.len()).find_map(|level| Some((self.find_at_level(old, from, LEVELS[level])?, level)))
    }

    fn find_at_level(&self, old: &[&str], from: usize, normalise: Normalise) -> Option<usize> {
        let old: Vec<_> = old.iter().map(|line| normalise(line)).collect();
        let last = self.all.len().checked_sub(old.len())?;
        (from..=last)
            .find(|&start| old.iter().zip(&self.all[start..]).all(|(old, line)| *old == normalise(line)))
    }

    fn explain_miss(&self, old: &[&str], from: usize) -> String {
        if let Some((start, _)) = self.find(old, 0) {
            return format!(
                "fits line {}, which is before its `@@` line or the end of the previous hunk. Put hunks in \
                 file order, and join those that overlap.",
                start + 1
            );
        }
        let wanted: Vec<_> = old.iter().map(|line| line.trim()).collect();
        let lines: Vec<_> = self.all[..self.real].iter().map(|line| line.trim()).collect();
        let agreement = |start: usize| {
            wanted.iter().zip(&lines[start..]).filter(|(old, line)| old == line && !old.is_empty()).count()
        };
        let starts = (from..self.real).take(EXPLAINING_EFFORT / old.len());
        let nearest = starts.min_by_key(|&start| Reverse(agreement(start))).filter(|&at| agreement(at) > 0);
        let advice = "Read the file again, and copy its lines exactly.";
        let Some(start) = nearest else {
            let first = old.iter().find(|line| !line.trim().is_empty()).unwrap_or(&old[0]);
            return format!(
                "does not fit: {} is not in the file from line {} on. {advice}",
                quote(first),
                from + 1
            );
        };
        let offset = (0..old.len()).find(|&at| lines.get(start + at) != Some(&wanted[at])).unwrap_or(0);
        let actual = match lines.get(start + offset) {
            Some(_) => format!("line {} is {}", start + offset + 1, quote(self.all[start + offset])),
            None => "the file ends".to_owned(),
        };
        format!(
            "does not fit. It comes closest at line {}, but {actual} where the hunk has {}. {advice}",
            start + 1,
            quote(old[offset])
        )
    }
}

fn loose(start: usize, level: usize) -> Option<String> {
    (level == 2).then(|| {
        format!("fits line {} only if indentation is ignored. Check that of the added lines.", start + 1)
    })
}

fn no_anchor(anchor: &str) -> String {
    format!(
        "has the `@@` line {}, which was not found. Copy a whole line from above the change, or give more \
         unchanged lines.",
        quote(anchor)
    )
}

fn passed_anchor(anchor: &str) -> String {
    format!(
        "has no unchanged lines, and its `@@` line {} is before the end of the previous hunk. Put hunks in \
         file order, and give each some unchanged lines.",
        quote(anchor)
    )
}
