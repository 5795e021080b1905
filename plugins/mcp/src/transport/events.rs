//! Reads a reply that is a stream of server-sent events.

use std::io::Read;
use std::num::NonZeroUsize;
use std::time::Duration;

use sse_core::{MessageEvent, SseDecoder, SseEvent};
use toolcell_sdk::http::Response;

use super::endpoint::Endpoint;
use super::reply::{MAX_REPLY_BYTES, has_type, too_large};
use crate::failure::Failure;

pub(super) const EVENT_STREAM: &str = "text/event-stream";
const CHUNK_BYTES: usize = 16 << 10;
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const OLD_TRANSPORT_TIMEOUT: Duration = Duration::from_secs(3);

/// One request's events, which may come over several responses.
pub(super) struct Events {
    /// None once it has ended.
    response: Option<Response>,
    decoder: SseDecoder,
    chunk: Vec<u8>,
    /// How much of `chunk` the decoder has taken.
    decoded: usize,
    total_bytes: usize,
    /// How long the server asks a client to wait before it resumes the stream.
    pub(super) retry: Duration,
}

impl Events {
    pub(super) fn new(response: Response) -> Self {
        let decoder = SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(MAX_REPLY_BYTES));
        let response = Some(response);
        Self { response, decoder, chunk: Vec::new(), decoded: 0, total_bytes: 0, retry: DEFAULT_RETRY }
    }

    /// The next event, or None at the end of the response. A response that breaks off is a [`Failure::Http`].
    pub(super) fn next(&mut self) -> Result<Option<MessageEvent>, Failure> {
        loop {
            let mut rest = &self.chunk[self.decoded..];
            let event = self.decoder.next(&mut rest);
            self.decoded = self.chunk.len() - rest.len();
            match event {
                Some(Ok(SseEvent::Message(event))) => return Ok(Some(event)),
                Some(Ok(SseEvent::Retry(millis))) => self.retry = Duration::from_millis(millis.into()),
                Some(Err(_)) => return Err(too_large()),
                None if self.read_chunk()? => {}
                None => return Ok(None),
            }
        }
    }

    /// Where the stream can be resumed, if the server numbers its events.
    pub(super) fn last_id(&self) -> Option<String> {
        self.decoder.last_event_id().map(ToString::to_string).filter(|id| !id.is_empty())
    }

    pub(super) fn resume_with(&mut self, response: Response) {
        self.decoder.reconnect();
        self.response = Some(response);
    }

    fn read_chunk(&mut self) -> Result<bool, Failure> {
        let Some(mut response) = self.response.take() else { return Ok(false) };
        let mut buffer = [0; CHUNK_BYTES];
        let count = response.read(&mut buffer).map_err(|error| Failure::Http(error.into()))?;
        self.total_bytes += count;
        if self.total_bytes > MAX_REPLY_BYTES {
            return Err(too_large());
        }
        (self.chunk, self.decoded) = (buffer[..count].to_vec(), 0);
        self.response = (count > 0).then_some(response);
        Ok(count > 0)
    }
}

/// Whether a GET opens the stream of the HTTP+SSE transport of 2024-11-05, which starts with an `endpoint` event.
pub(crate) fn has_only_old_transport(endpoint: &Endpoint) -> bool {
    let response = endpoint.request("GET", Some(OLD_TRANSPORT_TIMEOUT)).header("accept", EVENT_STREAM).send();
    let stream = response.ok().filter(|response| has_type(response, EVENT_STREAM));
    stream.is_some_and(|stream| matches!(Events::new(stream).next(), Ok(Some(it)) if it.event == "endpoint"))
}
