//! The value that a plugin keeps for one user in one conversation. It is an entry of the journal.

use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use toolcell_policy::Config;
use toolcell_store::{Namespace, NamespaceKind, ScopedJournal, Store, StoreError, WriteBatch, Written};

use super::CallContext;
use crate::conversation::{Conversations, Requester};

/// The most bytes of one value.
pub const MAX_STATE_BYTES: usize = 4 << 20;

const NOT_GRANTED: &str = "The operator has not granted `conversation_state`.";
const UNAVAILABLE: &str = "The host's database is unavailable.";

pub(crate) struct ConversationState {
    conversations: Arc<Conversations>,
    is_flow_enforced: bool,
    journal: ScopedJournal,
    key: String,
    /// The value as this call last loaded or saved it.
    seen: Mutex<Option<Vec<u8>>>,
}

impl ConversationState {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        conversations: Arc<Conversations>,
        config: &Config,
        requester: &Requester,
        plugin: &str,
        branch: &str,
    ) -> Self {
        let (quota, keep) = (config.gateway.journal_size, config.gateway.journal_keep);
        let namespace = Namespace { kind: NamespaceKind::PluginState, owner: requester.owner(), quota, keep };
        Self {
            conversations,
            is_flow_enforced: config.flow.is_enforced(),
            journal: ScopedJournal { store, namespace },
            // No plugin's name and no branch has a slash.
            key: hex::encode(Sha256::digest(
                [plugin, branch, requester.conversation.id().as_str()].join("/"),
            )),
            seen: Mutex::default(),
        }
    }
}

impl CallContext {
    /// The plugin's value for this conversation. The error is for the model.
    pub async fn load_state(&self) -> Result<Option<Vec<u8>>, String> {
        let state = self.state()?;
        let value = state.journal.read_bytes(&state.key).await.map_err(unavailable)?;
        state.seen.lock().clone_from(&value);
        Ok(value)
    }

    /// Gives false, and stores nothing, if the value has changed since this call saw it.
    pub async fn save_state(&self, value: Vec<u8>) -> Result<bool, String> {
        let state = self.state()?;
        if value.len() > MAX_STATE_BYTES {
            return Err("A conversation's state is at most 4 MiB.".to_owned());
        }
        // The value may hold what the call has read, and outlives a call that is cancelled before its result is marked.
        let marked = self.store_marks(&state.conversations, Default::default(), state.is_flow_enforced).await;
        marked.map_err(|_| UNAVAILABLE)?;
        let guard = Some((state.key.clone(), state.seen.lock().clone()));
        let entries = vec![(state.key.clone(), value.clone())];
        match state.journal.write(WriteBatch { entries, guard, ..WriteBatch::default() }).await {
            Ok(Written::Done) => *state.seen.lock() = Some(value),
            Ok(Written::Changed) => return Ok(false),
            Ok(Written::Full | Written::TooLarge) => {
                return Err("It is larger than `journal_size` under [gateway] allows.".to_owned());
            }
            Err(error) => return Err(unavailable(error)),
        }
        Ok(true)
    }

    fn state(&self) -> Result<&ConversationState, &'static str> {
        let state = self.state.get().ok_or(NOT_GRANTED)?;
        // A provisional conversation stands in for one that the store could not name.
        if self.requester.conversation.is_provisional { Err(UNAVAILABLE) } else { Ok(state) }
    }
}

fn unavailable(error: StoreError) -> String {
    tracing::error!("cannot reach a conversation's state: {error}");
    UNAVAILABLE.to_owned()
}
