//! One session: who opened it, when it was last used, and the calls that run in it outside `rmcp`.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, CustomNotification, RequestId};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};
use tokio::sync::oneshot;
use toolcell_engine::Requester;

/// How often `rmcp` is told that a session is in use.
const REPORT_INTERVAL: Duration = Duration::from_secs(60);
/// The notification that tells it. Any message restarts its idle timer, and no handler takes this one.
const IN_USE: &str = "toolcell/in_use";

pub(super) struct Session {
    id: SessionId,
    library: Arc<LocalSessionManager>,
    /// Who sent its `initialize`. Unset until that is answered, and no request can use the session until then.
    pub(super) opener: OnceLock<Requester>,
    state: Mutex<State>,
}

struct State {
    last_used: Instant,
    last_reported: Instant,
    has_ended: bool,
    /// The calls by their number, since a client may repeat an id. Dropping a sender stops its call.
    running: BTreeMap<u64, (RequestId, oneshot::Sender<()>)>,
    next_number: u64,
}

/// Keeps a call among those that its session can stop.
pub(super) struct RunningCall<'a> {
    session: &'a Session,
    number: u64,
    /// Resolves when the call is cancelled or the session ends.
    pub(super) stopped: oneshot::Receiver<()>,
}

impl Session {
    pub(super) fn new(id: SessionId, library: Arc<LocalSessionManager>) -> Self {
        let (now, running) = (Instant::now(), BTreeMap::new());
        let state = State { last_used: now, last_reported: now, has_ended: false, running, next_number: 0 };
        Self { id, library, opener: OnceLock::new(), state: Mutex::new(state) }
    }

    pub(super) fn last_used(&self) -> Instant {
        self.state.lock().last_used
    }

    /// `rmcp` ends a session that has been idle, and does not see the calls that go around it.
    pub(super) fn note_use(&self, now: Instant) {
        let mut state = self.state.lock();
        state.last_used = now;
        if now.duration_since(state.last_reported) >= REPORT_INTERVAL {
            state.last_reported = now;
            let (library, id) = (Arc::clone(&self.library), Arc::clone(&self.id));
            let in_use = ClientNotification::CustomNotification(CustomNotification::new(IN_USE, None));
            let message = ClientJsonRpcMessage::notification(in_use);
            tokio::spawn(async move { library.accept_message(&id, message).await });
        }
    }

    /// In a session that has just ended, the call is stopped from the start.
    pub(super) fn start_call(&self, id: RequestId) -> RunningCall<'_> {
        let ((stop, stopped), mut state) = (oneshot::channel(), self.state.lock());
        let number = state.next_number;
        state.next_number += 1;
        if !state.has_ended {
            state.running.insert(number, (id, stop));
        }
        RunningCall { session: self, number, stopped }
    }

    pub(super) fn cancel(&self, id: &RequestId) {
        self.state.lock().running.retain(|_, (running, _)| running != id);
    }

    pub(super) fn end(&self) {
        let mut state = self.state.lock();
        state.has_ended = true;
        state.running.clear();
    }
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        self.session.state.lock().running.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use rmcp::transport::Transport;

    use super::*;

    #[test]
    fn a_call_that_starts_as_its_session_ends_is_stopped() {
        let session = Session::new("id".into(), Arc::default());
        let mut earlier = session.start_call(RequestId::Number(1));
        assert!((&mut earlier.stopped).now_or_never().is_none());
        session.end();
        for mut call in [earlier, session.start_call(RequestId::Number(2))] {
            assert!((&mut call.stopped).now_or_never().is_some());
        }
    }

    #[tokio::test]
    async fn the_library_hears_once_a_minute_that_a_session_is_in_use() {
        let library = Arc::new(LocalSessionManager::default());
        let (id, mut server) = library.create_session().await.unwrap();
        let ping = || serde_json::from_str(r#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#).unwrap();
        let answer_first_request = async {
            server.receive().await.unwrap();
            let answer = serde_json::from_str(r#"{"jsonrpc": "2.0", "id": 1, "result": {}}"#).unwrap();
            server.send(answer).await.unwrap();
        };
        tokio::join!(library.initialize_session(&id, ping()), answer_first_request).0.unwrap();

        let (session, start) = (Session::new(Arc::clone(&id), Arc::clone(&library)), Instant::now());
        for seconds in [0, 60, 61, 119, 120] {
            session.note_use(start + Duration::from_secs(seconds));
        }
        // This runtime runs its tasks in order, so the ping follows the reports.
        tokio::spawn(async move { library.accept_message(&id, ping()).await });
        for expected in [IN_USE, IN_USE, "ping"] {
            assert_eq!(serde_json::json!(server.receive().await)["method"], expected);
        }
    }
}
