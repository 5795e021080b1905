//! Copies each file into the recording as it was before the guest first touched it.

use std::io::Read;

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
    /// Nothing, since the guest replaces the content. What it reads later is its own.
    Replaced,
}

impl Tape {
    /// `path` is as the guest sees it. This blocks, as the guest's own operation on it does.
    pub(in crate::capability) fn note_path(&self, grant: &DirGrant, path: &str, depth: Depth) {
        let path = normalised(path);
        let is_known = |draft: &super::Draft| {
            draft.settled.contains(&path) || (depth == Depth::Kind && draft.glimpsed.contains(&path))
        };
        if self.state.lock().draft.as_ref().is_none_or(is_known) {
            return;
        }
        let Ok(inside) = std::path::Path::new(&path).strip_prefix(&grant.guest) else { return };
        let (inside, mut content) = (std::path::Path::new(".").join(inside), Vec::new());
        let root = Dir::open_ambient_dir(&grant.host, cap_std::ambient_authority());
        let kind = root.as_ref().ok().and_then(|root| root.metadata(&inside).ok()).map(|it| it.file_type());
        let is_file = kind.is_some_and(|kind| kind.is_file());
        if is_file && depth == Depth::Content {
            let file = root.and_then(|root| root.open(&inside));
            // The guest cannot read it either then, and its replay will differ.
            _ = file.and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut content));
        }
        self.write(2 * path.len() + content.len(), |draft| {
            if is_file {
                draft.case.files.insert(path.clone(), content.into());
            } else if kind.is_some_and(|kind| kind.is_dir()) && path != grant.guest {
                draft.case.dirs.insert(path.clone());
            }
            if is_file && depth == Depth::Kind {
                draft.glimpsed.insert(path)
            } else {
                draft.settled.insert(path)
            }
        });
    }

    pub(in crate::capability) fn note_long_path(&self) {
        self.give_up("it used a path of over 300 bytes");
    }
}

fn normalised(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !part.is_empty()) {
        if part == ".." {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    format!("/{}", parts.join("/"))
}
