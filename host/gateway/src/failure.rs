//! Why a request failed, in the shape that the client's SDK reads.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};
use toolcell_engine::escape_hidden;
use toolcell_store::StoreError;
use toolcell_wire::Format;

use crate::json::Loose;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// A request that ended without an answer.
#[derive(Debug)]
pub struct Failure {
    pub(crate) status: StatusCode,
    pub(crate) headers: Box<HeaderMap>,
    cause: FailureCause,
    /// Whether the same request may well succeed if it is sent again.
    pub(crate) is_transient: bool,
}

#[derive(Debug)]
enum FailureCause {
    Ours {
        code: &'static str,
        message: String,
    },
    /// The upstream's own body. Clients recover by its code and wording.
    Relayed(Bytes),
}

impl Failure {
    /// A failure in the host's own words.
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let cause = FailureCause::Ours { code, message: escape_hidden(&message.into()).into_owned() };
        Self { status, headers: Box::default(), cause, is_transient: false }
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

    pub(crate) fn relayed(status: StatusCode, headers: HeaderMap, body: Bytes) -> Self {
        let is_transient = match headers.get("x-should-retry") {
            Some(advice) => advice == "true",
            None => status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429),
        };
        Self { status, headers: Box::new(headers), cause: FailureCause::Relayed(body), is_transient }
    }

    /// An error that arrived inside a stream, where it has no status.
    pub(crate) fn from_event(body: &Value) -> Self {
        let is_passing = |kind: &Value| {
            ["overloaded", "api_error", "server_error", "rate_limit", "timeout"]
                .iter()
                .any(|word| kind.text().contains(word))
        };
        let is_transient = is_passing(&body["error"]["type"]) || is_passing(&body["error"]["code"]);
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Self { is_transient, ..Self::relayed(StatusCode::BAD_GATEWAY, headers, body.to_string().into()) }
    }

    /// The error as an object with an `error` in it. An upstream's body of any other shape is quoted in such an object.
    pub fn to_json(&self, format: Format) -> Value {
        match &self.cause {
            FailureCause::Ours { code, message } => self.shape(format, code, message),
            FailureCause::Relayed(body) => match toolcell_wire::parse_json(body) {
                Ok(body) if body["error"].is_object() => body,
                _ => {
                    let body = String::from_utf8_lossy(body);
                    let message = format!("The upstream said {}: {body:.2000}", self.status);
                    self.shape(format, "upstream_error", &message)
                }
            },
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

    fn shape(&self, format: Format, code: &str, message: &str) -> Value {
        if format != Format::Anthropic {
            let kind = if self.status.is_server_error() { "server_error" } else { "invalid_request_error" };
            return json!({"error": {"message": message, "type": kind, "param": null, "code": code}});
        }
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            503 => "overloaded_error",
            504 => "timeout_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message, "details": {"error_code": code}}})
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        tracing::error!("the journal failed: {error}");
        let message = "The host cannot use its journal. Its log says why. Try again later.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "journal_unavailable", message)
    }
}
