//! Applies the flow rules to the requests and writes of a running call.
//!
//! A runner asks before a request leaves or a write begins. What a rule holds waits here for a person, or fails.

mod evidence;
mod holding;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;
use toolcell_policy::{
    Access, AccessKind, ApprovalSettings, FlowSettings, Link, Marks, RecipientRule, Route, Rule, Target,
    UserWords,
};

use self::holding::{Held, Scope};
pub use self::holding::{Hold, HoldOutcome};
use super::CallContext;
use crate::approvals::ApprovalQueue;
use crate::conversation::{Conversations, Known};
use crate::error::ToolError;
use crate::scheduling::{Admission, Callers};

/// A request that a grant allows.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// Its method and URL.
    pub target: &'a Target,
    /// The grants that allow it.
    pub route: Route,
}

/// The rest of a request, which is read only if a rule may hold it. It has none of the host's secrets yet.
#[derive(Default)]
pub struct Payload {
    /// Each name and value.
    pub headers: Vec<(String, String)>,
    /// Whether the headers can carry no more than a few bits.
    pub has_plain_headers: bool,
    /// The body, or its start.
    pub body: Vec<u8>,
    /// Whether the body may go on after `body`.
    pub is_body_cut: bool,
}

/// The parts of the engine that a gate uses. A call can outlive its batch for a moment, so they are shared.
pub(crate) struct Oversight {
    pub(crate) callers: Callers,
    pub(crate) approvals: ApprovalQueue,
    pub(crate) conversations: Arc<Conversations>,
}

/// What the rules need to know of one call, if its plugin can send or write anything.
pub(crate) struct Gate {
    pub(crate) oversight: Arc<Oversight>,
    pub(crate) flow: FlowSettings,
    pub(crate) approvals: ApprovalSettings,
    pub(crate) admission: Arc<Admission>,
    pub(crate) plugin: Arc<str>,
    pub(crate) digest: Arc<str>,
    pub(crate) input: String,
    pub(crate) recipients: Option<Arc<RecipientRule>>,
    pub(crate) is_read_only_builtin: bool,
    /// Whether the tool may ask a service to fetch the `url` of its input.
    pub(crate) may_relay: bool,
    pub(crate) is_call_approved: bool,
    pub(crate) user_words: Option<Arc<UserWords>>,
    pub(crate) progress: Progress,
}

/// What has been decided for one call so far.
#[derive(Default)]
pub(crate) struct Progress {
    /// A call asks one question at a time.
    asking: tokio::sync::Mutex<()>,
    released: Mutex<Vec<Scope>>,
    /// The call's result, once something of it was held and did not pass.
    stopped: Mutex<Option<ToolError>>,
    /// The call's result if the question that it is asking gets no answer, as when the tool drops its request.
    unanswered: Mutex<Option<ToolError>>,
    known_fetches: AtomicUsize,
    recipients: evidence::LazyRecipients,
}

impl CallContext {
    fn marks(&self) -> Marks {
        self.requester.conversation.marks_for(self.group)
    }

    /// Whether `request` may leave whatever it carries. If not, [`CallContext::clear_request`] decides.
    pub fn may_send(&self, request: Outgoing<'_>) -> bool {
        self.gate.get().map_or(self.is_discovery, |gate| {
            gate.flow.hold_request(self.marks(), &gate.presume_nothing(request)).is_none()
                || gate.has_released(&Scope::origin_of(request.target))
        })
    }

    /// Whether more of a request's body may leave. The call may have read private data since the request began.
    pub fn may_go_on_sending(&self, access: &Access, request: Outgoing<'_>) -> bool {
        let Some(gate) = self.gate.get() else { return self.is_discovery };
        let rule = gate.flow.hold_request(self.marks(), &gate.presume_nothing(request));
        let scope = || Scope::origin_of(request.target);
        rule != Some(Rule::OpenGrant)
            || gate.has_released(&scope())
            || gate.without_asking(self, scope(), Rule::OpenGrant.refuse_request(access, request.target))
    }

    /// Applies the rules to a request, and waits for a person if one holds it. Returns whether it may leave.
    pub async fn clear_request(&self, access: &Access, request: Outgoing<'_>, payload: Payload) -> bool {
        let Some(gate) = self.gate.get() else { return false };
        let sending = gate.gather(self, request, &payload).await;
        let Some(rule) = gate.flow.hold_request(self.marks(), &sending) else { return true };
        let (target, refusal) = (request.target, rule.refuse_request(access, request.target));
        let held = Held { scope: Scope::origin_of(target), refusal, request: Some((target, payload)) };
        gate.hold(self, access, held).await
    }

    /// Applies the rules to a write to files or storage, and waits for a person if one holds it.
    pub async fn clear_write(&self, access: &Access, kind: AccessKind, target: &str) -> bool {
        let Some(gate) = self.gate.get() else { return false };
        let Some(rule) = gate.flow.hold_write(self.marks(), gate.is_call_approved) else { return true };
        let held = Held { scope: Scope::Writes, refusal: rule.refuse_write(kind, target), request: None };
        Box::pin(gate.hold(self, access, held)).await
    }

    /// Notes that a GET with no body was redirected. If its URL is known, so is the one that it leads to.
    pub async fn note_redirect(&self, target: &Target, has_plain_headers: bool, location: &str) {
        let (Some(gate), link) = (self.gate.get(), Link::of(target)) else { return };
        if (has_plain_headers || gate.is_read_only_builtin)
            && let Some(next) = link.join(location)
            && gate.knows_link(self, &link).await
        {
            let known = Known::link(self.requester.user.as_ref(), &next);
            gate.oversight.conversations.learn(&self.requester, &[known]).await;
        }
    }

    /// The result of a call of which something was held and did not pass, whatever its tool made of that.
    pub(crate) fn stopped_by_flow(&self) -> Option<ToolError> {
        let Progress { stopped, unanswered, .. } = &self.gate.get()?.progress;
        stopped.lock().clone().or_else(|| unanswered.lock().clone())
    }
}
