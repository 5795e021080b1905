//! The floor that the targets refer to. It is synchronous and has no clock, so it pays for no fiber and no epoch check.

use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine, Result};

use super::{State, empty_context, new_store, pool, text_of};

wasmtime::component::bindgen!({ path: "../wit", world: "toolcell:plugin/plugin" });

pub(crate) struct Floor(PluginPre<State>);

impl Floor {
    pub(crate) fn new(wasm: &[u8]) -> Result<Self> {
        let engine = Engine::new(Config::new().consume_fuel(true).allocation_strategy(pool()))?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        Ok(Self(PluginPre::new(linker.instantiate_pre(&Component::new(&engine, wasm)?)?)?))
    }

    pub(crate) fn echo(&self, input: &str) -> Result<String> {
        let mut store = new_store(self.0.engine())?;
        let guest = self.0.instantiate(&mut store)?;
        let provider = guest.toolcell_plugin_provider();
        text_of(provider.call_call(&mut store, "echo", &input.to_owned(), &empty_context())?)
    }
}
