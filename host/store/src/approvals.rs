//! Calls that wait for a person.

use std::time::Duration;

use async_trait::async_trait;

use crate::Result;

/// A caller's users together may have this many times the undecided approvals that each may have.
pub(crate) const CALLER_PENDING_FACTOR: usize = 10;

/// Takes the time and the id.
pub(crate) const NOTE_WAITING: &str =
    "UPDATE approvals SET awaited_until = $1 WHERE id = $2 AND awaited_until < $1";
/// Takes the time.
pub(crate) const AWAITED: &str = "SELECT id FROM approvals WHERE awaited_until > $1 ORDER BY asked_at, id";

/// What a person is asked to allow, once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    /// The id that the person approves or refuses it by.
    pub id: String,
    /// Empty for the local caller.
    pub caller: String,
    /// The user that the call is for.
    pub user: Option<String>,
    /// The id of the call's conversation.
    pub conversation: Option<String>,
    /// The tool's exposed name.
    pub tool: String,
    /// The digest of the plugin's component.
    pub digest: String,
    /// When it was asked for, in milliseconds since 1970.
    pub asked_at: i64,
    /// When the approval expires, decided or not.
    pub expires_at: i64,
    /// The caller's settings for the tool, as JSON.
    pub parameters: Option<String>,
    /// The input as JSON, exactly as the tool will get it.
    pub input: String,
    /// As JSON, what a flow rule held, and what raised the conversation's marks.
    pub flow: Option<String>,
}

/// What has become of an [`Approval`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Nobody has decided.
    Pending,
    /// The call may run, once it has [removed](Approvals::remove_approved) the approval.
    Approved,
    /// The person refused, with this note to the model, which may be empty.
    Refused(String),
    /// The approval has expired or been withdrawn, or another call has taken the decision.
    Gone,
}

/// A database's queue of approvals. A write that returned is on disk.
#[async_trait]
pub trait Approvals: Send + Sync {
    /// Gives the id of the approval that has this `fingerprint`, adding `approval` if there is none. Two users never
    /// share one.
    ///
    /// None if its owner already has `max_pending` undecided approvals, or its caller has ten times that in all.
    async fn ask(
        &self,
        fingerprint: String,
        approval: Approval,
        max_pending: usize,
    ) -> Result<Option<String>>;

    /// Reads the decision. A refusal is removed, so only its first reader gets it. A granted approval stays.
    async fn decision(&self, id: &str) -> Result<Decision>;

    /// Spends an approval, or withdraws it. Only the first to try gets true.
    async fn remove_approved(&self, id: &str) -> Result<bool>;

    /// The ids of the approvals with this decision, oldest first. None means that nobody has decided.
    async fn approval_ids(&self, is_approved: Option<bool>) -> Result<Vec<String>>;

    /// The ids of the approvals that nobody has decided, oldest first.
    async fn pending(&self) -> Result<Vec<String>> {
        self.approval_ids(None).await
    }

    /// The ids of the approvals that are granted and not yet spent, oldest first.
    async fn approved(&self) -> Result<Vec<String>> {
        self.approval_ids(Some(true)).await
    }

    /// Notes that a call will wait for the decision for `time` at least.
    async fn note_waiting(&self, id: &str, time: Duration) -> Result<()>;

    /// The ids of the approvals that a call is waiting for.
    async fn awaited(&self) -> Result<Vec<String>>;

    /// The pending or approved request with this id, and whether it is approved.
    async fn approval(&self, id: &str) -> Result<Option<(Approval, bool)>>;

    /// Records a decision. Gives false, and changes nothing, unless the approval is pending.
    async fn decide(&self, id: &str, is_approved: bool, note: &str) -> Result<bool>;
}
