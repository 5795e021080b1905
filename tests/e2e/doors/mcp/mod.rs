//! MCP: with the official clients and conformance suite, and by hand for what those cannot do.

mod client;
mod conformance;
mod direct;
mod http;
mod official_clients;
mod protocol;
mod stdio;

pub(crate) use client::{GENERATIONS, Mcp};
