//! Asks a person to approve a call, or one of its requests or writes, and waits for the decision.
//!
//! The decision goes through the store, so it can come from another process, or after the call has given up.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolcell_policy::{Marks, User};
use toolcell_store::{Approval, Decision, Store, StoreError};

use crate::conversation::{AwaitedApproval, Cause, Requester};
use crate::error::{ErrorCode, ToolError};
use crate::scheduling::WaitingRoom;
use crate::text::escape_line;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A call that waits says so this often, and is believed for twice as long. A host that is killed cannot say that it left.
const PRESENCE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_PENDING_PER_USER: usize = 100;
/// Over all callers. A call that finds no place, or loses it, stops waiting, but its request for approval stays open.
const MAX_WAITING: usize = 256;
const MAX_INPUT_BYTES: usize = 1 << 20;

pub(crate) struct ApprovalQueue {
    store: Arc<dyn Store>,
    waiting: WaitingRoom,
    pub(crate) stopping: CancellationToken,
}

/// One call, or one thing that a running call tries, that needs a person's approval.
pub(crate) struct Question<'a> {
    pub(crate) requester: &'a Requester,
    pub(crate) plugin: &'a str,
    pub(crate) tool: &'a str,
    pub(crate) digest: &'a str,
    pub(crate) parameters: Option<&'a Value>,
    pub(crate) input: &'a str,
    /// What a flow rule holds: the part of the call that an approval releases, and a JSON object that shows it.
    pub(crate) held: Option<(&'a str, Value)>,
    /// When the call stops waiting.
    pub(crate) deadline: Instant,
    /// For how long the request stays open.
    pub(crate) keep: Duration,
}

/// What came of a [`Question`].
pub(crate) enum Answer {
    /// The id of an approval, which is not spent yet.
    Approved(String),
    /// What the person said, as the end of a message to the model.
    Refused(String),
    /// The id of the request, which stays open.
    Undecided(String),
}

impl Question<'_> {
    /// Equal questions share one request for approval.
    fn fingerprint(&self, parameters: Option<&str>) -> String {
        let Requester { caller, user, conversation, .. } = self.requester;
        let mut subject = vec![json!(caller.name()), json!(caller.credential())];
        subject.extend(
            [Some(self.digest), Some(self.tool), parameters, Some(self.input)].map(|text| json!(text)),
        );
        subject.extend(user.as_ref().map(|user| json!(user.as_str())));
        subject.extend(self.held.as_ref().map(|(scope, _)| json!([conversation.id().as_str(), scope])));
        hex::encode(Sha256::digest(Value::Array(subject).to_string()))
    }

    /// What is held and what raised each mark, as JSON. None if there is neither.
    fn flow(&self) -> Option<String> {
        let conversation = &self.requester.conversation;
        let shown = self.held.as_ref().map(|(_, shown)| shown.clone());
        let mut flow = shown.or_else(|| (!conversation.marks().is_empty()).then(|| json!({})))?;
        let user = self.requester.user.as_ref().map(User::as_str);
        let cause = |mark| Some(Cause { user: None, ..conversation.cause(mark)?.for_user(user) });
        let [untrusted, private] = [Marks::UNTRUSTED, Marks::PRIVATE].map(cause);
        flow["marks"] = json!({"untrusted": untrusted, "private": private});
        Some(flow.to_string())
    }
}

impl ApprovalQueue {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, waiting: WaitingRoom::new(MAX_WAITING), stopping: CancellationToken::new() }
    }

    /// Waits for a decision. `on_asked` is given the id of the request as soon as it has one.
    pub(crate) async fn ask(
        &self,
        question: &Question<'_>,
        mut on_asked: impl FnMut(&str),
    ) -> Result<Answer, ToolError> {
        let &Question { requester, tool, digest, input, deadline, keep, .. } = question;
        let (caller, parameters) = (requester.caller.name(), question.parameters.map(Value::to_string));
        if input.len() + parameters.as_ref().map_or(0, String::len) > MAX_INPUT_BYTES {
            let advice = "A person must read this tool's input before it runs, and it is over 1 MiB. Send less at once.";
            return Err(ErrorCode::InvalidInput.with(advice));
        }
        let store = &self.store;
        let place =
            (Instant::now() < deadline).then(|| self.waiting.enter(caller, question.plugin)).flatten();
        let fingerprint = question.fingerprint(parameters.as_deref());
        let may_wait = || Instant::now() < deadline && place.as_ref().is_some_and(|place| place.is_kept());
        loop {
            let asked_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let approval = Approval {
                id: format!("{:012x}", rand::random::<u64>() >> 16),
                caller: caller.to_owned(),
                user: requester.user.as_ref().map(User::to_string),
                conversation: Some(requester.conversation.id().to_string()),
                tool: tool.to_owned(),
                digest: digest.to_owned(),
                asked_at: asked_at.as_millis() as i64,
                expires_at: (asked_at + keep).as_millis() as i64,
                parameters: parameters.clone(),
                input: input.to_owned(),
                flow: question.flow(),
            };
            let asked = store.ask(fingerprint.clone(), approval, MAX_PENDING_PER_USER).await;
            let id = asked.map_err(unavailable)?.ok_or_else(too_many)?;
            on_asked(&id);
            let (mut is_announced, mut next_presence) = (false, Instant::now());
            loop {
                match store.decision(&id).await.map_err(unavailable)? {
                    Decision::Approved => return Ok(Answer::Approved(id)),
                    Decision::Refused(note) => return Ok(Answer::Refused(quoted(&note))),
                    // An equal call spent the approval, or it was withdrawn, so this call must ask again.
                    Decision::Gone if may_wait() => break,
                    Decision::Pending | Decision::Gone => {}
                }
                if !std::mem::replace(&mut is_announced, true) {
                    if let Some(approvals) = &requester.approvals {
                        _ = approvals.try_send(AwaitedApproval { id: id.clone(), tool: tool.to_owned() });
                    }
                    tracing::info!(
                        tool,
                        caller,
                        "a call waits for approval; see it with `toolcell approvals show {id}`"
                    );
                }
                if !may_wait() || self.stopping.is_cancelled() {
                    return Ok(Answer::Undecided(id));
                }
                if Instant::now() >= next_presence {
                    next_presence = Instant::now() + PRESENCE_INTERVAL;
                    let time = deadline.saturating_duration_since(Instant::now()).min(2 * PRESENCE_INTERVAL);
                    store.note_waiting(&id, time).await.map_err(unavailable)?;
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

fn quoted(note: &str) -> String {
    if note.trim().is_empty() { String::new() } else { format!(" They said: {}", escape_line(note)) }
}

/// What the model should do about the request `id`, which nobody has decided.
pub(crate) fn advice_on_undecided(id: &str, keep: Duration) -> String {
    format!(
        "The request, {id}, stays open for up to {}. Tell the user; once it is approved, call again with exactly the \
         same input.",
        toolcell_policy::format_duration(keep)
    )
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
