//! The tool catalog and the call pipeline: toolcell as a library.
//!
//! Every door goes through [`Runtime::call`]: resolve, authorize, validate, run, seal.

mod catalog;
mod conversation;
mod definition;
mod inspect;
mod listing;
mod live;
mod parameters;
mod pipeline;
mod receipt;
mod runtime;
mod schema;
mod seal;
mod search;
// For `toolcell test`, and no part of the library's interface.
#[doc(hidden)]
pub mod trial;
mod turn;
mod visible;

pub use catalog::{Plugin, Problem, Tool};
pub use conversation::{Counters, Offer, Report, Setting};
pub use inspect::{Concern, InspectedTool, Inspection, Warning};
pub use listing::{Hints, Listing};
pub use live::Live;
pub use pipeline::{CallOptions, UnknownTool};
pub use receipt::Receipt;
pub use runtime::{Runtime, StartError, default_config};
pub use seal::{ErrorCode, ToolError, ToolResult};
pub use toolcell_sandbox::{COMPILE_COMMAND, Compiler, HttpRequest, compile_main};
pub use turn::{MAX_CALLS_PER_TURN, answer_unrun};
pub use visible::{visible, visible_line};
