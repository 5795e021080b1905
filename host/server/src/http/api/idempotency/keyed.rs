//! A request that has an `Idempotency-Key`, and the reply that is stored under that key.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode, request, response};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toolcell_engine::{ConversationId, Requester};
use toolcell_gateway::{parse_request, user_in_body};
use toolcell_policy::{Caller, Marks, RequestSecrets, User};
use toolcell_store::{Namespace, NamespaceKind, Owner, ScopedJournal, StoreError, WriteBatch};
use toolcell_wire::Format;

use super::HEADER;
use crate::http::body::JsonBody;
use crate::http::rejection::Rejection;
use crate::http::requester::{Named, conversation_header};
use crate::http::{App, auth};

const MAX_KEY_BYTES: usize = 255;
/// However short `journal_keep` is, a prompt retry gets its reply.
const MIN_KEEP: Duration = Duration::from_secs(60);
/// What an approver is told of a mark that a replay raised.
const CAUSE: &str = "a reply that was replayed for its Idempotency-Key";

/// The first line of a stored reply. The body follows it.
#[derive(Serialize, Deserialize)]
struct ReplyHead {
    fingerprint: String,
    /// None in an entry of the first release whose request never ended.
    status: Option<u16>,
    content_type: String,
    /// The conversation that the reply was made in. None in an entry of the first release.
    conversation: Option<String>,
    /// That conversation's marks when the reply ended. None in an entry of the first release.
    marks: Option<Marks>,
}

/// One key of one caller and user.
pub(super) struct Keyed {
    pub(super) app: Arc<App>,
    pub(super) replies: ScopedJournal,
    pub(super) key: String,
    /// The hash of the request's route and body.
    pub(super) fingerprint: String,
    caller: Caller,
    user: Option<User>,
    /// The conversation that the request's header names.
    conversation: Option<ConversationId>,
    secrets: RequestSecrets,
    is_for_model: bool,
    is_user_in_body: bool,
}

impl Keyed {
    /// Also gives the request back, and its body's share of the host's allowance.
    pub(super) async fn read(
        app: Arc<App>,
        request: Request,
        is_for_model: bool,
    ) -> Result<(Self, Request, JsonBody), Rejection> {
        let (parts, body) = request.into_parts();
        let caller = auth::caller(&app, &parts.headers).await?;
        let Named { mut user, conversation, secrets } = Named::read(&parts.headers, &caller)?;
        let key = parts.headers.get(HEADER).filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        let key = hex::encode(Sha256::digest(key.ok_or(Rejection::BadIdempotencyKey)?));
        let mut share = JsonBody::read(&app, &parts.headers, body).await?;
        let (body, limits) = (share.take_bytes(), app.runtime.config().gateway);
        let mut is_user_in_body = false;
        if is_for_model && user.is_none() {
            user = user_in_body(&parse_request(Format::default(), &body)?).map_err(Rejection::BadQuery)?;
            is_user_in_body = user.is_some();
        }
        let owner = Owner { caller: caller.name().into(), user: user.as_ref().map(|it| it.as_str().into()) };
        let (quota, keep) = (limits.journal_size, limits.journal_keep.max(MIN_KEEP));
        let namespace = Namespace { kind: NamespaceKind::Replies, owner, quota, keep };
        let replies = ScopedJournal { store: app.runtime.store().clone(), namespace };
        let fingerprint = fingerprint(&parts, &body);
        let keyed = Self {
            app,
            replies,
            key,
            fingerprint,
            caller,
            user,
            conversation,
            secrets,
            is_for_model,
            is_user_in_body,
        };
        Ok((keyed, Request::from_parts(parts, Body::from(body)), share))
    }

    /// The requester in the conversation `known`, or else in the one that the header names, or else in its own.
    pub(super) async fn requester(&self, known: Option<ConversationId>) -> Requester {
        let conversation = known.or_else(|| self.conversation.clone());
        let requester =
            self.app.runtime.requester(self.caller.clone(), self.user.clone(), conversation).await;
        Requester { secrets: self.secrets.clone(), ..requester }
    }

