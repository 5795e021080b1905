//! `wasi:filesystem`: wasmtime's confinement to the granted directories, with more guards around it.
//!
//! Added here: quotas, no FIFOs or devices, no new links, no changes through hard links, listings
//! that are read in batches, commits that change several files whole, and a record of each refusal.

mod commit;
mod descriptor;
mod ledger;
mod listing;
mod user_folders;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;

use toolcell_engine::CallContext;
use toolcell_policy::{AccessKind, DirGrant, Refusal};
use wasmtime::component::{HasData, Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemCtxView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{self, ErrorCode};
use wasmtime_wasi::p2::{FsError, FsResult};

pub(crate) use self::ledger::{Ledger, Ledgers};
use self::ledger::{Size, Usage};
pub(crate) use self::user_folders::UserFolders;
use super::tape::Depth;
use super::{InstanceState, PluginState, Use};

const MAX_PATH_BYTES: usize = 4096;
/// A longer path is shown without its middle.
const MAX_SHOWN_BYTES: usize = 300;

const HARD_LINK: &str = "it is a hard link, so changing it could change a file outside the directory";
const LEADS_OUTSIDE: &str = "the path leads outside the granted directory";
const NO_USER: &str = "each user has their own directory, and this request names no user";
const RESERVED_NAME: &str = "names that start with .toolcell-commit are the host's own";
const SPECIAL_FILE: &str = "it is a FIFO, socket or device";

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    fn view(state: &mut InstanceState) -> Dirs<'_> {
        let wasi = WasiFilesystemCtxView {
            ctx: state.wasi.context(&state.plugin).filesystem(),
            table: &mut state.table,
        };
        Dirs { wasi, handles: &mut state.handles, plugin: &state.plugin, call: &state.call }
    }
    // Every use of a directory starts here, so this is where a call waits for unfinished commits.
    linker.instance(&format!("wasi:filesystem/preopens@{}", super::WASI))?.func_wrap_async(
        "get-directories",
        |mut store, ()| {
            Box::new(async move {
                let state = store.data_mut();
                if !state.plugin.access.dirs().is_empty() {
                    // File operations block the thread that they run on, which is far quicker than a hop for each.
                    state.pace.leave_shared_threads().await;
                }
                Ok((view(state).directories().await?,))
            })
        },
    )?;
    commit::link(linker)?;
    types::add_to_linker::<_, Guarded>(linker, view)
}

struct Guarded;

impl HasData for Guarded {
    type Data<'a> = Dirs<'a>;
}

struct Dirs<'a> {
    wasi: WasiFilesystemCtxView<'a>,
    handles: &'a mut Handles,
    plugin: &'a Arc<PluginState>,
    call: &'a Arc<CallContext>,
}

/// What one call has open.
#[derive(Default)]
pub(crate) struct Handles {
    /// The grant and path of each open descriptor.
    places: HashMap<u32, Place>,
    /// Whether the call has waited for unfinished commits. It waits only once, so that a guest cannot
    /// make the host log a failed recovery again and again.
    has_waited: bool,
}

/// A path under one grant, with what is needed to charge or refuse a change to it.
#[derive(Clone)]
struct Place {
    plugin: Arc<PluginState>,
    call: Arc<CallContext>,
    grant: usize,
    /// The path as the guest sees it, which is used only in receipts and approvals.
    path: String,
}

impl Place {
    fn root(plugin: &Arc<PluginState>, call: &Arc<CallContext>, grant: usize) -> Self {
        let path = plugin.access.dirs()[grant].guest.clone();
        Self { plugin: Arc::clone(plugin), call: Arc::clone(call), grant, path }
    }

    /// It drops `.` and empty parts, with which a guest could push a file's name past the end of what is kept.
    fn join(&self, relative: &str) -> Self {
        let mut path = self.path.clone();
        for part in relative.split('/').filter(|part| !matches!(*part, "" | ".")) {
            path += if path.ends_with('/') { "" } else { "/" };
            path += part;
        }
        if path.len() > MAX_SHOWN_BYTES {
            self.plugin.tape().inspect(|tape| tape.note_long_path());
            let [start, end] = [MAX_SHOWN_BYTES / 3, path.len() - MAX_SHOWN_BYTES / 2];
            path.replace_range(path.floor_char_boundary(start)..path.ceil_char_boundary(end), "…");
        }
        Self { plugin: Arc::clone(&self.plugin), call: Arc::clone(&self.call), grant: self.grant, path }
    }

    fn grant(&self) -> &DirGrant {
        &self.plugin.access.dirs()[self.grant]
    }

    fn ledger(&self) -> &Ledger {
        &self.plugin.ledgers[self.grant]
    }

    fn refuse(&self, reason: &str) -> FsError {
        self.call.effects.refuse(Refusal::new(AccessKind::Dirs, &self.path, reason));
        ErrorCode::NotPermitted.into()
    }

