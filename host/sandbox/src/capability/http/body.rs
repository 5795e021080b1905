//! Request and response bodies, counted as they pass. Trailers are dropped in both directions.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use wasmtime_wasi_http::{Error, WasiBody};

use super::exchange::GuestRequest;
use super::mask::{Held, Mask};

/// A request's body. It keeps the size hint, so that an empty body is not sent chunked.
pub struct Metered {
    body: WasiBody,
    exchange: Arc<GuestRequest>,
}

impl Metered {
    /// Counts `body` against the limit of the call that `exchange` is for.
    pub fn new(body: WasiBody, exchange: Arc<GuestRequest>) -> Self {
        Self { body, exchange }
    }
}

impl Body for Metered {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context)).transpose()?;
        Poll::Ready(match frame.map(Frame::into_data) {
            Some(Ok(data)) if !data.is_empty() && !self.exchange.may_send_body() => {
                Some(Err(Error::HttpRequestDenied))
            }
            Some(Ok(data)) if self.exchange.count(data.len()) => Some(Ok(Frame::data(data))),
            Some(Ok(_)) => Some(Err(Error::HttpRequestBodySize(None))),
            Some(Err(_trailers)) => None,
            // `repairs::finish` ends a complete body with trailers. This one has none, so it must fail at the origin.
            None => Some(Err(Error::ConnectionTerminated)),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A response's body, with secrets masked.
pub(super) fn incoming(body: Incoming, mask: Mask, exchange: Arc<GuestRequest>) -> WasiBody {
    let reader = ResponseReader { body: Some(body), mask, held: Held::default(), exchange };
    let frames = futures::stream::try_unfold(reader, |mut reader| async {
        Ok(reader.next().await?.map(|data| (Frame::data(data), reader)))
    });
    StreamBody::new(frames).boxed_unsync()
}

struct ResponseReader {
    /// None once the body has ended.
    body: Option<Incoming>,
    mask: Mask,
    held: Held,
    exchange: Arc<GuestRequest>,
}

impl ResponseReader {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let plugin = &self.exchange.plugin;
        while let Some(body) = &mut self.body {
            let max_silence =
                self.exchange.options.between_bytes_timeout.unwrap_or(plugin.limits.timeout * 2);
            let frame = tokio::time::timeout(max_silence, body.frame()).await;
            let frame = frame.map_err(|_| Error::ConnectionReadTimeout)?.transpose();
            let data = match frame.map_err(|_| Error::HttpResponseIncomplete)?.map(Frame::into_data) {
                Some(Ok(data)) if !self.exchange.count(data.len()) => {
                    return Err(Error::HttpResponseBodySize(None));
                }
                Some(Ok(data)) if self.mask.is_empty() => data,
                Some(Ok(data)) => self.mask.pass(&mut self.held, &data),
                Some(Err(_trailers)) => continue,
                None => {
                    self.body = None;
                    self.held.release()
                }
            };
            if !data.is_empty() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}
