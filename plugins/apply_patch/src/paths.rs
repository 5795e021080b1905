//! Checks the model's paths, and places them in a granted directory.
//!
//! The sandbox is what enforces grants. Checking here gives errors that say where to look instead.

use std::path::{Path, PathBuf};

use toolcell_sdk::Result;
use toolcell_sdk::fs::GrantedDir;

use crate::operation::Edit;
use crate::staging;

pub(crate) struct Target<'a> {
    pub(crate) path: PathBuf,
    pub(crate) grant: &'a GrantedDir,
}

/// What holds for a path whoever applies the patch. A client on Windows splits at `\` too.
pub(crate) fn check(path: &str) -> Result<(), &'static str> {
    let names = || path.split(['/', '\\']);
    if path.contains(char::is_control) {
        Err("the path holds a control character. Remove it.")
    } else if names().any(|name| name == "..") {
        Err("the path holds `..`. Give the file's path without it.")
    } else if matches!(names().next_back(), Some("" | ".")) {
        Err("the path has no file name. Add one.")
    } else if names().any(|name| name == staging::NAME) {
        Err("the path is in this tool's own working directory. Use another.")
    } else {
        Ok(())
    }
}

/// A relative path goes to the grant that has the file, else its directory, else the first writable one.
pub(crate) fn resolve<'a>(edit: &Edit, grants: &'a [GrantedDir]) -> Result<Target<'a>> {
    let within = |grant: &GrantedDir| grant.path.join(edit.path).components().collect::<PathBuf>();
    let likeliest = grants.iter().min_by_key(|grant| {
        let path = within(grant);
        (path.symlink_metadata().is_err(), !grant.writable, !path.parent().is_some_and(Path::is_dir))
    });
    let path = likeliest.map(within).unwrap_or_default();
    let holders = grants.iter().filter(|grant| path.starts_with(&grant.path));
    let applies = grants.iter().any(|grant| grant.writable);
    let usable = grants.iter().filter(|grant| grant.writable == applies);
    let usable = usable.map(|grant| grant.path.display().to_string()).collect::<Vec<_>>().join(", ");
    let refuse = |cause| Err(edit.label.denied(format!("the path is {cause}. Use one under {usable}.")));
    match holders.max_by_key(|grant| grant.path.as_os_str().len()) {
        None => refuse("outside every granted directory"),
        Some(grant) if applies && !grant.writable => refuse("in a read-only directory"),
        Some(grant) => Ok(Target { path, grant }),
    }
}
