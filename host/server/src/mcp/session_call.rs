//! Answers a [`DirectCall`] in a session, as a stream of events with one message.
//!
//! The call starts on the request's own task, where a quick one also ends. A slower one moves to a task of its own,
//! and its client gets the reply's head. The call also moves if its client leaves, which must not stop it.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::header::CACHE_CONTROL;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use toolcell_engine::Requester;

use super::direct_call::DirectCall;
use super::session::Session;
use super::tools::CallerTools;
use crate::http::body::JsonBody;
use crate::http::{App, reply};

/// A call that ends within this time has its whole reply sent at once.
const MAX_WAIT_FOR_HEAD: Duration = Duration::from_millis(20);
/// A waiting client is sent a comment this often, so that no proxy takes the connection for dead.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// A call, with all that it needs to outlive its request.
pub(super) struct SessionCall {
    pub(super) call: DirectCall,
    pub(super) session: Arc<Session>,
    pub(super) tools: Arc<CallerTools>,
    pub(super) requester: Requester,
    /// Holds the call's share of the allowance for bodies.
    pub(super) body: JsonBody,
}

impl SessionCall {
    pub(super) async fn answer(self, app: &App, request_headers: HeaderMap) -> Response {
        let session = Arc::clone(&self.session);
        let body = match finish_or_detach(Box::pin(self.run()), &app.detached).await {
            Ok(event) => Body::from(event.unwrap_or_default()),
            Err(detached) => when_done(detached, session),
        };
        let content_type = const { HeaderValue::from_static("text/event-stream") };
        let mut response = reply::ok(request_headers, content_type, body);
        let headers = response.headers_mut();
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-cache") });
        headers.insert(
            const { HeaderName::from_static("x-accel-buffering") },
            const { HeaderValue::from_static("no") },
        );
        response
    }

    /// Gives the event, or None if the call was stopped, since MCP has no reply to a cancelled request.
    async fn run(self) -> Option<Vec<u8>> {
        let Self { call, session, tools, requester, body: _body } = self;
        let mut running = session.start_call(call.id.clone());
        let answered = pin!(call.answer(&tools, &requester));
        // The call is polled first, so that one which is stopped before it starts has a record too.
        tokio::select! {
            biased;
            event = answered => Some(event),
            _ = &mut running.stopped => None,
        }
    }
}

/// Runs `work` here for a short while. After that, or if this future is dropped, it goes on in a task of `tracker`.
async fn finish_or_detach<F>(
    work: Pin<Box<F>>,
    tracker: &TaskTracker,
) -> Result<F::Output, JoinHandle<F::Output>>
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut guard = DetachOnDrop { work: None, tracker };
    let finished = timeout(MAX_WAIT_FOR_HEAD, guard.work.insert(work)).await;
    let work = guard.work.take().expect("it was put there above");
    finished.map_err(|_| tracker.spawn(work))
}

struct DetachOnDrop<'a, F: Future<Output: Send> + Send + 'static> {
    work: Option<Pin<Box<F>>>,
    tracker: &'a TaskTracker,
}

impl<F: Future<Output: Send> + Send + 'static> Drop for DetachOnDrop<'_, F> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take().filter(|_| !std::thread::panicking()) {
            self.tracker.spawn(work);
        }
    }
}

fn when_done(call: JoinHandle<Option<Vec<u8>>>, session: Arc<Session>) -> Body {
    Body::from_stream(futures::stream::unfold(Some((call, session)), |waiting| async {
        let (mut call, session) = waiting?;
        let Ok(ended) = timeout(KEEP_ALIVE, &mut call).await else {
            // A session is not idle while its client waits for a call.
            session.note_use(Instant::now());
            return Some((Ok::<_, Infallible>(Bytes::from_static(b":\n\n")), Some((call, session))));
        };
        Some((Ok(ended.ok()??.into()), None))
    }))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn work_goes_on_when_its_request_is_dropped() {
        let ((go, may_go), (done, is_done)) = (oneshot::channel(), oneshot::channel());
        let work = Box::pin(async move { done.send(may_go.await) });
        finish_or_detach(work, &TaskTracker::new()).now_or_never();
        go.send("on").unwrap();
        assert_eq!(is_done.await, Ok(Ok("on")));
    }
}
