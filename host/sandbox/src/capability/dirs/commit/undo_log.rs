//! The file that locks a directory for one commit, and says how to undo that commit.
//!
//! It lies in the directory itself, so that any host that shares the directory can use it, and it
//! exists only during a commit. The lock is the kernel's: it lasts through a stall, and ends with a kill.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::plan::find;

/// The log's name, and the start of every staged file's.
const NAME: &str = ".toolcell-commit";
/// The most that is read of a log, which is more than the largest commit writes.
const MAX_BYTES: u64 = 32 << 20;

/// Whether a file name is reserved for commits. APFS ignores letter case, and HFS+ also skips some
/// invisible characters, so the comparison does both.
pub(in crate::capability::dirs) fn is_reserved(name: &[u8]) -> bool {
    let is_skipped =
        |c: &char| matches!(*c as u32, 0x200C..=0x200F | 0x202A..=0x202E | 0x206A..=0x206F | 0xFEFF);
    let name = String::from_utf8_lossy(name);
    name.chars().filter(|c| !is_skipped(c)).map(|c| c.to_ascii_lowercase()).take(NAME.len()).eq(NAME.chars())
}

/// One line of the log. They come in this order.
#[derive(Serialize, Deserialize)]
pub(super) enum LogLine {
    /// Written before any file is staged.
    Intent(Intent),
    /// Written before any target changes: the staged version of each file, or None where one is removed.
    Staged(Vec<Option<FileStamp>>),
    /// Every target has changed, in all the commit's directories.
    Done,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Intent {
    pub(super) id: u64,
    /// The inode of the log itself. A log that was copied or checked out into the directory is not obeyed.
    pub(super) inode: u64,
    /// In a commit over several directories, the first one's log says whether it is done. The other logs
    /// name that directory here.
    pub(super) leader: Option<PathBuf>,
    /// The commit's other directories, which only the first log lists.
    pub(super) followers: Vec<PathBuf>,
    pub(super) files: Vec<LoggedFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LoggedFile {
    pub(super) path: PathBuf,
    /// How many of the path's last directories are new.
    pub(super) new_dirs: usize,
    pub(super) existed: bool,
}

/// A file's inode, length and modification time, which change when it is replaced or edited.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileStamp(u64, u64, i64, i64);

impl FileStamp {
    pub(super) fn of(file: &Metadata) -> Self {
        Self(file.ino(), file.len(), file.mtime(), file.mtime_nsec())
    }
}

impl Intent {
    /// The temporary names of a file's new and old versions. They are beside it, and so on its file system.
    pub(super) fn spares(&self, index: usize) -> [PathBuf; 2] {
        let path = &self.files[index].path;
        ["new", "old"].map(|version| path.with_file_name(format!("{NAME}-{:x}-{index}.{version}", self.id)))
    }
}

/// What a log says of its commit.
struct LoggedCommit {
    intent: Intent,
    staged: Vec<Option<FileStamp>>,
    is_done: bool,
}

/// A locked directory. Dropping it removes the log, unless that still describes a commit.
pub(super) struct UndoLog {
    pub(super) root: PathBuf,
    pub(super) dir: Dir,
    pub(super) inode: u64,
    file: File,
}

impl UndoLog {
    pub(super) fn exists_in(root: &Path) -> bool {
        root.join(NAME).symlink_metadata().is_ok()
    }

    /// Locks `root`, and undoes any commit that was interrupted there. `WouldBlock` if one is running.
    pub(super) fn lock(root: &Path) -> io::Result<Self> {
        let dir = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        let file = open_to_write(&dir)?;
        file.try_lock()?;
        // The holder before this one may have removed the file between the two steps above.
        let inode = file.metadata()?.ino();
        if find(&dir, NAME.as_ref())?.is_none_or(|found| found.ino() != inode) {
            return Err(ErrorKind::WouldBlock.into());
        }
        let mut log = Self { root: root.to_owned(), dir, inode, file };
        log.recover()?;
        Ok(log)
    }

    pub(super) fn append(&mut self, record: &LogLine) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        let length = self.file.metadata()?.len();
        let written = self.file.write_all(&line).and_then(|()| match record {
            // A power cut that loses the intent can only leave a staged file behind.
            LogLine::Intent(_) => Ok(()),
            _ => self.file.sync_data(),
        });
        written.inspect_err(|_| _ = self.file.set_len(length))
    }

    fn recover(&mut self) -> io::Result<()> {
        let Some(progress) = read(&self.file)? else {
            return if is_cut_off(&self.file)? { self.file.set_len(0) } else { Err(foreign()) };
        };
        let Intent { id, inode, leader, followers, .. } = &progress.intent;
        if *inode != self.inode {
            return Err(foreign());
        }
        let is_done = match leader {
            Some(leader) => peek(leader, *id)?.is_none_or(|leader| leader.is_done),
            None => progress.is_done,
        };
        // Without this log, the other directories would count the commit as done, so they are undone first.
        for follower in followers.iter().filter(|_| !is_done) {
            if peek(follower, *id)?.is_some() {
                Self::lock(follower)?;
            }
        }
        if !is_done {
            tracing::warn!("undoing a change that was interrupted in {}", self.root.display());
        }
        self.conclude(&progress.intent, if is_done { &[] } else { &progress.staged })
    }

    /// Undoes the files of `to_undo`, removes what the commit left beside them, and empties the log.
    ///
    /// It can itself be interrupted and run again.
    pub(super) fn conclude(&mut self, intent: &Intent, to_undo: &[Option<FileStamp>]) -> io::Result<()> {
        let dir = &self.dir;
        for (index, (LoggedFile { path, existed, .. }, staged)) in
            intent.files.iter().zip(to_undo).enumerate()
        {
            let ([_, old], now) = (intent.spares(index), version_at(dir, path)?);
            // Any other version is the old one, or somebody's later edit, which must stay.
            if now.is_some() && now != *staged {
                continue;
            }
            if version_at(dir, &old)?.is_some() {
                dir.rename(old, dir, path)?;
            } else if *existed {
                tracing::error!(
                    "cannot restore {path:?} in {}: somebody removed its old version",
                    self.root.display()
                );
            } else if now.is_some() {
                dir.remove_file(path)?;
            }
        }
        if !to_undo.is_empty() {
            sync_parents(dir, intent);
        }
        for index in 0..intent.files.len() {
            intent.spares(index).iter().for_each(|spare| _ = dir.remove_file(spare));
        }
        for LoggedFile { path, new_dirs, .. } in &intent.files {
            // `remove_dir` leaves a directory that holds a file.
            path.ancestors().skip(1).take(*new_dirs).for_each(|made| _ = dir.remove_dir(made));
        }
        self.file.set_len(0)
    }
}

impl Drop for UndoLog {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|log| log.len() == 0) {
            _ = self.dir.remove_file(NAME);
        }
    }
}

