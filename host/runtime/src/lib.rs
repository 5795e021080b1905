//! The tool catalog and the call pipeline: toolcell as a library.
//!
//! Every door goes through [`Runtime::call`]: resolve, authorize, validate, approve, run, seal, record.

mod approval;
mod audit;
mod call_span;
mod catalog;
mod changes;
mod conversation;
mod definition;
mod inspect;
mod listing;
mod live;
mod loader;
mod parameters;
mod pipeline;
mod receipt;
mod roster;
mod runtime;
mod schema;
mod seal;
mod search;
mod source;
mod stored;
// For `toolcell test`, and no part of the library's interface.
#[doc(hidden)]
pub mod trial;
mod turn;
mod unrun;
mod visible;

pub use audit::CallRecord;
pub use catalog::{Plugin, Problem, Tool};
pub use conversation::{Counters, Offer, Report, Setting};
pub use inspect::{Concern, InspectedTool, Inspection, Warning};
pub use listing::{Hints, Listing};
pub use live::Live;
pub use pipeline::{CallOptions, UnknownTool};
pub use receipt::Receipt;
pub use roster::Barred;
pub use runtime::{Runtime, StartError, default_config};
pub use seal::{ErrorCode, ToolError, ToolResult};
pub use stored::{approval_json, open_store, record_json, store_location};
pub use toolcell_sandbox::{COMPILE_COMMAND, Compiler, HttpRequest, compile_main};
pub use turn::{MAX_CALLS_PER_TURN, answer_unrun};
pub use unrun::Unstarted;
pub use visible::{visible, visible_json, visible_line};

/// Nothing that these locks guard is left half-changed by a panic, so poison is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
