//! Why a request failed. A tool call that fails is answered with a result instead.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use toolcell_credentials::TokenRefusal;
use toolcell_engine::escape_hidden;
use toolcell_runtime::UnknownTool;
use toolcell_wire::{JsonError, TurnError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error(
        "There is no such route. There are /v1/tools, /v1/tools/{{name}}, /v1/execute, /v1/messages, /v1/chat/completions, /v1/responses, /v1/models and /mcp. An OpenAI client's base URL ends in /v1, and an Anthropic client's does not."
    )]
    NoRoute,
    #[error("The route does not take this method. The Allow header lists those that it takes.")]
    WrongMethod,
    #[error("The {0} header does not name this machine. To serve other hosts or pages, configure [callers].")]
    Foreign(&'static str),
    #[error("The Origin header names another site. Web pages cannot use /mcp; send no Origin.")]
    CrossOrigin,
    /// `parameters` are those of the `Bearer` challenge. None holds a quote or a backslash.
    #[error("{}", describe(.refusal.as_ref()))]
    Unauthenticated { refusal: Option<TokenRefusal>, parameters: Vec<(&'static str, String)> },
    #[error("{}", TokenRefusal::KeysUnavailable)]
    IssuerUnavailable,
    #[error("The access token says who the user is, and Toolcell-User names another. Leave that header out.")]
    OtherUser,
    #[error("Send the operator's token as `Authorization: Bearer TOKEN`. A caller's key does not do.")]
    NotOperator,
    #[error("{0}")]
    Absent(&'static str),
    #[error("{0}")]
    BadQuery(String),
    #[error("The {header} header cannot be used: {reason}.")]
    BadHeader { header: &'static str, reason: String },
    #[error("The body is larger than 32 MiB. Send less at once.")]
    BodyTooLarge,
    #[error("The body did not arrive within 60 seconds.")]
    BodyTooSlow,
    #[error("The body was cut short, or its chunks are malformed.")]
    BodyBroken,
    #[error("The body is compressed. Send it without a Content-Encoding.")]
    BodyEncoded,
    #[error("The body cannot be read as UTF-8 JSON: {0}.")]
    BadJson(#[from] JsonError),
    #[error("The body must be a JSON object: the tool's input.")]
    NotAnObject,
    #[error("{0}")]
    BadTurn(#[from] TurnError),
    #[error("The message holds more than {0} tool calls. Send one model turn at a time.")]
    TooManyCalls(usize),
    #[error("{0}")]
    UnknownTool(#[from] UnknownTool),
    #[error("The host is holding too many large requests. Try again in a moment.")]
    Overloaded,
    #[error("An Idempotency-Key is 1 to 255 bytes.")]
    BadIdempotencyKey,
    #[error(
        "This Idempotency-Key was used for another request. Give each request its own, and retry with the same bytes."
    )]
    KeyReused,
    #[error(
        "This Idempotency-Key was used in another conversation. Give each request its own, and retry with the same Toolcell-Conversation."
    )]
    KeyOfOtherConversation,
    #[error("The reply that is kept for this Idempotency-Key cannot be given yet. {0}")]
    MarksNotStored(String),
    #[error(
        "The first request with this Idempotency-Key was interrupted, or its reply is no longer kept, and its tools may have run. Check, then use a new key."
    )]
    Interrupted,
    #[error(
        "The keys of this caller's running requests fill `journal_size`, so nothing ran. Try again later, or raise it under [gateway]."
    )]
    TooManyKeys,
    #[error("The host cannot reach its database, so nothing ran. Try again in a moment.")]
    StoreUnavailable,
}

fn describe(refusal: Option<&TokenRefusal>) -> String {
    match refusal {
        None => "Send a caller's key as `Authorization: Bearer KEY` or `x-api-key: KEY`.".to_owned(),
        Some(refusal) => refusal.to_string(),
    }
}

impl Rejection {
    /// `refusal` is None if the request had no token, or no caller takes one.
    pub(crate) fn unauthenticated(refusal: Option<TokenRefusal>) -> Self {
        let parameters = match &refusal {
            Some(TokenRefusal::KeysUnavailable) => return Self::IssuerUnavailable,
            Some(TokenRefusal::NotAToken | TokenRefusal::Invalid(_)) => {
                vec![("error", "invalid_token".into())]
            }
            Some(TokenRefusal::LacksScopes(scopes)) => {
                vec![("error", "insufficient_scope".into()), ("scope", scopes.join(" "))]
            }
            Some(TokenRefusal::UnmetClaim(_)) | None => Vec::new(),
        };
        Self::Unauthenticated { refusal, parameters }
    }

    pub(crate) fn header(&self) -> Option<[(HeaderName, HeaderValue); 1]> {
        match self {
            Self::NotOperator => Some([(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]),
            Self::Unauthenticated { parameters, .. } => {
                let pairs =
                    Vec::from_iter(parameters.iter().map(|(name, value)| format!(" {name}=\"{value}\"")));
                Some([(WWW_AUTHENTICATE, format!("Bearer{}", pairs.join(",")).try_into().ok()?)])
            }
            Self::Overloaded | Self::IssuerUnavailable | Self::StoreUnavailable | Self::MarksNotStored(_) => {
                Some([(RETRY_AFTER, HeaderValue::from_static("1"))])
            }
            _ => None,
        }
    }

    pub(crate) fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NoRoute | Self::Absent(_) => (StatusCode::NOT_FOUND, "not_found"),
            Self::UnknownTool(_) => (StatusCode::NOT_FOUND, "unknown_tool"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::Foreign(_)
            | Self::CrossOrigin
            | Self::OtherUser
            | Self::Unauthenticated {
                refusal: Some(TokenRefusal::UnmetClaim(_) | TokenRefusal::LacksScopes(_)),
                ..
            } => (StatusCode::FORBIDDEN, "forbidden"),
            Self::Unauthenticated { .. } | Self::NotOperator => (StatusCode::UNAUTHORIZED, "unauthenticated"),
            Self::BodyTooLarge | Self::TooManyCalls(_) | Self::BadJson(JsonError::TooManyValues(_)) => {
                (StatusCode::PAYLOAD_TOO_LARGE, "request_too_large")
            }
            Self::BodyTooSlow => (StatusCode::REQUEST_TIMEOUT, "request_timeout"),
            Self::BodyEncoded => (StatusCode::UNSUPPORTED_MEDIA_TYPE, "invalid_request"),
            Self::BadQuery(_)
            | Self::BadHeader { .. }
            | Self::BodyBroken
            | Self::BadIdempotencyKey
            | Self::BadJson(_)
            | Self::NotAnObject
            | Self::BadTurn(_) => (StatusCode::BAD_REQUEST, "invalid_request"),
            Self::Overloaded
            | Self::IssuerUnavailable
            | Self::TooManyKeys
            | Self::StoreUnavailable
            | Self::MarksNotStored(_) => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
            Self::KeyReused | Self::KeyOfOtherConversation => {
                (StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused")
            }
            Self::Interrupted => (StatusCode::CONFLICT, "interrupted"),
        }
    }
}

impl From<PathRejection> for Rejection {
    fn from(_: PathRejection) -> Self {
        Self::NoRoute
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let (status, code) = self.status_and_code();
        let body = Json(json!({"error": {"code": code, "message": escape_hidden(&self.to_string())}}));
        (status, self.header(), body).into_response()
    }
}
