//! What belongs to one call: its context while it runs, and its error and receipt afterwards.

mod deadline;
mod effects;
mod error;
mod receipt;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use toolcell_policy::Caller;

pub use self::deadline::Deadline;
pub use self::effects::{EffectLog, HttpRequest};
pub use self::error::{ErrorCode, ToolError};
pub use self::receipt::Receipt;

/// The one value that goes with a call through every step of the pipeline, and into its sandbox.
///
/// The sandbox and the audit share it, so the record of a cancelled call still says what the call did.
pub struct CallContext {
    /// Names the call in its receipt, the audit and the log.
    pub id: Arc<str>,
    /// Whose rights and storage the call has.
    pub caller: Caller,
    /// When the tool is stopped.
    pub deadline: Deadline,
    /// What the call has used, done and been refused so far.
    pub effects: EffectLog,
    /// Whether the model was given the tool's strict schema. If so, a slip in the input is not corrected.
    pub is_strict: bool,
    /// The caller's settings for the tool.
    pub parameters: Option<Value>,
    /// The model that made the call, if it came through the gateway.
    pub model: Option<String>,
    /// The conversation so far as JSON, if the plugin is granted `transcript`. It is large, so the runner takes it.
    pub transcript: Mutex<Option<String>>,
    /// The tool's counters, summed over its earlier calls in the same gateway request.
    pub prior_usage: BTreeMap<String, u64>,
}

impl CallContext {
    /// The context of a call from `caller`. Its `timeout` does not run until the tool does.
    pub(crate) fn new(id: Arc<str>, caller: Caller, timeout: Duration) -> Self {
        Self {
            id,
            caller,
            deadline: Deadline::paused(timeout),
            effects: EffectLog::default(),
            is_strict: false,
            parameters: None,
            model: None,
            transcript: Mutex::default(),
            prior_usage: BTreeMap::new(),
        }
    }

    /// The context of a guest that the host runs for itself, outside the pipeline. Its `timeout` runs from now.
    pub fn internal(id: &str, timeout: Duration) -> Self {
        let context = Self::new(id.into(), Caller::LOCAL, timeout);
        context.deadline.resume();
        context
    }
}

pub(crate) fn new_call_id() -> Arc<str> {
    let mut id = *b"call_000000000000000000000000";
    _ = hex::encode_to_slice(rand::random::<[u8; 12]>(), &mut id[5..]);
    String::from_utf8_lossy(&id).into()
}
