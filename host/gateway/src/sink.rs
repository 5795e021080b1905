//! The loop's end of the connection to its client.

use std::pin::pin;

use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use toolcell_wire::Format;

use crate::failure::Failure;
use crate::output::{Body, Events, KEEP_ALIVE, Output, Reply};
use crate::splice::{self, Splice};

/// Past this, a slow client slows the upstream down instead of filling memory.
const MAX_WAITING_BATCHES: usize = 8;

enum Head {
    Whole(Reply),
    Stream(HeaderMap),
}

pub(crate) struct Sink {
    format: Format,
    /// None unless the client asked for a stream.
    pub(crate) splice: Option<Box<dyn Splice>>,
    /// For the response. Once a stream is open, changes come too late.
    pub(crate) headers: HeaderMap,
    /// Whether a tool has run for this request, in this attempt or an earlier one.
    pub(crate) has_run_tools: bool,
    head: Option<oneshot::Sender<Head>>,
    batches: mpsc::Sender<Vec<Output>>,
}

/// The client's end.
pub(crate) struct Pending {
    format: Format,
    head: oneshot::Receiver<Head>,
    batches: mpsc::Receiver<Vec<Output>>,
}

impl Sink {
    pub(crate) fn new(format: Format, request: &Value) -> (Self, Pending) {
        let ((head, pending_head), (batches, pending_batches)) =
            (oneshot::channel(), mpsc::channel(MAX_WAITING_BATCHES));
        let splice = (request["stream"] == true).then(|| splice::new(format, request));
        let sink = Self {
            format,
            splice,
            headers: HeaderMap::new(),
            has_run_tools: false,
            head: Some(head),
            batches,
        };
        (sink, Pending { format, head: pending_head, batches: pending_batches })
    }

    /// Commits to status 200. From here on, a failure can only be an event.
    pub(crate) fn open(&mut self) {
        if let Some(head) = self.head.take_if(|_| self.splice.is_some()) {
            _ = head.send(Head::Stream(std::mem::take(&mut self.headers)));
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.head.is_none()
    }

    /// Does nothing for a client that wants no stream.
    pub(crate) async fn send(&mut self, batch: Vec<Output>) {
        if self.splice.is_some() && !batch.is_empty() {
            _ = self.batches.send(batch).await;
        }
    }

    /// Opens the stream, so that keep-alives flow, only if `work` is slow. Until then, an upstream's
    /// error can still have its own status.
    pub(crate) async fn keep_alive_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(outcome) = tokio::time::timeout(KEEP_ALIVE, &mut work).await {
            return outcome;
        }
        self.open();
        work.await
    }

    pub(crate) async fn close(mut self, outcome: Result<Value, Failure>) {
        let mut last = Vec::new();
        match (outcome, &mut self.splice, self.head.take()) {
            (Ok(reply), Some(splice), None) => splice.finish(reply, &mut last),
            (Err(failure), Some(splice), None) => splice.fail(&failure, &mut last),
            (Ok(reply), _, Some(head)) => {
                _ = head.send(Head::Whole(Reply::json(std::mem::take(&mut self.headers), &reply)))
            }
            (Err(mut failure), _, Some(head)) => {
                if self.has_run_tools {
                    failure.headers.insert("x-should-retry", HeaderValue::from_static("false"));
                }
                _ = head.send(Head::Whole(Reply::failed(self.format, failure)));
            }
            (_, None, None) => {}
        }
        self.send(last).await;
    }
}

impl Pending {
    pub(crate) async fn receive(self, work: AbortOnDropHandle<()>) -> Reply {
        let Self { format, head, batches } = self;
        match head.await {
            Ok(Head::Whole(reply)) => reply,
            Ok(Head::Stream(mut headers)) => {
                headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
                headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
                // nginx would otherwise hold the stream back.
                headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
                Reply {
                    success: Default::default(),
                    status: StatusCode::OK,
                    headers,
                    body: Body::Stream(Events { format, batches, _work: work }),
                }
            }
            Err(_) => {
                let failure =
                    Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "The request was stopped.");
                Reply::failed(format, failure)
            }
        }
    }
}
