//! The names in one directory, with their kinds.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    File,
    Directory,
    Symlink,
    Special,
}

/// None if `dir` cannot be opened. An item is None if the listing failed there.
///
/// This asks the host directly, because `std::fs::read_dir` also looks up each entry for its inode number.
#[cfg(target_arch = "wasm32")]
pub(crate) fn names(dir: &Path) -> Option<impl Iterator<Item = Option<(String, Kind)>>> {
    use wasip2::filesystem::preopens::get_directories;
    use wasip2::filesystem::types::{DescriptorFlags, DescriptorType, DirectoryEntry, OpenFlags, PathFlags};

    let grants = get_directories();
    let holders =
        grants.iter().filter_map(|(grant, path)| Some((grant, dir.strip_prefix(path).ok()?.to_str()?)));
    let (innermost, rest) = holders.min_by_key(|(_, rest)| rest.len())?;
    let rest = if rest.is_empty() { "." } else { rest };
    let opened =
        innermost.open_at(PathFlags::SYMLINK_FOLLOW, rest, OpenFlags::DIRECTORY, DescriptorFlags::READ);
    let stream = opened.ok()?.read_directory().ok()?;
    let named = |DirectoryEntry { name, type_ }| match type_ {
        DescriptorType::RegularFile => (name, Kind::File),
        DescriptorType::Directory => (name, Kind::Directory),
        DescriptorType::SymbolicLink => (name, Kind::Symlink),
        _ => (name, Kind::Special),
    };
    let entries = std::iter::from_fn(move || stream.read_directory_entry().transpose());
    Some(entries.map(move |entry| entry.ok().map(named)))
}

/// The same for the unit tests, which run natively.
#[cfg(not(target_arch = "wasm32"))]
pub(crate) fn names(dir: &Path) -> Option<impl Iterator<Item = Option<(String, Kind)>>> {
    let named = |entry: std::fs::DirEntry| {
        let kind = match entry.file_type().ok()? {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Directory,
            kind if kind.is_symlink() => Kind::Symlink,
            _ => Kind::Special,
        };
        Some((entry.file_name().to_string_lossy().into_owned(), kind))
    };
    Some(std::fs::read_dir(dir).ok()?.map(move |entry| named(entry.ok()?)))
}
