//! The tools as an MCP server, in the stateless protocol and the session-based ones before it.
//!
//! Every `tools/call` is run by [`tools::CallerTools::call`]. `direct_call` takes a plainly valid HTTP call straight
//! there. All other messages go through the `rmcp` library, which runs the sessions and calls `handler`.

mod attachment;
mod direct_call;
mod handler;
pub(crate) mod http;
mod lines;
pub(crate) mod resource;
mod result;
mod session;
mod session_call;
mod sessions;
mod shapes;
pub(crate) mod stdio;
mod tools;

/// The JSON values in one message. Other routes allow more, but `rmcp` holds several copies of each value.
const MAX_VALUES: usize = 100_000;
