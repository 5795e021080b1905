//! The tools as an MCP server, in the stateless protocol and the session-based ones before it.
//!
//! Every `tools/call` is run by [`tools::CallerTools::call`]. `stateless_call` takes a stateless HTTP call straight
//! there. All other messages go through the `rmcp` library, which keeps the sessions and calls `handler`.

mod attachment;
mod handler;
pub(crate) mod http;
mod lines;
mod sessions;
mod shapes;
mod stateless_call;
pub(crate) mod stdio;
mod tools;

/// The JSON values in one message. Other routes allow more, but `rmcp` holds several copies of each value.
const MAX_VALUES: usize = 100_000;
