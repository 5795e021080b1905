//! A grant whose `host` ends in `{user}`, which gives each user a folder of their own.

use std::path::{Path, PathBuf};

use super::{DirGrant, Quota};
use crate::reader::units::GIB;
use crate::user::{User, caller_suffix};

const PLACEHOLDER: &str = "{user}";
const MAX_PREFIX_BYTES: usize = 60;
/// The usual default counts from what a directory held at first, which the host cannot remember for every user.
const DEFAULT_QUOTA: Quota = Quota { bytes: Some(GIB), files: Some(100_000) };

/// Splits `path` into the directory that holds the users' folders, and how their names begin. None if it has no `{user}`.
pub(super) fn split(path: &Path) -> Result<Option<(&Path, &str)>, String> {
    let prefix = path.file_name().and_then(|name| name.to_str()?.strip_suffix(PLACEHOLDER));
    match (path.to_string_lossy().to_lowercase().matches(PLACEHOLDER).count(), path.parent().zip(prefix)) {
        (0, _) => Ok(None),
        (1, Some((parent, prefix))) if prefix.len() <= MAX_PREFIX_BYTES => Ok(Some((parent, prefix))),
        _ => {
            Err("`{user}` goes once, in lower case, at the end of a short name, such as \"users/{user}\""
                .into())
        }
    }
}

impl DirGrant {
    /// The folder of one of `caller`'s users, if the grant [is per user](DirGrant::is_per_user).
    pub fn folder_of(&self, caller: &str, user: &User) -> PathBuf {
        self.host.join(self.user_prefix.clone() + &user.file_name(caller))
    }

    /// Whether `name`, in the grant's `host`, is the folder of one of `caller`'s users.
    pub fn is_folder_of_caller(&self, caller: &str, name: &str) -> bool {
        name.strip_prefix(&self.user_prefix)
            .is_some_and(|name| name.find('@').map_or("", |at| &name[at..]) == caller_suffix(caller))
    }

    pub(crate) fn for_user(&self, caller: &str, user: &User) -> Self {
        let Quota { bytes, files } = self.quota;
        let quota = Quota { bytes: bytes.or(DEFAULT_QUOTA.bytes), files: files.or(DEFAULT_QUOTA.files) };
        Self { host: self.folder_of(caller, user), quota, ..self.clone() }
    }
}
