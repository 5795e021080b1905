//! How much a writable directory holds.
//!
//! Growth is charged before it happens. Nothing is refunded: when a charge would pass the quota,
//! the directory is measured again, which also notices what the operator has removed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use tokio::sync::{Mutex, OwnedMutexGuard};
use toolcell_policy::Quota;

use super::commit;

/// Without a quota, a directory may grow by this much beyond what it held when first written to.
const DEFAULT_GROWTH: Size = Size { bytes: 1 << 30, files: 100_000 };

/// The deepest tree that can be measured, since measuring holds a descriptor open for each level.
pub(super) const MAX_DEPTH: usize = 100;

/// A guest that keeps writing to a full directory must not keep the host measuring it.
const MEASURE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) bytes: u64,
    pub(super) files: u64,
}

impl Size {
    pub(super) fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), files: self.files.saturating_add(other.files) }
    }
}

/// One ledger for each directory, however many plugins are granted it. The key is the path, not the inode, so
/// that a directory which is removed and made again keeps its ledger, and a reused inode inherits none.
#[derive(Default)]
pub(crate) struct Ledgers(parking_lot::Mutex<HashMap<PathBuf, Ledger>>);

/// Each time there are this many more ledgers, those that no plugin or call is using are dropped.
const SWEEP_EVERY: usize = 1024;

impl Ledgers {
    pub(crate) fn of(&self, root: &Path) -> Ledger {
        let ledger = || {
            // Recovery does not wait for the first call, since other programs read the directory too.
            commit::try_to_recover(root);
            let usage = Usage { root: root.to_owned(), ..Usage::default() };
            Ledger { usage: Arc::new(Mutex::new(usage)), exclusive: Arc::default() }
        };
        let mut ledgers = self.0.lock();
        if !ledgers.is_empty() && ledgers.len().is_multiple_of(SWEEP_EVERY) && !ledgers.contains_key(root) {
            ledgers.retain(|_, it| Arc::strong_count(&it.usage) > 1 || Arc::strong_count(&it.exclusive) > 1);
        }
        ledgers.entry(root.to_owned()).or_insert_with(ledger).clone()
    }
}

#[derive(Clone)]
pub(crate) struct Ledger {
    /// Every change to the directory holds this lock, so that a measurement misses none.
    usage: Arc<Mutex<Usage>>,
    /// An exclusive call holds this lock for as long as it runs.
    pub(crate) exclusive: Arc<Mutex<()>>,
}

pub(super) type UsageGuard = OwnedMutexGuard<Usage>;

impl Ledger {
    pub(super) async fn lock(&self) -> UsageGuard {
        Arc::clone(&self.usage).lock_owned().await
    }

    pub(super) async fn lock_to_shrink(&self) -> UsageGuard {
        let mut usage = self.lock().await;
        usage.note_shrinking();
        usage
    }
}

/// What one directory holds, as far as the host knows.
#[derive(Default)]
pub(super) struct Usage {
    root: PathBuf,
    measured: Option<Measured>,
    /// The first measurement, from which the default quota counts.
    first: Option<Size>,
    /// The files that guests have open. A deleted file keeps its space for as long as it is open.
    open: Vec<Weak<File>>,
}

struct Measured {
    /// The measured size plus all growth charged since, which is never less than the real size.
    used: Size,
    at: Instant,
    may_have_shrunk: bool,
}

impl Usage {
    pub(super) fn note_shrinking(&mut self) {
        if let Some(measured) = &mut self.measured {
            measured.may_have_shrunk = true;
        }
    }

    /// Passes on the result of a change that was charged for. A failed change may have used no space.
    pub(super) fn note_result<T, E>(&mut self, result: Result<T, E>) -> Result<T, E> {
        result.inspect_err(|_| self.note_shrinking())
    }

    pub(super) fn note_open(&mut self, file: &Arc<File>) {
        self.open.retain(|file| file.strong_count() > 0);
        self.open.push(Arc::downgrade(file));
    }

