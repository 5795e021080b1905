//! Compiles plugins, and runs each call in a fresh instance with limits and only what was granted.
//!
//! This is the only crate of the host that names wasmtime. A [`Plugin`] is the engine's `Runner`. What a guest
//! returns leaves it unchecked, for the engine to seal.

mod abi;
mod capability;
mod compile;
mod component;
pub mod contract;
mod discovery;
mod error;
mod instance;
mod pacing;
mod plugin;
mod sandbox;

pub use capability::{environment, tape};
pub use compile::{COMPILE_COMMAND, Compiler, compile_main};
pub use component::Component;
pub use discovery::{Discovered, Found, Placement, Proposal};
pub use error::{LoadError, SandboxError, Skipped};
pub use plugin::Plugin;
pub use sandbox::Sandbox;
