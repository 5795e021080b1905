//! The two steps for the flow rules: giving a call its gate before it runs, and marking its conversation afterwards.

use std::sync::Arc;

use toolcell_policy::Link;
use toolcell_wire::Block;

use super::InFlight;
use crate::call::Gate;
use crate::catalog::Tool;
use crate::conversation::{Conversations, Known};
use crate::error::ToolError;
use crate::seal::{ToolResult, account_of_calls};

/// The most links that one search makes known.
const MAX_LINKS: usize = 100;

/// A call with no gate can neither send nor write.
pub(super) async fn set_gate(call: &InFlight<'_>, tool: &Tool, input: &str, is_call_approved: bool) {
    let (plugin, config) = (&tool.plugin, &call.catalog.config);
    let gate = Box::new(Gate {
        oversight: Arc::clone(&call.engine.oversight),
        flow: config.flow,
        approvals: config.approvals,
        admission: Arc::clone(&plugin.admission),
        plugin: Arc::clone(&plugin.name),
        digest: Arc::clone(&plugin.digest),
        input: input.to_owned(),
        recipients: tool.definition.recipients.clone(),
        is_read_only_builtin: tool.is_read_only_builtin(),
        may_relay: tool.may_relay(),
        is_call_approved,
        user_words: call.options.user_words.clone(),
        progress: Default::default(),
    });
    if is_call_approved {
        gate.learn_recipients(&call.context).await;
    }
    _ = call.context.gate.set(gate);
}

/// Whether the call has anything to add to its conversation. Most have not, and so skip [`mark`].
pub(super) fn has_news(call: &mut InFlight<'_>, tool: &Tool) -> bool {
    let marks = call.record.receipt().marks | tool.plugin.marks_of_output();
    let has_news = is_search(tool) || !Conversations::has_stored(&call.context.requester, marks);
    if !has_news {
        call.record.receipt().marks = marks;
    }
    has_news
}

fn is_search(tool: &Tool) -> bool {
    tool.plugin.builtin.as_deref() == Some("web_search")
}

/// Raises the marks of what the call read. If they cannot be stored, its result must be withheld.
pub(super) async fn mark(call: &mut InFlight<'_>, tool: &Tool, result: &ToolResult) -> Result<(), ToolError> {
    let (context, conversations) = (&call.context, &call.engine.oversight.conversations);
    let (of_output, is_enforced) = (tool.plugin.marks_of_output(), call.catalog.config.flow.is_enforced());
    call.record.receipt().marks |= of_output;
    if let Err(mut error) = context.store_marks(conversations, of_output, is_enforced).await {
        if tool.has_effects() {
            error.message += " The call has run, and may have had its effect.";
        }
        error
            .message
            .extend(account_of_calls(&call.record.receipt().calls, true).map(|told| format!(" {told}")));
        return Err(error);
    }
    if is_search(tool) {
        let links = result.content().iter().filter_map(|block| match block {
            Block::SearchResult { source, .. } => Link::parse(source),
            _ => None,
        });
        let known = links.take(MAX_LINKS).map(|link| Known::link(context.requester.user.as_ref(), &link));
        conversations.learn(&context.requester, &known.collect::<Vec<_>>()).await;
    }
    Ok(())
}