    /// The device and inode of each file that a guest has open.
    pub(super) fn open_files(&self) -> HashSet<(u64, u64)> {
        self.open_metadata().map(|file| (file.dev(), file.ino())).collect()
    }

    fn open_metadata(&self) -> impl Iterator<Item = std::fs::Metadata> {
        self.open.iter().filter_map(|file| file.upgrade()?.metadata().ok())
    }

    /// Adds `growth` if it fits `quota`. The error is a larger quota to suggest, or None if the directory
    /// cannot be measured.
    pub(super) fn charge(&mut self, growth: Size, quota: Quota) -> Result<(), Option<Quota>> {
        let is_current = self
            .measured
            .as_ref()
            .is_some_and(|measured| !measured.may_have_shrunk && measured.at.elapsed() < MEASURE_INTERVAL);
        let charged = self.try_charge(growth, quota);
        if charged.is_ok() || is_current {
            return charged;
        }
        let deleted = self.measure_deleted();
        let used = self.measure().ok_or(None)?.plus(deleted);
        self.first.get_or_insert(used);
        // Closing a deleted file frees it, and the ledger is not told.
        self.measured = Some(Measured { used, at: Instant::now(), may_have_shrunk: deleted.files > 0 });
        self.try_charge(growth, quota)
    }

    fn try_charge(&mut self, growth: Size, quota: Quota) -> Result<(), Option<Quota>> {
        let (Some(measured), Some(first)) = (&mut self.measured, self.first) else { return Err(None) };
        let (total, default) = (measured.used.plus(growth), first.plus(DEFAULT_GROWTH));
        let raised = |growth: u64, total: u64, limit: u64, least: u64| {
            (growth > 0 && total > limit).then(|| (total.min(1 << 39) * 2).next_power_of_two().max(least))
        };
        let enough = Quota {
            bytes: raised(growth.bytes, total.bytes, quota.bytes.unwrap_or(default.bytes), 16 << 20),
            files: raised(growth.files, total.files, quota.files.unwrap_or(default.files), 1024),
        };
        if enough != Quota::default() {
            return Err(Some(enough));
        }
        measured.used = total;
        Ok(())
    }

    fn measure(&self) -> Option<Size> {
        let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority()).ok()?;
        measure_tree(&root, MAX_DEPTH)
    }

    fn measure_deleted(&self) -> Size {
        let mut seen = HashSet::new();
        let deleted =
            self.open_metadata().filter(|file| file.nlink() == 0 && seen.insert((file.dev(), file.ino())));
        deleted.fold(Size::default(), |size, file| size.plus(Size { bytes: file.len(), files: 1 }))
    }
}

/// Adds up a tree without following symlinks. It skips what the host may not read, which no guest wrote.
fn measure_tree(dir: &Dir, depth: usize) -> Option<Size> {
    use std::io::ErrorKind::{NotFound, PermissionDenied};
    let is_out_of_reach = |error: &std::io::Error| matches!(error.kind(), NotFound | PermissionDenied);
    let entries = match dir.entries() {
        Err(error) if is_out_of_reach(&error) => return Some(Size::default()),
        entries => entries.ok()?,
    };
    let mut size = Size::default();
    for entry in entries {
        let entry = entry.ok()?;
        if commit::is_reserved(entry.file_name().as_encoded_bytes()) {
            continue;
        }
        let below = match entry.metadata() {
            Ok(metadata) if !metadata.is_dir() => Size { bytes: metadata.len(), files: 0 },
            found => match found.and_then(|_| entry.open_dir()) {
                Err(error) if is_out_of_reach(&error) => Size::default(),
                opened => measure_tree(&opened.ok()?, depth.checked_sub(1)?)?,
            },
        };
        size = size.plus(below).plus(Size { bytes: 0, files: 1 });
    }
    Some(size)
}
