//! Directory grants, and the rules that keep them away from the host and from each other.

use std::path::{Path, PathBuf};

use crate::plugin::PluginConfig;
use crate::reader::{Node, Result, quote};
use crate::units::{self, GIB, format_size};

/// One entry of `dirs`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DirGrant {
    /// With every link resolved.
    pub host: PathBuf,
    /// Where the guest sees it: absolute, with no trailing slash.
    pub guest: String,
    /// Whether the guest may change it.
    pub write: bool,
    /// The most that it may hold, if it is writable.
    pub quota: Quota,
    /// The path before links were resolved.
    route: PathBuf,
    /// `host` as TOML, as the operator wrote it.
    written: String,
}

/// The most that a writable directory may hold. None leaves it to the host's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// The summed length of its files.
    pub bytes: Option<u64>,
    /// Its files and directories, at any depth.
    pub files: Option<u64>,
}

impl DirGrant {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        if !node.is_table() {
            return Err(
                node.expected("a table such as { host = \"data\", guest = \"/data\", access = \"read\" }")
            );
        }
        let table = node.table(&["host", "guest", "access", "quota", "max_files"])?;
        let host = table.required("host", "\"data\"")?;
        let route = host.path()?;
        let resolved = route.canonicalize().map_err(|error| {
            host.error(format!("cannot open {}: {error}; create it or correct the path", route.display()))
        })?;
        if !resolved.is_dir() {
            return Err(host.error("is not a directory; grant the directory that holds the file"));
        }
        let write = table.optional("access", |node| node.parsed(parse_access))?.unwrap_or(false);
        if let Some(node) = table.get("quota").or(table.get("max_files")).filter(|_| !write) {
            return Err(node.error("applies only with access = \"write\""));
        }
        Ok(Self {
            host: resolved,
            guest: table.required("guest", "\"/data\"")?.parsed(parse_guest_path)?,
            write,
            quota: Quota {
                bytes: table.optional("quota", |node| units::size(node, 0, GIB << 20))?,
                files: table.optional("max_files", |node| node.integer(0, 1 << 40))?,
            },
            route,
            written: host.requoted()?,
        })
    }

    pub(crate) fn to_toml(&self) -> String {
        let access = if self.write { "write" } else { "read" };
        let mut fields =
            format!("host = {}, guest = {}, access = \"{access}\"", self.written, quote(&self.guest));
        fields.extend(self.quota.bytes.map(|bytes| format!(", quota = \"{}\"", format_size(bytes))));
        fields.extend(self.quota.files.map(|files| format!(", max_files = {files}")));
        format!("{{ {fields} }}")
    }

    /// Whether the way to `path` leads through this directory, so that a writer could divert it.
    fn is_on_the_way_to(&self, path: &Path) -> bool {
        path.ancestors()
            .skip(1)
            .any(|step| step.canonicalize().is_ok_and(|step| step.starts_with(&self.host)))
    }
}

fn parse_access(text: &str) -> std::result::Result<bool, String> {
    match text.to_lowercase().as_str() {
        "read" => Ok(false),
        "write" => Ok(true),
        _ => Err("expected \"read\" or \"write\"".into()),
    }
}

pub(crate) fn parse_guest_path(text: &str) -> std::result::Result<String, String> {
    let parts: Vec<_> = text.split('/').filter(|part| !part.is_empty()).collect();
    let is_plain = |part: &&str| !matches!(*part, "." | "..") && !part.contains(char::is_control);
    if !text.starts_with('/') || !parts.iter().all(is_plain) {
        return Err("expected an absolute path without `.` or `..`, such as \"/data\"".into());
    }
    Ok(format!("/{}", parts.join("/")))
}

/// Something of the host's that no grant may cover.
pub(crate) struct Protected {
    what: String,
    path: PathBuf,
    may_be_read: bool,
}

impl Protected {
    /// No guest may see it.
    pub(crate) fn hidden(what: &str, path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { what: what.to_owned(), path, may_be_read: false }
    }

    /// No guest may change it.
    pub(crate) fn fixed(what: &str, path: &Path) -> Self {
        Self { may_be_read: true, ..Self::hidden(what, path) }
    }

    fn is_exposed_by(&self, grant: &DirGrant) -> bool {
        if self.may_be_read && !grant.write {
            return false;
        }
        let overlaps = |path: PathBuf| path.starts_with(&grant.host) || grant.host.starts_with(path);
        grant.is_on_the_way_to(&self.path) || self.path.canonicalize().is_ok_and(overlaps)
    }
}

/// Refuses a grant that would reach the host's own files, or undo another grant.
pub(crate) fn check_apart(
    plugins: &[PluginConfig],
    nodes: &[(&str, Node<'_>)],
    protected: &[Protected],
) -> Result<()> {
    let mut all = Vec::new();
    for (plugin, (_, node)) in plugins.iter().zip(nodes) {
        if let Some((_, dirs)) = node.entries()?.into_iter().find(|(key, _)| *key == "dirs") {
            all.extend(
                plugin.grants.dirs.iter().zip(dirs.items()?).map(|(dir, node)| (&plugin.name, dir, node)),
            );
        }
    }
    for (index, (plugin, grant, node)) in all.iter().enumerate() {
        if let Some(exposed) = protected.iter().find(|protected| protected.is_exposed_by(grant)) {
            let (what, path) = (&exposed.what, exposed.path.display());
            return Err(node.error(format!(
                "would expose {what} ({path}); grant a directory that does not hold it, or move it"
            )));
        }
        // Any process's environment, this one's secrets included, is a file under /proc.
        if ["/proc", "/sys"].iter().any(|kernel| grant.host.starts_with(kernel)) {
            return Err(node.error("would expose the kernel's view of the host; grant an ordinary directory"));
        }
        for (_, (other_plugin, other, _)) in all.iter().enumerate().filter(|(other, _)| *other != index) {
            if let Some(conflict) = conflict(grant, other, plugin == other_plugin) {
                let other = format!("{} of plugin `{other_plugin}`", other.written);
                return Err(node.error(conflict.replace("{other}", &other)));
            }
        }
    }
    Ok(())
}

fn conflict(grant: &DirGrant, other: &DirGrant, same_plugin: bool) -> Option<&'static str> {
    let is_inside = grant.host.starts_with(&other.host);
    if same_plugin && grant.guest == other.guest {
        Some("has the same `guest` path as {other}; give each its own")
    } else if same_plugin && is_inside && grant.write != other.write {
        Some("overlaps {other} with different access; grant directories that lie side by side")
    } else if other.write && (other.is_on_the_way_to(&grant.route) || (is_inside && grant.host != other.host))
    {
        Some(
            "lies inside the writable {other}, which could replace it; grant that same directory, or one beside it",
        )
    } else {
        None
    }
}
