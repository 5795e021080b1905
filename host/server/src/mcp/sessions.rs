//! One caller's sessions, bounded in number.
//!
//! `rmcp` keeps its sessions through this, so the host sees each one open and end, and each cancellation.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::Stream;
use parking_lot::RwLock;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_server::session::local::{
    LocalSessionManager, LocalSessionManagerError, SessionTransport,
};
use rmcp::transport::streamable_http_server::session::{ServerSseMessage, SessionId, SessionManager};
use toolcell_engine::Requester;
use toolcell_policy::User;

use super::session::Session;

const MAX_SESSIONS: usize = 1024;
/// A session may idle for a long time, because few clients start a new one by themselves when theirs has ended.
const MAX_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Sessions {
    library: Arc<LocalSessionManager>,
    open: RwLock<HashMap<SessionId, Arc<Session>>>,
}

/// What a session's id stands for in one request.
pub(super) enum Entered {
    /// The request may use the session, which has an opener.
    Session(Arc<Session>),
    /// The session is open, and is not this user's.
    Foreign,
    /// No session has the id.
    Nothing,
}

impl Entered {
    pub(super) fn opener(&self) -> Option<&Requester> {
        let Self::Session(session) = self else { return None };
        session.opener.get()
    }
}

impl Sessions {
    pub(super) fn new() -> Self {
        let mut library = LocalSessionManager::default();
        library.session_config.keep_alive = Some(MAX_IDLE);
        // Results kept for resumption would grow with the rate of calls.
        (library.session_config.completed_cache_ttl, library.session_config.sse_retry) =
            (Duration::ZERO, None);
        Self { library: Arc::new(library), open: RwLock::default() }
    }

    /// Notes who opened a new session. Call it before the client learns the id.
    pub(super) fn assign(&self, id: &str, opener: Requester) {
        if let Some(session) = self.find(id) {
            session.opener.get_or_init(|| opener);
        }
    }

    /// Looks up a session for a request that names `user`. A request that names none is made for the session's user.
    pub(super) fn enter(&self, id: &str, user: Option<&User>) -> Entered {
        let Some(session) = self.find(id) else { return Entered::Nothing };
        if !session.opener.get().is_some_and(|opener| user.is_none() || user == opener.user.as_ref()) {
            return Entered::Foreign;
        }
        session.note_use(Instant::now());
        Entered::Session(session)
    }

    /// Above the limit, ends the sessions that have gone unused for longest. Many clients never end their own.
    pub(super) async fn trim(&self) {
        while let Some(id) = self.one_too_many() {
            _ = self.close_session(&id).await;
        }
    }

    fn one_too_many(&self) -> Option<SessionId> {
        let open = self.open.read();
        if open.len() <= MAX_SESSIONS {
            return None;
        }
        open.iter().min_by_key(|(_, session)| session.last_used()).map(|(id, _)| Arc::clone(id))
    }

    fn find(&self, id: &str) -> Option<Arc<Session>> {
        self.open.read().get(id).cloned()
    }
}

impl SessionManager for Sessions {
    type Error = LocalSessionManagerError;
    type Transport = SessionTransport;

    async fn create_session(&self) -> Result<(SessionId, Self::Transport), Self::Error> {
        let (id, transport) = self.library.create_session().await?;
        let session = Session::new(Arc::clone(&id), Arc::clone(&self.library));
        self.open.write().insert(Arc::clone(&id), Arc::new(session));
        Ok((id, transport))
    }

    async fn has_session(&self, id: &SessionId) -> Result<bool, Self::Error> {
        Ok(self.open.read().contains_key(id))
    }

    /// `rmcp` calls this for a `DELETE`, and when a session has expired or failed.
    async fn close_session(&self, id: &SessionId) -> Result<(), Self::Error> {
        let Some(session) = self.open.write().remove(id) else { return Ok(()) };
        session.end();
        // On a task, so that a client that leaves now cannot leave the session half closed.
        let (library, id) = (Arc::clone(&self.library), Arc::clone(id));
        tokio::spawn(async move { library.close_session(&id).await }).await.unwrap_or(Ok(()))
    }

    async fn accept_message(&self, id: &SessionId, message: ClientJsonRpcMessage) -> Result<(), Self::Error> {
        if let ClientJsonRpcMessage::Notification(sent) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &sent.notification
            && let (Some(request), Some(session)) = (&cancelled.params.request_id, self.find(id))
        {
            session.cancel(request);
        }
        self.library.accept_message(id, message).await
    }

    async fn initialize_session(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<ServerJsonRpcMessage, Self::Error> {
        self.library.initialize_session(id, message).await
    }

    async fn create_stream(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Self::Error> {
        self.library.create_stream(id, message).await
    }

    async fn create_standalone_stream(
        &self,
        id: &SessionId,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Self::Error> {
        self.library.create_standalone_stream(id).await
    }

    async fn resume(
        &self,
        id: &SessionId,
        last_event_id: String,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Self::Error> {
        self.library.resume(id, last_event_id).await
    }
}
