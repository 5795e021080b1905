//! Puts the host together: loads a config's plugins into the sandbox, serves them through the engine, and follows changes.

pub mod audit;
mod formats;
mod load;
mod runtime;
mod stored;

pub use formats::{answer_unrun, answers, result_json, result_text, tool_list};
pub use load::{discovery, manifest};
pub use runtime::{NotCalled, Runtime, UnknownTool, default_config};
pub use stored::{StartError, approval_json, open_store, record_json, store_location, time_text, tokens};
pub use toolcell_sandbox::{COMPILE_COMMAND, Compiler, compile_main};
