//! The tool catalog and the call pipeline. This crate knows neither wasmtime nor any vendor's format.
//!
//! Every door hands its calls to a [`Batch`], which is the one entrance to the pipeline. What runs a tool is
//! behind the [`Runner`] trait.

mod approvals;
mod audit;
mod budgets;
mod call;
mod catalog;
mod conversation;
mod engine;
mod error;
mod pipeline;
mod runner;
mod scheduling;
pub mod schema;
mod seal;
mod text;

pub use audit::{CallRecord, UNWRITTEN_AUDIT, restore_audit};
pub use budgets::{Budgets, CallerCounts, ModelTokens, NoBudget, Spender};
pub use call::{
    CallContext, Deadline, EffectLog, Hold, HoldOutcome, HttpRequest, MAX_STATE_BYTES, MadeCall, NestedCalls,
    NestedOutcome, NestedOutput, NotStarted, Outgoing, Payload, Place, Receipt,
};
pub use catalog::{CalledBy, Catalog, Definition, Hints, Listing, Plugin, Problem, Tool, escaped_review};
pub use conversation::{AwaitedApproval, Conversation, ConversationId, Requester};
pub use engine::Engine;
pub use error::{ErrorCode, ToolError};
pub use pipeline::{Batch, Counters, Offer, RequestLimits, RunOptions};
pub use runner::{Outcome, Runner, Stop, output};
pub use scheduling::{Admission, Amount, CallerDenied, CoreClaim, Cores, Load, Slot, max_resources_per_call};
pub use seal::{DecoderLoader, Progress, ToolResult};
pub use text::{escape_hidden, escape_hidden_in, escape_json, escape_line};
