//! Where an instance gets its memory: from a small pool that is quick, or else straight from the system.
//!
//! A pool for every slot would keep its pages after a burst. So the calls beyond the pool's size run in a second wasmtime
//! engine, which allocates on demand. Both run the same compiled code.

use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use wasmtime::Engine;
use wasmtime::component::{ComponentExportIndex, InstancePre, Linker};

use crate::capability::InstanceState;
use crate::compile::cache::CheckedCode;
use crate::compile::engine::{self, MemoryLayout};
use crate::contract::{FINDER, GuestPre, PROVIDER};

const MIN_POOLED: usize = 64;
const POOLED_PER_CORE: usize = 4;
/// The address space to allow for an instance with the narrow layout, and what is assumed to be there with no limit.
const NARROW_INSTANCE_BYTES: u64 = 256 << 20;
const NARROW_TOTAL_BYTES: u64 = 256 << 30;

pub(crate) struct Pool {
    pub(crate) engine: Engine,
    pub(crate) layout: MemoryLayout,
    places: Arc<Semaphore>,
    /// It is made for the first call that finds the pool full.
    on_demand: OnceCell<Linker<InstanceState>>,
}

/// One component's code, for both engines.
pub(crate) struct Code {
    pub(crate) pooled: Linked,
    file: CheckedCode,
    on_demand: OnceCell<Linked>,
}

/// Code that is linked in one engine.
pub(crate) struct Linked {
    pub(crate) instance: InstancePre<InstanceState>,
    /// None for a plain component.
    pub(crate) native: Option<NativeExports>,
}

pub(crate) struct NativeExports {
    pub(crate) all: GuestPre<InstanceState>,
    /// `all` checks the type of every export for each instance, and a call needs only this one.
    pub(crate) call: ComponentExportIndex,
    pub(crate) finds_tools: bool,
}

impl Linked {
    pub(crate) fn new(instance: InstancePre<InstanceState>, is_native: bool) -> wasmtime::Result<Self> {
        let exports = || {
            let (all, component) = (GuestPre::new(instance.clone())?, instance.component());
            let call =
                component.get_export_index(component.get_export_index(None, PROVIDER).as_ref(), "call");
            let finds_tools = component.get_export_index(None, FINDER).is_some();
            wasmtime::Result::<_>::Ok(call.map(|call| NativeExports { all, call, finds_tools }))
        };
        Ok(Self { native: if is_native { exports()? } else { None }, instance })
    }
}

impl Code {
    /// `pooled` was loaded from `file`.
    pub(crate) fn new(pooled: Linked, file: CheckedCode) -> Arc<Self> {
        Arc::new(Self { pooled, file, on_demand: OnceCell::new() })
    }
}

impl Pool {
    /// Two places are added to `concurrency`, so that loading a plugin takes none from the calls.
    pub(crate) fn new(concurrency: usize, cores: usize) -> wasmtime::Result<Self> {
        let pooled = concurrency.min(MIN_POOLED.max(cores * POOLED_PER_CORE)) + 2;
        let (engine, layout) = engine::for_running(pooled as u32)?;
        let address_space = getrlimit(Resource::As).current.unwrap_or(u64::MAX).min(NARROW_TOTAL_BYTES);
        let narrow = (address_space / NARROW_INSTANCE_BYTES).max(2) as usize;
        let places = Arc::new(Semaphore::new(if layout == MemoryLayout::Wide { pooled } else { narrow }));
        Ok(Self { engine, layout, places, on_demand: OnceCell::new() })
    }

    /// A place in the pool, which must be kept until the instance is gone.
    pub(crate) fn free_place(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.places).try_acquire_owned().ok()
    }

    /// The code to run when there was no free place. Only a host that is short of address space waits for one.
    pub(crate) async fn overflow<'a>(
        &self,
        code: &'a Code,
    ) -> wasmtime::Result<(&'a Linked, Option<OwnedSemaphorePermit>)> {
        if self.layout == MemoryLayout::Narrow {
            return Ok((&code.pooled, Some(Arc::clone(&self.places).acquire_owned().await?)));
        }
        let new_linker = || async { crate::capability::linker(&engine::without_pool(self.layout)?) };
        let linker = self.on_demand.get_or_try_init(new_linker).await?;
        let link = || async {
            let component = code.file.load_again(linker.engine())?;
            Linked::new(linker.instantiate_pre(&component)?, code.pooled.native.is_some())
        };
        Ok((code.on_demand.get_or_try_init(link).await?, None))
    }

    /// Lets the running guests of both engines know that a tick has passed.
    pub(crate) fn increment_epoch(&self) {
        self.engine.increment_epoch();
        self.on_demand.get().inspect(|linker| linker.engine().increment_epoch());
    }
}
