//! Directory listings, read a batch at a time. wasmtime's own hold the whole directory in memory.

use std::collections::VecDeque;
use std::io;

use rustix::fs::{AtFlags, Dir, DirEntry, FileType, Mode, OFlags, openat, statat};
use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorType, DirectoryEntry, DirectoryEntryStream, ErrorCode, HostDirectoryEntryStream,
};

use super::Dirs;
use crate::capability::tape::Depth;

const BATCH: usize = 128;

/// Kept in the table under a handle that the guest knows as a `directory-entry-stream`.
#[derive(Default)]
struct DirListing {
    batch: VecDeque<DirectoryEntry>,
    /// rustix's iterator, not cap-std's: that one holds two descriptors, and a call's limit on
    /// resources allows for one each.
    rest: Option<Dir>,
}

impl DirListing {
    fn read(mut rest: Dir) -> io::Result<Self> {
        let mut batch = VecDeque::new();
        while batch.len() < BATCH {
            let Some(entry) = rest.read() else { return Ok(Self { batch, rest: None }) };
            batch.extend(for_guest(&rest, &entry?));
        }
        Ok(Self { batch, rest: Some(rest) })
    }
}

/// The entry as a guest sees it. None for `.` and `..`, and for the files of a commit that is under way.
fn for_guest(dir: &Dir, entry: &DirEntry) -> Option<DirectoryEntry> {
    let name = match entry.file_name().to_str() {
        Ok("." | "..") => return None,
        _ if super::commit::is_reserved(entry.file_name().to_bytes()) => return None,
        Ok(name) => name,
        // No guest can open a file whose name is not UTF-8. It is listed like a broken symlink, which
        // a guest must expect anyway, with U+FFFD for the bad bytes.
        Err(_) => {
            let name = entry.file_name().to_string_lossy().into_owned();
            return Some(DirectoryEntry { type_: DescriptorType::SymbolicLink, name });
        }
    };
    // Some file systems do not list types.
    let look_up = || statat(dir.fd().ok()?, name, AtFlags::SYMLINK_NOFOLLOW).ok();
    let listed = Some(entry.file_type()).filter(|kind| *kind != FileType::Unknown);
    let type_ = match listed.or_else(|| Some(FileType::from_raw_mode(look_up()?.st_mode))) {
        Some(FileType::RegularFile) => DescriptorType::RegularFile,
        Some(FileType::Directory) => DescriptorType::Directory,
        Some(FileType::Symlink) => DescriptorType::SymbolicLink,
        _ => DescriptorType::Unknown,
    };
    Some(DirectoryEntry { type_, name: name.to_owned() })
}

impl Dirs<'_> {
    pub(super) fn open_listing(
        &mut self,
        fd: &Resource<Descriptor>,
    ) -> FsResult<Resource<DirectoryEntryStream>> {
        let Descriptor::Dir(dir) = self.wasi.table.get(fd)? else {
            return Err(ErrorCode::NotDirectory.into());
        };
        // The directory is opened again, so that each listing has a position of its own.
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = openat(&*dir.dir, ".", flags, Mode::empty()).and_then(Dir::new);
        let listing = DirListing::read(opened.map_err(io::Error::from)?)?;
        let (place, stream) = (self.place(fd)?.clone(), self.wasi.table.push(listing)?.rep());
        self.handles.places.insert(stream, place);
        Ok(Resource::new_own(stream))
    }

    /// Another file system lists the same files in another order.
    fn exact_entry(&self, stream: u32, entry: Option<DirectoryEntry>) -> Option<DirectoryEntry> {
        const TYPES: [DescriptorType; 3] =
            [DescriptorType::RegularFile, DescriptorType::Directory, DescriptorType::SymbolicLink];
        let Some(tape) = self.plugin.tape() else { return entry };
        if let Some((place, entry)) = self.handles.places.get(&stream).zip(entry.as_ref()) {
            place.join(&entry.name).record(Depth::Kind);
        }
        let live = entry.map(|entry| (entry.name, TYPES.iter().position(|known| *known == entry.type_)));
        let (name, at) = tape.exact("entry", live)?;
        Some(DirectoryEntry {
            name,
            type_: at.and_then(|at| TYPES.get(at).copied()).unwrap_or(DescriptorType::Unknown),
        })
    }
}

impl HostDirectoryEntryStream for Dirs<'_> {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let listing = self.wasi.table.get_mut(&Resource::<DirListing>::new_borrow(stream.rep()))?;
        if listing.batch.is_empty()
            && let Some(rest) = listing.rest.take()
        {
            *listing = DirListing::read(rest)?;
        }
        let entry = listing.batch.pop_front();
        Ok(self.exact_entry(stream.rep(), entry))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.handles.places.remove(&stream.rep());
        self.wasi.table.delete(Resource::<DirListing>::new_own(stream.rep()))?;
        Ok(())
    }
}
