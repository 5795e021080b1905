//! Why a request failed, in the shape that the client's SDK reads.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use toolcell_engine::escape_hidden;
use toolcell_store::StoreError;
use toolcell_wire::{ApiError, ErrorKind, Format, ReplyError, RequestError, error_body};

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// A request that ended without an answer.
#[derive(Debug)]
pub struct Failure {
    pub(crate) status: StatusCode,
    pub(crate) headers: Box<HeaderMap>,
    cause: FailureCause,
    /// Whether the same request may well succeed if it is sent again.
    pub(crate) is_transient: bool,
    /// Whether the prompt does not fit in the model's context.
    pub(crate) is_overflow: bool,
}

#[derive(Debug)]
enum FailureCause {
    Ours {
        code: &'static str,
        message: String,
    },
    /// The upstream's error. Clients recover by its code and wording.
    Relayed(Bytes),
}

impl Failure {
    /// A failure in the host's own words.
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let cause = FailureCause::Ours { code, message: escape_hidden(&message.into()).into_owned() };
        Self { status, headers: Box::default(), cause, is_transient: false, is_overflow: false }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub(crate) fn malformed(what: impl std::fmt::Display) -> Self {
        let message =
            format!("The upstream's reply cannot be used: {what}. Check its `base_url` and `apis`.");
        Self::new(StatusCode::BAD_GATEWAY, "bad_upstream_reply", message)
    }

    pub(crate) fn too_large(limit: &str) -> Self {
        let message = format!("The upstream's reply is over the limit of {limit}. Ask for a shorter one.");
        Self::new(StatusCode::BAD_GATEWAY, "bad_upstream_reply", message)
    }

    pub(crate) fn broken(what: impl std::fmt::Display) -> Self {
        let message = format!("The connection to the upstream failed: {what}.");
        Self { is_transient: true, ..Self::new(StatusCode::BAD_GATEWAY, "upstream_unavailable", message) }
    }

    /// An upstream's error, which has no `status` if it came inside a reply. `client` is the API that it must be read in.
    pub(crate) fn relayed(
        status: Option<StatusCode>,
        mut headers: HeaderMap,
        mut body: Bytes,
        (client, is_across): (Format, bool),
    ) -> Self {
        let error = ApiError::read(status.map(|status| status.as_u16()), &body);
        let is_transient = match headers.get("x-should-retry") {
            Some(advice) => advice == "true",
            None => matches!(error.kind, ErrorKind::RateLimited | ErrorKind::Passing),
        };
        let is_rewritten = is_across || !error.is_plain_to(client);
        if is_rewritten {
            body = error.write(client).1.to_string().into();
        }
        if is_rewritten || status.is_none() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let status = StatusCode::from_u16(error.status).unwrap_or(StatusCode::BAD_GATEWAY);
        let (cause, is_overflow) = (FailureCause::Relayed(body), error.kind == ErrorKind::Overflow);
        Self { status, headers: Box::new(headers), cause, is_transient, is_overflow }
    }

    pub(crate) fn of_reply(error: ReplyError, client: (Format, bool)) -> Self {
        match error {
            ReplyError::Malformed(what) => Self::malformed(what),
            ReplyError::TooManyParts => Self::too_large(&error.to_string()),
            ReplyError::Broken(what) => Self::broken(what),
            ReplyError::Reported(body) => {
                Self::relayed(None, HeaderMap::new(), body.to_string().into(), client)
            }
        }
    }

    pub(crate) fn is_relayed(&self) -> bool {
        matches!(self.cause, FailureCause::Relayed(_))
    }

    /// The error as an object with an `error` in it. An upstream's body of any other shape is quoted in such an object.
    pub fn to_json(&self, format: Format) -> Value {
        match &self.cause {
            FailureCause::Ours { code, message } => error_body(format, self.status.as_u16(), code, message),
            FailureCause::Relayed(body) => {
                let rewritten = || ApiError::read(Some(self.status.as_u16()), body).write(format).1;
                toolcell_wire::parse_json(body).ok().filter(ApiError::is_shaped).unwrap_or_else(rewritten)
            }
        }
    }

    pub(crate) fn into_parts(mut self, format: Format) -> (StatusCode, HeaderMap, Bytes) {
        let body = match &self.cause {
            FailureCause::Relayed(body) => body.clone(),
            FailureCause::Ours { .. } => {
                self.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                self.to_json(format).to_string().into()
            }
        };
        (self.status, *self.headers, body)
    }
}

impl From<RequestError> for Failure {
    fn from(error: RequestError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error.code, error.message)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        tracing::error!("the journal failed: {error}");
        let message = "The host cannot use its journal. Its log says why. Try again later.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "journal_unavailable", message)
    }
}
