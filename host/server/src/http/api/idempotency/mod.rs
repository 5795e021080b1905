//! `Idempotency-Key`: a retried request gets the first one's reply, and runs nothing.
//!
//! The first request takes a lease on the key. Its claim and its reply are in separate namespaces: replies are large and
//! evict each other, and the claim that remains keeps a retry from running anything.

mod keyed;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderName;
use axum::http::header::CONTENT_LENGTH;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use toolcell_engine::{ConversationId, Requester};
use toolcell_gateway::Success;
use toolcell_policy::Marks;
use toolcell_store::{NamespaceKind, StoreError, Token, Until, WriteBatch, Written};
use toolcell_wire::Format;
use tower::ServiceExt;
use tracing::Instrument;

use self::keyed::{Keyed, unavailable};
use super::models::refuse;
use crate::http::App;
use crate::http::body::MAX_BYTES;
use crate::http::rejection::Rejection;
use crate::http::requester::CONVERSATION;

pub(crate) const HEADER: HeaderName = HeaderName::from_static("idempotency-key");

/// The claim of the lease on a key, which is stored before the request's calls run.
#[derive(Serialize, Deserialize)]
struct KeyClaim {
    fingerprint: String,
    runner: Token,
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
            Self::Calls => call_once(app, request, router).await.into_response(),
            Self::ModelReply(format) => {
                answer_once(app, request, router).await.unwrap_or_else(|why| refuse(format, &why))
            }
        }
    }
}

/// Guards the routes that call tools. The first request runs to its end even if its client goes away.
async fn call_once(app: Arc<App>, request: Request, router: Router) -> Result<Response, Rejection> {
    let (keyed, mut request, share) = Keyed::read(Arc::clone(&app), request, false).await?;
    if let Some(replayed) = keyed.replay().await? {
        return Ok(replayed);
    }
    let requester = keyed.requester(None).await;
    request.extensions_mut().insert(requester.clone());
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
        let conversation = &requester.conversation;
        let reply = keyed.batch(&head, &body, conversation.id(), conversation.marks());
        report(lease.complete(&keyed.replies, reply).await);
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
async fn answer_once(app: Arc<App>, request: Request, router: Router) -> Result<Response, Rejection> {
    let (keyed, request, _share) = Keyed::read(app, request, true).await?;
    if let Some(replayed) = keyed.replay().await? {
        return Ok(replayed);
    }
    let Ok(response) = router.oneshot(request).await;
    let Some(success) = response.extensions().get::<Success>().filter(|_| response.status().is_success())
    else {
        return Ok(response);
    };
    let named = response.headers().get(CONVERSATION).and_then(|id| str::from_utf8(id.as_bytes()).ok());
    let (success, conversation) = (success.clone(), named.and_then(|id| ConversationId::parse(id).ok()));
    let requester = keyed.requester(conversation).await;
    Ok(keep_if(success, keyed, requester, response))
}

/// Passes the body on, and keeps a copy before the client learns that it has ended.
fn keep_if(success: Success, keyed: Keyed, requester: Requester, response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    // With a length, the reply would end at its last byte, before the copy is kept.
    head.headers.remove(CONTENT_LENGTH);
    let kept_head = head.clone();
    let keep = async move |copy: Vec<u8>| {
        if success.get() {
            let marks = all_marks(&keyed.app, &requester).await;
            let reply = keyed.batch(&kept_head, &copy, requester.conversation.id(), marks);
            report(keyed.replies.write(reply).await);
        }
    };
    let chunks = futures::stream::unfold((keep, body.into_data_stream(), Some(Vec::new())), |state| async {
        let (keep, mut chunks, copy) = state;
        let Some(Ok(chunk)) = chunks.next().await else {
            keep(copy?).await;
            return None;
        };
        let mut copy = copy.filter(|copy| copy.len() + chunk.len() <= MAX_BYTES);
        copy.iter_mut().for_each(|copy| copy.extend_from_slice(&chunk));
        Some((Ok::<_, Infallible>(chunk), (keep, chunks, copy)))
    });
    Response::from_parts(head, Body::from_stream(chunks))
}

/// Asks the database too, since a model's reply can repeat what an earlier turn read on another replica.
async fn all_marks(app: &App, requester: &Requester) -> Marks {
    let Requester { caller, conversation, .. } = requester;
    let stored = app.runtime.store().marks(caller.name(), conversation.id().as_str()).await;
    let stored =
        stored.map(|marks| Marks { untrusted: marks.untrusted.is_some(), private: marks.private.is_some() });
    conversation.marks() | stored.unwrap_or(Marks::BOTH)
}

fn report(kept: Result<Written, StoreError>) {
    match kept {
        Ok(Written::Done) => {}
        Ok(_) => tracing::warn!("a reply is too large to keep for its Idempotency-Key; raise `journal_size`"),
        Err(error) => tracing::error!("cannot keep a reply for its Idempotency-Key: {error}"),
    }
}
