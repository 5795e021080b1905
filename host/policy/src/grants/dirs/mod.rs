//! Directory grants.

pub(crate) mod isolation;
mod per_user;
mod symlink_walk;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use self::symlink_walk::SymlinkWalk;
use super::Labels;
use crate::reader::units::{self, GIB, format_size};
use crate::reader::{Node, Result, quote};

const MAX_BYTES: u64 = GIB << 20;
const MAX_FILES: u64 = 1 << 40;

/// One entry of `dirs`.
#[derive(Clone, Debug)]
pub struct DirGrant {
    /// The host's directory, with every link resolved. In a config's grant that is per user, it holds the users' folders.
    pub host: PathBuf,
    /// Whether the operator's `host` ends in `{user}`.
    pub is_per_user: bool,
    /// What the operator says of its files.
    pub labels: Labels,
    /// What stands before `{user}` in the folder's name.
    pub(crate) user_prefix: String,
    /// Where the guest sees it: absolute, with no trailing slash.
    pub guest: String,
    /// Whether the guest may change it.
    pub write: bool,
    /// The most that it may hold, if it is writable.
    pub quota: Quota,
    /// Whether the config would still load with `access = "write"` here.
    pub(crate) may_be_writable: bool,
    /// How the path that the operator wrote leads to `host`.
    pub(crate) walk: SymlinkWalk,
    /// `host` as TOML, as the operator wrote it.
    pub(crate) written: String,
}

/// The most that a writable directory may hold. `None` means the host's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// The summed length of its files.
    pub bytes: Option<u64>,
    /// Its files and directories, at any depth.
    pub files: Option<u64>,
}

impl Quota {
    /// Whether a config file can state it.
    pub(crate) fn is_in_range(self) -> bool {
        self.bytes <= Some(MAX_BYTES) && self.files <= Some(MAX_FILES)
    }
}

impl DirGrant {
    /// Grants `host` as `guest`, with the default quota and no label.
    pub(crate) fn of(host: PathBuf, guest: String, write: bool) -> Self {
        let (walk, written) = (SymlinkWalk::to(&host), quote("DIRECTORY"));
        let (quota, is_per_user, labels, user_prefix) = Default::default();
        Self {
            host,
            is_per_user,
            labels,
            user_prefix,
            guest,
            write,
            quota,
            may_be_writable: write,
            walk,
            written,
        }
    }

    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        if !node.is_table() {
            return Err(
                node.expected("a table such as { host = \"data\", guest = \"/data\", access = \"read\" }")
            );
        }
        let table = node.table(&["host", "guest", "access", "quota", "max_files", "trusted", "public"])?;
        let host = table.required("host", "\"data\"")?;
        let path = host.path()?;
        let per_user = per_user::split(&path).map_err(|reason| host.error(reason))?;
        let path = per_user.map_or(&*path, |(parent, _)| parent);
        let resolved = resolve(path, per_user.is_some()).map_err(|error| {
            host.error(format!("cannot open {}: {error}; create it or correct the path", path.display()))
        })?;
        if resolved.exists() && !resolved.is_dir() {
            return Err(host.error("is not a directory; grant the directory that holds the file"));
        }
        let write = table.switch("access", "read", "write")?;
        if let Some(node) = table.get("quota").or(table.get("max_files")).filter(|_| !write) {
            return Err(node.error("applies only with access = \"write\""));
        }
        let guest = table.required("guest", "\"/data\"")?;
        if guest.string()?.contains("{user}") {
            return Err(
                guest.error("`{user}` goes in `host`; every user sees their folder at the same `guest` path")
            );
        }
        Ok(Self {
            host: resolved,
            is_per_user: per_user.is_some(),
            labels: Labels::read(&table)?,
            user_prefix: per_user.map_or("", |(_, prefix)| prefix).to_owned(),
            guest: guest.parsed(parse_guest_path)?,
            write,
            quota: Quota {
                bytes: table.optional("quota", |node| units::size(node, 0, MAX_BYTES))?,
                files: table.optional("max_files", |node| node.integer(0, MAX_FILES))?,
            },
            may_be_writable: write,
            walk: SymlinkWalk::to(path),
            written: host.requoted()?,
        })
    }

    pub(crate) fn to_toml(&self) -> String {
        let access = if self.write { "write" } else { "read" };
        let mut fields =
            format!("host = {}, guest = {}, access = \"{access}\"", self.written, quote(&self.guest));
        fields.extend(self.quota.bytes.map(|bytes| format!(", quota = \"{}\"", format_size(bytes))));
        fields.extend(self.quota.files.map(|files| format!(", max_files = {files}")));
        format!("{{ {fields}{} }}", self.labels.to_toml())
    }

    /// Whether one of the two directories is the other, or lies inside it.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.walk.ends_within(&other.walk) || other.walk.ends_within(&self.walk)
    }

    pub(super) fn covers(&self, earlier: &Self) -> bool {
        (&self.host, self.is_per_user, &self.user_prefix)
            == (&earlier.host, earlier.is_per_user, &earlier.user_prefix)
            && (self.write || !earlier.write)
            && self.labels.covers(earlier.labels)
    }
}

/// `path` with every link resolved. The directory that holds users' folders may be made with the first of them.
fn resolve(path: &Path, may_be_absent: bool) -> io::Result<PathBuf> {
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) if may_be_absent && path.symlink_metadata().is_err() => {
            Ok(parent.canonicalize()?.join(name))
        }
        _ => path.canonicalize(),
    }
}

/// `text` as an absolute path of the guest's, with no `.`, `..` or trailing slash.
pub fn parse_guest_path(text: &str) -> Result<String, String> {
    let parts: Vec<_> = text.split('/').filter(|part| !part.is_empty()).collect();
    let is_plain = |part: &&str| !matches!(*part, "." | "..") && !part.contains(char::is_control);
    if !text.starts_with('/') || !parts.iter().all(is_plain) {
        return Err("expected an absolute path without `.` or `..`, such as \"/data\"".into());
    }
    Ok(format!("/{}", parts.join("/")))
}
