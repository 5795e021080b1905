//! The loop's end of the connection to its client.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, timeout_at};
use toolcell_engine::ConversationId;
use toolcell_wire::{Assembler, Format};

use crate::failure::{Failure, Result};
use crate::output::{Events, KEEP_ALIVE, Output, Reply, Report};
use crate::request::Request;

/// Past this many batches, a slow client slows the upstream down instead of filling memory.
const MAX_WAITING_BATCHES: usize = 8;
/// The loop's own keep-alive comes before the stream's last resort, which cannot be a numbered event.
const SILENCE: Duration = KEEP_ALIVE.saturating_sub(Duration::from_millis(500));

/// Where the loop leaves the response. The task that polls the loop looks here after each poll. A channel would have
/// that task wake itself, and tokio would wake another thread for it.
pub(crate) type Outbox = Arc<Mutex<Option<Reply>>>;

pub(crate) struct ReplySink {
    pub(crate) assembler: Assembler,
    /// The response's headers. Once a stream is open, changes come too late.
    pub(crate) headers: HeaderMap,
    /// The conversation that the response names, once that is known.
    pub(crate) conversation: Option<ConversationId>,
    /// Whether a tool has run for this request, in this attempt or an earlier one.
    pub(crate) has_run_tools: bool,
    format: Format,
    /// Codex recovers from an overflow or a rate limit only if it is told inside a stream.
    is_codex: bool,
    /// The way to the client, and the stream that it may get. None once the client has its response.
    unsent: Option<(Outbox, Events)>,
    batches: mpsc::Sender<Vec<Output>>,
    last_sent: Instant,
    /// The request's place among those that may run. It is free before the client can send its next one.
    permit: Option<OwnedSemaphorePermit>,
}

impl ReplySink {
    /// Also gives the client's end.
    pub(crate) fn new(request: &Request, permit: OwnedSemaphorePermit) -> (Self, Outbox) {
        let format = request.body.format();
        let (outbox, (batches, receiver)) = (Outbox::default(), mpsc::channel(MAX_WAITING_BATCHES));
        let sink = Self {
            assembler: Assembler::new(&request.body),
            headers: HeaderMap::new(),
            conversation: request.conversation.clone(),
            has_run_tools: false,
            format,
            is_codex: format == Format::OpenAiResponses && request.headers.contains_key("originator"),
            unsent: Some((Arc::clone(&outbox), Events { format, batches: receiver, work: None })),
            batches,
            last_sent: Instant::now(),
            permit: Some(permit),
        };
        (sink, outbox)
    }

    /// Opens the stream, if the client wants one, with status 200. From here on, a failure can only be an event.
    pub(crate) fn open(&mut self) {
        if let Some((outbox, events)) = self.unsent.take_if(|_| self.assembler.is_streamed()) {
            self.last_sent = Instant::now();
            let reply = Reply::stream(std::mem::take(&mut self.headers), events);
            *outbox.lock() = Some(reply.naming(self.conversation.as_ref()));
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.unsent.is_none()
    }

    /// Sends whatever the assembler has for the client, which is nothing if that wants no stream.
    pub(crate) async fn flush(&mut self) {
        let signals = self.assembler.take_signals();
        if !signals.is_empty() {
            self.open();
            _ = self.batches.send(signals.into_iter().map(Output::Signal).collect()).await;
            self.last_sent = Instant::now();
        }
    }

    /// For use while calls run, which a client that does not read must not hold up.
    pub(crate) async fn flush_unless_full(&mut self) {
        if self.batches.capacity() > 0 {
            self.flush().await;
        }
    }

    pub(crate) async fn report(&mut self, reports: Vec<Report>) {
        if self.assembler.is_streamed() {
            _ = self.batches.send(reports.into_iter().map(|it| Output::Call(Box::new(it))).collect()).await;
        }
    }

    pub(crate) async fn keep_alive(&mut self) {
        self.assembler.keep_alive();
        self.flush().await;
    }

    /// Opens the stream, so that keep-alives flow, only if `work` is slow. Until then, an upstream's
    /// error can still have its own status.
    pub(crate) async fn keep_alive_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if !self.assembler.is_streamed() {
            return work.await;
        }
        if !self.is_open() {
            self.last_sent = Instant::now();
        }
        loop {
            // An upstream that sends only what is hidden keeps `work` ready, so the time is checked first.
            if self.last_sent.elapsed() < SILENCE
                && let Ok(outcome) = timeout_at(self.last_sent + SILENCE, &mut work).await
            {
                return outcome;
            }
            self.open();
            self.last_sent = Instant::now();
            if self.batches.capacity() > 0 {
                self.keep_alive().await;
            }
        }
    }

    /// Like [`ReplySink::keep_alive_during`], but a stream that is not open stays so.
    pub(crate) async fn keep_open_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let work = pin!(work);
        if self.is_open() { self.keep_alive_during(work).await } else { work.await }
    }

    /// Gives a client that wants no stream its `reply`. The loop goes on once that is on its way.
    pub(crate) async fn answer_early(&mut self, reply: &toolcell_wire::Reply) {
        let Some((outbox, _)) = self.unsent.take() else { return };
        self.permit = None;
        let reply = Reply::json(std::mem::take(&mut self.headers), reply.json());
        *outbox.lock() = Some(reply.naming(self.conversation.as_ref()));
        // Nothing need wake the loop, since whoever takes the reply spawns it.
        let mut has_paused = false;
        poll_fn(|_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }

    pub(crate) async fn close(mut self, outcome: Result<toolcell_wire::Reply>) {
        self.permit = None;
        let is_for_stream = |failure: &Failure| {
            self.is_codex && (failure.is_overflow || failure.status == StatusCode::TOO_MANY_REQUESTS)
        };
        if outcome.as_ref().map_or_else(is_for_stream, |_| true) {
            self.open();
        }
        let Some((outbox, _)) = self.unsent.take() else {
            match outcome {
                Err(failure) if !self.assembler.is_streamed() => {
                    let status = failure.status.as_u16();
                    return tracing::warn!(
                        status,
                        "a reply was sent but not recorded, so it will count as missing"
                    );
                }
                Ok(_) if !self.assembler.is_streamed() => return,
                Ok(reply) => self.assembler.finish(reply),
                Err(failure) => self.assembler.fail(failure.to_json(self.format)),
            }
            return self.flush().await;
        };
        let reply = match outcome {
            Ok(reply) => Reply::json(self.headers, reply.json()),
            Err(mut failure) => {
                if self.has_run_tools {
                    failure.headers.insert("x-should-retry", HeaderValue::from_static("false"));
                }
                Reply::failed(self.format, failure)
            }
        };
        *outbox.lock() = Some(reply.naming(self.conversation.as_ref()));
    }
}
