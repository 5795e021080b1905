//! One caller's sessions, bounded in number.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};

const MAX_SESSIONS: usize = 1024;
/// A session may idle for a long time, because few clients start a new one by themselves when theirs has ended.
const MAX_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    last_used: Mutex<HashMap<SessionId, Instant>>,
}

impl Sessions {
    pub(super) fn new() -> Self {
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(MAX_IDLE);
        // Results kept for resumption would grow with the rate of calls.
        (manager.session_config.completed_cache_ttl, manager.session_config.sse_retry) =
            (Duration::ZERO, None);
        Self { manager: Arc::new(manager), last_used: Mutex::default() }
    }

    pub(super) async fn touch(&self, id: &str) {
        let open = self.manager.sessions.read().await;
        let Some((id, _)) = open.get_key_value(id) else { return };
        let mut last_used = self.last_used.lock();
        last_used.insert(Arc::clone(id), Instant::now());
        if last_used.len() > 2 * MAX_SESSIONS {
            last_used.retain(|id, _| open.contains_key(id));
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
        let (mut last_used, now) = (self.last_used.lock(), Instant::now());
        open.keys().min_by_key(|id| *last_used.entry(Arc::clone(id)).or_insert(now)).cloned().inspect(|id| {
            last_used.remove(id);
        })
    }
}
