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
use toolcell_wire::EventParser;

use crate::api::dialect::{Dialect, Hidden};
use crate::api::splice::{self, Splice};
use crate::failure::Failure;
use crate::output::Output;
use crate::sink::Sink;
use crate::upstream::{Link, MAX_REPLY_BYTES};

/// A stream may be larger than a whole reply, since it spends some hundred bytes on each token.
const MAX_STREAM_BYTES: usize = 4 * MAX_REPLY_BYTES;
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// If an upstream asks for a longer wait than this, its failure goes to the client instead of being retried.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct Exchange<'a> {
    pub(crate) link: &'a Link<'a>,
    pub(crate) dialect: &'static dyn Dialect,
    pub(crate) sink: &'a mut Sink,
    pub(crate) hidden: Hidden<'a>,
    /// For structured output: says whether a reply's text must be hidden, which only its end can tell.
    pub(crate) hides_text: Option<&'a (dyn Fn(&Value) -> bool + Sync)>,
    /// Whether an earlier round has run. If none has and no stream is open, retrying is left to the client.
    pub(crate) is_mid_loop: bool,
}

impl Exchange<'_> {
    pub(crate) async fn run(mut self, body: Bytes) -> Result<Value, Failure> {
        let mut retries = 0;
        loop {
            let failure = match self.link.within_timeout(self.once(body.clone())).await {
                Ok(mut reply) => return self.dialect.accept(&mut reply).map(|()| reply),
                Err(failure) => failure,
            };
            let may_retry = self.is_mid_loop || self.sink.is_open();
            let has_shown = self.sink.splice.as_ref().is_some_and(|splice| splice.has_shown());
            let wait = asked_wait(&failure).unwrap_or((FIRST_WAIT * 2u32.pow(retries)).min(MAX_WAIT));
            if !failure.is_transient
                || !may_retry
                || has_shown
                || retries >= self.link.upstream.retries
                || wait > MAX_WAIT
            {
                return Err(failure);
            }
            tracing::info!(
                upstream = self.link.upstream.name,
                "trying again in {wait:?}, after {}",
                failure.status
            );
            // The jitter keeps requests that failed together from returning together.
            self.sink
                .keep_alive_during(tokio::time::sleep(wait.mul_f64(rand::random_range(1.0..1.25))))
                .await;
            retries += 1;
        }
    }

    async fn once(&mut self, body: Bytes) -> Result<Value, Failure> {
        self.sink.splice.iter_mut().for_each(|splice| splice.begin_round());
        let response = self.link.send(Method::POST, self.dialect.format().path(), body).await?;
        if self.sink.splice.is_none() {
            let (headers, reply) = self.link.read_json(response).await?;
            self.sink.headers.extend(headers);
            // Some gateways report a failure with status 200.
            let is_error =
                reply["error"].is_object() && reply["output"].is_null() && reply["choices"].is_null();
            return if is_error { Err(Failure::from_event(&reply)) } else { Ok(reply) };
        }
        let kind = response.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        if kind.is_some_and(|kind| kind.starts_with(b"application/json") || kind.starts_with(b"text/html")) {
            return Err(Failure::malformed("it is not a stream, though the request asked for one"));
        }
        self.sink.headers.extend(self.link.headers_for_client(&response));
        self.sink.open();
        let mut reader = EventReader::new(self.link, response);
        let mut parser = EventParser::default();
        let Some(hides_text) = self.hides_text else {
            loop {
                let (events, is_over) = reader.next().await?;
                if let Some(reply) = self.relay(&mut parser, events, is_over, self.hidden).await? {
                    return Ok(reply);
                }
            }
        };
        // The events are held back and assembled privately, until the whole reply shows whether its text is hidden.
        let (mut preview, mut held) = (splice::new(self.dialect.format(), &Value::Null), Vec::new());
        preview.begin_round();
        loop {
            let (events, is_over) = reader.next().await?;
            held.extend(events.iter().cloned());
            if let Some(reply) =
                feed(self.link, &mut parser, &mut *preview, events, is_over, self.hidden, &mut Vec::new())?
            {
                let hidden = Hidden { text: hides_text(&reply), ..self.hidden };
                return Ok(self
                    .relay(&mut EventParser::default(), held, true, hidden)
                    .await?
                    .unwrap_or(reply));
            }
        }
    }

    async fn relay(
        &mut self,
        parser: &mut EventParser,
        events: Vec<String>,
        is_over: bool,
        hidden: Hidden<'_>,
    ) -> Result<Option<Value>, Failure> {
        let (Some(splice), mut out) = (&mut self.sink.splice, Vec::new()) else { return Ok(None) };
        let reply = feed(self.link, parser, &mut **splice, events, is_over, hidden, &mut out);
        self.sink.send(out).await;
        reply
    }
}

fn feed(
    link: &Link<'_>,
    parser: &mut EventParser,
    splice: &mut dyn Splice,
    events: Vec<String>,
    is_over: bool,
    hidden: Hidden<'_>,
    out: &mut Vec<Output>,
) -> Result<Option<Value>, Failure> {
    for event in events {
        if let Some(reply) = splice.push(link.parse(&event, Some(parser))?, hidden, out)? {
            return Ok(Some(reply));
        }
    }
    if !is_over {
        return Ok(None);
    }
    splice
        .end_round(hidden, out)
        .map(Some)
        .ok_or_else(|| Failure::broken("the stream ended before the reply did"))
}

/// Reads the data of the server-sent events in an upstream's response.
struct EventReader<'a> {
    link: &'a Link<'a>,
    body: Incoming,
    decoder: SseDecoder,
    bytes: usize,
}

impl<'a> EventReader<'a> {
    fn new(link: &'a Link<'a>, response: Response<Incoming>) -> Self {
        let decoder = SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(MAX_REPLY_BYTES));
        Self { link, body: response.into_body(), decoder, bytes: 0 }
    }

    /// The events that one more read completes, and whether they are the last.
    async fn next(&mut self) -> Result<(Vec<String>, bool), Failure> {
        let mut events = Vec::new();
        let Some(frame) = self.body.frame().await else { return Ok((events, true)) };
        let mut data = frame.map_err(|error| self.link.broken(&error))?.into_data().unwrap_or_default();
        self.bytes += data.len();
        if self.bytes > MAX_STREAM_BYTES {
            return Err(Failure::too_large("128 MiB"));
        }
        while let Some(event) = self.decoder.next(&mut data) {
            let event = event.map_err(|_| Failure::too_large("32 MiB an event"))?;
            let SseEvent::Message(message) = event else { continue };
            match message.data.trim() {
                "[DONE]" => return Ok((events, true)),
                "" => {}
                _ => events.push(message.data),
            }
        }
        Ok((events, false))
    }
}

fn asked_wait(failure: &Failure) -> Option<Duration> {
    let number = |name| failure.headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
    let seconds = number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number("retry-after"))?;
    Duration::try_from_secs_f64(seconds).ok()
}