    fn note(&self, write: bool) {
        self.plugin.observe(|| Use::Dir { guest: self.grant().guest.clone(), write });
    }

    /// Lets a recording see what is here before the guest does.
    fn record(&self, depth: Depth) {
        self.plugin.tape().inspect(|tape| tape.note_path(self.grant(), &self.path, depth));
    }

    /// Tells the call that it has read this file, or listed this directory.
    fn note_read(&self) {
        self.call.note_read(AccessKind::Dirs, &self.path, self.grant().labels.marks());
    }

    /// Tells the call that it has learnt something of this path. Even an error says what is there.
    fn note_glimpse(&self) {
        self.call.note_glimpse(&self.path, self.grant().labels.marks());
    }

    /// Checks the grant and the flow rules before a change, which may wait for a person.
    async fn clear_change(&self) -> FsResult<()> {
        self.check_writable()?;
        let is_clear = self.call.clear_write(&self.plugin.access, AccessKind::Dirs, &self.path).await;
        if is_clear { Ok(()) } else { Err(ErrorCode::NotPermitted.into()) }
    }

    /// Makes a change, which the receipt names unless it fails.
    async fn change<T>(&self, change: impl Future<Output = FsResult<T>>) -> FsResult<T> {
        let take_back = self.call.effects.record_writes(AccessKind::Dirs, std::slice::from_ref(&self.path));
        self.confined(change.await).inspect_err(|_| take_back())
    }

    fn check_writable(&self) -> FsResult<()> {
        if self.grant().write {
            self.note(true);
            return Ok(());
        }
        self.call.effects.refuse(self.plugin.access.refuse_write(self.grant(), &self.path));
        Err(ErrorCode::NotPermitted.into())
    }

    /// Charges `growth` to the quota, or records a refusal. This blocks if the directory must be measured.
    fn charge(&self, usage: &mut Usage, growth: Size) -> std::io::Result<()> {
        usage.charge(growth, self.grant().quota).map_err(|enough| {
            self.call.effects.refuse(match enough {
                Some(enough) => self.plugin.access.refuse_growth(self.grant(), &self.path, enough),
                None => Refusal::new(AccessKind::Dirs, &self.path, "the directory is too deep to measure"),
            });
            rustix::io::Errno::NOSPC.into()
        })
    }

    /// Records wasmtime's own refusal of a path.
    fn confined<T>(&self, result: FsResult<T>) -> FsResult<T> {
        result.map_err(|error| match error.downcast_ref() {
            Some(ErrorCode::NotPermitted) => self.refuse(LEADS_OUTSIDE),
            _ => error,
        })
    }
}

impl Dirs<'_> {
    fn place(&self, descriptor: &Resource<Descriptor>) -> FsResult<&Place> {
        self.handles.places.get(&descriptor.rep()).ok_or_else(|| ErrorCode::BadDescriptor.into())
    }

    /// The place of an operation whose result tells the guest something of `path`.
    fn place_at(&self, descriptor: &Resource<Descriptor>, path: &str) -> FsResult<Place> {
        self.unseen_place_at(descriptor, path).inspect(Place::note_glimpse)
    }

    fn unseen_place_at(&self, descriptor: &Resource<Descriptor>, path: &str) -> FsResult<Place> {
        // The kernel would refuse so long a path too, but only after the host had copied it several times.
        if path.len() > MAX_PATH_BYTES {
            return Err(ErrorCode::NameTooLong.into());
        }
        let place = self.place(descriptor)?;
        place.note(false);
        if path.split('/').any(|name| commit::is_reserved(name.as_bytes())) {
            return Err(place.join(path).refuse(RESERVED_NAME));
        }
        let place = place.join(path);
        place.record(Depth::Kind);
        Ok(place)
    }

    async fn writable_at(&mut self, descriptor: &Resource<Descriptor>, path: &str) -> FsResult<Place> {
        let place = self.place_at(descriptor, path)?;
        place.clear_change().await.map(|()| place)
    }

    async fn directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        if !std::mem::replace(&mut self.handles.has_waited, true) {
            for (dir, ledger) in self.plugin.access.dirs().iter().zip(&self.plugin.ledgers) {
                commit::wait_for_unfinished(&dir.host, ledger).await;
            }
        }
        if let ([], [dir, ..]) = (self.plugin.access.dirs(), self.plugin.access.user_dirs()) {
            self.call.effects.refuse(Refusal::new(AccessKind::Dirs, &dir.guest, NO_USER));
        }
        let directories = preopens::Host::get_directories(&mut self.wasi)?;
        // wasmtime lists the directories in the order of the grants.
        for (grant, (descriptor, _)) in directories.iter().enumerate() {
            self.handles.places.insert(descriptor.rep(), Place::root(self.plugin, self.call, grant));
        }
        Ok(directories)
    }
}

impl types::Host for Dirs<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        self.wasi.filesystem_error_code(error)
    }
}
