//! The rules that keep directory grants away from the host and from each other.

use std::path::{Path, PathBuf};

use super::{DirGrant, SymlinkWalk};
use crate::reader::{Node, Result};

/// Something of the host's that no grant may cover.
pub(crate) struct Protected {
    what: String,
    path: PathBuf,
    walk: SymlinkWalk,
    may_be_read: bool,
}

impl Protected {
    /// Protects a path that no guest may even read.
    pub(crate) fn hidden(what: &str, path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { what: what.to_owned(), walk: SymlinkWalk::to(&path), path, may_be_read: false }
    }

    /// Protects a path that a guest may read, but not change.
    pub(crate) fn fixed(what: &str, path: &Path) -> Self {
        Self { may_be_read: true, ..Self::hidden(what, path) }
    }

    fn is_exposed_by(&self, grant: &DirGrant) -> bool {
        (grant.write || !self.may_be_read)
            && (self.walk.leads_through(&grant.walk) || grant.walk.ends_within(&self.walk))
    }
}

/// Refuses a grant that would reach the host's own files, or undo another grant.
///
/// `all` has each grant with its plugin's name and its place in the config. This also notes which grants
/// could be made writable, so that no refusal suggests one that cannot.
pub(crate) fn check(all: &mut [(&str, &mut DirGrant, Node<'_>)], protected: &[Protected]) -> Result<()> {
    for index in 0..all.len() {
        let (plugin, grant, node) = &all[index];
        let others = all.iter().enumerate().filter(|(other, _)| *other != index);
        let mut others = others.map(|(_, (plugin, dir, _))| (*plugin, &**dir));
        let found = exposure(grant, protected)
            .or_else(|| others.clone().find_map(|other| conflict((plugin, grant), other)));
        if let Some(problem) = found {
            return Err(node.error(problem));
        }
        let writable = DirGrant { write: true, ..DirGrant::clone(grant) };
        let this = (*plugin, &writable);
        let may_be_writable = exposure(&writable, protected).is_none()
            && others.all(|other| conflict(this, other).or_else(|| conflict(other, this)).is_none());
        all[index].1.may_be_writable = may_be_writable;
    }
    Ok(())
}

/// Refuses a `file`, with its links resolved, that no directory grant could show.
pub(crate) fn check_file(file: &Path, protected: &[Protected]) -> Result<(), String> {
    let grant =
        DirGrant { walk: SymlinkWalk::to(file), ..DirGrant::of(file.to_owned(), String::new(), false) };
    match protected.iter().find(|protected| protected.is_exposed_by(&grant)) {
        Some(exposed) => Err(format!("it would expose {}", exposed.what)),
        None if shows_the_host(file, cfg!(target_os = "macos")) || !file.is_file() => {
            Err("it is not an ordinary file".into())
        }
        None => Ok(()),
    }
}

fn exposure(grant: &DirGrant, protected: &[Protected]) -> Option<String> {
    if let Some(exposed) = protected.iter().find(|protected| protected.is_exposed_by(grant)) {
        let (what, path) = (&exposed.what, exposed.path.display());
        Some(format!("would expose {what} ({path}); grant a directory that does not hold it, or move it"))
    } else if shows_the_host(&grant.host, cfg!(target_os = "macos")) {
        Some("would expose the kernel's view of the host; grant an ordinary directory".into())
    } else if grant.write && grant.labels.trusted {
        Some(
            "cannot be `trusted`, since the plugin can write an attacker's text to it; remove that key"
                .into(),
        )
    } else if grant.write && grant.walk.leads_through(&grant.walk) {
        Some("is reached through itself, so the plugin could divert it; give its direct path".into())
    } else {
        None
    }
}

/// Whether the kernel offers the host's secrets in `dir`, or every file there under a second name.
fn shows_the_host(dir: &Path, is_macos: bool) -> bool {
    const DATA_VOLUME: &str = "/System/Volumes/Data";
    let is_under = |roots: &[&str]| roots.iter().any(|root| dir.starts_with(root));
    // Any process's environment is a file under /proc. On macOS, /dev/fd opens the host's own descriptors, and
    // the data volume holds /Users and the like under second names, which would each get a quota of their own.
    is_under(&["/proc", "/sys"])
        || is_macos
            && (is_under(&["/dev", "/.vol", "/.nofollow", "/.resolve", DATA_VOLUME])
                || Path::new(DATA_VOLUME).starts_with(dir))
}

fn conflict((plugin, grant): (&str, &DirGrant), (other_plugin, other): (&str, &DirGrant)) -> Option<String> {
    let named = || format!("{} of plugin `{other_plugin}`", other.written);
    let overlaps = grant.walk.ends_within(&other.walk) || other.walk.ends_within(&grant.walk);
    if plugin == other_plugin && grant.guest == other.guest {
        Some(format!("has the same `guest` path as {}; give each its own", named()))
    } else if plugin == other_plugin && grant.walk.ends_within(&other.walk) && grant.write != other.write {
        Some(format!("overlaps {} with different access; grant directories that lie side by side", named()))
    } else if other.write && grant.walk.leads_through(&other.walk) {
        Some(format!(
            "lies inside the writable {}, which could replace it; grant that same directory, or one beside it",
            named()
        ))
    } else if overlaps && other.is_per_user && !keeps_users_apart(grant, other) {
        Some(format!(
            "would show one user the folders of others in {}; grant a directory beside those",
            named()
        ))
    } else if overlaps && other.write && grant.labels.trusted {
        Some(format!("cannot be `trusted`, since it overlaps the writable {}; remove that key", named()))
    } else {
        None
    }
}

/// Whether `grant` gives each user either their own folder of `per_user`, or none of its folders.
fn keeps_users_apart(grant: &DirGrant, per_user: &DirGrant) -> bool {
    let has_same_parent = grant.walk.ends_within(&per_user.walk) && per_user.walk.ends_within(&grant.walk);
    let [ours, theirs] = [grant, per_user].map(|dir| dir.user_prefix.to_lowercase());
    let are_distinct = !ours.starts_with(&theirs) && !theirs.starts_with(&ours);
    grant.is_per_user && has_same_parent && (are_distinct || grant.user_prefix == per_user.user_prefix)
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    /// Follows `path` on a file system that ignores case, and on which everything but `later` exists.
    fn walk(path: &str) -> SymlinkWalk {
        SymlinkWalk::with_ids(Path::new(path), &|path| {
            let folded = path.to_str()?.to_lowercase();
            (!folded.contains("later"))
                .then(|| (1, BuildHasherDefault::<DefaultHasher>::new().hash_one(folded)))
        })
    }

    fn grant(path: &str, write: bool) -> DirGrant {
        DirGrant { walk: walk(path), ..DirGrant::of(path.into(), path.into(), write) }
    }

    #[test]
    fn the_second_names_that_macos_gives_to_files_cannot_be_granted() {
        for dir in
            ["/dev", "/dev/fd", "/.vol/1", "/.nofollow/Users", "/System/Volumes", "/System/Volumes/Data"]
        {
            assert!(shows_the_host(Path::new(dir), true), "{dir}");
        }
        assert!(shows_the_host(Path::new("/System/Volumes/Data/Users/me/data"), true));
        assert!(!shows_the_host(Path::new("/Users/me/data"), true));
        assert!(!shows_the_host(Path::new("/dev/shm/data"), false));
    }

    #[test]
    fn another_spelling_of_a_directory_exposes_nothing() {
        for (path, is_exposed) in [
            ("/Site/DATA/toolcell.toml", true),
            ("/site/Data/later/state", true),
            ("/SITE/Data", true),
            ("/SITE", true),
            ("/Site/Data2/toolcell.toml", false),
            ("/site/later", false),
        ] {
            let protected = Protected { walk: walk(path), ..Protected::hidden("a file", Path::new(path)) };
            assert_eq!(exposure(&grant("/site/data", false), &[protected]).is_some(), is_exposed, "{path}");
        }
    }

    #[test]
    fn another_spelling_of_a_directory_hides_no_overlap() {
        let writable = grant("/site/data", true);
        let problem = |plugin, path| conflict((plugin, &grant(path, false)), ("p", &writable));
        assert!(problem("p", "/site/DATA").unwrap().contains("with different access"));
        assert!(problem("q", "/Site/Data/inner").unwrap().contains("inside the writable"));
        assert_eq!(problem("q", "/Site/Data2/inner"), None);
    }
}
