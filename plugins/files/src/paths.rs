//! Turns the model's paths into guest paths under a granted directory.
//!
//! The sandbox is what enforces grants. Checking here gives errors that say where to look instead.

use std::path::{Component, Path, PathBuf};

use toolcell_sdk::fs::{GrantedDir, granted_dirs};
use toolcell_sdk::{Error, Result, escapes};

/// `path` as the model can give it back.
pub(crate) fn shown(path: &Path) -> String {
    escapes::show(path.as_os_str().as_encoded_bytes()).into_owned()
}

pub(crate) fn for_reading(path: &str) -> Result<PathBuf> {
    let grants = grants()?;
    let path = absolute(path, &grants)?;
    grant_of(&path, &grants)?;
    Ok(path)
}

pub(crate) fn for_writing(path: &str) -> Result<PathBuf> {
    let grants = grants()?;
    let path = absolute(path, &grants)?;
    if grant_of(&path, &grants)?.writable {
        return Ok(path);
    }
    Err(Error::denied(format!(
        "{} is in a read-only directory. {} Write under a writable one, or ask the operator for write access.",
        shown(&path),
        describe(&grants)
    )))
}

/// Where a walk starts: at `path`, or without one at every granted directory.
pub(crate) fn roots(path: Option<&str>) -> Result<Vec<PathBuf>> {
    match path {
        Some(path) => Ok(vec![for_reading(path)?]),
        None => Ok(grants()?.into_iter().map(|grant| grant.path).collect()),
    }
}

pub(crate) fn grants() -> Result<Vec<GrantedDir>> {
    let grants = granted_dirs();
    if grants.is_empty() {
        return Err(Error::denied(
            "No directory is granted, so no file can be reached. Ask the operator to add `dirs` to this plugin.",
        ));
    }
    Ok(grants)
}

/// A sentence that names every granted directory.
pub(crate) fn describe(grants: &[GrantedDir]) -> String {
    format!("Granted directories: {}.", grants.iter().map(label).collect::<Vec<_>>().join(", "))
}

pub(crate) fn label(grant: &GrantedDir) -> String {
    format!("{} ({})", shown(&grant.path), if grant.writable { "writable" } else { "read-only" })
}

/// A relative path goes to the first grant that has it. A new one goes to a writable grant, if
/// possible one that has its parent.
fn absolute(path: &str, grants: &[GrantedDir]) -> Result<PathBuf> {
    let path = &*escapes::read_text(path)?;
    if path.contains('\0') {
        return Err(Error::invalid_input("The path holds a NUL character. Remove it."));
    }
    let within = |grant: &GrantedDir| without_dots(&grant.path.join(path));
    if grants.len() == 1 || Path::new(path).is_absolute() {
        return Ok(within(&grants[0]));
    }
    if let Some(existing) = grants.iter().map(within).find(|path| path.symlink_metadata().is_ok()) {
        return Ok(existing);
    }
    let has_parent = |grant| within(grant).parent().is_some_and(Path::is_dir);
    let best = grants.iter().min_by_key(|&grant| (!grant.writable, !has_parent(grant)));
    Ok(within(best.unwrap_or(&grants[0])))
}

/// The innermost grant that holds `path`, which is the one that WASI would use.
fn grant_of<'a>(path: &Path, grants: &'a [GrantedDir]) -> Result<&'a GrantedDir> {
    let holders = grants.iter().filter(|grant| path.starts_with(&grant.path));
    holders.max_by_key(|grant| grant.path.as_os_str().len()).ok_or_else(|| {
        Error::denied(format!(
            "{} is outside every granted directory. {} Use a path under one of them.",
            shown(path),
            describe(grants)
        ))
    })
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = plain.pop(),
            name => plain.push(name),
        }
    }
    plain
}
