//! The clients' side: requests, and the patterns in which they are sent.

mod burst;
mod client;
mod job;
mod mcp;
mod samples;
mod streams;

pub(crate) use self::burst::Burst;
pub(crate) use self::client::{Call, Client, Outcome, get, post, tool_call};
pub(crate) use self::job::{Job, take_turns};
pub(crate) use self::mcp::{Session, mcp_call};
pub(crate) use self::samples::Samples;
pub(crate) use self::streams::Streams;
use crate::Result;

/// On one thread, which leaves the rest of the machine to the servers.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
