//! Compiles plugins, and runs each call in a fresh instance with limits and only what was granted.
//!
//! This is the only crate of the host that names wasmtime. What a guest returns leaves it
//! unchecked, as a [`Run`]; the runtime's `seal` turns that into a result.

mod admission;
mod cache;
mod capability;
mod clock;
mod compile;
pub mod contract;
mod engine;
mod lanes;
mod limiter;
mod load;
mod plain;
mod plugin;
mod run;
mod sandbox;
mod segments;
mod stage;
mod state;
mod trail;
mod turns;

pub use admission::{Rejection, Slot};
pub use compile::{COMPILE_COMMAND, Compiler, compile_main};
pub use load::{Component, LoadError};
pub use plain::Skipped;
pub use plugin::{Call, Plugin};
pub use run::{Run, Stop, Usage};
pub use sandbox::{Sandbox, SandboxError};
#[doc(hidden)]
pub use stage::{Mocks, Stage};
pub use trail::HttpRequest;

/// Nothing that these locks guard is left half-changed by a panic, so poison is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
