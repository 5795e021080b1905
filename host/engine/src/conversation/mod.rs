//! Conversations: who a call is for, and the marks that its conversation has.
//!
//! The store is the authority. A mark is stored before the result that raised it is returned, and a call that could send
//! or write anything gets the stored marks back from the audit's write that it must make anyway. So what this process
//! remembers only saves writes, and can be dropped at any time.

mod cache;
mod id;
mod marking;
mod state;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use toolcell_policy::{Caller, Marks, RequestSecrets, User};
use toolcell_store::{Owner, Store};

use self::cache::Cache;
pub use self::id::ConversationId;
pub(crate) use self::marking::Storing;
use self::marking::Unstored;
pub use self::state::Conversation;
pub(crate) use self::state::{Cause, Group, Known};

/// The marks of a conversation that the host named are stored for this long. After that it counts as having both.
const KEEP: Duration = Duration::from_hours(30 * 24);
/// The conversation of calls that name none ends after this long without one.
const IDLE: Duration = Duration::from_hours(1);
/// How often the store is told that such a conversation is in use.
const TOUCH_INTERVAL: Duration = Duration::from_mins(1);
/// How long a call waits for a store that has just failed.
const RETRY_WAIT: Duration = Duration::from_secs(1);

/// Who a batch of calls is for, and where.
#[derive(Clone)]
pub struct Requester {
    /// Whose key and rights the calls have.
    pub caller: Caller,
    /// The person behind that key, if one was named.
    pub user: Option<User>,
    /// The conversation that the calls belong to.
    pub conversation: Arc<Conversation>,
    /// The end user's own credentials, which last only as long as the request that brought them.
    pub secrets: RequestSecrets,
    /// Is told of each approval that one of the calls waits for, as far as it has room.
    pub approvals: Option<mpsc::Sender<AwaitedApproval>>,
}

/// A request for a person's approval that a call has made.
#[derive(Debug)]
pub struct AwaitedApproval {
    /// The id by which the operator decides it.
    pub id: String,
    /// The tool's exposed name.
    pub tool: String,
}

impl Requester {
    /// Whose data the calls read and write.
    pub fn owner(&self) -> Owner {
        owner(&self.caller, self.user.as_ref())
    }

    /// The host itself, for a guest that runs outside the pipeline and has no grants.
    pub(crate) fn host() -> Self {
        let conversation = Arc::new(Conversation::new(ConversationId::mint(), true));
        Self {
            caller: Caller::LOCAL,
            user: None,
            conversation,
            secrets: RequestSecrets::default(),
            approvals: None,
        }
    }
}

fn owner(caller: &Caller, user: Option<&User>) -> Owner {
    Owner { caller: caller.name().into(), user: user.map(Arc::from) }
}

/// The conversation of one caller's and user's calls that name none.
#[derive(Clone)]
struct Current {
    conversation: Arc<Conversation>,
    touched: Instant,
}

pub(crate) struct Conversations {
    store: Arc<dyn Store>,
    by_id: Mutex<Cache<(String, ConversationId), Arc<Conversation>>>,
    current: Mutex<Cache<(String, Option<User>), Current>>,
    unstored: Unstored,
}

impl Conversations {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            // Two calls that run at once must share one value, so that each sees the other's marks.
            by_id: Mutex::new(Cache::new(|conversation| Arc::strong_count(conversation) > 1)),
            current: Mutex::new(Cache::new(|current: &Current| current.conversation.is_provisional)),
            unstored: Unstored::default(),
        }
    }

    pub(crate) fn named(&self, caller: &str, id: ConversationId) -> Arc<Conversation> {
        let key = (caller.to_owned(), id);
        let conversation = {
            let mut by_id = self.by_id.lock();
            by_id.get_mut(&key).cloned().unwrap_or_else(|| {
                let conversation = Arc::new(Conversation::new(key.1.clone(), false));
                by_id.insert(key, Arc::clone(&conversation));
                conversation
            })
        };
        if conversation.id().age().is_some_and(|age| age > KEEP) {
            conversation.raise(Marks::BOTH, None, |_| Cause::outside("the conversation is over 30 days old"));
        }
        conversation
    }

    /// The conversation of calls that name none. The store names it, so that replicas agree.
    pub(crate) async fn current(self: &Arc<Self>, caller: &Caller, user: Option<&User>) -> Arc<Conversation> {
        let (key, mut provisional) = ((caller.name().to_owned(), user.cloned()), None);
        if let Some(current) = self.current.lock().get_mut(&key) {
            match current.touched.elapsed() {
                _ if current.conversation.is_provisional => {
                    provisional = Some(Arc::clone(&current.conversation))
                }
                idle if idle < TOUCH_INTERVAL => return Arc::clone(&current.conversation),
                idle if idle < IDLE => {
                    current.touched = Instant::now();
                    let id = current.conversation.id().clone();
                    tokio::spawn(Arc::clone(self).touch(key.clone(), owner(caller, user), id));
                    return Arc::clone(&current.conversation);
                }
                _ => {}
            }
        }
        let conversation = Box::pin(self.look_up(&owner(caller, user), provisional)).await;
        self.current
            .lock()
            .insert(key, Current { conversation: Arc::clone(&conversation), touched: Instant::now() });
        conversation
    }

    /// If the store fails, calls that need no marks go on in a provisional conversation.
    async fn look_up(&self, owner: &Owner, provisional: Option<Arc<Conversation>>) -> Arc<Conversation> {
        let Some(provisional) = provisional else {
            let fresh = ConversationId::mint();
            return self
                .ask_store(owner, &fresh)
                .await
                .unwrap_or_else(|| Arc::new(Conversation::new(fresh, true)));
        };
        timeout(RETRY_WAIT, self.replace(owner, &provisional)).await.ok().flatten().unwrap_or(provisional)
    }

    /// The conversation that `provisional` stood in for, with the mark that its results have raised.
    async fn replace(&self, owner: &Owner, provisional: &Conversation) -> Option<Arc<Conversation>> {
        let conversation = self.ask_store(owner, provisional.id()).await?;
        if let Some(cause) = provisional.cause(Marks::UNTRUSTED) {
            conversation.raise(Marks::UNTRUSTED, None, |_| cause.clone());
        }
        Some(conversation)
    }

    async fn touch(self: Arc<Self>, key: (String, Option<User>), owner: Owner, id: ConversationId) {
        if let Some(conversation) = self.ask_store(&owner, &id).await {
            self.current.lock().insert(key, Current { conversation, touched: Instant::now() });
        }
    }

    /// The owner's current conversation, or `fresh` if that has ended. None if the store failed.
    async fn ask_store(&self, owner: &Owner, fresh: &ConversationId) -> Option<Arc<Conversation>> {
        // The store's time of the last use may be behind by one interval.
        let id = self.store.current_conversation(owner, fresh.as_str(), IDLE + TOUCH_INTERVAL).await;
        let id =
            id.inspect_err(|error| tracing::debug!("cannot find a caller's conversation: {error}")).ok()?;
        Some(self.named(&owner.caller, ConversationId::parse(&id).ok()?))
    }
}
