//! The reads that raise a mark, and the labels that would stop them doing so.

use serde::Serialize;

use super::samples::Sample;
use super::{Change, ReviewedPlugin, Suggestion, add_new};
use crate::grants::{DirGrant, Labels};
use crate::marks::Marks;

/// Something that a plugin can read, and that raises a mark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PossibleRead {
    /// An origin, a directory's path for the guest, or a few words.
    pub place: String,
    /// The marks that it raises.
    pub marks: Marks,
}

impl ReviewedPlugin<'_> {
    fn dirs(&self) -> impl Iterator<Item = &DirGrant> {
        self.access.dirs().iter().chain(self.access.user_dirs())
    }

    fn has_trusted_output(&self) -> bool {
        self.builtin.is_some() || self.trust_output
    }
}

pub(super) fn of(plugin: &ReviewedPlugin<'_>, samples: &[Sample]) -> Vec<PossibleRead> {
    let mut all: Vec<_> = samples.iter().map(|it| (it.origin.to_string(), it.route.marks)).collect();
    all.extend(plugin.dirs().map(|dir| (dir.guest.clone(), dir.labels.marks())));
    all.extend(plugin.access.storage().map(|kv| ("key-value storage".to_owned(), kv.labels.marks())));
    all.extend(plugin.access.has_transcript().then(|| ("the conversation".to_owned(), Marks::PRIVATE)));
    all.extend((!plugin.has_trusted_output()).then(|| ("its own output".to_owned(), Marks::UNTRUSTED)));
    let mut reads: Vec<PossibleRead> = Vec::new();
    for (place, marks) in all.into_iter().filter(|(_, marks)| !marks.is_empty()) {
        match reads.iter_mut().find(|read| read.place == place) {
            Some(read) => read.marks |= marks,
            None => reads.push(PossibleRead { place, marks }),
        }
    }
    reads
}

/// No label is suggested for a wildcard, or for a directory or storage that a plugin can write to, since nobody can
/// know what those hold.
pub(super) fn labels(plugin: &ReviewedPlugin<'_>, samples: &[Sample]) -> Vec<Suggestion> {
    let is_written = |dir: &DirGrant| plugin.all_dirs.iter().any(|other| other.write && other.overlaps(dir));
    let dirs = || plugin.dirs().filter(|dir| !is_written(dir) && !dir.is_per_user);
    let named = || samples.iter().filter(|sample| !sample.route.is_open);
    let takes_writes =
        |read: &Sample| samples.iter().any(|it| it.is_write() && it.origin.overlaps(&read.origin));

    // A secret may have been sent to an origin that is `safe_to_send`.
    let origins = named().filter(|it| it.route.marks.private && !it.route.is_safe_to_send);
    let mut public: Vec<_> = origins.map(|it| it.origin.to_string()).collect();
    public.extend(dirs().filter(|dir| !dir.labels.public).map(|dir| dir.guest.clone()));
    let origins = named().filter(|it| it.route.marks.untrusted && !it.is_to_engine && !takes_writes(it));
    let mut trusted: Vec<_> = origins.map(|it| it.origin.to_string()).collect();
    trusted.extend(dirs().filter(|dir| !dir.labels.trusted).map(|dir| dir.guest.clone()));
    // A stranger's plugin raises `untrusted` whatever it has read.
    trusted.retain(|_| plugin.has_trusted_output());

    let none = Labels::default();
    let each = [
        (Change::Public, Labels { public: true, ..none }, public, "if it holds no secret"),
        (Change::Trusted, Labels { trusted: true, ..none }, trusted, "if no attacker can write to it"),
    ];
    let suggestion = |(change, labels, found, condition): (_, _, Vec<String>, _)| {
        let (mut grants, mut places) = (plugin.access.grants().clone(), Vec::new());
        found.into_iter().for_each(|place| add_new(&mut places, place));
        places.retain(|place| grants.label(place, labels).is_ok());
        let lines = grants.fixes_since(plugin.access.grants()).into_iter().map(|it| plugin.line(it));
        (!places.is_empty()).then(|| Suggestion { change, places, condition, lines: lines.collect() })
    };
    each.into_iter().filter_map(suggestion).collect()
}
