//! What differs between the three APIs, apart from their streams.

mod anthropic;
mod chat;
mod responses;

use serde_json::Value;
use toolcell_engine::Offer;
use toolcell_wire::Format;

use crate::api::entry::{CallRef, as_call};
use crate::failure::{Failure, Result};
use crate::json::Loose;

pub(crate) use self::chat::{PROSE, ROUND_BREAK};

/// The most blocks, items or calls in one reply. It is far more than a model can write.
const MAX_PARTS: usize = 4096;

/// What of one round the client does not see.
#[derive(Clone, Copy)]
pub(crate) struct Hidden<'a> {
    pub(crate) offers: &'a [Offer],
    /// Whether the text is hidden too. An SDK parses all the text of a structured reply as JSON,
    /// so only the last round's may show.
    pub(crate) text: bool,
}

impl Hidden<'_> {
    pub(crate) fn is_ours(&self, call: &CallRef<'_>) -> bool {
        call.function.is_some_and(|name| self.offers.iter().any(|offer| offer.name == name))
    }

    /// Whether to hide an Anthropic block, a Chat call or a Responses item.
    pub(crate) fn hides(&self, part: &Value) -> bool {
        let is_text = part["type"] == "text" || part["type"] == "message";
        self.text && is_text || as_call(part).is_some_and(|call| self.is_ours(&call))
    }
}

/// A *reply* is an upstream's whole response; *entries* are what a request's history is made of.
pub(crate) trait Dialect: Sync {
    fn format(&self) -> Format;
    /// The field of a request that holds its history.
    fn history_key(&self) -> &'static str {
        "messages"
    }

    /// Refuses what the loop cannot carry out.
    fn check_request(&self, body: &Value) -> Result<()>;
    /// The schema, or at least the demand, for a reply in JSON.
    fn output_format<'a>(&self, body: &'a Value) -> Option<&'a Value>;

    /// How many of the first entries are one reply of the model. It is 0 if the first entry is the client's.
    fn reply_length(&self, entries: &[Value]) -> usize {
        usize::from(entries.first().is_some_and(|entry| entry.field("role") == "assistant"))
    }
    fn without_thinking(&self, entries: Vec<Value>) -> Vec<Value>;
    /// Whether `later` must become part of `earlier` when the host puts one after the other.
    fn must_merge(&self, _earlier: &Value, _later: &Value) -> bool {
        false
    }
    /// Whether the host may put words of its own after `history`.
    fn allows_text_after(&self, _history: &[Value]) -> bool {
        true
    }

    /// Checks a reply's shape, and gives an id to each call that lacks one.
    fn accept(&self, reply: &mut Value) -> Result<()>;
    /// The reply as entries that the upstream will take back.
    fn entries(&self, reply: &Value) -> Vec<Value>;
    /// The reply as entries, just as a client would append it.
    fn as_seen(&self, reply: &Value) -> Vec<Value>;
    fn is_paused(&self, _reply: &Value) -> bool {
        false
    }
    /// Carries what the next round needs from a reply into the request.
    fn follow(&self, _reply: &Value, _body: &mut Value) {}

    fn hide(&self, reply: &mut Value, hidden: Hidden<'_>);
    /// Puts what `earlier` shows before what `later` shows.
    fn join(&self, earlier: Value, later: &mut Value);
    /// Adds the host's own text.
    fn say(&self, reply: &mut Value, text: &str);
    /// Stops a reply that shows no call from claiming to wait for one.
    fn end_turn(&self, _reply: &mut Value) {}
}

pub(crate) fn of(format: Format) -> &'static dyn Dialect {
    match format {
        Format::Anthropic => &anthropic::AnthropicDialect,
        Format::OpenAiChat => &chat::ChatDialect,
        Format::OpenAiResponses => &responses::ResponsesDialect,
    }
}

/// Bounds a reply's parts, and with that the search for each event's block and each call's tool.
pub(crate) fn check_parts(parts: usize) -> Result<()> {
    if parts <= MAX_PARTS { Ok(()) } else { Err(Failure::too_large(&format!("{MAX_PARTS} parts"))) }
}

fn prepend(key: &str, mut earlier: Value, later: &mut Value) {
    if let (Some(earlier), Some(later)) = (earlier.list_mut(key), later.list_mut(key)) {
        later.splice(..0, earlier.drain(..));
    }
}
