//! Directory listings, read a batch at a time. wasmtime's own hold the whole directory in memory.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use cap_std::fs::{Dir, DirEntry, FileType, ReadDir};
use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorType, DirectoryEntry, DirectoryEntryStream, ErrorCode, HostDirectoryEntryStream,
};
use wasmtime_wasi::runtime::spawn_blocking;

use super::Dirs;

const BATCH: usize = 128;

/// Kept in the table under a handle that the guest knows as a `directory-entry-stream`.
#[derive(Default)]
struct Listing {
    batch: VecDeque<DirectoryEntry>,
    rest: Option<ReadDir>,
}

impl Listing {
    fn read(mut rest: ReadDir) -> io::Result<Self> {
        let entries = rest.by_ref().filter_map(|entry| entry.map(for_guest).transpose());
        let batch: VecDeque<_> = entries.take(BATCH).collect::<io::Result<_>>()?;
        Ok(Self { rest: (batch.len() == BATCH).then_some(rest), batch })
    }
}

/// None for a name that is not UTF-8, which no guest could open.
fn for_guest(entry: DirEntry) -> Option<DirectoryEntry> {
    let listed = entry.file_type().ok().filter(|kind| *kind != FileType::unknown());
    let type_ = match listed.or_else(|| Some(entry.metadata().ok()?.file_type())) {
        Some(kind) if kind.is_file() => DescriptorType::RegularFile,
        Some(kind) if kind.is_dir() => DescriptorType::Directory,
        Some(kind) if kind.is_symlink() => DescriptorType::SymbolicLink,
        _ => DescriptorType::Unknown,
    };
    Some(DirectoryEntry { type_, name: entry.file_name().into_string().ok()? })
}

impl Dirs<'_> {
    pub(super) async fn open_listing(
        &mut self,
        fd: &Resource<Descriptor>,
    ) -> FsResult<Resource<DirectoryEntryStream>> {
        let Descriptor::Dir(dir) = self.wasi.table.get(fd)? else {
            return Err(ErrorCode::NotDirectory.into());
        };
        let dir = Arc::clone(&dir.dir);
        let listing = spawn_blocking(move || Listing::read(Dir::reopen_dir(&*dir)?.entries()?)).await?;
        Ok(Resource::new_own(self.wasi.table.push(listing)?.rep()))
    }
}

impl HostDirectoryEntryStream for Dirs<'_> {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let listing = self.wasi.table.get_mut(&Resource::<Listing>::new_borrow(stream.rep()))?;
        if listing.batch.is_empty()
            && let Some(rest) = listing.rest.take()
        {
            *listing = spawn_blocking(move || Listing::read(rest)).await?;
        }
        Ok(listing.batch.pop_front())
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.wasi.table.delete(Resource::<Listing>::new_own(stream.rep()))?;
        Ok(())
    }
}
