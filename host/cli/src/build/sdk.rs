//! The SDKs inside this program, and the copy that an author's folder gets.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

use super::Language;

/// The SDKs' files, each as its path in the repository and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk_files.rs"));

pub(super) const FOLDER: &str = ".toolcell-sdk";

/// The files of a new plugin, by their paths in it: those for every language, then this one's.
pub(crate) fn template(language: Language) -> impl Iterator<Item = (&'static str, &'static str)> {
    let own = format!("{}template/", language.sdk());
    FILES.iter().filter_map(move |(path, text)| {
        let path = path.strip_prefix("sdk/template/").or_else(|| path.strip_prefix(&own))?;
        let path = if path == "gitignore" { ".gitignore" } else { path.strip_suffix(".in").unwrap_or(path) };
        Some((path, *text))
    })
}

/// Puts the SDK into `folder`, unless the same version is there already. Rewritten files would cause a full rebuild.
pub(crate) fn install(folder: &Path, language: Language) -> io::Result<()> {
    let is_needed = |path: &str| match path {
        "Cargo.toml" => language == Language::Rust,
        _ => !path.starts_with("sdk/") || path.starts_with(language.sdk()) && !path.contains("/template/"),
    };
    let (copy, files): (_, Vec<_>) =
        (folder.join(FOLDER), FILES.iter().filter(|(path, _)| is_needed(path)).collect());
    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let stamp = format!("# `toolcell build` replaces this folder. {:016x}\n*\n", hasher.finish());
    let is_whole = || files.iter().all(|(path, _)| copy.join(path).exists());
    if fs::read_to_string(copy.join(".gitignore")).is_ok_and(|found| found == stamp) && is_whole() {
        return Ok(());
    }
    if copy.symlink_metadata().is_ok() {
        fs::remove_dir_all(&copy)?;
    }
    files.iter().try_for_each(|(path, text)| write(&copy.join(path), text))?;
    write(&copy.join(".gitignore"), &stamp)
}

pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