/// Makes the names of the files, and of the log, survive a power cut where the file system can.
pub(super) fn sync_parents(dir: &Dir, intent: &Intent) {
    let changed = intent
        .files
        .iter()
        .flat_map(|file| file.path.ancestors().skip(1).take(file.new_dirs.saturating_add(1)));
    for parent in changed.chain([Path::new("")]).collect::<std::collections::HashSet<_>>() {
        _ = dir.open(Path::new(".").join(parent)).and_then(|parent| parent.sync_all());
    }
}

/// The version at `path`. A path that no file can have gives None, so that undoing does not fail on it.
fn version_at(dir: &Dir, path: &Path) -> io::Result<Option<FileStamp>> {
    use ErrorKind::{InvalidFilename, InvalidInput, NotADirectory};
    match find(dir, path) {
        Err(error) if matches!(error.kind(), InvalidFilename | InvalidInput | NotADirectory) => Ok(None),
        // APFS refuses a name with a code point that Unicode has not assigned.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::ILSEQ) => Ok(None),
        found => Ok(found?.as_ref().map(FileStamp::of)),
    }
}

/// Opens the log with the directory's permissions, so that hosts of different users can undo each other's.
fn open_to_write(dir: &Dir) -> io::Result<File> {
    match open(dir, OFlags::RDWR | OFlags::CREATE | OFlags::APPEND) {
        Ok(file) => {
            let folder = dir.dir_metadata()?;
            // The log is group-writable only if it could be given the directory's group.
            let writers = if fchown(&file, None, Some(folder.gid())).is_ok() { 0o022 } else { 0o002 };
            _ = file.set_permissions(Permissions::from_mode(0o644 | folder.mode() & writers));
            Ok(file)
        }
        Err(error) => {
            let Ok(theirs) = open(dir, OFlags::RDONLY) else { return Err(error) };
            theirs.try_lock_shared()?;
            Err(io::Error::other(format!(
                "the host cannot write the `{NAME}` that another left in the granted directory; the operator \
                 must use the directory once from a host that can"
            )))
        }
    }
}

/// Whether the log is empty, or holds what a full disk or a power cut leaves of its first line.
fn is_cut_off(mut file: &File) -> io::Result<bool> {
    const START: &[u8] = br#"{"Intent":"#;
    let mut start = Vec::new();
    file.rewind()?;
    file.take(START.len() as u64).read_to_end(&mut start)?;
    Ok(START.starts_with(&start) || start.iter().all(|byte| *byte == 0))
}

fn open(dir: &Dir, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(dir, NAME, flags, Mode::from_raw_mode(0o666))?);
    let found = file.metadata()?;
    if found.is_file() && found.nlink() <= 1 { Ok(file) } else { Err(foreign()) }
}

fn foreign() -> io::Error {
    io::Error::other(format!(
        "the granted directory holds a `{NAME}` that no host wrote there; the operator must remove it"
    ))
}

/// What another directory's log says of the commit `id`, if it is about that one.
fn peek(root: &Path, id: u64) -> io::Result<Option<LoggedCommit>> {
    let dir = Dir::open_ambient_dir(root, cap_std::ambient_authority()).map_err(|_| {
        io::Error::other(format!(
            "an interrupted change also spans a directory that is out of reach; the operator must restore \
             that one, or check the files and remove `{NAME}`"
        ))
    })?;
    match open(&dir, OFlags::RDONLY) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => Ok(read(&file?)?.filter(|progress| progress.intent.id == id)),
    }
}

/// Reads a log. A line that was cut off counts as not written.
fn read(mut file: &File) -> io::Result<Option<LoggedCommit>> {
    file.rewind()?;
    let mut progress = None;
    for line in BufReader::new(file.take(MAX_BYTES)).split(b'\n') {
        match (serde_json::from_slice(&line?), &mut progress) {
            (Ok(LogLine::Intent(intent)), None) => {
                progress = Some(LoggedCommit { intent, staged: Vec::new(), is_done: false });
            }
            (Ok(LogLine::Staged(staged)), Some(progress)) => progress.staged = staged,
            (Ok(LogLine::Done), Some(progress)) => progress.is_done = true,
            _ => break,
        }
    }
    Ok(progress)
}
