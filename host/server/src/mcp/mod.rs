//! The tools as an MCP server, in the stateless protocol and the session-based ones before it.

mod carried;
mod door;
pub(crate) mod http;
mod lines;
mod sessions;
mod shapes;
mod shortcut;
pub(crate) mod stdio;

/// In one message. Fewer than on other routes, since the library holds several copies of each.
const MAX_VALUES: usize = 100_000;
