//! The policy crate through its public interface. No test opens a socket or resolves a name.

mod access;
mod addresses;
mod callers;
mod config;
mod dirs;
mod docs;
mod errors;
mod fixes;
mod matching;
mod paths;
mod review;
mod secrets;
mod sources;
mod support;
mod targets;
mod upstreams;
