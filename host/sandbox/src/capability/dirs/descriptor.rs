//! Each operation on a file or directory: passed on, guarded, or refused.

use std::sync::Arc;

use toolcell_policy::AccessKind;
use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntryStream, ErrorCode, HostDescriptor,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsResult};

use super::ledger::{Size, UsageGuard};
use super::writer::{OpenFile, WriteStream};
use super::{Dirs, HARD_LINK, Place, SPECIAL_FILE};
use crate::capability::tape::{Depth, exact};

type Fd = Resource<Descriptor>;

/// A planted link could lead the operator's own programs, or a later grant, out of the directory.
const NO_LINKS: &str = "plugins may not create links";

impl Dirs<'_> {
    fn writable_file(&self, fd: &Fd) -> FsResult<OpenFile> {
        let place = self.place(fd)?;
        place.check_writable()?;
        match self.wasi.table.get(fd)? {
            Descriptor::File(file) => Ok(OpenFile { place: place.clone(), file: Arc::clone(&file.file) }),
            Descriptor::Dir(_) => Err(ErrorCode::BadDescriptor.into()),
        }
    }

    fn writer(&mut self, fd: &Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let writer: DynOutputStream = Box::new(WriteStream::new(self.writable_file(fd)?, offset));
        Ok(self.wasi.table.push(writer)?)
    }

    async fn open(
        &mut self,
        fd: Fd,
        place: &Place,
        (path_flags, path): (PathFlags, String),
        open_flags: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let to_change = open_flags.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
            || flags.contains(DescriptorFlags::WRITE);
        if to_change {
            place.clear_change().await?;
        }
        // The lock is held until the file is open, so that no other call can swap the file after the check.
        let mut usage = place.ledger().lock().await;
        match place.confined(self.find(&fd, path_flags, &path).await)? {
            Some(found) => check_kind(place, &found, to_change)?,
            None if open_flags.contains(OpenFlags::CREATE) => usage = charge_one_file(place, usage).await?,
            None => return Err(ErrorCode::NoEntry.into()),
        }
        let opening = self.wasi.open_at(fd, path_flags, path, open_flags, flags);
        let opened = if to_change { place.change(opening).await } else { place.confined(opening.await) };
        let opened = usage.note_result(opened)?;
        if open_flags.contains(OpenFlags::TRUNCATE) {
            usage.note_shrinking();
        }
        if let Descriptor::File(file) = self.wasi.table.get(&opened)? {
            usage.note_open(&file.file);
        }
        Ok(opened)
    }

    /// A replay's files are copies, with other times, and empty if the call did not read them.
    fn exact_stat(&self, mut stat: DescriptorStat) -> DescriptorStat {
        let Some(tape) = self.plugin.tape() else { return stat };
        let times = [
            &mut stat.data_access_timestamp,
            &mut stat.data_modification_timestamp,
            &mut stat.status_change_timestamp,
        ];
        for time in times.into_iter().flatten() {
            (time.seconds, time.nanoseconds) = tape.exact("file time", (time.seconds, time.nanoseconds));
        }
        (stat.size, stat.link_count) = tape.exact("file size", (stat.size, stat.link_count));
        stat
    }

    fn exact_hash(&self, MetadataHashValue { lower, upper }: MetadataHashValue) -> MetadataHashValue {
        let (lower, upper) = exact(self.plugin.tape(), "file hash", (lower, upper));
        MetadataHashValue { lower, upper }
    }

    /// What is at `path`, or None if nothing is.
    async fn find(&mut self, fd: &Fd, flags: PathFlags, path: &str) -> FsResult<Option<DescriptorStat>> {
        match self.wasi.stat_at(Resource::new_borrow(fd.rep()), flags, path.to_owned()).await {
            Ok(stat) => Ok(Some(stat)),
            Err(error) if error.downcast_ref() == Some(&ErrorCode::NoEntry) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn check_kind(place: &Place, found: &DescriptorStat, to_change: bool) -> FsResult<()> {
    match found.type_ {
        DescriptorType::RegularFile if to_change && found.link_count > 1 => Err(place.refuse(HARD_LINK)),
        DescriptorType::RegularFile | DescriptorType::Directory | DescriptorType::SymbolicLink => Ok(()),
        // Opening a FIFO would pin a thread past any timeout.
        _ => Err(place.refuse(SPECIAL_FILE)),
    }
}

async fn charge_one_file(place: &Place, mut usage: UsageGuard) -> FsResult<UsageGuard> {
    let place = place.clone();
    let charge = move || place.charge(&mut usage, Size { bytes: 0, files: 1 }).map(|()| usage);
    Ok(wasmtime_wasi::runtime::spawn_blocking(charge).await?)
}

/// Passes operations on an open descriptor straight to wasmtime, since they take no path and change nothing.
macro_rules! unguarded {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        async fn $name(&mut self, fd: Fd, $($argument: $type),*) -> $result {
            self.wasi.$name(fd, $($argument),*).await
        }
    )*};
}

