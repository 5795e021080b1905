//! Gives a new file the owner, mode and attributes of the one that it replaces.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt, fchown};

use cap_std::fs::{Metadata, MetadataExt};
use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

use super::access_list;

/// The most that Linux gives for a list of attributes, and for one value.
pub(super) const ATTRIBUTE_BYTES: usize = 64 << 10;

/// Set-user-ID bits and file capabilities are not copied, as a write in place would clear them.
pub(super) fn copy(old: &Metadata, old_file: Option<&File>, new: &File) -> io::Result<()> {
    // Only root can give a file away, and only a member can choose its group.
    _ = fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
    // The directory's default access list could open the file to more people than the old one was.
    access_list::drop_inherited(old_file, new)?;
    if let Some(old_file) = old_file {
        copy_attributes(old_file, new);
    }
    let (mode, now) = (old.mode() & 0o777, new.metadata()?);
    if now.mode() & 0o777 != mode {
        new.set_permissions(Permissions::from_mode(mode))?;
    }
    // A lost owner or group matters only if its permissions differed from those of everybody else.
    let lost = |was: u32, is: u32, shift: u32| (was != is && mode >> shift & 7 != mode & 7).then_some(was);
    let (owner, group) = (lost(old.uid(), now.uid(), 6), lost(old.gid(), now.gid(), 3));
    if owner.is_none() && group.is_none() {
        return Ok(());
    }
    access_list::keep_access(new, mode, owner, group).map_err(|_| {
        io::Error::other(
            "its owner or group would lose access, since the host cannot give the new file to them and the \
             file system has no POSIX access lists; the operator must run the host as the file's owner",
        )
    })
}

/// Copies the extended attributes that the host may set. On Linux they include the access list.
fn copy_attributes(old: &File, new: &File) {
    let (mut names, mut value) = (vec![0; ATTRIBUTE_BYTES], vec![0; ATTRIBUTE_BYTES]);
    let length = flistxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0) {
        if !matches!(name, b"" | b"security.capability")
            && let Ok(length) = fgetxattr(old, name, &mut value[..])
        {
            _ = fsetxattr(new, name, &value[..length], XattrFlags::empty());
        }
    }
}
