//! What the gateway adds to a batch: the tools that its request offered, and the limits that span its rounds.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_policy::{ToolSearch, nearest};
use toolcell_wire::Call;

use crate::catalog::Tool;
use crate::error::{ErrorCode, ToolError};
use crate::seal::ToolResult;
use crate::text::escape_line;

const STOPPED_CALLS: &str = "stopped_calls";

/// A tool as one request offers it to the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// The name that the model calls.
    pub name: String,
    /// The tool's name in the catalog.
    pub tool: String,
    /// If set, the offer matches only calls with this `command`, and the tool is not given that field.
    pub command: Option<String>,
    /// The caller's settings for the tool.
    pub parameters: Option<Value>,
    /// Whether the model was given the tool's strict schema.
    pub is_strict: bool,
}

impl Offer {
    /// A call whose input cannot be read matches by name alone, so that the model is told what is wrong with it.
    pub(super) fn matches(&self, call: &Call) -> bool {
        let input = call.input.as_ref().ok().filter(|input| input.is_object());
        let has = |command: &String| input.is_none_or(|input| input["command"] == *command);
        self.name == call.name && self.command.as_ref().is_none_or(has)
    }

    /// Whether its calls must run one at a time, since each checks a limit against the calls before it.
    pub(super) fn is_serial(&self, tool: &Tool) -> bool {
        self.parameters.as_ref().is_some_and(|parameters| tool.spans_request(parameters))
    }
}

/// Refuses a call of an offered name with a `command` that no offer matches.
pub(super) fn check_command(offers: &[Offer], call: &Call) -> Result<(), ToolError> {
    let namesakes = offers.iter().filter(|offer| offer.name == call.name);
    let commands: Vec<_> = namesakes.filter_map(|offer| offer.command.as_deref()).collect();
    if commands.is_empty() || offers.iter().any(|offer| offer.matches(call)) {
        return Ok(());
    }
    let advice = format!("`command` must be one of: {}. Call again with one of those.", commands.join(", "));
    Err(ErrorCode::InvalidInput.with(advice))
}

/// Each offered tool's counters, summed over a request.
pub type Counters = BTreeMap<String, BTreeMap<String, u64>>;

/// The limits and counters of the gateway request that a batch is one turn of.
pub struct RequestLimits<'a> {
    /// The model that made the calls.
    pub model: &'a str,
    /// The names of the client's own tools, which the model may have meant.
    pub client_tools: &'a (dyn Fn() -> Vec<String> + Sync),
    /// Keeps apart the states of chats that share a conversation. Empty for the conversation's own.
    pub branch: &'a str,
    /// Calls past this many are not run.
    pub max_calls: usize,
    /// It starts as the number of the batch's own calls, and each nested call adds one.
    pub calls_made: &'a AtomicUsize,
    /// No call starts after this.
    pub deadline: Instant,
    /// The calls read these, and add to them.
    pub counters: &'a Mutex<Counters>,
}

impl RequestLimits<'_> {
    pub(super) const LIMIT_REACHED: &'static str =
        "This call was not run: the request has reached its limit on tool use. Answer with what you have.";

    /// The answer to a model's call that no offer has resolved. None if the catalog has better advice.
    pub(super) fn unresolved(&self, offers: &[Offer], call: &Call) -> Option<ToolError> {
        let theirs = (self.client_tools)();
        if let (Err(reason), true) = (&call.input, theirs.contains(&call.name)) {
            return Some(ErrorCode::InvalidInput.with(reason));
        }
        let names =
            || offers.iter().map(|offer| offer.name.as_str()).chain(theirs.iter().map(String::as_str));
        // Some servers leave the tokens of a chat template around a name.
        let words = call.name.split(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
        let inside = words.take(4).find_map(|word| names().find(|name| *name == word));
        let guess = inside.or_else(|| nearest(&call.name, names()));
        let name = escape_line(&call.name[..call.name.floor_char_boundary(128)]);
        let advice = match guess {
            Some(guess) if guess == call.name => return None,
            Some(guess) => format!("Did you mean `{}`?", escape_line(guess)),
            None if names().next().is_none() => "You have no tools here. Answer in text.".to_owned(),
            None if offers.iter().any(|offer| offer.tool == ToolSearch::SEARCH) => return None,
            None => "Use one of the tools that are listed.".to_owned(),
        };
        Some(ErrorCode::InvalidInput.with(format!("There is no tool named `{name}`. {advice}")))
    }

    pub(super) fn usage_of(&self, offer: &Offer) -> BTreeMap<String, u64> {
        self.counters.lock().get(&offer.name).cloned().unwrap_or_default()
    }

    pub(super) fn count(&self, tool: &Tool, offer: &Offer, result: &ToolResult) {
        use ErrorCode::{Crashed, OutOfFuel, OutOfMemory, Timeout};
        let mut counters = self.counters.lock();
        let mut add = |name: &str, amount| {
            *counters.entry(offer.name.clone()).or_default().entry(name.to_owned()).or_default() += amount;
        };
        let usage = &result.receipt().usage;
        usage.iter().for_each(|(name, amount)| add(name, *amount));
        // A tool that was stopped may have spent what the limit counts, with no chance to report it.
        let was_stopped = result
            .error()
            .is_some_and(|error| matches!(error.code, Timeout | OutOfFuel | OutOfMemory | Crashed));
        if was_stopped && usage.is_empty() && offer.is_serial(tool) {
            add(STOPPED_CALLS, 1);
        }
    }
}

/// A call under a limit that spans the request. Dropping it counts the call as stopped, since a parent that cancels
/// it goes on, and could otherwise spend without limit.
pub(super) struct Uncounted<'a> {
    pub(super) request: &'a RequestLimits<'a>,
    pub(super) offer: &'a Offer,
}

impl Drop for Uncounted<'_> {
    fn drop(&mut self) {
        let mut counters = self.request.counters.lock();
        *counters.entry(self.offer.name.clone()).or_default().entry(STOPPED_CALLS.into()).or_default() += 1;
    }
}