impl HostDescriptor for Dirs<'_> {
    async fn open_at(
        &mut self,
        fd: Fd,
        path_flags: PathFlags,
        path: String,
        open_flags: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let place = self.unseen_place_at(&fd, &path)?;
        // A file that is replaced unread tells the guest nothing.
        let is_replaced = open_flags.contains(OpenFlags::TRUNCATE | OpenFlags::CREATE)
            && flags & (DescriptorFlags::READ | DescriptorFlags::WRITE) == DescriptorFlags::WRITE;
        place.record(match flags & (DescriptorFlags::READ | DescriptorFlags::WRITE) {
            _ if open_flags.contains(OpenFlags::TRUNCATE) => Depth::Replaced,
            only if only == DescriptorFlags::WRITE => Depth::Kind,
            _ => Depth::Content,
        });
        let opened = self.open(fd, &place, (path_flags, path), open_flags, flags).await;
        match opened.as_ref().ok().map(|opened| self.wasi.table.get(opened)).transpose()? {
            Some(Descriptor::File(_)) if is_replaced => {}
            Some(Descriptor::File(_))
                if flags.contains(DescriptorFlags::READ) || !flags.contains(DescriptorFlags::WRITE) =>
            {
                place.note_read()
            }
            _ => place.note_glimpse(),
        }
        opened.inspect(|opened| _ = self.handles.places.insert(opened.rep(), place))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.handles.places.remove(&fd.rep());
        HostDescriptor::drop(&mut self.wasi, fd)
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        self.place(&fd)?.note(false);
        self.place(&fd)?.note_read();
        self.open_listing(&fd)
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let length = bytes.len() as u64;
        self.writable_file(&fd)?.write(bytes.into(), Some(offset)).await?;
        Ok(length)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, None)
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        Ok(self.writable_file(&fd)?.resize(size).await?)
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        // Programs create a directory just to be sure that it exists, so a read-only grant must answer
        // `Exist` for one that does, and not refuse.
        let place = self.place_at(&fd, &path)?;
        if place.confined(self.find(&fd, PathFlags::empty(), &path).await)?.is_some() {
            return Err(ErrorCode::Exist.into());
        }
        place.clear_change().await?;
        let mut usage = charge_one_file(&place, place.ledger().lock().await).await?;
        usage.note_result(place.change(self.wasi.create_directory_at(fd, path)).await)
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let place = self.writable_at(&fd, &path).await?;
        place.record(Depth::Replaced);
        let _usage = place.ledger().lock_to_shrink().await;
        place.change(self.wasi.remove_directory_at(fd, path)).await
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let place = self.writable_at(&fd, &path).await?;
        let _usage = place.ledger().lock_to_shrink().await;
        // macOS refuses to unlink a directory with EPERM, which would be taken for a path that leads outside.
        if cfg!(target_os = "macos")
            && let Ok(Some(found)) = self.find(&fd, PathFlags::empty(), &path).await
            && found.type_ == DescriptorType::Directory
        {
            return Err(ErrorCode::IsDirectory.into());
        }
        place.change(self.wasi.unlink_file_at(fd, path)).await
    }

    async fn rename_at(&mut self, fd: Fd, path: String, new_fd: Fd, new_path: String) -> FsResult<()> {
        let (from, to) = (self.writable_at(&fd, &path).await?, self.writable_at(&new_fd, &new_path).await?);
        from.record(Depth::Content);
        to.record(Depth::Replaced);
        // Each grant has its own quota. On `CrossDevice`, programs copy the file instead, which is charged.
        if from.grant != to.grant {
            return Err(ErrorCode::CrossDevice.into());
        }
        let _usage = to.ledger().lock_to_shrink().await;
        let take_back =
            from.call.effects.record_writes(AccessKind::Dirs, &[from.path.clone(), to.path.clone()]);
        to.confined(self.wasi.rename_at(fd, path, new_fd, new_path).await).inspect_err(|_| take_back())
    }

    async fn link_at(
        &mut self,
        _: Fd,
        _: PathFlags,
        _: String,
        new_fd: Fd,
        new_path: String,
    ) -> FsResult<()> {
        Err(self.place_at(&new_fd, &new_path)?.refuse(NO_LINKS))
    }

    async fn symlink_at(&mut self, fd: Fd, _: String, path: String) -> FsResult<()> {
        Err(self.place_at(&fd, &path)?.refuse(NO_LINKS))
    }

    async fn set_times(&mut self, fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        let place = self.place(&fd)?.clone();
        place.clear_change().await?;
        let found = self.wasi.stat(Resource::new_borrow(fd.rep())).await?;
        check_kind(&place, &found, true)?;
        place.change(self.wasi.set_times(fd, accessed, modified)).await
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let place = self.writable_at(&fd, &path).await?;
        let _usage = place.ledger().lock().await;
        // Setting the times may open the file, so it needs the same checks as opening it.
        if let Some(found) = place.confined(self.find(&fd, flags, &path).await)? {
            check_kind(&place, &found, true)?;
        }
        place.change(self.wasi.set_times_at(fd, flags, path, accessed, modified)).await
    }

    async fn stat_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<DescriptorStat> {
        let stat = self.place_at(&fd, &path)?.confined(self.wasi.stat_at(fd, flags, path).await)?;
        Ok(self.exact_stat(stat))
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        self.place_at(&fd, &path)?.confined(self.wasi.readlink_at(fd, path).await)
    }

    async fn metadata_hash_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        let may_be_stand_in = path.contains(char::REPLACEMENT_CHARACTER);
        match self.place_at(&fd, &path)?.confined(self.wasi.metadata_hash_at(fd, flags, path).await) {
            // A listing gives a stand-in for a name that is not UTF-8. wasi-libc asks for each entry's
            // hash, and ends the listing at the first failure.
            Err(error) if may_be_stand_in && error.downcast_ref() == Some(&ErrorCode::NoEntry) => {
                Ok(MetadataHashValue { lower: 0, upper: 0 })
            }
            outcome => Ok(self.exact_hash(outcome?)),
        }
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.place(&fd)?.note_glimpse();
        let stat = self.wasi.stat(fd).await?;
        Ok(self.exact_stat(stat))
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.place(&fd)?.note_glimpse();
        let hash = self.wasi.metadata_hash(fd).await?;
        Ok(self.exact_hash(hash))
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        self.wasi.read_via_stream(fd, offset)
    }

    unguarded! {
        read(length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)>;
        advise(offset: u64, length: u64, advice: Advice) -> FsResult<()>;
        sync() -> FsResult<()>;
        sync_data() -> FsResult<()>;
        get_flags() -> FsResult<DescriptorFlags>;
        get_type() -> FsResult<DescriptorType>;
        is_same_object(other: Fd) -> wasmtime::Result<bool>;
    }
}
