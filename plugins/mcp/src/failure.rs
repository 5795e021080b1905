//! Why a request got no result, and how a model or the operator is told.
//!
//! A path or a query may hold a token. So a model is told only origins, and the operator no query.

use toolcell_bridging::shorten;
use toolcell_sdk::{Error, ErrorKind};
use url::{Position, Url};

use crate::json::{self, Field};

pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;
pub(crate) const INVALID_PARAMS: i64 = -32602;
const HEADER_MISMATCH: i64 = -32020;
const MISSING_CAPABILITY: i64 = -32021;
const URL_ELICITATION_REQUIRED: i64 = -32042;

/// The most that is quoted of a server's error, and of its details.
pub(crate) const MAX_QUOTE_BYTES: usize = 2000;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The server answered with an error.
    Refused(Refusal),
    /// The server redirected the request, and the redirect was not followed.
    Redirected(Option<Url>),
    /// The host refused the request, or the network failed.
    Http(Error),
    /// The server broke the protocol or a bound. The text completes "The MCP server …".
    Broken(String),
}

/// An HTTP error, a JSON-RPC error, or both.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: u16,
    /// The JSON-RPC error's code.
    pub(crate) code: Option<i64>,
    /// The server's own words. They may be empty.
    pub(crate) text: String,
    pub(crate) retry_after: Option<u32>,
}

impl Refusal {
    pub(crate) fn from_rpc(status: u16, error: Field<'_>) -> Self {
        let [code, message, data] = json::fields(error, ["code", "message", "data"]);
        let message = json::text(message).or_else(|| error.map(|error| error.get().to_owned()));
        let mut text = shorten(&message.unwrap_or_default(), MAX_QUOTE_BYTES);
        if let Some(data) = data.filter(|data| data.get() != "\"\"") {
            text = format!("{text} {}", shorten(data.get(), MAX_QUOTE_BYTES));
        }
        Self { status, code: json::read(code), text, retry_after: None }
    }

    fn describe(&self) -> String {
        let what = match self.code {
            Some(code) => format!("error {code}"),
            None if self.status < 300 => "an error".to_owned(),
            None => format!("status {}", self.status),
        };
        match self.text.trim().trim_end_matches('.') {
            "" => format!("The MCP server answered with {what}."),
            text => format!("The MCP server answered with {what}: {text}."),
        }
    }

    fn advice_for_model(&self) -> String {
        let advice = match (self.status, self.code, self.retry_after) {
            (401 | 403, ..) => "Ask the operator to check the server's credentials.",
            (429 | 503, _, Some(seconds)) => return format!("Try again in {seconds} s."),
            (408 | 429 | 503, ..) => "Try again later.",
            (413, ..) => "Send less.",
            (_, Some(INVALID_PARAMS), _) => {
                "If the input is right, the tool has changed: ask the operator to run `toolcell update`."
            }
            (_, Some(METHOD_NOT_FOUND | HEADER_MISMATCH), _) => {
                "The tool may have changed. Ask the operator to run `toolcell update`."
            }
            (_, Some(MISSING_CAPABILITY | URL_ELICITATION_REQUIRED), _) => {
                "The tool needs something from the user or the client that it cannot ask for here. Tell the user."
            }
            (_, Some(UNSUPPORTED_VERSION), _) | (400..500, None, _) => {
                "Ask the operator to check the server and its `url`."
            }
            _ => "The tool may have done part of its work. Try again only if repeating it is safe.",
        };
        advice.to_owned()
    }
}

impl Failure {
    pub(crate) fn broken(what: impl Into<String>) -> Self {
        Self::Broken(what.into())
    }

    pub(crate) fn code(&self) -> Option<i64> {
        if let Self::Refused(refusal) = self { refusal.code } else { None }
    }

    pub(crate) fn is_denied(&self) -> bool {
        matches!(self, Self::Http(error) if error.kind() == ErrorKind::Denied)
    }

    /// Whether this is how servers answer a request of the wrong generation, or in a session that they do not know.
    /// Some also report a tool's own failure in this way.
    pub(crate) fn may_be_about_session(&self) -> bool {
        matches!(self, Self::Refused(Refusal { status: 400 | 401 | 404 | 405 | 410 | 422, .. }))
            || self.code() == Some(UNSUPPORTED_VERSION)
    }

    pub(crate) fn for_model(self) -> Error {
        match self {
            Self::Refused(refusal) => {
                let message = format!("{} {}", refusal.describe(), refusal.advice_for_model());
                let is_input = refusal.code == Some(INVALID_PARAMS);
                if is_input { Error::invalid_input(message) } else { Error::new(message) }
            }
            Self::Redirected(to) => Error::new(format!(
                "The MCP server redirected the request to {}, and the redirect was not followed. Ask the operator \
                 to run `toolcell update`, which shows the new address.",
                to.map_or(UNUSABLE.to_owned(), |to| format!("an address at {}", &to[..Position::BeforePath]))
            )),
            Self::Http(error) => error,
            Self::Broken(what) => Error::new(format!(
                "The MCP server {what}. The tool may have run. Try again only if repeating it is safe."
            )),
        }
    }

    pub(crate) fn for_operator(self) -> Error {
        let check_url =
            "Check that `url` is the server's Streamable HTTP endpoint, which often ends in `/mcp`.";
        match self {
            Self::Refused(refusal) => {
                let advice = match (refusal.status, refusal.code) {
                    (401 | 403, _) => {
                        "Give `toolcell add` either `--login`, to sign in through a browser, or `--secret VARIABLE`, \
                         for a token in that variable. For a plugin that is already added, check its `secrets`."
                    }
                    (408 | 429 | 500.., _) => "Try again later.",
                    (_, Some(UNSUPPORTED_VERSION)) => {
                        "This toolcell speaks MCP from 2025-03-26 to 2026-07-28."
                    }
                    _ => check_url,
                };
                Error::new(format!("{} {advice}", refusal.describe()))
            }
            Self::Redirected(to) => Error::new(format!(
                "The MCP server redirected the request to {}, and the redirect was not followed. If that is the \
                 server's address and you trust it, use it as `url`.",
                to.map_or(UNUSABLE.to_owned(), |to| shorten(&to[..Position::AfterPath], MAX_QUOTE_BYTES))
            )),
            Self::Http(error) => error,
            Self::Broken(what) => Error::new(format!("The MCP server {what}. {check_url}")),
        }
    }
}

const UNUSABLE: &str = "an address that cannot be used";
