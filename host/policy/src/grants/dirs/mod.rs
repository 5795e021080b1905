//! Directory grants.

pub(crate) mod isolation;
mod symlink_walk;

use std::path::PathBuf;

pub(crate) use self::symlink_walk::SymlinkWalk;
use crate::reader::units::{self, GIB, format_size};
use crate::reader::{Node, Result, quote};

const MAX_BYTES: u64 = GIB << 20;
const MAX_FILES: u64 = 1 << 40;

/// One entry of `dirs`.
#[derive(Clone, Debug)]
pub struct DirGrant {
    /// The host's directory, with every link resolved.
    pub host: PathBuf,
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
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        if !node.is_table() {
            return Err(
                node.expected("a table such as { host = \"data\", guest = \"/data\", access = \"read\" }")
            );
        }
        let table = node.table(&["host", "guest", "access", "quota", "max_files"])?;
        let host = table.required("host", "\"data\"")?;
        let path = host.path()?;
        let resolved = path.canonicalize().map_err(|error| {
            host.error(format!("cannot open {}: {error}; create it or correct the path", path.display()))
        })?;
        if !resolved.is_dir() {
            return Err(host.error("is not a directory; grant the directory that holds the file"));
        }
        let write = table.switch("access", "read", "write")?;
        if let Some(node) = table.get("quota").or(table.get("max_files")).filter(|_| !write) {
            return Err(node.error("applies only with access = \"write\""));
        }
        Ok(Self {
            host: resolved,
            guest: table.required("guest", "\"/data\"")?.parsed(parse_guest_path)?,
            write,
            quota: Quota {
                bytes: table.optional("quota", |node| units::size(node, 0, MAX_BYTES))?,
                files: table.optional("max_files", |node| node.integer(0, MAX_FILES))?,
            },
            may_be_writable: write,
            walk: SymlinkWalk::to(&path),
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
