//! Turns that are part of one request to a model, with settings and counts that span them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_policy::Caller;
use toolcell_sandbox::contract::Counter;
use toolcell_wire::{Call, Format, Room, Turn};

use crate::catalog::Tool;
use crate::pipeline::Particulars;
use crate::receipt::Receipt;
use crate::runtime::Runtime;
use crate::seal::{ErrorCode, ToolError, ToolResult};
use crate::turn::{Outcome, Step, answers};

pub(crate) const LIMIT_REACHED: &str =
    "This call was not run: the request has reached its limit on tool use. Answer with what you have.";

/// Each offered tool's counters, summed over a request.
pub type Counters = BTreeMap<String, BTreeMap<String, u64>>;

/// A tool as one request offers it to the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// What the model calls it.
    pub name: String,
    /// Its exposed name.
    pub tool: String,
    /// If set, it answers only calls with this `command`, and is not given that field.
    pub command: Option<String>,
    /// The caller's settings for it.
    pub parameters: Option<Value>,
    /// Whether the model was given its strict schema.
    pub is_strict: bool,
}

impl Offer {
    /// A call whose input cannot be read is taken by name alone, so that the model is told what is wrong with it.
    pub(crate) fn takes(&self, call: &Call) -> bool {
        let input = call.input.as_ref().ok().filter(|input| input.is_object());
        let has = |command: &String| input.is_none_or(|input| input["command"] == *command);
        self.name == call.name && self.command.as_ref().is_none_or(has)
    }

    pub(crate) fn remove_command(&self, input: &mut Value) {
        if let (Some(_), Some(input)) = (&self.command, input.as_object_mut()) {
            input.shift_remove("command");
        }
    }
}

/// What to tell a model that called an offered tool with a command that nothing answers.
fn unknown_command(offers: &[Offer], call: &Call) -> Option<String> {
    let commands =
        offers.iter().filter(|offer| offer.name == call.name).filter_map(|offer| offer.command.as_deref());
    let commands: Vec<_> = commands.collect();
    let is_unknown = !commands.is_empty() && !offers.iter().any(|offer| offer.takes(call));
    is_unknown
        .then(|| format!("`command` must be one of: {}. Call again with one of those.", commands.join(", ")))
}

/// The request that a turn is part of.
pub struct Setting<'a> {
    /// A call to any other name is not run.
    pub offers: &'a [Offer],
    /// The model that made the calls.
    pub model: &'a str,
    /// Writes the conversation, as the contract's `transcript`, for a plugin that is granted it.
    pub transcript: &'a (dyn Fn() -> String + Sync),
    /// Calls past this many are not run.
    pub max_calls: usize,
    /// No call starts after this.
    pub deadline: Instant,
    /// What the conversation can still hold. The answers take from it.
    pub room: &'a mut Room,
    /// The calls read these, and add to them.
    pub counters: &'a mut Counters,
}

/// What became of one call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// What the model called.
    pub name: String,
    /// Null if the model's was not JSON.
    pub input: Value,
    /// None if the call succeeded.
    pub error: Option<ToolError>,
    /// None if the call did not reach its tool.
    pub receipt: Option<Receipt>,
}

/// What the running calls of a turn share.
pub(crate) struct Scene<'a> {
    model: &'a str,
    transcript: &'a (dyn Fn() -> String + Sync),
    /// For each offer whose calls must run one at a time.
    lines: HashMap<&'a str, tokio::sync::Mutex<()>>,
    pub(crate) deadline: Instant,
    counters: Mutex<&'a mut Counters>,
}

impl Scene<'_> {
    pub(crate) async fn wait_in_line(&self, offer: &Offer) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        Some(self.lines.get(offer.name.as_str())?.lock().await)
    }

    pub(crate) fn particulars(&self, tool: &Tool, offer: &Offer) -> Particulars {
        let counters = crate::lock(&self.counters);
        let so_far = counters.get(&offer.name).into_iter().flatten();
        let counter = |(name, amount): (&String, &u64)| Counter {
            name: name.clone(),
            amount: u32::try_from(*amount).unwrap_or(u32::MAX),
        };
        Particulars {
            is_strict: offer.is_strict,
            parameters: offer.parameters.clone(),
            transcript: tool.plugin.sandboxed.access().has_transcript().then(self.transcript),
            model: Some(self.model.to_owned()),
            prior_usage: so_far.map(counter).collect(),
        }
    }

    pub(crate) fn count(&self, offer: &Offer, result: &ToolResult) {
        use ErrorCode::{Crashed, OutOfFuel, OutOfMemory, Timeout};
        let mut counters = crate::lock(&self.counters);
        let mut add = |name: &str, amount| {
            *counters.entry(offer.name.clone()).or_default().entry(name.to_owned()).or_default() += amount;
        };
        let usage = &result.receipt().usage;
        usage.iter().for_each(|(name, amount)| add(name, *amount));
        // It may have spent what the limit is on, and could not say so.
        let was_stopped = result
            .error()
            .is_some_and(|error| matches!(error.code, Timeout | OutOfFuel | OutOfMemory | Crashed));
        if was_stopped && usage.is_empty() && self.lines.contains_key(offer.name.as_str()) {
            add("stopped_calls", 1);
        }
    }
}

impl Runtime {
    /// Like [`Runtime::execute`], for the tools that a request offered.
    pub async fn execute_in(
        &self,
        caller: &Caller,
        format: Format,
        mut turn: Turn,
        setting: Setting<'_>,
    ) -> (Value, Vec<Report>) {
        let Setting { offers, model, transcript, max_calls, deadline, room, counters } = setting;
        self.unwrap_calls(caller, Some(offers), &mut turn.calls).await;
        let inputs: Vec<_> = turn.calls.iter().map(|call| call.input.clone().unwrap_or_default()).collect();
        let steps = self.plan(caller, &mut turn, offers, |index, call| {
            if index >= max_calls {
                return Err((ErrorCode::RateLimited, LIMIT_REACHED.to_owned()));
            }
            if let Some(advice) = unknown_command(offers, call) {
                return Err((ErrorCode::InvalidInput, advice));
            }
            // The offer may be older than the config, so the caller's right to the tool is checked now.
            let offer = offers.iter().find(|offer| offer.takes(call));
            Ok(offer.and_then(|offer| self.target(caller, &offer.tool, Some(offer))))
        });
        let mut lines = HashMap::new();
        for step in &steps {
            if let Step::Run(tool, Some(offer), _) = step
                && offer.parameters.as_ref().is_some_and(|parameters| tool.spans_request(parameters))
            {
                lines.insert(offer.name.as_str(), Default::default());
            }
        }
        let scene = Scene { model, transcript, lines, deadline, counters: Mutex::new(counters) };
        let outcomes = self.run_steps(caller, steps, Default::default(), Some(&scene)).await;
        let answers = answers(format, &turn.calls, &outcomes, room);
        let reports = turn.calls.into_iter().zip(inputs).zip(outcomes).map(|((call, input), outcome)| {
            let (error, receipt) = match outcome {
                Outcome::Ran(result) => (result.error().cloned(), Some(result.receipt().clone())),
                Outcome::NotRun(error, _) => (Some(error), None),
            };
            Report { name: call.name, input, error, receipt }
        });
        (answers, reports.collect())
    }
}
