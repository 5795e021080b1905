//! The least that a fresh sandbox can cost: bare wasmtime, with no policy, validation or sealing.
//!
//! A pre-linked component, a new store with WASI and fuel, a pooled instance, one call, and a drop.
//! It is synchronous and has no clock, so it pays for no fiber and no epoch check.

use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Result, Store, bail};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use self::toolcell::plugin::types::{Content, Context};

wasmtime::component::bindgen!({ path: "../wit", world: "toolcell:plugin/plugin" });

struct State(WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

pub(crate) struct Floor(PluginPre<State>);

impl Floor {
    pub(crate) fn new(wasm: &[u8]) -> Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        pool.linear_memory_keep_resident(4 << 20).table_keep_resident(64 << 10).pagemap_scan(Enabled::Auto);
        pool.table_elements(200_000).max_component_instance_size(4 << 20).max_core_instance_size(4 << 20);
        let engine = Engine::new(Config::new().consume_fuel(true).allocation_strategy(pool))?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        Ok(Self(PluginPre::new(linker.instantiate_pre(&Component::new(&engine, wasm)?)?)?))
    }

    pub(crate) fn echo(&self, input: &str) -> Result<String> {
        let mut store = Store::new(self.0.engine(), State(WasiCtx::builder().build(), ResourceTable::new()));
        store.set_fuel(5_000_000_000)?;
        let context = Context {
            call_id: String::new(),
            parameters: None,
            transcript: None,
            model: None,
            prior_usage: Vec::new(),
            extensions: Vec::new(),
        };
        let guest = self.0.instantiate(&mut store)?;
        let output =
            guest.toolcell_plugin_provider().call_call(&mut store, "echo", &input.to_owned(), &context)?;
        match output.ok().and_then(|mut output| output.content.pop()) {
            Some(Content::Text(text)) => Ok(text),
            _ => bail!("the echo returned no text"),
        }
    }
}
