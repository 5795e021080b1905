//! `Idempotency-Key`: a retried request gets the first one's reply, and runs nothing.
//!
//! The first request takes a lease on the key. Its claim and its reply are in separate namespaces: replies are large and
//! evict each other, and the claim that remains keeps a retry from running anything.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toolcell_gateway::Success;
use toolcell_store::{
    Namespace, NamespaceKind, ScopedJournal, StoreError, Token, Until, WriteBatch, Written,
};
use toolcell_wire::Format;
use tower::ServiceExt;
use tracing::Instrument;

use super::models::refuse;
use crate::http::body::{JsonBody, MAX_BYTES};
use crate::http::rejection::Rejection;
use crate::http::{App, auth};

pub(crate) const HEADER: &str = "idempotency-key";
const MAX_KEY_BYTES: usize = 255;
/// However short `journal_keep` is, a prompt retry gets its reply.
const MIN_KEEP: Duration = Duration::from_secs(60);

/// The claim of the lease on a key, which is stored before the request's calls run.
#[derive(Serialize, Deserialize)]
struct KeyClaim {
    fingerprint: String,
    runner: Token,
}

/// The first line of a stored reply. The body follows it.
#[derive(Serialize, Deserialize)]
struct ReplyHead {
    fingerprint: String,
    /// None in an entry of the first release whose request never ended.
    status: Option<u16>,
    content_type: String,
}

/// One caller's key.
struct Keyed {
    replies: ScopedJournal,
    key: String,
    /// The hash of the request's route and body.
    fingerprint: String,
}

/// What happens only once on a route, however often a `POST` with one `Idempotency-Key` is repeated.
#[derive(Clone, Copy)]
pub(crate) enum Idempotency {
    Calls,
    ModelReply(Format),
}

impl Idempotency {
    pub(crate) async fn run_once(self, app: Arc<App>, request: Request, router: Router) -> Response {
        match self {
            Self::Calls => call_once(&app, request, router).await.into_response(),
            Self::ModelReply(format) => {
                answer_once(&app, request, router).await.unwrap_or_else(|why| refuse(format, &why))
            }
        }
    }
}

/// Guards the routes that call tools. The first request runs to its end even if its client goes away.
async fn call_once(app: &App, request: Request, router: Router) -> Result<Response, Rejection> {
    let (keyed, request, share) = Keyed::read(app, request).await?;
    if let Some(replayed) = keyed.replay().await? {
        return Ok(replayed);
    }
    let claims = keyed.replies.with_kind(NamespaceKind::Claims);
    let mut lease = app.gateway.leases().issue(&claims, keyed.key.clone());
    let first = async move {
        let claim = KeyClaim { fingerprint: keyed.fingerprint.clone(), runner: lease.token() };
        let acquired = lease.acquire((keyed.key.clone(), None), lease.batch(&claim, true, true)).await;
        match acquired.map_err(unavailable)? {
            Written::Done => {}
            Written::Changed => return Ok(Err((keyed, claims, share))),
            Written::Full | Written::TooLarge => return Err(Rejection::TooManyKeys),
        }
        let (head, body) = router.oneshot(request).await.into_response().into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        report(lease.complete(&keyed.replies, keyed.batch(keyed.encode(&head, &body))).await);
        // Only running requests hold their keys, or steady traffic would leave no room for a new one.
        // If this write fails, the hold runs out by itself.
        _ = claims.write(WriteBatch { release: vec![keyed.key], ..WriteBatch::default() }).await;
        Ok(Ok(Response::from_parts(head, Body::from(body))))
    };
    match app.detached.spawn(first.in_current_span()).await.map_err(|_| Rejection::Interrupted)?? {
        Ok(response) => Ok(response),
        Err((keyed, claims, _share)) => {
            let claim = claims.read_one::<KeyClaim>(&keyed.key).await.map_err(unavailable)?;
            let KeyClaim { fingerprint, runner } = claim.ok_or(Rejection::Interrupted)?;
            keyed.check(&fingerprint)?;
            app.gateway.leases().watch().wait(vec![runner], Until::EndedOrDead).await.map_err(unavailable)?;
            keyed.replay().await?.ok_or(Rejection::Interrupted)
        }
    }
}

