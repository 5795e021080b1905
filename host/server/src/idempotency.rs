//! `Idempotency-Key`: a retried request gets the first one's reply, and runs nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toolcell_gateway::Success;
use toolcell_store::{Journal, Shelf, StoreError};
use toolcell_wire::Format;
use tracing::Instrument;

use crate::App;
use crate::body::{JsonBody, MAX_BYTES};
use crate::gate::Authenticated;
use crate::rejection::Rejection;

pub(crate) const HEADER: &str = "idempotency-key";
const MAX_KEY_BYTES: usize = 255;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Or a claim could expire between two beats.
const MIN_KEEP: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A first request that shows no life for this long has gone with its process.
const MAX_SILENCE: Duration = Duration::from_secs(5);
/// For how long a reply waits in memory for the store.
const MAX_OUTAGE: Duration = Duration::from_mins(30);

/// The first line of what is stored under a key. The reply's body follows it.
#[derive(Serialize, Deserialize)]
struct Head {
    /// Of the route and the body.
    fingerprint: String,
    /// None while the first request runs.
    status: Option<u16>,
    content_type: String,
    /// Rises while it runs.
    beat: u64,
}

/// One caller's key.
struct Keyed {
    store: Arc<dyn Journal>,
    shelf: Shelf,
    key: String,
    fingerprint: String,
}

