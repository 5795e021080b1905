//! A client's request. Its selectors are held to the rules of a call's input, since their `parameters` go to tools.

use http::HeaderMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use toolcell_engine::ConversationId;
use toolcell_policy::{Caller, User};
use toolcell_wire::{Format, JsonError, parse_exact, parse_json};

use crate::json::Loose;
use crate::tools::offering::selected;

/// A client's request, in its vendor's format.
pub struct Request {
    /// The caller whose tools and journal the request uses.
    pub caller: Caller,
    /// The end user, if the door knows one. Otherwise the body may name one.
    pub user: Option<User>,
    /// The conversation, if the client named it. Otherwise the history says which it is.
    pub conversation: Option<ConversationId>,
    /// Which API it is for.
    pub format: Format,
    /// Only the headers that choose API versions and features go upstream.
    pub headers: HeaderMap,
    /// What followed `?`, which goes upstream as it is.
    pub query: Option<String>,
    /// Null for a request that has no body.
    pub body: Value,
}

#[derive(Deserialize)]
struct RawTools<'a> {
    #[serde(borrow)]
    tools: Vec<&'a RawValue>,
}

/// Reads a client's body. Fails if a selector with `parameters` cannot be read as it was sent, as with a key given twice.
pub fn parse_request(text: &[u8]) -> Result<Value, JsonError> {
    let body = parse_json(text)?;
    let has_parameters = |tool: &Value| selected(&tool["type"]).is_some() && tool.get("parameters").is_some();
    let tools = body["tools"].items();
    if tools.iter().any(has_parameters) {
        let written: RawTools<'_> =
            serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))?;
        for (_, selector) in tools.iter().zip(written.tools).filter(|(tool, _)| has_parameters(tool)) {
            parse_exact(selector.get().as_bytes())?;
        }
    }
    Ok(body)
}
