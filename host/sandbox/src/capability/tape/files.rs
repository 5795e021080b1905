//! Copies each file into the recording as it was before the guest first touched it.

use std::io::Read;
use std::path::Path;

use cap_std::fs::Dir;
use toolcell_policy::DirGrant;

use super::{MAX_BYTES, Tape};

/// How much of a path a guest is about to learn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::capability) enum Depth {
    /// What kind of thing is there.
    Kind,
    /// A file's content.
    Content,
    /// Only whether a directory is empty, since the guest replaces or removes it. What it reads there later is its own.
    Replaced,
}

impl Tape {
    /// `path` is as the guest sees it. This blocks, as the guest's own operation on it does.
    pub(in crate::capability) fn note_path(&self, grant: &DirGrant, path: &str, depth: Depth) {
        // Each directory on the way must be there in a replay, even if the last name is not.
        let mut walked = String::new();
        for part in path.split('/').filter(|part| !part.is_empty()) {
            self.note_one(grant, &walked, Depth::Kind);
            match part {
                ".." => walked.truncate(walked.rfind('/').unwrap_or(0)),
                name => walked += &format!("/{name}"),
            }
        }
        self.note_one(grant, &walked, depth);
    }

    fn note_one(&self, grant: &DirGrant, path: &str, depth: Depth) {
        let Ok(inside) = Path::new(path).strip_prefix(&grant.guest) else { return };
        let unsettled =
            |draft: &super::Draft| (!draft.settled.contains(path)).then(|| draft.glimpsed.get(path).copied());
        let Some(earlier_length) = self.state.lock().draft.as_ref().and_then(unsettled) else { return };
        if inside.as_os_str().is_empty() || (depth == Depth::Kind && earlier_length.is_some()) {
            return;
        }
        let Ok(root) = Dir::open_ambient_dir(&grant.host, cap_std::ambient_authority()) else { return };
        let (found, mut content) = (root.metadata(inside).ok(), Vec::new());
        let (is_file, is_dir) =
            found.as_ref().map_or((false, false), |found| (found.is_file(), found.is_dir()));
        if is_file && depth == Depth::Content {
            // The guest may have appended to it since its first look.
            let most = earlier_length.unwrap_or(u64::MAX).min(MAX_BYTES as u64 + 1);
            // If this fails, so does the guest's own read, and its replay will differ.
            _ = root.open(inside).and_then(|file| file.take(most).read_to_end(&mut content));
        }
        if is_dir && depth == Depth::Replaced {
            let first = root.read_dir(inside).ok().and_then(|mut entries| entries.next()?.ok());
            first.inspect(|it| {
                self.note_one(grant, &format!("{path}/{}", it.file_name().display()), Depth::Kind)
            });
        }
        self.write(2 * path.len() + content.len(), |draft| {
            if is_file {
                draft.case.files.insert(path.into(), content.into());
            } else if is_dir {
                draft.case.dirs.insert(path.into());
            }
            match found.filter(|_| depth == Depth::Kind || (is_dir && depth == Depth::Content)) {
                Some(found) => _ = draft.glimpsed.insert(path.into(), found.len()),
                None => _ = draft.settled.insert(path.into()),
            }
        });
    }

    pub(in crate::capability) fn note_long_path(&self) {
        self.give_up("it used a path of over 300 bytes");
    }
}
