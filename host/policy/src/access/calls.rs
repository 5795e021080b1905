//! A plugin's calls to other tools, and the value that it keeps for a conversation.

use super::refusal::UNDECLARED;
use super::{Access, AccessKind, Capability, Refusal};
use crate::limits::{Limit, Limits};

impl Access {
    /// Whether it may call any tool.
    pub fn can_call(&self) -> bool {
        self.grants.has_calls() && self.declares(|capability| matches!(capability, Capability::Calls(_)))
    }

    /// Whether it may call the tool with this exposed name.
    pub fn may_call(&self, tool: &str) -> bool {
        self.grants.calls.matches(tool) && self.declares_call(tool)
    }

    fn declares_call(&self, tool: &str) -> bool {
        self.declares(|capability| matches!(capability, Capability::Calls(tools) if tools.matches(tool)))
    }

    /// The refusal of a call that [`Access::may_call`] does not allow.
    pub fn refuse_call(&self, tool: &str) -> Refusal {
        if !self.declares_call(tool) {
            return Refusal::new(AccessKind::Calls, tool, UNDECLARED);
        }
        // No fix is offered for a name with wildcards, since it would grant more than was asked for.
        let is_name =
            tool.len() <= 64 && tool.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
        Refusal::new(AccessKind::Calls, tool, "calling this tool is not granted")
            .fixed_by(is_name.then(|| self.grants.calls.line_with([tool.to_owned()].into_iter())))
    }

    /// The refusal of a call past the `calls` of `limits`.
    pub fn refuse_more_calls(limits: &Limits) -> Refusal {
        Refusal::new(AccessKind::Calls, "another tool", Limit::Calls.reason())
            .fixed_by(limits.line_raising(Limit::Calls))
    }

    /// Whether it may keep a value for each conversation.
    pub fn has_conversation_state(&self) -> bool {
        self.grants.conversation_state
            && self.declares(|capability| matches!(capability, Capability::ConversationState))
    }
}
