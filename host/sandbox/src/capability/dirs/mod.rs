//! `wasi:filesystem`: wasmtime's confinement to the granted directories, with more guards around it.
//!
//! Added here: quotas, no FIFOs or devices, no new links, no changes through hard links, listings
//! that are read in batches, and a record of each refusal.

mod descriptor;
mod ledger;
mod listing;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;

use toolcell_policy::trial::Use;
use toolcell_policy::{AccessKind, DirGrant, Refusal};
use wasmtime::component::{HasData, Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemCtxView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{self, ErrorCode};
use wasmtime_wasi::p2::{FsError, FsResult};

use self::ledger::{Books, Size};
pub(crate) use self::ledger::{Ledger, Ledgers};
use crate::plugin::Scope;
use crate::state::State;
use crate::trail::Trail;

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    fn view(state: &mut State) -> Dirs<'_> {
        let wasi = WasiFilesystemCtxView { ctx: state.wasi.filesystem(), table: &mut state.table };
        Dirs { wasi, handles: &mut state.handles, scope: &state.scope, trail: &state.trail }
    }
    preopens::add_to_linker::<_, Guarded>(linker, view)?;
    types::add_to_linker::<_, Guarded>(linker, view)
}

struct Guarded;

impl HasData for Guarded {
    type Data<'a> = Dirs<'a>;
}

struct Dirs<'a> {
    wasi: WasiFilesystemCtxView<'a>,
    handles: &'a mut Handles,
    scope: &'a Arc<Scope>,
    trail: &'a Arc<Trail>,
}

/// Where each open descriptor is.
#[derive(Default)]
pub(crate) struct Handles(HashMap<u32, Place>);

/// A path under one grant, with what is needed to charge or refuse a change to it.
#[derive(Clone)]
struct Place {
    scope: Arc<Scope>,
    trail: Arc<Trail>,
    grant: usize,
    /// As the guest knows it. It only words a refusal.
    path: String,
}

impl Place {
    fn join(&self, path: &str) -> Self {
        let mut path =
            format!("{}/{}", self.path.trim_end_matches('/'), &path[..path.floor_char_boundary(300)]);
        path.truncate(path.floor_char_boundary(300));
        Self { scope: Arc::clone(&self.scope), trail: Arc::clone(&self.trail), grant: self.grant, path }
    }

    fn grant(&self) -> &DirGrant {
        &self.scope.access.dirs()[self.grant]
    }

    fn ledger(&self) -> &Ledger {
        &self.scope.ledgers[self.grant]
    }

    fn refuse(&self, reason: &str) -> FsError {
        self.trail.refuse(Refusal::new(AccessKind::Dirs, &self.path, reason));
        ErrorCode::NotPermitted.into()
    }

    fn note(&self, write: bool) {
        self.scope.note(|| Use::Dir { guest: self.grant().guest.clone(), write });
    }

    fn check_writable(&self) -> FsResult<()> {
        if self.grant().write {
            self.note(true);
            return Ok(());
        }
        self.trail.refuse(self.scope.access.refuse_write(self.grant(), &self.path));
        Err(ErrorCode::NotPermitted.into())
    }

    /// Blocks while the directory is measured.
    fn charge(&self, books: &mut Books, growth: Size) -> std::io::Result<()> {
        books.charge(growth, self.grant().quota).map_err(|enough| {
            self.trail.refuse(match enough {
                Some(enough) => self.scope.access.refuse_growth(self.grant(), &self.path, enough),
                None => Refusal::new(AccessKind::Dirs, &self.path, "the directory is too deep to measure"),
            });
            rustix::io::Errno::NOSPC.into()
        })
    }

    /// Records wasmtime's own refusal of a path.
    fn confined<T>(&self, result: FsResult<T>) -> FsResult<T> {
        result.map_err(|error| match error.downcast_ref() {
            Some(ErrorCode::NotPermitted) => self.refuse("the path leads outside the granted directory"),
            _ => error,
        })
    }
}

impl Dirs<'_> {
    fn place(&self, descriptor: &Resource<Descriptor>) -> FsResult<&Place> {
        self.handles.0.get(&descriptor.rep()).ok_or_else(|| ErrorCode::BadDescriptor.into())
    }

    fn place_at(&self, descriptor: &Resource<Descriptor>, path: &str) -> FsResult<Place> {
        // The kernel would refuse it too, after the host had copied it about.
        if path.len() > 4096 {
            return Err(ErrorCode::NameTooLong.into());
        }
        let place = self.place(descriptor)?;
        place.note(false);
        Ok(place.join(path))
    }

    fn writable_at(&self, descriptor: &Resource<Descriptor>, path: &str) -> FsResult<Place> {
        let place = self.place_at(descriptor, path)?;
        place.check_writable().map(|()| place)
    }
}

impl preopens::Host for Dirs<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        let directories = preopens::Host::get_directories(&mut self.wasi)?;
        // They come in the order of the grants.
        for (grant, (descriptor, path)) in directories.iter().enumerate() {
            let (scope, trail) = (Arc::clone(self.scope), Arc::clone(self.trail));
            self.handles.0.insert(descriptor.rep(), Place { scope, trail, grant, path: path.clone() });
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
