//! For which end user and in which conversation a request is made, and with which of that user's secrets.

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use toolcell_engine::{ConversationId, Requester};
use toolcell_policy::{Caller, RequestSecrets, User};

use crate::http::rejection::Rejection;
use crate::http::{App, auth};

const USER: HeaderName = HeaderName::from_static("toolcell-user");
pub(crate) const CONVERSATION: HeaderName = HeaderName::from_static("toolcell-conversation");

/// What `Toolcell-User`, `Toolcell-Conversation` and `Toolcell-Secret-NAME` say.
pub(crate) struct Named {
    pub(crate) user: Option<User>,
    pub(crate) conversation: Option<ConversationId>,
    pub(crate) secrets: RequestSecrets,
}

impl Named {
    /// Refuses a bad value. If it were read as absent, its user would get the storage of requests that name none.
    pub(crate) fn read(headers: &HeaderMap, caller: &Caller) -> Result<Self, Rejection> {
        let bad = |header| move |reason| Rejection::BadHeader { header, reason };
        let user = read_one(headers, &USER, User::parse).map_err(bad("Toolcell-User"))?;
        if user.as_ref().zip(caller.subject()).is_some_and(|(named, subject)| named != subject) {
            return Err(Rejection::OtherUser);
        }
        let (user, secrets) = (user.or_else(|| caller.subject().cloned()), secrets(headers)?);
        if user.is_none() && secrets.values().next().is_some() {
            let reason = "it needs a Toolcell-User header beside it. Requests that name no user share their storage, \
                          sessions and kept replies, so others could read what the secret fetched";
            return Err(Rejection::BadHeader { header: "Toolcell-Secret", reason: reason.to_owned() });
        }
        Ok(Self {
            user,
            secrets,
            conversation: read_one(headers, &CONVERSATION, ConversationId::parse)
                .map_err(bad("Toolcell-Conversation"))?,
        })
    }

    /// Without a conversation's id, the request is in the caller's and user's own conversation.
    pub(crate) async fn requester(self, app: &App, caller: Caller) -> Requester {
        Requester {
            secrets: self.secrets,
            ..app.runtime.requester(caller, self.user, self.conversation).await
        }
    }
}

pub(super) fn secrets(headers: &HeaderMap) -> Result<RequestSecrets, Rejection> {
    RequestSecrets::from_headers(headers)
        .map_err(|reason| Rejection::BadHeader { header: "Toolcell-Secret", reason })
}

fn read_one<T>(
    headers: &HeaderMap,
    name: &HeaderName,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let mut values = headers.get_all(name).iter();
    let Some(first) = values.next() else { return Ok(None) };
    if values.any(|other| other != first) {
        return Err("it is given twice, with different values, and a request may have only one".to_owned());
    }
    let text = str::from_utf8(first.as_bytes()).map_err(|_| "its bytes must be UTF-8")?;
    parse(text).map(Some)
}

/// The header that names a conversation in a reply.
pub(crate) fn conversation_header(id: &ConversationId) -> Option<[(HeaderName, HeaderValue); 1]> {
    // An id has no control character, so a header can hold any.
    HeaderValue::from_bytes(id.as_str().as_bytes()).ok().map(|value| [(CONVERSATION, value)])
}

/// Finds the request's caller, user and conversation.
pub(crate) async fn identify(app: &App, parts: &mut Parts) -> Result<Requester, Rejection> {
    // A request with an `Idempotency-Key` brings its requester, whose marks are then kept with the reply.
    if let Some(requester) = parts.extensions.remove() {
        return Ok(requester);
    }
    let caller = auth::caller(app, &parts.headers).await?;
    Ok(Named::read(&parts.headers, &caller)?.requester(app, caller).await)
}
