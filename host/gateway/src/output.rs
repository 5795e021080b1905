//! What a client receives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use toolcell_engine::{ConversationId, Receipt, ToolError};
use toolcell_wire::{Format, Signal};

use crate::failure::Failure;

/// The longest that a stream stays silent.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(3);

/// An HTTP response.
pub struct Reply {
    /// The status. An upstream's error keeps the upstream's.
    pub status: StatusCode,
    /// The content type, the conversation, and the upstream's request id and rate limits.
    pub headers: HeaderMap,
    /// A stream only if the request asked for one and nothing has failed yet.
    pub body: Body,
    /// Whether the request succeeded. A stream's status cannot say so, since it is sent first.
    pub success: Success,
}

/// Whether a request ran to its answer. It is known once the body has ended.
#[derive(Clone, Default)]
pub struct Success(Arc<AtomicBool>);

impl Success {
    /// False until the outcome is known.
    pub fn get(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub(crate) fn set(&self, has_succeeded: bool) {
        self.0.store(has_succeeded, SeqCst);
    }
}

/// The content of a [`Reply`].
pub enum Body {
    /// JSON, unless it is an upstream's error page.
    Whole(Bytes),
    /// Server-sent events.
    Stream(Events),
}

impl Reply {
    /// The error as that format's SDKs expect it.
    pub fn failed(format: Format, failure: Failure) -> Self {
        let (status, headers, body) = failure.into_parts(format);
        Self::new(status, headers, Body::Whole(body))
    }

    pub(crate) fn json(mut headers: HeaderMap, body: &Value) -> Self {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self::new(StatusCode::OK, headers, Body::Whole(toolcell_wire::json_text(body, 2048).into()))
    }

    pub(crate) fn stream(mut headers: HeaderMap, events: Events) -> Self {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        // nginx would otherwise hold the stream back.
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        Self::new(StatusCode::OK, headers, Body::Stream(events))
    }

    pub(crate) fn naming(mut self, conversation: Option<&ConversationId>) -> Self {
        if let Some(id) = conversation.and_then(|id| HeaderValue::from_bytes(id.as_str().as_bytes()).ok()) {
            self.headers.insert("toolcell-conversation", id);
        }
        self
    }

    fn new(status: StatusCode, headers: HeaderMap, body: Body) -> Self {
        Self { status, headers, body, success: Success::default() }
    }
}

/// One piece of a stream.
pub enum Output {
    /// What the client's API has for it.
    Signal(Signal),
    /// The host answered a call. This is for a client in the same process, and is not sent.
    Call(Box<Report>),
}

/// What became of one call.
#[derive(Debug)]
pub struct Report {
    /// What the model called.
    pub name: String,
    /// Null if the model's input was not JSON.
    pub input: Value,
    /// None if the call succeeded.
    pub error: Option<ToolError>,
    /// None if the call did not reach its tool.
    pub receipt: Option<Receipt>,
}

/// A running request's stream. Dropping it stops the work.
pub struct Events {
    pub(crate) format: Format,
    pub(crate) batches: mpsc::Receiver<Vec<Output>>,
    pub(crate) work: Option<AbortOnDropHandle<()>>,
}

impl Events {
    /// Whatever has arrived together, or None at the end.
    pub async fn next(&mut self) -> Option<Vec<Output>> {
        let next = tokio::time::timeout(KEEP_ALIVE, self.batches.recv()).await;
        next.unwrap_or_else(|_| Some(vec![Output::Signal(Signal::KeepAlive)]))
    }

    /// Like [`Events::next`], as the text of server-sent events.
    pub async fn next_encoded(&mut self) -> Option<Bytes> {
        let mut text = Vec::new();
        while text.is_empty() {
            for output in self.next().await? {
                if let Output::Signal(signal) = output {
                    signal.encode(self.format, &mut text);
                }
            }
        }
        Some(text.into())
    }
}
