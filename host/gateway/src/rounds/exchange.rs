//! One round's request to the upstream, tried again where that is safe.

use std::num::NonZeroUsize;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use sse_core::{SseDecoder, SseEvent};
use toolcell_policy::{Endpoint, Upstream};
use toolcell_wire::{Assembler, EventParser, IsHosts, Reply};

use crate::failure::{Failure, Result};
use crate::sink::ReplySink;
use crate::upstream::{Link, MAX_REPLY_BYTES};

/// A stream may be larger than a whole reply, since it spends some hundred bytes on each token.
const MAX_STREAM_BYTES: usize = 4 * MAX_REPLY_BYTES;
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// If an upstream asks for a longer wait than this, its failure goes to the client instead of being retried.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct ModelRound<'a> {
    pub(crate) link: &'a Link<'a>,
    pub(crate) sink: &'a mut ReplySink,
    pub(crate) is_hosts: IsHosts<'a>,
    /// For structured output: only the reply's end tells whether its text is shown.
    pub(crate) holds_text: bool,
    /// Whether an earlier round has run. If none has and no stream is open, retrying is left to the client.
    pub(crate) is_mid_loop: bool,
    /// The request. It is as large as the history, so it is dropped as soon as it cannot be sent again.
    pub(crate) body: Option<Bytes>,
    /// Counts a try against the budgets, by its reply if it has one, and else by what has come of it.
    pub(crate) charge: &'a (dyn Fn(Option<&Reply>, &Assembler) + Sync),
    /// Whether the upstream may be working on a try that is not counted yet.
    pub(crate) is_charge_due: bool,
}

impl Drop for ModelRound<'_> {
    fn drop(&mut self) {
        self.charge_try(None);
    }
}

impl ModelRound<'_> {
    pub(crate) async fn run(mut self) -> Result<Reply> {
        let Upstream { name, retries: max_retries, .. } = self.link.upstream;
        let mut retries = 0;
        loop {
            let keeps_body =
                retries < *max_retries && (self.is_mid_loop || self.sink.assembler.is_streamed());
            let body = if keeps_body { self.body.clone() } else { self.body.take() };
            let outcome = self.link.within_timeout(self.once(body.unwrap_or_default())).await;
            // An upstream that reports an error before the model has written anything has not billed for it.
            self.is_charge_due &=
                !outcome.as_ref().is_err_and(Failure::is_relayed) || self.sink.assembler.text_bytes() > 0;
            self.charge_try(outcome.as_ref().ok());
            let failure = match outcome {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let may_retry = self.body.is_some() && (self.is_mid_loop || self.sink.is_open());
            let wait = asked_wait(&failure).unwrap_or((FIRST_WAIT * 2u32.pow(retries)).min(MAX_WAIT));
            if !failure.is_transient || !may_retry || wait > MAX_WAIT {
                return Err(failure);
            }
            tracing::info!(upstream = name, "trying again in {wait:?}, after {}", failure.status);
            // The jitter keeps requests that failed together from returning together.
            let wait = wait.mul_f64(rand::random_range(1.0..1.25));
            self.sink.keep_alive_during(tokio::time::sleep(wait)).await;
            retries += 1;
        }
    }

    fn charge_try(&mut self, reply: Option<&Reply>) {
        if std::mem::take(&mut self.is_charge_due) {
            (self.charge)(reply, &self.sink.assembler);
        }
    }

    async fn once(&mut self, body: Bytes) -> Result<Reply> {
        let (link, mut sent_at) = (self.link, Some(Instant::now()));
        self.sink.assembler.begin_round(self.holds_text);
        self.is_charge_due = true;
        let response = self.sink.keep_open_during(pin!(link.send(Method::POST, Endpoint::Reply, body))).await;
        let response = response.inspect_err(|_| self.is_charge_due = false)?;
        self.sink.headers.extend(link.headers_for_client(&response));
        let kind = response.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        let is_of = |start: &[u8]| kind.as_ref().is_some_and(|kind| kind.starts_with(start));
        // Some servers answer a request for a stream with the whole reply.
        if !self.sink.assembler.is_streamed() || is_of(b"application/json") {
            let json = self.sink.keep_open_during(pin!(link.read_json(response))).await?;
            return self.sink.assembler.push_whole(json).map_err(|error| link.failure(error));
        }
        if is_of(b"text/html") {
            return Err(Failure::malformed("it is not a stream, though the request asked for one"));
        }
        self.sink.open();
        let mut reader = EventReader::new(link, response);
        loop {
            self.sink.keep_alive_during(reader.read()).await?;
            if let Some(sent_at) = sent_at.take() {
                tracing::Span::current()
                    .record("gen_ai.response.time_to_first_chunk", sent_at.elapsed().as_secs_f64());
            }
            let reply = reader.feed(&mut self.sink.assembler, self.is_hosts);
            // A second try would show the client this round's content twice.
            self.body.take_if(|_| self.sink.assembler.has_shown());
            self.sink.flush().await;
            if let Some(reply) = reply? {
                return Ok(reply);
            }
        }
    }
}

/// Reads the server-sent events in an upstream's response.
struct EventReader<'a> {
    link: &'a Link<'a>,
    body: Incoming,
    decoder: SseDecoder,
    parser: EventParser,
    bytes: usize,
    /// The data of the events that the last read completed.
    events: Vec<String>,
    is_over: bool,
    /// Whether it ended with Chat's `[DONE]`.
    is_done: bool,
}

impl<'a> EventReader<'a> {
    fn new(link: &'a Link<'a>, response: Response<Incoming>) -> Self {
        let decoder = SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(MAX_REPLY_BYTES));
        let (body, parser) = (response.into_body(), EventParser::default());
        Self { link, body, decoder, parser, bytes: 0, events: Vec::new(), is_over: false, is_done: false }
    }

    async fn read(&mut self) -> Result<()> {
        self.events.clear();
        let frame = self.body.frame().await.transpose().map_err(|error| self.link.broken(&error))?;
        self.is_over = frame.is_none();
        let mut data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
        self.bytes += data.len();
        if self.bytes > MAX_STREAM_BYTES {
            return Err(Failure::too_large("128 MiB"));
        }
        while !self.is_over
            && let Some(event) = self.decoder.next(&mut data)
        {
            let event = event.map_err(|_| Failure::too_large("32 MiB an event"))?;
            let SseEvent::Message(message) = event else { continue };
            match message.data.trim() {
                "[DONE]" => (self.is_over, self.is_done) = (true, true),
                "" => {}
                _ => self.events.push(message.data),
            }
        }
        Ok(())
    }

    /// Passes the events to `assembler`, and gives the round's reply once that is whole.
    fn feed(&mut self, assembler: &mut Assembler, is_hosts: IsHosts<'_>) -> Result<Option<Reply>> {
        let failure = |error| self.link.failure(error);
        for event in &self.events {
            let event = self.link.parse(event, Some(&mut self.parser))?;
            if let Some(reply) = assembler.push(event, is_hosts).map_err(failure)? {
                return Ok(Some(reply));
            }
        }
        self.is_over.then(|| assembler.end_stream(self.is_done, is_hosts).map_err(failure)).transpose()
    }
}

fn asked_wait(failure: &Failure) -> Option<Duration> {
    let number = |name| failure.headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number("retry-after"))?;
    Duration::try_from_secs_f64(seconds).ok()
}
