//! One round's request to the upstream, tried again where that is safe.

use std::num::NonZeroUsize;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};
use toolcell_policy::Upstream;
use toolcell_wire::EventParser;

use crate::api::dialect::{Dialect, Hidden};
use crate::api::splice::{self, Splice};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::sink::ReplySink;
use crate::upstream::{Link, MAX_REPLY_BYTES};

/// A stream may be larger than a whole reply, since it spends some hundred bytes on each token.
const MAX_STREAM_BYTES: usize = 4 * MAX_REPLY_BYTES;
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// If an upstream asks for a longer wait than this, its failure goes to the client instead of being retried.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct ModelRound<'a> {
    pub(crate) link: &'a Link<'a>,
    pub(crate) dialect: &'static dyn Dialect,
    pub(crate) sink: &'a mut ReplySink,
    pub(crate) hidden: Hidden<'a>,
    /// For structured output: says whether a reply's text must be hidden, which only its end can tell.
    pub(crate) hides_text: Option<&'a (dyn Fn(&Value) -> bool + Sync)>,
    /// Whether an earlier round has run. If none has and no stream is open, retrying is left to the client.
    pub(crate) is_mid_loop: bool,
    /// The request. It is as large as the history, so it is dropped as soon as it cannot be sent again.
    pub(crate) body: Option<Bytes>,
}

impl ModelRound<'_> {
    pub(crate) async fn run(mut self) -> Result<Value> {
        let Upstream { name, retries: max_retries, .. } = self.link.upstream;
        let mut retries = 0;
        loop {
            let keeps_body = retries < *max_retries && (self.is_mid_loop || self.sink.splice.is_some());
            let body = if keeps_body { self.body.clone() } else { self.body.take() };
            let failure = match self.link.within_timeout(self.once(body.unwrap_or_default())).await {
                Ok(mut reply) => return self.dialect.accept(&mut reply).map(|()| reply),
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

    async fn once(&mut self, body: Bytes) -> Result<Value> {
        self.sink.splice.iter_mut().for_each(|splice| splice.begin_round());
        let path = toolcell_policy::Endpoint::Reply;
        if self.sink.splice.is_none() {
            let (headers, reply) = self.link.fetch(Method::POST, path, body).await?;
            self.sink.headers.extend(headers);
            // Some gateways report a failure with status 200.
            let is_error =
                reply["error"].is_object() && reply["output"].is_null() && reply["choices"].is_null();
            return if is_error { Err(Failure::from_event(&reply)) } else { Ok(reply) };
        }
        let response = self.link.send(Method::POST, path, body).await?;
        let kind = response.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        if kind.is_some_and(|kind| kind.starts_with(b"application/json") || kind.starts_with(b"text/html")) {
            return Err(Failure::malformed("it is not a stream, though the request asked for one"));
        }
        self.sink.headers.extend(self.link.headers_for_client(&response));
        self.sink.open();
        let mut reader = EventReader::new(self.link, response);
        let Some(hides_text) = self.hides_text else {
            loop {
                reader.read().await?;
                if let Some(reply) = self.relay(&mut reader, self.hidden).await? {
                    return Ok(reply);
                }
            }
        };
        // The events are held back and assembled privately, until the whole reply shows whether its text is hidden.
        let (mut preview, mut held) = (splice::new(self.dialect.format(), &Value::Null), Vec::new());
        preview.begin_round();
        loop {
            reader.read().await?;
            let reply = reader.feed(&mut *preview, self.hidden, &mut Vec::new())?;
            held.append(&mut reader.events);
            if let Some(reply) = reply {
                let hidden = Hidden { text: hides_text(&reply), ..self.hidden };
                reader =
                    EventReader { events: held, is_over: true, parser: EventParser::default(), ..reader };
                return Ok(self.relay(&mut reader, hidden).await?.unwrap_or(reply));
            }
        }
    }

    async fn relay(&mut self, reader: &mut EventReader<'_>, hidden: Hidden<'_>) -> Result<Option<Value>> {
        let (Some(splice), mut out) = (&mut self.sink.splice, Vec::new()) else { return Ok(None) };
        let reply = reader.feed(&mut **splice, hidden, &mut out);
        // A second try would show the client this round's content twice.
        self.body.take_if(|_| splice.has_shown());
        self.sink.send(out).await;
        reply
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
}

impl<'a> EventReader<'a> {
    fn new(link: &'a Link<'a>, response: Response<Incoming>) -> Self {
        let decoder = SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(MAX_REPLY_BYTES));
        let (body, parser) = (response.into_body(), EventParser::default());
        Self { link, body, decoder, parser, bytes: 0, events: Vec::new(), is_over: false }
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
                "[DONE]" => self.is_over = true,
                "" => {}
                _ => self.events.push(message.data),
            }
        }
        Ok(())
    }

    /// Passes the events to `splice`, and gives the round's reply once that is whole.
    fn feed(
        &mut self,
        splice: &mut dyn Splice,
        hidden: Hidden<'_>,
        out: &mut Vec<Output>,
    ) -> Result<Option<Value>> {
        for event in &self.events {
            if let Some(reply) = splice.push(self.link.parse(event, Some(&mut self.parser))?, hidden, out)? {
                return Ok(Some(reply));
            }
        }
        let cut_short = || Failure::broken("the stream ended before the reply did");
        self.is_over.then(|| splice.end_round(hidden, out).ok_or_else(cut_short)).transpose()
    }
}

fn asked_wait(failure: &Failure) -> Option<Duration> {
    let number = |name| failure.headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number("retry-after"))?;
    Duration::try_from_secs_f64(seconds).ok()
}