    /// Gives the stored reply, if there is one. It carries what its calls read, so the conversation that gets it also
    /// gets its marks.
    pub(super) async fn replay(&self) -> Result<Option<Response>, Rejection> {
        let Some((head, body)) = self.find().await? else { return Ok(None) };
        self.check(&head.fingerprint)?;
        let status = head.status.and_then(|status| StatusCode::from_u16(status).ok());
        let (Some(status), Ok(content_type)) = (status, HeaderValue::from_str(&head.content_type)) else {
            return Err(Rejection::Interrupted);
        };
        let first = head.conversation.and_then(|id| ConversationId::parse(&id).ok());
        if first.as_ref().zip(self.conversation.as_ref()).is_some_and(|(first, named)| first != named) {
            return Err(Rejection::KeyOfOtherConversation);
        }
        // A model request without the header is known by its history, which is the same as the first request's.
        let requester = self.requester(first.filter(|_| self.is_for_model)).await;
        // Nothing says what a reply of the first release read.
        let raised = self.app.runtime.raise(&requester, head.marks.unwrap_or(Marks::BOTH), CAUSE).await;
        raised.map_err(|error| Rejection::MarksNotStored(error.message))?;
        let conversation = conversation_header(requester.conversation.id());
        let headers = [(CONTENT_TYPE, content_type)];
        Ok(Some((status, headers, [("idempotent-replayed", "true")], conversation, body).into_response()))
    }

    async fn find(&self) -> Result<Option<(ReplyHead, Bytes)>, Rejection> {
        let found = read_reply(&self.replies, &self.key).await?;
        if found.is_some() || !self.is_user_in_body {
            return Ok(found);
        }
        // The first release kept every reply under the caller alone. One with this very body names this user too.
        let mut callers = self.replies.clone();
        callers.namespace.owner.user = None;
        Ok(read_reply(&callers, &self.key).await?.filter(|(head, _)| head.fingerprint == self.fingerprint))
    }

    pub(super) fn check(&self, fingerprint: &str) -> Result<(), Rejection> {
        if fingerprint == self.fingerprint { Ok(()) } else { Err(Rejection::KeyReused) }
    }

    /// The write that stores a reply under the key.
    pub(super) fn batch(
        &self,
        reply: &response::Parts,
        body: &[u8],
        conversation: &ConversationId,
        marks: Marks,
    ) -> WriteBatch {
        let content_type = reply.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let head = ReplyHead {
            fingerprint: self.fingerprint.clone(),
            status: Some(reply.status.as_u16()),
            content_type: content_type.unwrap_or_default().to_owned(),
            conversation: Some(conversation.to_string()),
            marks: Some(marks),
        };
        let value = [&serde_json::to_vec(&head).unwrap_or_default(), &b"\n"[..], body].concat();
        WriteBatch { entries: vec![(self.key.clone(), value)], is_durable: true, ..WriteBatch::default() }
    }
}

async fn read_reply(replies: &ScopedJournal, key: &str) -> Result<Option<(ReplyHead, Bytes)>, Rejection> {
    let stored = replies.read_bytes(key).await.map_err(unavailable)?;
    let Some(mut body) = stored.map(Bytes::from) else { return Ok(None) };
    let line = body.split_to(body.iter().position(|byte| *byte == b'\n').map_or(0, |at| at + 1));
    Ok(Some((serde_json::from_slice(&line).map_err(|_| Rejection::Interrupted)?, body)))
}

fn fingerprint(parts: &request::Parts, body: &[u8]) -> String {
    let route = parts.uri.path_and_query().map_or("", |route| route.as_str());
    hex::encode(Sha256::new().chain_update(route).chain_update(" ").chain_update(body).finalize())
}

pub(super) fn unavailable(error: StoreError) -> Rejection {
    tracing::error!("cannot look up an Idempotency-Key: {error}");
    Rejection::StoreUnavailable
}
