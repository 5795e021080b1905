//! Stores a conversation's marks, and the links and recipients that it may use.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use toolcell_policy::Marks;
use toolcell_store::{Owner, Raise, StoredMarks};

use super::{
    Cause, Conversation, ConversationId, Conversations, Group, IDLE, KEEP, Known, RETRY_WAIT, Requester,
    TOUCH_INTERVAL,
};
use crate::error::{ErrorCode, ToolError};

const EXPIRY_INTERVAL: Duration = Duration::from_mins(10);
const MAX_UNSTORED: usize = 10_000;

/// How firmly a mark must be stored before the result that raised it is returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storing {
    /// The mark is on disk, or else the result is withheld.
    Required,
    /// If the store fails, the result is returned and the mark is stored once the store is back.
    Eventually,
}

/// The conversations with marks that the store has failed to take.
#[derive(Default)]
pub(super) struct Unstored {
    waiting: Mutex<HashMap<(Arc<str>, ConversationId), Waiting>>,
    has_news: Notify,
    max_conversations: AtomicU64,
}

type Waiting = (Owner, Arc<Conversation>);

impl Unstored {
    /// False if too many are waiting.
    pub(super) fn add(&self, owner: Owner, conversation: &Arc<Conversation>) -> bool {
        let mut waiting = self.waiting.lock();
        let has_room = waiting.len() < MAX_UNSTORED;
        if has_room {
            waiting
                .insert((owner.caller.clone(), conversation.id().clone()), (owner, Arc::clone(conversation)));
            self.has_news.notify_one();
        }
        has_room
    }

    fn has(&self, owner: &Owner, conversation: &Conversation) -> bool {
        self.waiting.lock().contains_key(&(owner.caller.clone(), conversation.id().clone()))
    }
}

impl Conversations {
    pub(crate) fn set_max(&self, max_conversations: u64) {
        self.unstored.max_conversations.store(max_conversations, Relaxed);
    }

    /// Whether [`Conversations::raise`] would have nothing to do.
    pub(crate) fn has_stored(requester: &Requester, marks: Marks) -> bool {
        marks.is_empty() || requester.conversation.freshly_stored().contains(marks)
    }

    /// Raises `marks` here and in the store. An error means that what raised them must not reach the model.
    pub(crate) async fn raise(
        &self,
        requester: &Requester,
        marks: Marks,
        group: Option<Group>,
        storing: Storing,
        cause_of: impl Fn(Marks) -> Cause,
    ) -> Result<(), ToolError> {
        let (conversation, owner) = (&requester.conversation, requester.owner());
        conversation.raise(marks, group, &cause_of);
        let is_renewal = conversation.ever_stored().contains(marks);
        let may_wait = storing == Storing::Eventually;
        if conversation.is_provisional {
            return if may_wait && self.unstored.add(owner, conversation) {
                Ok(())
            } else {
                Err(unavailable())
            };
        }
        if may_wait && self.unstored.has(&owner, conversation) {
            return Ok(());
        }
        // The store keeps the first cause. The one in memory could be another user's, or text that was erased.
        match self.write(&owner, conversation, marks, !may_wait && !is_renewal, cause_of).await {
            Some(true) => Ok(()),
            Some(false) => Err(ErrorCode::Overloaded.with(
                "The host has as many conversations of this key as `max_conversations` under [flow] allows, so the \
                 result is withheld. Tell the user.",
            )),
            None if is_renewal || may_wait && self.unstored.add(owner, conversation) => Ok(()),
            None => Err(unavailable()),
        }
    }

