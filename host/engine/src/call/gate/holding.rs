//! What becomes of a request or a write that a rule holds.

use serde::Serialize;
use serde_json::{Value, json};
use toolcell_policy::{Access, FlowMode, Link, Refusal, Target};

use super::{Gate, Payload};
use crate::approvals::{Answer, Question, advice_on_undecided};
use crate::call::CallContext;
use crate::error::{ErrorCode, ToolError};
use crate::text::hide_settings;

/// A request or a write that a flow rule held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hold {
    /// What was held and why, and the line that would let it pass.
    #[serde(flatten)]
    pub refusal: Refusal,
    /// What became of it.
    pub outcome: HoldOutcome,
    /// The id of the request for approval, if a person was asked.
    pub approval: Option<String>,
}

/// What became of a [`Hold`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HoldOutcome {
    /// A person let it pass.
    Approved,
    /// A person or the mode refused it.
    Refused,
    /// Nobody decided while the call waited.
    Undecided,
    /// It passed, since the mode is `report`.
    Reported,
}

impl HoldOutcome {
    /// Such as `undecided`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub(crate) fn has_passed(self) -> bool {
        matches!(self, Self::Approved | Self::Reported)
    }
}

/// What one approval releases for the rest of its call.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Scope {
    Origin(String),
    Writes,
}

impl Scope {
    pub(super) fn origin_of(target: &Target) -> Self {
        Self::Origin(target.origin())
    }

    fn name(&self) -> &str {
        match self {
            Self::Origin(origin) => origin,
            Self::Writes => "writes",
        }
    }
}

pub(super) struct Held<'a> {
    pub(super) scope: Scope,
    pub(super) refusal: Refusal,
    /// None for a write.
    pub(super) request: Option<(&'a Target, Payload)>,
}

impl Held<'_> {
    /// What the person is shown.
    fn shown(&self, access: &Access, plugin: &str) -> Value {
        let hide = |text: &str| hide_settings(text, Some(access)).into_owned();
        let request = self.request.as_ref().map(|(target, Payload { headers, body, is_body_cut, .. })| {
            json!({
                "method": target.method(),
                "url": hide(Link::of(target).as_str()),
                "headers": headers.iter().map(|(name, value)| [hide(name), hide(value)]).collect::<Vec<_>>(),
                "body": hide(&String::from_utf8_lossy(body)),
                "is_body_cut": is_body_cut,
            })
        });
        let Refusal { target, reason, fix, .. } = &self.refusal;
        let (write, fix_table) = (request.is_none().then_some(target), self.refusal.table(plugin));
        json!({"reason": reason, "fix": fix, "fix_table": fix_table, "request": request, "write": write})
    }
}

impl Gate {
    pub(super) fn has_released(&self, scope: &Scope) -> bool {
        self.progress.released.lock().contains(scope)
    }

    /// Returns whether what is held may go on.
    pub(super) async fn hold(&self, call: &CallContext, access: &Access, held: Held<'_>) -> bool {
        let _only_question = self.progress.asking.lock().await;
        if self.has_released(&held.scope) {
            return true;
        }
        // After one question without a yes, a call gets no second, or it could keep its clock stopped for hours.
        if call.stopped_by_flow().is_some() {
            call.effects.record_hold(held.refusal, HoldOutcome::Refused);
            return false;
        }
        if self.flow.mode != FlowMode::Ask {
            return self.without_asking(call, held.scope, held.refusal);
        }
        // These stand if the tool drops its request during the wait.
        let index = call.effects.record_hold(held.refusal.clone(), HoldOutcome::Undecided);
        let unanswered = ErrorCode::ApprovalRequired.with(needs_approval(&held.refusal, "Tell the user."));
        *self.progress.unanswered.lock() = Some(unanswered);

        let (outcome, error) = match self.ask(call, access, &held, index).await {
            Ok(Answer::Approved(_)) => (HoldOutcome::Approved, None),
            Ok(Answer::Refused(note)) => {
                let advice = format!(
                    "A person refused what this call tried to do, so that was not done. Do not repeat it.{note}"
                );
                (HoldOutcome::Refused, Some(ErrorCode::Denied.with(advice)))
            }
            Ok(Answer::Undecided(id)) => {
                let advice = needs_approval(&held.refusal, &advice_on_undecided(&id, self.approvals.keep));
                (HoldOutcome::Undecided, Some(ErrorCode::ApprovalRequired.with(advice)))
            }
            Err(error) => (HoldOutcome::Undecided, Some(error)),
        };
        call.effects.update_hold(index, |hold| hold.outcome = outcome);
        error.into_iter().for_each(|error| self.stop(error));
        *self.progress.unanswered.lock() = None;
        if outcome.has_passed() {
            self.progress.released.lock().push(held.scope);
            self.learn_recipients(call).await;
        }
        outcome.has_passed()
    }

    /// Reports or refuses what is held, and returns whether it may go on.
    pub(super) fn without_asking(&self, call: &CallContext, scope: Scope, refusal: Refusal) -> bool {
        let outcome = if self.flow.is_enforced() { HoldOutcome::Refused } else { HoldOutcome::Reported };
        if outcome.has_passed() {
            self.progress.released.lock().push(scope);
        } else {
            self.stop(ErrorCode::Denied.with(format!(
                "The host refused what this call tried to do, because {}. Do not work around that. Tell the user.",
                refusal.reason
            )));
        }
        call.effects.record_hold(refusal, outcome);
        outcome.has_passed()
    }

    fn stop(&self, error: ToolError) {
        self.progress.stopped.lock().get_or_insert(error);
    }

    /// Waits for a person with the call's clock stopped. An approval comes back spent.
    async fn ask(
        &self,
        call: &CallContext,
        access: &Access,
        held: &Held<'_>,
        index: usize,
    ) -> Result<Answer, ToolError> {
        // A call that waits keeps its slot. If too many do, this one's request stays open and the call ends.
        let place = self.admission.place_to_wait();
        let mut wait = call.begin_wait(place.as_ref().map(|_| self.approvals.timeout).unwrap_or_default());
        let question = Question {
            requester: &call.requester,
            plugin: &self.plugin,
            tool: &call.tool,
            digest: &self.digest,
            parameters: call.parameters.as_ref(),
            input: &self.input,
            held: Some((held.scope.name(), held.shown(access, &self.plugin))),
            deadline: wait.deadline,
            keep: self.approvals.keep,
        };
        let queue = &self.oversight.approvals;
        loop {
            let note_id =
                |id: &str| call.effects.update_hold(index, |hold| hold.approval = Some(id.to_owned()));
            let answer = wait.until(queue.ask(&question, note_id)).await?;
            let Answer::Approved(id) = &answer else { return Ok(answer) };
            // The caller's key may have been revoked during the wait.
            self.oversight.callers.check_call(&call.requester.caller, Some(&call.tool), false)?;
            if queue.spend(id).await? {
                return Ok(answer);
            }
        }
    }
}

/// It names no target, which is the guest's text and would be outside the fence.
fn needs_approval(refusal: &Refusal, advice: &str) -> String {
    format!(
        "What this call tried to do needs a person's approval, and was not done, because {}. {advice}",
        refusal.reason
    )
}
