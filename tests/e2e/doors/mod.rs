//! The pipeline and its doors: HTTP, MCP and the command line.

mod cli;
pub(crate) mod exact;
mod http;
pub(crate) mod mcp;
pub(crate) mod pipeline;
mod search;
pub(crate) mod support;
