//! How wasmtime is configured.

use std::num::NonZeroUsize;
use std::sync::Arc;

use wasmtime::{CacheStore, Config, Enabled, Engine, PoolingAllocationConfig, WasmFeatures};

// The most that one component may hold. The pool reserves this much for each instance, so it is never exhausted.
pub(crate) const MAX_MEMORIES: u32 = 4;
pub(crate) const MAX_TABLES: u32 = 16;
pub(crate) const MAX_INSTANCES: u32 = 256;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 200_000;

/// From this size on, wasmtime gives each thread its own part of a pool. A stack then stays in one core's cache.
const STACKS_FOR_SHARDING: u32 = 128;

/// How guest memory is laid out. Compiled code depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryLayout {
    /// 4 GiB of address space for each memory, so that no access needs a bounds check.
    Wide,
    /// Small reservations and bounds checks, for a process whose address space is limited.
    Narrow,
}

/// Makes an engine with `slots` pooled instances. If the pool cannot be reserved, it allocates on demand.
pub(crate) fn for_running(slots: u32) -> wasmtime::Result<(Engine, MemoryLayout)> {
    match Engine::new(config(MemoryLayout::Wide).allocation_strategy(pool(slots))) {
        Ok(engine) => Ok((engine, MemoryLayout::Wide)),
        Err(error) => {
            tracing::warn!(
                "cannot reserve the instance pool ({error:#}). Allocating each instance on demand instead: \
                 calls are slower, and every limit still holds. To get the pool, lift the limit on address \
                 space (ulimit -v)"
            );
            Ok((without_pool(MemoryLayout::Narrow)?, MemoryLayout::Narrow))
        }
    }
}

pub(crate) fn without_pool(layout: MemoryLayout) -> wasmtime::Result<Engine> {
    Engine::new(&config(layout))
}

pub(super) fn for_compiling(
    layout: MemoryLayout,
    functions: Option<Arc<dyn CacheStore>>,
) -> wasmtime::Result<Engine> {
    let mut config = config(layout);
    functions.map(|functions| config.enable_incremental_compilation(functions)).transpose()?;
    Engine::new(&config)
}

fn config(layout: MemoryLayout) -> Config {
    let unused = WasmFeatures::THREADS
        | WasmFeatures::GC
        | WasmFeatures::FUNCTION_REFERENCES
        | WasmFeatures::EXCEPTIONS
        | WasmFeatures::MEMORY64
        | WasmFeatures::CM_ASYNC;
    let mut config = Config::new();
    config
        .wasm_features(unused, false)
        .concurrency_support(false)
        .consume_fuel(true)
        .epoch_interruption(true)
        .native_unwind_info(false)
        .wasm_backtrace_max_frames(NonZeroUsize::new(12));
    if layout == MemoryLayout::Narrow {
        config
            .memory_reservation(16 << 20)
            .memory_reservation_for_growth(32 << 20)
            .memory_guard_size(64 << 10);
    }
    config
}

fn pool(slots: u32) -> PoolingAllocationConfig {
    // With the pagemap scan, only pages that were written are reset between calls. Without it, all resident pages are.
    let resident = if PoolingAllocationConfig::is_pagemap_scan_available() { 4 << 20 } else { 256 << 10 };
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots.max(STACKS_FOR_SHARDING))
        .total_memories(slots * MAX_MEMORIES)
        .total_tables(slots * MAX_TABLES)
        .total_core_instances(slots * MAX_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .max_core_instances_per_component(MAX_INSTANCES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(4 << 20)
        .max_core_instance_size(4 << 20)
        .linear_memory_keep_resident(resident)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}