    /// Says whether the store had room. None if it failed.
    async fn write(
        &self,
        owner: &Owner,
        conversation: &Conversation,
        marks: Marks,
        is_durable: bool,
        cause_of: impl Fn(Marks) -> Cause,
    ) -> Option<bool> {
        let text =
            |mark| marks.contains(mark).then(|| serde_json::to_string(&cause_of(mark)).unwrap_or_default());
        let raise = Raise {
            owner: owner.clone(),
            conversation: conversation.id().as_str().into(),
            marks: StoredMarks { untrusted: text(Marks::UNTRUSTED), private: text(Marks::PRIVATE) },
            // A client may come back with an id of its own at any time.
            is_lasting: conversation.id().age().is_none(),
            is_durable,
            max_conversations: self.unstored.max_conversations.load(Relaxed),
        };
        let written = self.store.raise_marks(raise).await;
        let had_room = written
            .inspect_err(|error| tracing::warn!("cannot store a conversation's marks: {error}"))
            .ok()?;
        if had_room {
            conversation.note_stored(marks);
        } else {
            tracing::warn!(
                caller = &*owner.caller,
                "no more conversations can be marked; raise `max_conversations`"
            );
        }
        Some(had_room)
    }

    /// Tries once more to store the marks that wait. False if the store still fails.
    pub(crate) async fn flush(&self) -> bool {
        let waiting = self.unstored.waiting.lock().clone();
        for (key, (owner, mut conversation)) in waiting {
            if conversation.is_provisional {
                let Some(real) = self.replace(&owner, &conversation).await else { return false };
                conversation = real;
            }
            // A mark that was stored has its cause there, unless that was erased.
            let unstored =
                |mark| conversation.cause(mark).filter(|_| !conversation.ever_stored().contains(mark));
            let cause_of = |mark| unstored(mark).unwrap_or_default().for_user(owner.user.as_deref());
            if self.write(&owner, &conversation, conversation.marks(), false, cause_of).await.is_none() {
                return false;
            }
            self.unstored.waiting.lock().remove(&key);
        }
        true
    }

    /// Stores the marks that wait, and removes what has expired.
    pub(crate) async fn keep_up(self: Arc<Self>) {
        let mut expiry =
            tokio::time::interval_at(tokio::time::Instant::now() + TOUCH_INTERVAL, EXPIRY_INTERVAL);
        loop {
            tokio::select! {
                () = self.unstored.has_news.notified() => {
                    while !self.flush().await {
                        tokio::time::sleep(RETRY_WAIT).await;
                    }
                }
                _ = expiry.tick() => {
                    if let Err(error) = self.store.expire_conversations(KEEP, IDLE + TOUCH_INTERVAL).await {
                        tracing::warn!("cannot remove old conversations: {error}");
                    }
                }
            }
        }
    }

    /// Takes in the marks that other replicas have raised. Only a call that waits for a person can afford this read.
    pub(crate) async fn refresh(&self, requester: &Requester) {
        let conversation = &requester.conversation;
        if let Ok(stored) = self.store.marks(requester.caller.name(), conversation.id().as_str()).await {
            conversation.absorb(stored);
        }
    }

    /// Lets the conversation use these links or recipients. If the store fails, another replica will ask about them.
    pub(crate) async fn learn(&self, requester: &Requester, items: &[Known]) {
        if Self::knows_here(requester, items) {
            return;
        }
        requester.conversation.remember(items);
        let (id, digests) = (requester.conversation.id(), items.iter().map(|item| item.to_hex()).collect());
        if let Err(error) = self.store.learn(&requester.owner(), id.as_str(), digests).await {
            tracing::warn!("cannot store a conversation's links and recipients: {error}");
        }
    }

    /// Whether this process has seen the conversation learn all of `items`.
    fn knows_here(requester: &Requester, items: &[Known]) -> bool {
        items.iter().all(|item| requester.conversation.knows(*item))
    }

    /// Whether the conversation has learnt all of `items`, on any replica.
    pub(crate) async fn knows(&self, requester: &Requester, items: &[Known]) -> bool {
        if Self::knows_here(requester, items) {
            return true;
        }
        let stored = self.store.known(&requester.owner(), requester.conversation.id().as_str()).await;
        let stored = stored.unwrap_or_default();
        items.iter().all(|item| requester.conversation.knows(*item) || stored.contains(&item.to_hex()))
    }
}

fn unavailable() -> ToolError {
    ErrorCode::Overloaded.with(
        "The host cannot store what this conversation has read, so the result is withheld. Try again later.",
    )
}
