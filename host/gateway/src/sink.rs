//! The loop's end of the connection to its client.

use std::pin::pin;

use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolcell_engine::ConversationId;

use crate::api::splice::{self, Splice};
use crate::failure::Result;
use crate::output::{Events, KEEP_ALIVE, Output, Reply};
use crate::request::Request;

/// Past this many batches, a slow client slows the upstream down instead of filling memory.
const MAX_WAITING_BATCHES: usize = 8;

pub(crate) struct ReplySink {
    /// None unless the client asked for a stream.
    pub(crate) splice: Option<Box<dyn Splice>>,
    /// The response's headers. Once a stream is open, changes come too late.
    pub(crate) headers: HeaderMap,
    /// The conversation that the response names, once that is known.
    pub(crate) conversation: Option<ConversationId>,
    /// Whether a tool has run for this request, in this attempt or an earlier one.
    pub(crate) has_run_tools: bool,
    /// The way to the client, and the stream that it may get. None once the client has its response.
    unsent: Option<(oneshot::Sender<Reply>, Events)>,
    batches: mpsc::Sender<Vec<Output>>,
}

impl ReplySink {
    /// Also gives the client's end.
    pub(crate) fn new(request: &Request) -> (Self, oneshot::Receiver<Reply>) {
        let (format, conversation) = (request.format, request.conversation.clone());
        let ((client, response), (batches, receiver)) =
            (oneshot::channel(), mpsc::channel(MAX_WAITING_BATCHES));
        let splice = (request.body["stream"] == true).then(|| splice::new(format, &request.body));
        let unsent = Some((client, Events { format, batches: receiver, work: None }));
        (
            Self { splice, headers: HeaderMap::new(), conversation, has_run_tools: false, unsent, batches },
            response,
        )
    }

    /// Opens the stream, if the client wants one, with status 200. From here on, a failure can only be an event.
    pub(crate) fn open(&mut self) {
        if let Some((client, events)) = self.unsent.take_if(|_| self.splice.is_some()) {
            _ = client.send(
                Reply::stream(std::mem::take(&mut self.headers), events).naming(self.conversation.as_ref()),
            );
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.unsent.is_none()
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

    pub(crate) async fn close(mut self, outcome: Result<Value>) {
        let mut last = Vec::new();
        match (outcome, &mut self.splice, self.unsent.take()) {
            (Ok(reply), Some(splice), None) => splice.finish(reply, &mut last),
            (Err(failure), Some(splice), None) => splice.fail(&failure, &mut last),
            (Ok(reply), _, Some((client, _))) => {
                _ = client.send(
                    Reply::json(std::mem::take(&mut self.headers), &reply).naming(self.conversation.as_ref()),
                )
            }
            (Err(mut failure), _, Some((client, events))) => {
                if self.has_run_tools {
                    failure.headers.insert("x-should-retry", HeaderValue::from_static("false"));
                }
                _ = client.send(Reply::failed(events.format, failure).naming(self.conversation.as_ref()));
            }
            (_, None, None) => {}
        }
        self.send(last).await;
    }
}
