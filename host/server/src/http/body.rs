//! Request bodies, bounded in size, in time, and summed over all requests.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_ENCODING;
use futures::future::poll_immediate;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::http::App;
use crate::http::rejection::Rejection;

pub(crate) const MAX_BYTES: usize = 32 << 20;
/// The allowance: the bytes that all requests together may hold.
pub(super) const MAX_BYTES_OF_ALL: usize = 256 << 20;
/// A body up to this size does not count against the allowance, so that large ones cannot shut out ordinary calls.
const SMALL_BYTES: usize = 64 << 10;
const MAX_WAIT: Duration = Duration::from_secs(60);

/// The body of a request, as hyper gives it or as the router does.
pub(crate) trait RequestBody: HttpBody<Data = Bytes, Error: Send> + Send + Unpin {}

impl<B: HttpBody<Data = Bytes, Error: Send> + Send + Unpin> RequestBody for B {}

/// A body, read as JSON whatever its `Content-Type` says, so that a bare `curl -d` works.
pub(crate) struct JsonBody {
    bytes: Bytes,
    /// The body's part of the allowance, which is held until the request is answered.
    share: Option<OwnedSemaphorePermit>,
}

impl JsonBody {
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.trim_ascii().is_empty()
    }

    /// Parses the body as one tool's input. An empty body is `{}`.
    pub(crate) fn parse_input(&mut self) -> Result<Value, Rejection> {
        if self.is_empty() {
            return Ok(json!({}));
        }
        toolcell_wire::parse_input(&self.take_bytes())?.ok_or(Rejection::NotAnObject)
    }

    /// Takes the body as the text of an MCP message that `rmcp` can parse.
    pub(crate) fn take_mcp_message(&mut self, max_values: usize) -> Result<Bytes, Rejection> {
        let bytes = self.take_bytes();
        Ok(match toolcell_wire::prepare_mcp(&bytes, max_values)? {
            Cow::Borrowed(message) => bytes.slice_ref(message),
            Cow::Owned(message) => message.into(),
        })
    }

    pub(crate) fn take_bytes(&mut self) -> Bytes {
        std::mem::take(&mut self.bytes)
    }

    pub(crate) async fn read(
        app: &App,
        headers: &HeaderMap,
        body: impl RequestBody,
    ) -> Result<Self, Rejection> {
        if headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
            return Err(Rejection::BodyEncoded);
        }
        let mut reading = pin!(Self::collect(body, &app.body_allowance));
        // Most bodies arrive with their head, and need no timer.
        match poll_immediate(&mut reading).await {
            Some(read) => read,
            None => tokio::time::timeout(MAX_WAIT, reading).await.map_err(|_| Rejection::BodyTooSlow)?,
        }
    }

    async fn collect(mut body: impl RequestBody, allowance: &Arc<Semaphore>) -> Result<Self, Rejection> {
        if body.size_hint().lower() > MAX_BYTES as u64 {
            return Err(Rejection::BodyTooLarge);
        }
        let mut read = Self { bytes: Bytes::new(), share: None };
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let Ok(data) = frame.map_err(|_| Rejection::BodyBroken)?.into_data() else { continue };
            let length = read.bytes.len() + data.len();
            if length > MAX_BYTES {
                return Err(Rejection::BodyTooLarge);
            }
            if length > SMALL_BYTES {
                let more = Arc::clone(allowance).try_acquire_many_owned(data.len() as u32);
                let more = more.map_err(|_| Rejection::Overloaded)?;
                match &mut read.share {
                    Some(share) => share.merge(more),
                    None => read.share = Some(more),
                }
            }
            // A body that comes in one frame, as most do, is never copied.
            read.bytes = if read.bytes.is_empty() {
                data
            } else {
                let mut joined = Vec::from(read.take_bytes());
                joined.extend_from_slice(&data);
                joined.into()
            };
        }
        Ok(read)
    }
}

impl FromRequest<Arc<App>> for JsonBody {
    type Rejection = Rejection;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Rejection> {
        let (parts, body) = request.into_parts();
        Self::read(app, &parts.headers, body).await
    }
}