/// For the routes that call tools. The first request runs to its end even if its client goes away.
pub(crate) async fn call_once(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Result<Response, Rejection> {
    let (keyed, request, share) = Keyed::read(&app, request).await?;
    let first = async move {
        if !keyed
            .store
            .claim(&keyed.shelf, keyed.key.clone(), keyed.encode(None, 0, &[]))
            .await
            .map_err(unavailable)?
        {
            return Ok(Err((keyed, share)));
        }
        let (mut running, mut beat) = (std::pin::pin!(next.run(request)), 0);
        let (head, body) = loop {
            // Each write ends before the next begins, so no beat can land on top of the reply.
            tokio::select! {
                response = &mut running => break response.into_parts(),
                () = tokio::time::sleep(HEARTBEAT) => beat += 1,
            }
            keyed.write(keyed.encode(None, beat, &[])).await;
        };
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        let reply = keyed.encode(Some(&head), 0, &body);
        keyed.keep(reply).await;
        Ok::<_, Rejection>(Ok(Response::from_parts(head, Body::from(body))))
    };
    match app.detached.spawn(first.in_current_span()).await.map_err(|_| Rejection::Interrupted)?? {
        Ok(response) => Ok(response),
        Err((keyed, _share)) => keyed.await_first().await,
    }
}

/// For the gateway, whose journal already resumes a request that failed. So only a success is kept.
pub(crate) async fn answer_once(format: Format, app: Arc<App>, request: Request, next: Next) -> Response {
    let answer = async {
        let (keyed, request, _share) = Keyed::read(&app, request).await?;
        if let Some((head, body)) = keyed.find().await? {
            return replay(&head, body).ok_or(Rejection::Interrupted);
        }
        let response = next.run(request).await;
        Ok(match response.extensions().get::<Success>().cloned() {
            Some(success) if response.status().is_success() => keyed.keep_if(success, response),
            _ => response,
        })
    };
    answer.await.unwrap_or_else(|rejection| crate::models::refuse(format, &rejection))
}

impl Keyed {
    async fn read(app: &Arc<App>, request: Request) -> Result<(Self, Request, JsonBody), Rejection> {
        let (mut parts, body) = request.into_parts();
        let Authenticated(caller) = Authenticated::from_request_parts(&mut parts, app).await?;
        let key = parts.headers.get(HEADER).filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        let key = hex::encode(Sha256::digest(key.ok_or(Rejection::BadIdempotencyKey)?));
        let mut share = JsonBody::from_request(Request::from_parts(parts.clone(), body), app).await?;
        let (body, runtime) = (share.take_bytes(), app.runtime.now());
        let limits = runtime.config().gateway;
        let keyed = Self {
            store: runtime.store().clone(),
            // No caller's name has a colon, so the gateway's records cannot push these out.
            shelf: Shelf {
                caller: format!("idempotency:{}", caller.name()),
                quota: limits.journal_size,
                keep: limits.journal_keep.max(MIN_KEEP),
            },
            key,
            fingerprint: fingerprint(&parts, &body),
        };
        Ok((keyed, Request::from_parts(parts, Body::from(body)), share))
    }

    fn encode(&self, reply: Option<&axum::http::response::Parts>, beat: u64, body: &[u8]) -> Vec<u8> {
        let content_type = reply.and_then(|reply| reply.headers.get(CONTENT_TYPE)?.to_str().ok());
        let head = Head {
            fingerprint: self.fingerprint.clone(),
            status: reply.map(|reply| reply.status.as_u16()),
            content_type: content_type.unwrap_or_default().to_owned(),
            beat,
        };
        [&serde_json::to_vec(&head).unwrap_or_default(), &b"\n"[..], body].concat()
    }

    async fn write(&self, value: Vec<u8>) {
        if let Err(error) = self.store.write(&self.shelf, vec![(self.key.clone(), value)]).await {
            tracing::error!("cannot keep a reply for its Idempotency-Key: {error}");
        }
    }

    /// If the store is down, this goes on trying after it has returned. Or a retry could only be told to check.
    async fn keep(self, reply: Vec<u8>) {
        let entries = vec![(self.key, reply)];
        let Err(error) = self.store.write(&self.shelf, entries.clone()).await else { return };
        tracing::error!("cannot keep a reply for its Idempotency-Key, and will keep trying: {error}");
        tokio::spawn(tokio::time::timeout(MAX_OUTAGE, async move {
            while self.store.write(&self.shelf, entries.clone()).await.is_err() {
                tokio::time::sleep(HEARTBEAT).await;
            }
        }));
    }

    async fn find(&self) -> Result<Option<(Head, Bytes)>, Rejection> {
        let found =
            self.store.read(&self.shelf, vec![self.key.clone()]).await.map_err(unavailable)?.pop().flatten();
        let Some(mut value) = found.map(Bytes::from) else { return Ok(None) };
        let line = value.split_to(value.iter().position(|byte| *byte == b'\n').map_or(0, |at| at + 1));
        let head: Head = serde_json::from_slice(&line).map_err(|_| Rejection::Interrupted)?;
        if head.fingerprint == self.fingerprint { Ok(Some((head, value))) } else { Err(Rejection::KeyReused) }
    }

    async fn await_first(&self) -> Result<Response, Rejection> {
        let mut last_sign = (0, tokio::time::Instant::now());
        while last_sign.1.elapsed() < MAX_SILENCE {
            let (head, body) = self.find().await?.ok_or(Rejection::Interrupted)?;
            if let Some(response) = replay(&head, body) {
                return Ok(response);
            }
            if head.beat != last_sign.0 {
                last_sign = (head.beat, tokio::time::Instant::now());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Err(Rejection::Interrupted)
    }

    /// Passes the body on, and keeps a copy before the client learns that it has ended.
    fn keep_if(self, success: Success, response: Response) -> Response {
        let (head, body) = response.into_parts();
        let copy = self.encode(Some(&head), 0, &[]);
        let chunks =
            futures::stream::unfold((self, success, body.into_data_stream(), Some(copy)), |state| async {
                let (keyed, success, mut chunks, copy) = state;
                let Some(Ok(chunk)) = chunks.next().await else {
                    keyed.write(copy.filter(|_| success.is_so())?).await;
                    return None;
                };
                let mut copy = copy.filter(|copy| copy.len() + chunk.len() <= MAX_BYTES);
                copy.iter_mut().for_each(|copy| copy.extend_from_slice(&chunk));
                Some((Ok::<_, Infallible>(chunk), (keyed, success, chunks, copy)))
            });
        Response::from_parts(head, Body::from_stream(chunks))
    }
}

fn fingerprint(parts: &Parts, body: &[u8]) -> String {
    let route = parts.uri.path_and_query().map_or("", |route| route.as_str());
    hex::encode(Sha256::new().chain_update(route).chain_update(" ").chain_update(body).finalize())
}

fn replay(head: &Head, body: Bytes) -> Option<Response> {
    let content_type = HeaderValue::from_str(&head.content_type).ok()?;
    let status = StatusCode::from_u16(head.status?).ok()?;
    Some((status, [(CONTENT_TYPE, content_type)], [("idempotent-replayed", "true")], body).into_response())
}

fn unavailable(error: StoreError) -> Rejection {
    tracing::error!("cannot look up an Idempotency-Key: {error}");
    Rejection::StoreUnavailable
}
