//! Asks a person to approve a call, and waits for the decision.
//!
//! The decision goes through the store, so it can come from another process, or after the call has given up.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolcell_policy::format_duration;
use toolcell_store::{Approval, Decision, Store, StoreError};

use crate::audit::OpenRecord;
use crate::call::{CallContext, ErrorCode, ToolError};
use crate::catalog::Tool;
use crate::text::escape_line;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_PENDING_PER_CALLER: usize = 100;
/// Over all callers. A call past this many does not wait, but its request for approval stays open.
const MAX_WAITING: usize = 256;
const MAX_INPUT_BYTES: usize = 1 << 20;

pub(crate) struct ApprovalQueue {
    store: Arc<dyn Store>,
    waiting: Semaphore,
    pub(crate) stopping: CancellationToken,
}

/// One call that needs a person's approval.
pub(crate) struct Question<'a> {
    pub(crate) context: &'a CallContext,
    pub(crate) tool: &'a Tool,
    pub(crate) input: &'a str,
    /// When the call stops waiting.
    pub(crate) deadline: Instant,
    /// For how long the request stays open.
    pub(crate) keep: Duration,
}

impl ApprovalQueue {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, waiting: Semaphore::new(MAX_WAITING), stopping: CancellationToken::new() }
    }

    /// Returns the id of an approval for the call, which is not spent yet.
    pub(crate) async fn ask(
        &self,
        question: &Question<'_>,
        record: &mut OpenRecord<'_>,
    ) -> Result<String, ToolError> {
        let &Question { context, tool, input, deadline, keep } = question;
        let (caller, parameters) = (&context.caller, context.parameters.as_ref().map(Value::to_string));
        if input.len() + parameters.as_ref().map_or(0, String::len) > MAX_INPUT_BYTES {
            let advice = "A person must read this tool's input before it runs, and it is over 1 MiB. Send less at once.";
            return Err(ErrorCode::InvalidInput.with(advice));
        }
        let (store, digest, place) = (&self.store, &*tool.plugin.digest, self.waiting.try_acquire());
        let subject = json!([caller.name(), caller.key_digest(), digest, tool.name(), parameters, input]);
        let fingerprint = hex::encode(Sha256::digest(subject.to_string()));
        let deadline = if place.is_ok() { deadline } else { Instant::now() };
        loop {
            let asked_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let approval = Approval {
                id: format!("{:012x}", rand::random::<u64>() >> 16),
                caller: caller.name().to_owned(),
                tool: tool.name().to_owned(),
                digest: digest.to_owned(),
                asked_at: asked_at.as_millis() as i64,
                expires_at: (asked_at + keep).as_millis() as i64,
                parameters: parameters.clone(),
                input: input.to_owned(),
            };
            let asked = store.ask(fingerprint.clone(), approval, MAX_PENDING_PER_CALLER).await;
            let id = asked.map_err(unavailable)?.ok_or_else(too_many)?;
            record.set_approval(&id);
            let mut is_announced = false;
            loop {
                match store.decision(&id).await.map_err(unavailable)? {
                    Decision::Approved => return Ok(id),
                    Decision::Refused(note) => return Err(refused(&note)),
                    // An equal call spent the approval, or it was withdrawn, so this call must ask again.
                    Decision::Gone if Instant::now() < deadline => break,
                    Decision::Pending | Decision::Gone => {}
                }
                if !std::mem::replace(&mut is_announced, true) {
                    let (tool, caller) = (tool.name(), caller.name());
                    tracing::info!(
                        tool,
                        caller,
                        "a call waits for approval; see it with `toolcell approvals show {id}`"
                    );
                }
                if Instant::now() >= deadline || self.stopping.is_cancelled() {
                    return Err(undecided(&id, keep));
                }
                tokio::time::sleep_until(deadline.min(Instant::now() + POLL_INTERVAL)).await;
            }
        }
    }

    /// Returns false if an equal call has spent the approval first, on any replica, or it is withdrawn or expired.
    pub(crate) async fn spend(&self, id: &str) -> Result<bool, ToolError> {
        self.store.remove_approved(id).await.map_err(unavailable)
    }
}

fn refused(note: &str) -> ToolError {
    let reason =
        if note.trim().is_empty() { String::new() } else { format!(" They said: {}", escape_line(note)) };
    ErrorCode::Denied
        .with(format!("A person refused this call, so it did not run. Do not repeat it.{reason}"))
}

fn undecided(id: &str, keep: Duration) -> ToolError {
    ErrorCode::ApprovalRequired.with(format!(
        "This call needs a person's approval, and has not run. The request, {id}, stays open for up to {}. Tell the user; \
         once it is approved, call again with exactly the same input.",
        format_duration(keep)
    ))
}

fn too_many() -> ToolError {
    let advice = "This call needs a person's approval, and too many others are waiting for theirs. It did not run. Tell the user.";
    ErrorCode::Overloaded.with(advice)
}

fn unavailable(error: StoreError) -> ToolError {
    tracing::error!("cannot reach the approvals: {error}");
    ErrorCode::Overloaded
        .with("The host cannot ask for this call's approval, so it did not run. Try again later.")
}
