//! Follows a path link by link, to learn where it ends and which directories decide that.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// Linux cannot open a path with a longer chain of links.
const MAX_LINKS: usize = 40;

/// A file's device and inode.
type FileId = (u64, u64);

/// A path with no link in it. Two such paths can still name one directory: on a file system that ignores case or
/// Unicode forms, or through a bind mount. So such a path is also known by its device and inode, if it exists.
#[derive(Clone, Debug)]
struct RealPath {
    path: PathBuf,
    id: Option<FileId>,
}

impl PartialEq for RealPath {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path || (self.id.is_some() && self.id == other.id)
    }
}

/// A path, followed link by link. A part that does not exist yet is taken to be a plain name.
#[derive(Clone, Debug, Default)]
pub(crate) struct SymlinkWalk {
    /// Each directory in which a name is looked up.
    searched: Vec<RealPath>,
    /// The directories from the root down to where the path ends, and last that end itself.
    resolved: Vec<RealPath>,
}

impl SymlinkWalk {
    /// Follows `path`, which must be absolute.
    pub(crate) fn to(path: &Path) -> Self {
        Self::with_ids(path, &|path| path.metadata().ok().map(|found| (found.dev(), found.ino())))
    }

    pub(super) fn with_ids(path: &Path, id_of: &dyn Fn(&Path) -> Option<FileId>) -> Self {
        let mut walk = Self::default();
        walk.follow(path, id_of, &mut 0);
        walk
    }

    fn follow(&mut self, path: &Path, id_of: &dyn Fn(&Path) -> Option<FileId>, links: &mut usize) {
        for component in path.components() {
            let next = self.resolved.last().map_or(Path::new(""), |end| &end.path).join(component);
            match component {
                Component::CurDir => continue,
                Component::ParentDir => {
                    self.resolved.truncate(self.resolved.len().saturating_sub(1).max(1));
                    continue;
                }
                Component::RootDir | Component::Prefix(_) => self.resolved.clear(),
                Component::Normal(_) => self.searched.extend(self.resolved.last().cloned()),
            }
            match next.read_link() {
                Ok(target) if *links < MAX_LINKS => {
                    *links += 1;
                    self.follow(&target, id_of, links);
                }
                _ => self.resolved.push(RealPath { id: id_of(&next), path: next }),
            }
        }
    }

    /// Whether someone who can write where `other` ends could replace this path's end, or divert the way to it.
    pub(super) fn leads_through(&self, other: &Self) -> bool {
        other.resolved.last().is_some_and(|end| self.searched.contains(end))
    }

    /// Whether this path ends where `other` does, or below that.
    pub(super) fn ends_within(&self, other: &Self) -> bool {
        other.resolved.last().is_some_and(|end| self.resolved.contains(end))
    }
}
