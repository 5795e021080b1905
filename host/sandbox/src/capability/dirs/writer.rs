//! Writes to a file, charged against its directory's quota.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi::runtime::{AbortOnDropJoinHandle, spawn, spawn_blocking};

use super::Place;
use super::ledger::{Size, Usage};

const WRITE_PERMIT: usize = 64 << 10;

/// An open file in a writable directory.
#[derive(Clone)]
pub(super) struct OpenFile {
    pub(super) place: Place,
    pub(super) file: Arc<File>,
}

impl OpenFile {
    /// Writes all of `bytes` at `offset`, or else at the end.
    pub(super) async fn write(self, bytes: Bytes, offset: Option<u64>) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut usage = self.place.ledger().lock().await;
        spawn_blocking(move || {
            let length = self.file.metadata()?.len();
            let offset = offset.unwrap_or(length);
            self.charge(&mut usage, length, offset.saturating_add(bytes.len() as u64))?;
            usage.note_result(self.file.write_all_at(&bytes, offset))
        })
        .await
    }

    pub(super) async fn resize(self, size: u64) -> io::Result<()> {
        let mut usage = self.place.ledger().lock().await;
        spawn_blocking(move || {
            self.charge(&mut usage, self.file.metadata()?.len(), size)?;
            usage.note_shrinking();
            self.file.set_len(size)
        })
        .await
    }

    // A hole in a sparse file is charged in full, since it can be filled without the file growing.
    fn charge(&self, usage: &mut Usage, length: u64, end: u64) -> io::Result<()> {
        if end <= length { Ok(()) } else { self.place.charge(usage, Size { bytes: end - length, files: 0 }) }
    }
}

/// A stream of writes, one at a time.
pub(super) struct WriteStream {
    target: OpenFile,
    /// Where the next write goes, or None to append.
    offset: Option<u64>,
    progress: WriteState,
}

enum WriteState {
    Ready,
    Writing(AbortOnDropJoinHandle<io::Result<()>>),
    Failed(io::Error),
    Closed,
}

impl WriteStream {
    pub(super) fn new(target: OpenFile, offset: Option<u64>) -> Self {
        Self { target, offset, progress: WriteState::Ready }
    }
}

#[async_trait::async_trait]
impl OutputStream for WriteStream {
    fn check_write(&mut self) -> StreamResult<usize> {
        match self.progress {
            WriteState::Ready => Ok(WRITE_PERMIT),
            WriteState::Writing(_) => Ok(0),
            _ => match std::mem::replace(&mut self.progress, WriteState::Closed) {
                WriteState::Failed(error) => Err(StreamError::LastOperationFailed(error.into())),
                _ => Err(StreamError::Closed),
            },
        }
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > self.check_write()? {
            return Err(StreamError::trap("wrote more than check-write permits"));
        }
        if !bytes.is_empty() {
            let offset = self.offset;
            self.offset = offset.map(|offset| offset.saturating_add(bytes.len() as u64));
            self.progress = WriteState::Writing(spawn(self.target.clone().write(bytes, offset)));
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }

    // A guest that closes a file expects its last write to be in it.
    async fn cancel(&mut self) {
        self.ready().await;
    }
}

#[async_trait::async_trait]
impl Pollable for WriteStream {
    async fn ready(&mut self) {
        if let WriteState::Writing(task) = &mut self.progress {
            self.progress = task.await.map_or_else(WriteState::Failed, |()| WriteState::Ready);
        }
    }
}
