//! One exchange with an engine, whichever it is.

use std::io::Read;

use toolcell_sdk::serde_json::Value;
use toolcell_sdk::{Error, Result, http};
use url::Url;

use crate::USER_AGENT;
use crate::direct::{refusal, when};
use crate::document::{Document, MAX_BYTES, one_line};
use crate::html::Extent;
use crate::parameters::Engine;
use crate::scope::Scope;

const MAX_QUOTED_CHARS: usize = 300;

/// What differs between engines.
pub(super) struct Api {
    pub(super) engine: Engine,
    pub(super) address: &'static str,
    pub(super) path: &'static str,
    pub(super) request: fn(&str, Extent) -> Value,
    pub(super) read: fn(&Value) -> Reply<'_>,
    /// A JSON pointer to the message in a failed request's body.
    pub(super) error_message: &'static str,
}

pub(super) enum Reply<'a> {
    /// `urls` are where the engine says that it went, the final one last.
    Page {
        urls: Vec<&'a str>,
        title: Option<&'a str>,
        text: &'a str,
    },
    /// `status` is the page's own.
    Missing {
        reason: Option<&'a str>,
        status: Option<u64>,
    },
    Malformed,
}

pub(crate) struct Service {
    pub(super) api: &'static Api,
    pub(super) address: Url,
}

impl Service {
    pub(crate) fn fetch(&self, mut url: Url, scope: &Scope, extent: Extent) -> Result<Document> {
        let body = self.post(&(self.api.request)(url.as_str(), extent))?;
        match (self.api.read)(&body) {
            Reply::Page { urls, title, text } => {
                for reported in urls {
                    url = scope.follow(&url, reported)?;
                }
                Ok(Document {
                    url,
                    title: title.unwrap_or_default().into(),
                    text: text.into(),
                    is_cut: false,
                    notes: self.unheeded(extent).into_iter().collect(),
                })
            }
            Reply::Missing { status: Some(status @ 400..600), .. } => Err(refusal(status as u16, None)),
            Reply::Missing { reason, .. } => Err(self.error(&format!(
                "has no content for this URL{}. Check the URL, or use another source.",
                quoted(reason)
            ))),
            Reply::Malformed => Err(self.error("sent a reply that cannot be read. Tell the operator.")),
        }
    }

    /// A note for the model, if the engine has no way to give `extent`.
    fn unheeded(&self, extent: Extent) -> Option<String> {
        let is_heeded = extent == Extent::WholePage && self.api.engine == Engine::Firecrawl;
        let (argument, engine) = (extent.argument().filter(|_| !is_heeded)?, self.api.engine.name());
        Some(format!("The engine `{engine}` has no {argument}, and decides itself what to leave out."))
    }

    fn post(&self, request: &Value) -> Result<Value> {
        let endpoint = format!("{}{}", self.address.as_str().trim_end_matches('/'), self.api.path);
        let mut response =
            http::post(endpoint).header("user-agent", USER_AGENT).json(request).redirects(0).send()?;
        let mut bytes = Vec::new();
        response.by_ref().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_BYTES {
            return Err(self.error("sent too large a reply. Look for a shorter version of the page."));
        }
        // A proxy's error page is not JSON, and its status still counts.
        let body: Value = http::parse_json(&bytes).unwrap_or_default();
        let status = response.status();
        let advice = match status {
            200..=299 => return Ok(body),
            401 => "Ask the operator to check its key.",
            402 => "Ask the operator to check the account's credit.",
            403 => "Use another source, or ask the operator to check its key.",
            408 | 429 | 500.. => &format!("Try again {}.", when(retry_after(&response, &body).as_deref())),
            300..=399 | 404 | 405 => "Ask the operator to check its address.",
            _ => "Check the URL, or use another source.",
        };
        let message = quoted(body.pointer(self.api.error_message).and_then(Value::as_str));
        Err(self.error(&format!("answered with status {status}{message}. {advice}")))
    }

    fn error(&self, rest: &str) -> Error {
        Error::new(format!("The engine `{}` {rest}", self.api.engine.name()))
    }
}

/// Parallel may give milliseconds, and Firecrawl may give the time in its body.
fn retry_after(response: &http::Response, body: &Value) -> Option<String> {
    let millis = response.header("retry-after-ms").and_then(|millis| millis.parse::<f64>().ok());
    let seconds = millis.map(|millis| millis / 1000.0).or(body["details"]["retryAfterSeconds"].as_f64());
    seconds.map(|seconds| seconds.to_string()).or_else(|| response.header("retry-after").map(Into::into))
}

fn quoted(words: Option<&str>) -> String {
    words.map(|words| format!(" ({})", one_line(words, MAX_QUOTED_CHARS))).unwrap_or_default()
}
