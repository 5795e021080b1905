//! The policy crate through its public interface. No test opens a socket or resolves a name.

mod config;
mod flow;
mod grants;
mod recheck;
mod support;
