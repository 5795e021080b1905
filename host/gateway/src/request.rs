//! A client's request. Its selectors are held to the rules of a call's input, since their `parameters` go to tools.

use http::HeaderMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use toolcell_engine::ConversationId;
use toolcell_policy::{Caller, RequestSecrets, User};
use toolcell_wire::{Format, Json, JsonError, parse_exact};

use crate::failure::{Failure, Result};
use crate::tools::selector::Selector;

/// A client's request, in its vendor's format.
pub struct Request {
    /// The caller whose tools and journal the request uses.
    pub caller: Caller,
    /// The end user, if the door knows one. Otherwise the body may name one.
    pub user: Option<User>,
    /// The conversation, if the client named it. Otherwise the history says which it is.
    pub conversation: Option<ConversationId>,
    /// The end user's own credentials, for the upstream and for tools.
    pub secrets: RequestSecrets,
    /// Only the headers that choose API versions and features go upstream, and only within one API.
    pub headers: HeaderMap,
    /// What followed `?`, which goes as it is to an upstream of the same API.
    pub query: Option<String>,
    /// Its API, and its body, which is null for a request that has none.
    pub body: toolcell_wire::Request,
}

impl Request {
    /// The values of a header, with commas between them.
    fn header(&self, name: &str) -> Option<String> {
        let values = self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        Some(Vec::from_iter(values)).filter(|values| !values.is_empty()).map(|values| values.join(","))
    }

    /// The caller, with only the tools that `Toolcell-Tools` leaves it.
    pub(crate) fn narrowed_caller(&self) -> Result<Caller> {
        let Some(patterns) = self.header("toolcell-tools") else { return Ok(self.caller.clone()) };
        self.caller.narrowed(&patterns).map_err(Failure::invalid)
    }

    /// Whether the client is to see the host's calls.
    pub(crate) fn shows_calls(&self) -> Result<bool> {
        match self.header("toolcell-show").map(|value| value.to_ascii_lowercase()).as_deref() {
            None => Ok(self.caller.shows_calls()),
            Some(value @ ("calls" | "none")) => Ok(value == "calls"),
            Some(_) => Err(Failure::invalid("Toolcell-Show must be `calls` or `none`.")),
        }
    }
}

#[derive(Deserialize)]
struct RawTools<'a> {
    #[serde(borrow)]
    tools: Vec<&'a RawValue>,
}

/// Reads a client's body. Fails if a selector with `parameters` cannot be read as it was sent, as with a key given twice.
pub fn parse_request(format: Format, text: &[u8]) -> Result<toolcell_wire::Request, JsonError> {
    let request = toolcell_wire::Request::new(format, Json::parse(text)?);
    let tools = request.tools().unwrap_or_default();
    let has_parameters = |tool| Selector::of(tool).is_some_and(|selector| selector.mentions_parameters());
    if tools.iter().any(has_parameters) {
        let written: RawTools<'_> =
            serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))?;
        for (_, selector) in tools.iter().zip(written.tools).filter(|(tool, _)| has_parameters(tool)) {
            parse_exact(selector.get().as_bytes())?;
        }
    }
    Ok(request)
}