/// Guards the gateway's routes. The gateway itself resumes a request that failed, so only a success is kept.
async fn answer_once(app: &App, request: Request, router: Router) -> Result<Response, Rejection> {
    let (keyed, request, _share) = Keyed::read(app, request).await?;
    if let Some(replayed) = keyed.replay().await? {
        return Ok(replayed);
    }
    let Ok(response) = router.oneshot(request).await;
    Ok(match response.extensions().get::<Success>().cloned() {
        Some(success) if response.status().is_success() => keyed.keep_if(success, response),
        _ => response,
    })
}

impl Keyed {
    async fn read(app: &App, request: Request) -> Result<(Self, Request, JsonBody), Rejection> {
        let (parts, body) = request.into_parts();
        let caller = auth::caller(app, &parts.headers)?;
        let key = parts.headers.get(HEADER).filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        let key = hex::encode(Sha256::digest(key.ok_or(Rejection::BadIdempotencyKey)?));
        let mut share = JsonBody::read(app, &parts.headers, body).await?;
        let (body, limits) = (share.take_bytes(), app.runtime.config().gateway);
        let (quota, keep) = (limits.journal_size, limits.journal_keep.max(MIN_KEEP));
        let namespace = Namespace { kind: NamespaceKind::Replies, caller: caller.name().into(), quota, keep };
        let replies = ScopedJournal { store: app.runtime.store().clone(), namespace };
        let keyed = Self { replies, key, fingerprint: fingerprint(&parts, &body) };
        Ok((keyed, Request::from_parts(parts, Body::from(body)), share))
    }

    async fn replay(&self) -> Result<Option<Response>, Rejection> {
        let stored = self.replies.read_bytes(&self.key).await.map_err(unavailable)?;
        let Some(mut body) = stored.map(Bytes::from) else { return Ok(None) };
        let line = body.split_to(body.iter().position(|byte| *byte == b'\n').map_or(0, |at| at + 1));
        let head: ReplyHead = serde_json::from_slice(&line).map_err(|_| Rejection::Interrupted)?;
        self.check(&head.fingerprint)?;
        replayed(&head, body).map(Some).ok_or(Rejection::Interrupted)
    }

    fn check(&self, fingerprint: &str) -> Result<(), Rejection> {
        if fingerprint == self.fingerprint { Ok(()) } else { Err(Rejection::KeyReused) }
    }

    fn batch(&self, value: Vec<u8>) -> WriteBatch {
        WriteBatch { entries: vec![(self.key.clone(), value)], is_durable: true, ..WriteBatch::default() }
    }

    fn encode(&self, reply: &axum::http::response::Parts, body: &[u8]) -> Vec<u8> {
        let content_type = reply.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let head = ReplyHead {
            fingerprint: self.fingerprint.clone(),
            status: Some(reply.status.as_u16()),
            content_type: content_type.unwrap_or_default().to_owned(),
        };
        [&serde_json::to_vec(&head).unwrap_or_default(), &b"\n"[..], body].concat()
    }

    /// Passes the body on, and keeps a copy before the client learns that it has ended.
    fn keep_if(self, success: Success, response: Response) -> Response {
        let (mut head, body) = response.into_parts();
        // With a length, the reply would end at its last byte, before the copy is kept.
        head.headers.remove(CONTENT_LENGTH);
        let copy = self.encode(&head, &[]);
        let chunks =
            futures::stream::unfold((self, success, body.into_data_stream(), Some(copy)), |state| async {
                let (keyed, success, mut chunks, copy) = state;
                let Some(Ok(chunk)) = chunks.next().await else {
                    let batch = keyed.batch(copy.filter(|_| success.get())?);
                    report(keyed.replies.write(batch).await);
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

fn replayed(head: &ReplyHead, body: Bytes) -> Option<Response> {
    let content_type = HeaderValue::from_str(&head.content_type).ok()?;
    let status = StatusCode::from_u16(head.status?).ok()?;
    Some((status, [(CONTENT_TYPE, content_type)], [("idempotent-replayed", "true")], body).into_response())
}

fn report(kept: Result<Written, StoreError>) {
    match kept {
        Ok(Written::Done) => {}
        Ok(_) => tracing::warn!("a reply is too large to keep for its Idempotency-Key; raise `journal_size`"),
        Err(error) => tracing::error!("cannot keep a reply for its Idempotency-Key: {error}"),
    }
}

fn unavailable(error: StoreError) -> Rejection {
    tracing::error!("cannot look up an Idempotency-Key: {error}");
    Rejection::StoreUnavailable
}
