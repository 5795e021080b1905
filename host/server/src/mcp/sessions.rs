//! One caller's sessions, bounded in number, with the user and the conversation of each.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};
use toolcell_engine::Requester;
use toolcell_policy::User;

const MAX_SESSIONS: usize = 1024;
/// A session may idle for a long time, because few clients start a new one by themselves when theirs has ended.
const MAX_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    known: Mutex<HashMap<SessionId, Session>>,
}

struct Session {
    last_used: Instant,
    /// Who sent its `initialize`. None until that is answered, and no request can use the session until then.
    opener: Option<Requester>,
}

/// What a session's id stands for in one request.
pub(super) enum Entered {
    /// The request may use the session, which this requester opened.
    Session(Requester),
    /// The session is open, and is not this user's.
    Foreign,
    /// No session has the id.
    Nothing,
}

impl Sessions {
    pub(super) fn new() -> Self {
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(MAX_IDLE);
        // Results kept for resumption would grow with the rate of calls.
        (manager.session_config.completed_cache_ttl, manager.session_config.sse_retry) =
            (Duration::ZERO, None);
        Self { manager: Arc::new(manager), known: Mutex::default() }
    }

    /// Notes who opened a new session. Call it before the client learns the id.
    pub(super) async fn assign(&self, id: &str, opener: Requester) {
        let open = self.manager.sessions.read().await;
        let Some((id, _)) = open.get_key_value(id) else { return };
        let mut known = self.known.lock();
        known.insert(Arc::clone(id), Session { last_used: Instant::now(), opener: Some(opener) });
        if known.len() > 2 * MAX_SESSIONS {
            known.retain(|id, _| open.contains_key(id));
        }
    }

    /// Looks up a session for a request that names `user`. A request that names none is made for the session's user.
    pub(super) async fn enter(&self, id: &str, user: Option<&User>) -> Entered {
        if !self.manager.sessions.read().await.contains_key(id) {
            return Entered::Nothing;
        }
        match self.known.lock().get_mut(id) {
            Some(Session { last_used, opener: Some(opener) })
                if user.is_none() || user == opener.user.as_ref() =>
            {
                *last_used = Instant::now();
                Entered::Session(opener.clone())
            }
            _ => Entered::Foreign,
        }
    }

    /// Above the limit, ends the sessions that have gone unused for longest. Many clients never end their own.
    pub(super) async fn trim(&self) {
        while let Some(id) = self.one_too_many().await {
            _ = self.manager.close_session(&id).await;
        }
    }

    async fn one_too_many(&self) -> Option<SessionId> {
        let open = self.manager.sessions.read().await;
        if open.len() <= MAX_SESSIONS {
            return None;
        }
        let (mut known, now) = (self.known.lock(), Instant::now());
        let last_used = |id: &&SessionId| {
            known.entry(Arc::clone(id)).or_insert(Session { last_used: now, opener: None }).last_used
        };
        let oldest = open.keys().min_by_key(last_used).cloned()?;
        known.remove(&oldest);
        Some(oldest)
    }
}
