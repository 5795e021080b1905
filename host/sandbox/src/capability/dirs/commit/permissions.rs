//! Gives a new file the owner, mode and attributes of the one that it replaces.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};

use cap_std::fs::{Metadata, MetadataExt};
use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};

/// The most that Linux gives for a list of attributes, and for one value.
const ATTRIBUTE_BYTES: usize = 64 << 10;

/// Set-user-ID bits and file capabilities are not copied, as a write in place would clear them.
pub(super) fn copy(old: &Metadata, old_file: Option<&File>, new: &File) -> io::Result<()> {
    // Only root can give a file away, and only a member can choose its group.
    let has_group =
        fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
    // The directory's default access list could open the file to more people than the old one was.
    _ = fremovexattr(new, "system.posix_acl_access");
    if let Some(old_file) = old_file {
        copy_attributes(old_file, new);
    }
    let mode = old.mode() & 0o777;
    // Another group gets no more than everybody had.
    let mode = if has_group.is_ok() { mode } else { mode & (0o707 | (mode & 0o7) << 3) };
    if new.metadata()?.permissions().mode() & 0o777 == mode {
        return Ok(());
    }
    new.set_permissions(Permissions::from_mode(mode))
}

/// Access lists and security labels are among them. One that the host may not set is left out.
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
