//! Checks the model's paths, and places them in a granted directory.
//!
//! The sandbox is what enforces grants. Checking here gives errors that say where to look instead.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use toolcell_sdk::fs::GrantedDir;
use toolcell_sdk::{Result, escapes};

use crate::diff::unescaped;
use crate::operation::Label;

/// The path that `given` stands for, after the checks that apply whether the host or the client writes the
/// files. A client on Windows splits at `\` too.
pub(crate) fn read(given: &str) -> Result<Cow<'_, str>, String> {
    let path = unescaped(given)?;
    let names = || path.split(['/', '\\']);
    // A raw control character is taken for a mistake. One that is written as an escape is deliberate.
    if given.contains(char::is_control) || path.contains('\0') {
        Err("the path holds a control character. Remove it, or write it as a listing shows it.".into())
    } else if names().any(|name| name == "..") {
        Err("the path holds `..`. Give the file's path without it.".into())
    } else if matches!(names().next_back(), Some("" | ".")) {
        Err("the path has no file name. Add one.".into())
    } else {
        Ok(path)
    }
}

/// `path` as the model can give it back.
pub(crate) fn shown(path: &Path) -> Cow<'_, str> {
    escapes::show(path.as_os_str().as_encoded_bytes())
}

/// A relative path goes to the grant that has the file, else its directory, else the first writable one.
pub(crate) fn resolve(path: &str, label: &Label, grants: &[GrantedDir]) -> Result<PathBuf> {
    let within = |grant: &GrantedDir| grant.path.join(path).components().collect::<PathBuf>();
    let likeliest = grants.iter().min_by_key(|grant| {
        let path = within(grant);
        (path.symlink_metadata().is_err(), !grant.writable, !path.parent().is_some_and(Path::is_dir))
    });
    let path = likeliest.map(within).unwrap_or_default();
    let holders = grants.iter().filter(|grant| path.starts_with(&grant.path));
    let applies = grants.iter().any(|grant| grant.writable);
    let usable = grants.iter().filter(|grant| grant.writable == applies);
    let usable = usable.map(|grant| shown(&grant.path)).collect::<Vec<_>>().join(", ");
    let refuse = |cause| Err(label.denied(format!("the path is {cause}. Use one under {usable}.")));
    match holders.max_by_key(|grant| grant.path.as_os_str().len()) {
        None => refuse("outside every granted directory"),
        Some(grant) if applies && !grant.writable => refuse("in a read-only directory"),
        Some(_) => Ok(path),
    }
}

/// Where a file at `source` moves to. A relative path stays in the file's own grant.
pub(crate) fn resolve_move(
    path: &str,
    source: &Path,
    label: &Label,
    grants: &[GrantedDir],
) -> Result<PathBuf> {
    let holders = grants.iter().map(|grant| &grant.path).filter(|root| source.starts_with(root));
    let root = holders.max_by_key(|root| root.as_os_str().len());
    resolve(&root.map_or(path.into(), |root| root.join(path)).to_string_lossy(), label, grants)
}
