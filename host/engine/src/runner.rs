//! The boundary between the pipeline and whatever runs a tool.

use std::sync::Arc;

use futures::future::BoxFuture;
use toolcell_policy::{Access, Limits, Refusal};

use crate::call::CallContext;
use crate::scheduling::{CoreClaim, Slot};

/// Runs the tools of one plugin. The sandbox implements this for WebAssembly components.
pub trait Runner: Send + Sync {
    /// What the plugin may reach.
    fn access(&self) -> &Access;

    /// What each call may use.
    fn limits(&self) -> &Limits;

    /// Runs the plugin's `tool` on `input`, which is JSON that satisfies the tool's schema.
    ///
    /// The runner stops the tool at the context's deadline, and logs its effects there. Dropping the future
    /// ends the call. It asks the context before each request or write, and tells it of each read. If the tool outlives the future for a moment, a clone of `slot` must live as long.
    /// Before it uses more memory or descriptors than the slot came with, it asks the slot.
    fn run(
        &self,
        tool: &str,
        input: String,
        context: &Arc<CallContext>,
        slot: &Slot,
    ) -> BoxFuture<'_, Outcome>;

    /// Asks `tool` whether it can use the context's `parameters`, with no grant but `config`. A failure says why not.
    fn check_parameters(&self, tool: &str, context: &Arc<CallContext>, slot: &Slot)
    -> BoxFuture<'_, Outcome>;

    /// The place in line of a new call, if so many of `caller`'s calls wait for a core that it must not start yet.
    fn claim_if_backlogged(&self, _caller: &str) -> Option<CoreClaim> {
        None
    }

    /// Whether the plugin may ask `model`, on some upstream.
    fn check_model(&self, model: &str) -> Result<(), Refusal>;

    /// One lock for each directory that the call can write to, shared with every other plugin that is granted it.
    fn directory_locks(&self, context: &CallContext) -> Vec<Arc<tokio::sync::Mutex<()>>>;
}

/// What the tool returned, unchecked, or why it did not return.
pub type Outcome = Result<Result<output::Output, output::Failure>, Stop>;

/// Why a tool did not return. The details are in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// It used all its fuel.
    #[error("ran out of fuel")]
    OutOfFuel,
    /// It was refused memory, and then trapped.
    #[error("ran out of memory")]
    OutOfMemory,
    /// Its deadline passed.
    #[error("ran out of time")]
    Timeout,
    /// It trapped, exited, or misused the host.
    #[error("crashed")]
    Crashed,
    /// It used all its stack.
    #[error("crashed")]
    StackOverflow,
    /// What it returned could not be read, or was too large to copy out.
    #[error("returned something unreadable or too large")]
    InvalidOutput,
    /// It went on writing output far past its limit.
    #[error("flooded its output")]
    OutputFlood,
    /// It went on calling other tools far past its limit.
    #[error("flooded the host with calls")]
    CallFlood,
    /// The host could not set up a grant.
    #[error("could not be given its directories")]
    GrantUnavailable,
    /// It waited too long for more of the host's memory or descriptors.
    #[error("found the host full")]
    HostFull,
    /// The operator took away a grant that it had.
    #[error("lost a grant")]
    Revoked,
}

/// What a tool returns. All of it is untrusted.
#[expect(missing_docs, reason = "the types of `toolcell:plugin`, which `wit/` documents")]
pub mod output {
    #[derive(Default)]
    pub struct Output {
        pub content: Vec<Content>,
        pub structured: Option<String>,
        pub usage: Vec<(String, u32)>,
    }

    pub enum Content {
        Text(String),
        Media { media_type: String, title: Option<String>, data: Vec<u8> },
        SearchResult { source: String, title: String, passages: Vec<String> },
        Unknown,
    }

    pub struct Failure {
        pub kind: FailureKind,
        pub message: String,
        pub usage: Vec<(String, u32)>,
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum FailureKind {
        Failed,
        InvalidInput,
        Denied,
    }
}
