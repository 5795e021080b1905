//! The built-ins that bridge MCP servers and OpenAPI services, against real ones.

mod mcp;
mod openapi;
pub(crate) mod servers;
mod unreliable;
