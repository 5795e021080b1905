//! The pipeline and its doors: HTTP, MCP and the command line.

mod bodies;
mod cli;
mod definitions;
pub(crate) mod exact;
mod gate;
mod input;
mod lifecycle;
mod listing;
pub(crate) mod mcp;
mod media;
mod seal;
mod search;
mod starting;
pub(crate) mod support;
mod turns;
