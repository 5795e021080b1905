//! A floor whose guest can be stopped: it runs on a fiber, checks the epoch, and yields for fuel.
//!
//! The WebAssembly features, the tick and the fuel between yields are the host's.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine, Result, WasmFeatures};

use super::{State, empty_context, new_store, pool, text_of};

wasmtime::component::bindgen!({
    path: "../wit",
    world: "toolcell:plugin/plugin",
    exports: { default: async },
    with: { "toolcell:plugin/types": crate::floors::bare::toolcell::plugin::types },
});

const TICK: Duration = Duration::from_millis(1);
const FUEL_BETWEEN_YIELDS: u64 = 10_000_000;

pub(crate) struct InterruptibleFloor(PluginPre<State>);

impl InterruptibleFloor {
    pub(crate) fn new(wasm: &[u8]) -> Result<Self> {
        let unused = WasmFeatures::THREADS
            | WasmFeatures::GC
            | WasmFeatures::FUNCTION_REFERENCES
            | WasmFeatures::EXCEPTIONS
            | WasmFeatures::MEMORY64
            | WasmFeatures::CM_ASYNC;
        let mut config = Config::new();
        config.wasm_features(unused, false).concurrency_support(false).native_unwind_info(false);
        let engine =
            Engine::new(config.consume_fuel(true).epoch_interruption(true).allocation_strategy(pool()))?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Ok(Self(PluginPre::new(linker.instantiate_pre(&Component::new(&engine, wasm)?)?)?))
    }

    /// Advances the epoch on a thread of its own, until the result is dropped.
    pub(crate) fn keep_ticking(&self) -> impl Send + use<> {
        let (engine, (guard, dropped)) = (self.0.engine().clone(), mpsc::channel::<()>());
        std::thread::spawn(move || {
            while dropped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                engine.increment_epoch();
            }
        });
        guard
    }

    pub(crate) async fn echo(&self, input: &str) -> Result<String> {
        let mut store = new_store(self.0.engine())?;
        store.fuel_async_yield_interval(Some(FUEL_BETWEEN_YIELDS))?;
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);
        let guest = self.0.instantiate_async(&mut store).await?;
        let provider = guest.toolcell_plugin_provider();
        text_of(provider.call_call(&mut store, "echo", &input.to_owned(), &empty_context()).await?)
    }
}
