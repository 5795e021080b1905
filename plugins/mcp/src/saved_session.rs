//! Keeps a session between the calls of one conversation.
//!
//! The host keeps a separate value for each caller, end user and conversation, so none can get another's session.

use serde::{Deserialize, Serialize};
use toolcell_sdk::{Result, conversation_state};

use crate::transport::{Client, Endpoint, Session};

const MAX_SAVES: usize = 3;

/// Later releases must read this.
#[derive(Serialize, Deserialize)]
struct Saved {
    /// The [`Endpoint::hash`]. A session's id is a credential, which no other server may be sent.
    endpoint: String,
    session: Session,
    /// Where the server redirected to. The host follows no redirect for a cancellation that is left with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
}

/// The conversation's session. None also if `conversation_state` is not granted.
pub(crate) fn load(endpoint: &mut Endpoint) -> Option<Session> {
    let saved: Saved = serde_json::from_slice(&conversation_state::load().ok()??).ok()?;
    (saved.endpoint == endpoint.hash()).then(|| {
        endpoint.start_at(saved.path.as_deref());
        saved.session
    })
}

/// Saves the client's new session in place of `lost`. Gives false if it could not, and the caller must then end it.
///
/// If a parallel call saved a session first, the client ends its own and joins that one.
pub(crate) fn save_or_join(client: &mut Client, lost: Option<&Session>) -> bool {
    save_or_join_with(client, lost, |saved| conversation_state::save(saved))
}

/// Takes `save`, so that a test can lose the race.
pub(crate) fn save_or_join_with(
    client: &mut Client,
    lost: Option<&Session>,
    mut save: impl FnMut(&[u8]) -> Result<bool>,
) -> bool {
    let (endpoint, path) = (client.endpoint.hash(), client.endpoint.moved_path());
    let saved = Saved { endpoint, session: client.session.clone(), path };
    let Ok(saved) = serde_json::to_vec(&saved) else { return false };
    for _ in 0..MAX_SAVES {
        match save(&saved) {
            Ok(true) => return true,
            Ok(false) => {}
            Err(_) => return false,
        }
        if let Some(winner) = load(&mut client.endpoint).filter(|winner| Some(winner) != lost) {
            if winner != client.session {
                client.end_session();
                client.session = winner;
            }
            return true;
        }
    }
    false
}
