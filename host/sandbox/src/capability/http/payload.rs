//! Reads the start of a request that a flow rule may hold or that may have to be sent twice, and puts it back for sending.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT;
use http::{Method, Request};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use toolcell_engine::Payload;
use toolcell_policy::has_plain_headers;
use wasmtime_wasi_http::{Error, WasiBody};

/// The most of a body that a person is shown, or that is kept to be sent again.
const MAX_BODY_BYTES: usize = 256 << 10;
/// A guest may wait for the response before it ends the body.
const MAX_SILENCE: Duration = Duration::from_secs(1);

pub(super) async fn read(request: &mut Request<WasiBody>) -> Result<Payload, Error> {
    // Even plain headers tell a few bits by their order and number, and only `accept` changes what comes back.
    if has_plain_headers(request.headers()) && request.method() == Method::GET {
        let accept = request.headers_mut().remove(ACCEPT);
        *request.headers_mut() = accept.map(|value| (ACCEPT, value)).into_iter().collect();
    }
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let headers = request.headers().iter().map(|(name, value)| (name.to_string(), text(value.as_bytes())));
    let mut payload = Payload {
        headers: headers.collect(),
        has_plain_headers: has_plain_headers(request.headers()),
        ..Payload::default()
    };
    (payload.body, payload.is_body_cut) = read_start(request.body_mut()).await?;
    Ok(payload)
}

/// Gives the start of `body`, and whether there is more. The body still has all of it.
pub(super) async fn read_start(body: &mut WasiBody) -> Result<(Vec<u8>, bool), Error> {
    if body.is_end_stream() {
        return Ok((Vec::new(), false));
    }
    let (mut start, mut rest, mut ending) = (Vec::new(), std::mem::take(body), None);
    while ending.is_none() && start.len() <= MAX_BODY_BYTES {
        let Ok(frame) = tokio::time::timeout(MAX_SILENCE, rest.frame()).await else { break };
        // `repairs::finish` ends a complete body with trailers.
        match frame.ok_or(Error::ConnectionTerminated)??.into_data() {
            Ok(data) => start.extend_from_slice(&data),
            Err(trailers) => ending = Some(trailers),
        }
    }
    let is_cut = ending.is_none();
    let data = (!start.is_empty()).then(|| Frame::data(Bytes::copy_from_slice(&start)));
    *body = Resumed { start: data.into_iter().chain(ending).collect(), rest }.boxed_unsync();
    Ok((start, is_cut))
}

/// A body whose first frames have been read once already.
struct Resumed {
    start: VecDeque<Frame<Bytes>>,
    rest: WasiBody,
}

impl Body for Resumed {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match self.start.pop_front() {
            Some(frame) => Poll::Ready(Some(Ok(frame))),
            None => Pin::new(&mut self.rest).poll_frame(context),
        }
    }
}
