//! The rules that keep directory grants away from the host and from each other.

use std::path::{Path, PathBuf};

use crate::dirs::DirGrant;
use crate::plugin::PluginConfig;
use crate::reader::{Node, Result};
use crate::route::Route;

/// Something of the host's that no grant may cover.
pub(crate) struct Protected {
    what: String,
    path: PathBuf,
    route: Route,
    may_be_read: bool,
}

impl Protected {
    /// No guest may see it.
    pub(crate) fn hidden(what: &str, path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { what: what.to_owned(), route: Route::to(&path), path, may_be_read: false }
    }

    /// No guest may change it.
    pub(crate) fn fixed(what: &str, path: &Path) -> Self {
        Self { may_be_read: true, ..Self::hidden(what, path) }
    }

    fn is_exposed_by(&self, grant: &DirGrant) -> bool {
        (grant.write || !self.may_be_read)
            && (self.route.leads_through(&grant.host) || grant.host.starts_with(&self.route.end))
    }
}

/// Refuses a grant that would reach the host's own files, or undo another grant.
///
/// Also notes which grants could be made writable, so that no refusal suggests one that cannot.
pub(crate) fn check(
    plugins: &mut [PluginConfig],
    nodes: &[(&str, Node<'_>)],
    protected: &[Protected],
) -> Result<()> {
    let mut all = Vec::new();
    for (plugin, (name, node)) in plugins.iter_mut().zip(nodes) {
        if let Some((_, dirs)) = node.entries()?.into_iter().find(|(key, _)| *key == "dirs") {
            all.extend(
                plugin.grants.dirs.iter_mut().zip(dirs.items()?).map(|(dir, node)| (*name, dir, node)),
            );
        }
    }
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

fn exposure(grant: &DirGrant, protected: &[Protected]) -> Option<String> {
    if let Some(exposed) = protected.iter().find(|protected| protected.is_exposed_by(grant)) {
        let (what, path) = (&exposed.what, exposed.path.display());
        Some(format!("would expose {what} ({path}); grant a directory that does not hold it, or move it"))
    } else if ["/proc", "/sys"].iter().any(|kernel| grant.host.starts_with(kernel)) {
        // Any process's environment, this one's secrets included, is a file under /proc.
        Some("would expose the kernel's view of the host; grant an ordinary directory".into())
    } else if grant.write && grant.route.leads_through(&grant.host) {
        Some("is reached through itself, so the plugin could divert it; give its direct path".into())
    } else {
        None
    }
}

fn conflict((plugin, grant): (&str, &DirGrant), (other_plugin, other): (&str, &DirGrant)) -> Option<String> {
    let named = || format!("{} of plugin `{other_plugin}`", other.written);
    if plugin == other_plugin && grant.guest == other.guest {
        Some(format!("has the same `guest` path as {}; give each its own", named()))
    } else if plugin == other_plugin && grant.host.starts_with(&other.host) && grant.write != other.write {
        Some(format!("overlaps {} with different access; grant directories that lie side by side", named()))
    } else if other.write && grant.route.leads_through(&other.host) {
        Some(format!(
            "lies inside the writable {}, which could replace it; grant that same directory, or one beside it",
            named()
        ))
    } else {
        None
    }
}
