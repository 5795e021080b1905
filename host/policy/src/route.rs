//! Where a path leads, and which directories decide that.

use std::path::{Component, Path, PathBuf};

/// As on Linux, where a longer chain cannot be opened.
const MAX_LINKS: usize = 40;

/// A path followed link by link. What does not exist yet is taken to be a plain name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Route {
    /// Each directory in which a name is looked up.
    through: Vec<PathBuf>,
    pub(crate) end: PathBuf,
}

impl Route {
    /// `path` must be absolute.
    pub(crate) fn to(path: &Path) -> Self {
        let mut route = Self::default();
        route.follow(path, &mut 0);
        route
    }

    fn follow(&mut self, path: &Path, links: &mut usize) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.end.pop(),
                Component::RootDir | Component::Prefix(_) => self.end.push(component),
                Component::Normal(name) => {
                    self.through.push(self.end.clone());
                    match self.end.join(name).read_link() {
                        Ok(target) if *links < MAX_LINKS => {
                            *links += 1;
                            self.follow(&target, links);
                        }
                        _ => self.end.push(name),
                    }
                }
            }
        }
    }

    /// Whether someone who can write in `dir` could replace the end, or divert the way to it.
    pub(crate) fn leads_through(&self, dir: &Path) -> bool {
        self.through.iter().any(|step| step.starts_with(dir))
    }
}
