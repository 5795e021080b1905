//! The least that a fresh sandbox can cost: wasmtime, with no policy, validation or sealing.
//!
//! A pre-linked component, a new store with WASI and fuel, a pooled instance, one call, and a drop.
//! The floors are part of this program, so they are built with the same profile as the host.

mod bare;
mod interruptible;
mod server;

use wasmtime::component::ResourceTable;
use wasmtime::{Enabled, Engine, PoolingAllocationConfig, Result, Store, bail};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

pub(crate) use self::bare::Floor;
use self::bare::toolcell::plugin::types::{Content, Context, Failure, Output};
pub(crate) use self::interruptible::InterruptibleFloor;
pub(crate) use self::server::{SERVE_COMMAND, serve};

struct State(WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.linear_memory_keep_resident(4 << 20).table_keep_resident(64 << 10).pagemap_scan(Enabled::Auto);
    pool.table_elements(200_000).max_component_instance_size(4 << 20).max_core_instance_size(4 << 20);
    pool
}

fn new_store(engine: &Engine) -> Result<Store<State>> {
    let mut store = Store::new(engine, State(WasiCtx::builder().build(), ResourceTable::new()));
    store.set_fuel(5_000_000_000)?;
    Ok(store)
}

fn empty_context() -> Context {
    Context {
        call_id: String::new(),
        parameters: None,
        transcript: None,
        model: None,
        prior_usage: Vec::new(),
        extensions: Vec::new(),
    }
}

fn text_of(output: Result<Output, Failure>) -> Result<String> {
    match output.ok().and_then(|mut output| output.content.pop()) {
        Some(Content::Text(text)) => Ok(text),
        _ => bail!("the echo returned no text"),
    }
}
