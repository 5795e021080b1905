//! The pipeline and its doors: HTTP, MCP and the command line.

mod bodies;
mod cli;
mod definitions;
mod gate;
mod input;
mod lifecycle;
mod listing;
mod mcp;
mod media;
mod seal;
mod search;
mod starting;
mod support;
mod turns;
