//! The tools as an MCP server, in the stateless protocol and the session-based ones before it.

mod door;
pub(crate) mod http;
mod sessions;
mod shapes;
pub(crate) mod stdio;

/// The library parses a message with no limit on its values, so its size has to bound them.
const MAX_MESSAGE_BYTES: usize = 4 << 20;
