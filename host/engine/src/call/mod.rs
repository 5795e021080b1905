//! What belongs to one call: its context while it runs, and its receipt afterwards.

mod conversation_state;
mod deadline;
mod early_output;
mod effects;
mod gate;
pub(crate) mod nested;
mod person;
mod places;
mod receipt;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use toolcell_policy::{AccessKind, Marks, RequestSecrets, User};

pub(crate) use self::conversation_state::ConversationState;
pub use self::conversation_state::MAX_STATE_BYTES;
pub use self::deadline::Deadline;
pub(crate) use self::early_output::EarlyOutput;
pub use self::effects::{EffectLog, HttpRequest};
pub(crate) use self::gate::{Gate, Oversight};
pub use self::gate::{Hold, HoldOutcome, Outgoing, Payload};
pub use self::nested::{NestedCalls, NestedOutcome, NestedOutput, NotStarted};
pub use self::places::Place;
pub use self::receipt::{MadeCall, Receipt};
use crate::conversation::{Cause, Conversations, Group, Requester, Storing};
use crate::error::ToolError;

/// The one value that goes with a call through every step of the pipeline, and into its sandbox.
///
/// The sandbox and the audit share it, so the record of a cancelled call still says what the call did.
pub struct CallContext {
    /// Names the call in its receipt, the audit and the log.
    pub id: Arc<str>,
    /// Whose rights and storage the call has, and its conversation.
    pub requester: Requester,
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
    /// What the runner wants done if the host refuses an output that the tool took for a success.
    pub if_refused: Mutex<Option<BoxFuture<'static, ()>>>,
    /// The tool's exposed name.
    pub(crate) tool: Arc<str>,
    pub(crate) group: Option<Group>,
    /// The call waits for a slot no longer than this, since its request then ends.
    pub(crate) start_by: Option<Instant>,
    pub(crate) gate: OnceLock<Box<Gate>>,
    /// Whether it runs before any conversation could reach it, so that no flow rule applies.
    pub(crate) is_discovery: bool,
    /// The call that made this one.
    pub(crate) parent: Option<Arc<Self>>,
    pub(crate) nested: OnceLock<Box<NestedCalls>>,
    pub(crate) state: OnceLock<Box<ConversationState>>,
    /// Whether code reads the result: the parent's, or a program in a vendor's sandbox.
    pub is_read_by_code: bool,
    /// The most bytes of text, and of structured output, in the result.
    pub(crate) max_output: usize,
    pub(crate) early_output: Mutex<EarlyOutput>,
}

impl CallContext {
    /// The context of a call for `requester`. Its `timeout` does not run until the tool does.
    pub(crate) fn new(id: Arc<str>, tool: Arc<str>, requester: Requester, timeout: Duration) -> Self {
        Self {
            id,
            requester,
            deadline: Deadline::paused(timeout),
            effects: EffectLog::default(),
            is_strict: false,
            parameters: None,
            model: None,
            transcript: Mutex::default(),
            prior_usage: BTreeMap::new(),
            if_refused: Mutex::default(),
            tool,
            group: None,
            start_by: None,
            gate: OnceLock::new(),
            is_discovery: false,
            parent: None,
            nested: OnceLock::new(),
            state: OnceLock::new(),
            is_read_by_code: false,
            max_output: 0,
            early_output: Mutex::default(),
        }
    }

    /// The context of a guest that the host runs for itself, outside the pipeline. Its `timeout` runs from now.
    pub fn internal(id: &str, timeout: Duration) -> Self {
        let context = Self::new(id.into(), id.into(), Requester::host(), timeout);
        context.deadline.resume();
        context
    }

    /// The context of a plugin that finds its tools. It may send whatever its grants allow.
    pub fn for_discovery(timeout: Duration, secrets: RequestSecrets) -> Self {
        let requester = Requester { secrets, ..Requester::host() };
        Self { is_discovery: true, requester, ..Self::internal("discover", timeout) }
    }

    /// Notes a read of a file, a key or the transcript, which the receipt names.
    pub fn note_read(&self, access: AccessKind, target: &str, marks: Marks) {
        self.effects.record_read(access, target);
        let what = if access == AccessKind::Kv { &format!("the stored key {target}") } else { target };
        self.expose(marks, what, false);
    }

    /// Notes a response from `url`.
    pub fn note_response(&self, url: &str, marks: Marks) {
        self.expose(marks, url, false);
    }

    /// Notes that the call learnt something of `place` short of its content, such as that it exists.
    pub fn note_glimpse(&self, place: &str, marks: Marks) {
        self.expose(marks, place, true);
    }

    /// `private` rises at once, since the call itself could send the data on. `untrusted` waits for the result.
    fn expose(&self, marks: Marks, what: &str, is_vague: bool) {
        let earlier = self.effects.record_exposure(marks, what, is_vague);
        if marks.private && !earlier.private {
            self.requester.conversation.raise(Marks::PRIVATE, None, |mark| self.cause(mark));
        }
    }

    /// Raises and stores `of_output` and the marks of what the call has read so far. If it fails, nothing of the call may be passed on.
    pub(crate) async fn store_marks(
        &self,
        conversations: &Conversations,
        of_output: Marks,
        is_enforced: bool,
    ) -> Result<(), ToolError> {
        let read = self.effects.marks();
        if Conversations::has_stored(&self.requester, read | of_output) {
            return Ok(());
        }
        // A tool that read nothing keeps working while the database is down.
        let storing = if is_enforced && !read.is_empty() { Storing::Required } else { Storing::Eventually };
        let raised = conversations
            .raise(&self.requester, read | of_output, self.group, storing, |mark| self.cause(mark));
        raised.await.or_else(|error| if is_enforced { Err(error) } else { Ok(()) })
    }

    /// This call as the cause of `mark`.
    pub(crate) fn cause(&self, mark: Marks) -> Cause {
        let mut reads = self.effects.reads_behind(mark);
        if reads.is_empty() {
            reads.push("the plugin's own output".to_owned());
        }
        let user = self.requester.user.as_ref().map(User::to_string);
        Cause { tool: Some(self.tool.to_string()), call_id: Some(self.id.to_string()), reads, user }
    }
}

pub(crate) fn new_call_id() -> Arc<str> {
    let mut id = *b"call_000000000000000000000000";
    _ = hex::encode_to_slice(rand::random::<[u8; 12]>(), &mut id[5..]);
    str::from_utf8(&id).unwrap_or_default().into()
}
