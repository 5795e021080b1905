//! The access lists of macOS, which are not extended attributes.

use std::fs::File;
use std::io;

use exacl::{getfacl, setfacl};

/// Replaces the list that `new` got from its directory with that of the old file.
pub(super) fn drop_inherited(old: Option<&File>, new: &File) -> io::Result<()> {
    // A file system without access lists gives an error, and then there is nothing to replace.
    let list = |file: &File| getfacl(path_of(file).ok()?, None).ok();
    let wanted = old.and_then(list).unwrap_or_default();
    if wanted == list(new).unwrap_or_default() { Ok(()) } else { setfacl(&[path_of(new)?], &wanted, None) }
}

/// Always fails, so that a change which would take access from a file's owner or group is refused.
pub(super) fn keep_access(_: &File, _: u32, _: Option<u32>, _: Option<u32>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn path_of(file: &File) -> io::Result<String> {
    rustix::fs::getpath(file)?.into_string().map_err(io::Error::other)
}
