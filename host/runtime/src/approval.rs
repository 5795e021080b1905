//! Holds a call until a person has decided.
//!
//! The decision goes through the store, so it can come from another process, or after the call has given up.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolcell_policy::{Caller, format_duration};
use toolcell_sandbox::Call;
use toolcell_store::{Approval, Decision, StoreError};

use crate::audit::Entry;
use crate::catalog::Tool;
use crate::runtime::Runtime;
use crate::seal::ErrorCode;
use crate::visible::visible_line;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_PENDING_PER_CALLER: usize = 100;
/// Over all callers. Past this a call does not wait, and its request stands.
const MAX_WAITING: usize = 256;
const MAX_INPUT_BYTES: usize = 1 << 20;

pub(crate) struct WaitingRoom {
    places: Semaphore,
    pub(crate) closed: CancellationToken,
}

impl Default for WaitingRoom {
    fn default() -> Self {
        Self { places: Semaphore::new(MAX_WAITING), closed: CancellationToken::new() }
    }
}

/// An error code, and what to tell the model.
pub(crate) type Refusal = (ErrorCode, String);

impl Runtime {
    /// Gives the id of an approval for `call`, which is not spent yet.
    pub(crate) async fn await_approval(
        &self,
        caller: &Caller,
        tool: &Tool,
        call: &Call,
        deadline: Instant,
        entry: &mut Entry<'_>,
    ) -> Result<String, Refusal> {
        let (input, parameters) = (&*call.input, call.context.parameters.as_deref());
        if input.len() + parameters.map_or(0, str::len) > MAX_INPUT_BYTES {
            let advice = "A person must read this tool's input before it runs, and it is over 1 MiB. Send less at once.";
            return Err((ErrorCode::InvalidInput, advice.to_owned()));
        }
        let (store, room, settings) = (&self.host.store, &self.host.waiting_room, self.config.approvals);
        let (digest, place) = (tool.plugin.digest(), room.places.try_acquire());
        let subject =
            serde_json::json!([caller.name(), caller.key_digest(), digest, tool.name(), parameters, input]);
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
                expires_at: (asked_at + settings.keep).as_millis() as i64,
                parameters: parameters.map(str::to_owned),
                input: input.to_owned(),
            };
            let asked = store.ask(fingerprint.clone(), approval, MAX_PENDING_PER_CALLER).await;
            let id = asked.map_err(unavailable)?.ok_or_else(too_many)?;
            entry.set_approval(&id);
            let mut is_announced = false;
            loop {
                match store.decision(&id).await.map_err(unavailable)? {
                    Decision::Approved => return Ok(id),
                    Decision::Refused(note) => return Err(refused(&note)),
                    // An equal call has used it, or it was withdrawn, so this one needs its own.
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
                if Instant::now() >= deadline || room.closed.is_cancelled() {
                    return Err(undecided(&id, settings.keep));
                }
                tokio::time::sleep_until(deadline.min(Instant::now() + POLL_INTERVAL)).await;
            }
        }
    }

    /// Gives false if an equal call has spent it first, on any replica, or it is withdrawn or expired.
    pub(crate) async fn spend_approval(&self, id: &str) -> Result<bool, Refusal> {
        self.host.store.remove_approved(id).await.map_err(unavailable)
    }
}

fn refused(note: &str) -> Refusal {
    let reason =
        if note.trim().is_empty() { String::new() } else { format!(" They said: {}", visible_line(note)) };
    (ErrorCode::Denied, format!("A person refused this call, so it did not run. Do not repeat it.{reason}"))
}

fn undecided(id: &str, keep: Duration) -> Refusal {
    let advice = format!(
        "This call needs a person's approval, and has not run. The request, {id}, stays open for up to {}. Tell the user; \
         once it is approved, call again with exactly the same input.",
        format_duration(keep)
    );
    (ErrorCode::ApprovalRequired, advice)
}

fn too_many() -> Refusal {
    let advice = "This call needs a person's approval, and too many others are waiting for theirs. It did not run. Tell the user.";
    (ErrorCode::Overloaded, advice.to_owned())
}

fn unavailable(error: StoreError) -> Refusal {
    tracing::error!("cannot reach the approvals: {error}");
    (
        ErrorCode::Overloaded,
        "The host cannot ask for this call's approval, so it did not run. Try again later.".to_owned(),
    )
}
