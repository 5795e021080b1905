//! Finds the tool calls in a model's response.

mod anthropic;
mod arguments;
mod chat;
mod count;
mod error;
mod located;
mod recognise;
mod responses;

use std::collections::HashSet;

use serde_json::Value;

pub use self::count::count_calls;
pub use self::error::TurnError;
use self::located::Located;
use crate::Format;
use crate::text::excerpt;

/// What a model asked for in one response.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    /// Every call that needs an answer, in order. Ids are unique.
    pub calls: Vec<Call>,
    /// Set when none of the calls may run. Each still needs an answer.
    pub halt: Option<Halt>,
}

/// One request by a model to run a tool.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The id that the answer repeats.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Set when `name` is not that of a plain function tool: Anthropic's `toolset_name`, a Responses
    /// `namespace`, or `custom` or `apply_patch` for OpenAI's calls of those kinds.
    pub toolset: Option<String>,
    /// The arguments as a JSON object, or why they are not one, worded for the model.
    pub input: Result<Value, String>,
    pub(crate) kind: CallKind,
    /// The Responses `caller`, which routes an answer back to the program that made the call.
    pub(crate) caller: Option<Value>,
}

/// Responses has a different answer item for each kind of call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallKind {
    Function,
    Custom,
    ApplyPatch,
}

/// Why a turn's calls must not run, even where their arguments look whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The response ended before the model had finished it.
    CutOff,
    /// The model or its provider withdrew the response.
    Refused,
}

impl Halt {
    /// Tells the model that the call was not run, why, and what to do.
    pub fn advice(self) -> &'static str {
        match self {
            Self::CutOff => {
                "This call was not run: the response was cut off, so its arguments may be incomplete. \
                 Make the call again, with shorter arguments or fewer calls at once."
            }
            Self::Refused => {
                "This call was not run: the response was refused or failed the provider's checks. \
                 Do not repeat it unchanged; take another approach, or tell the user."
            }
        }
    }
}

/// Reads a model's whole response, or its assistant message. For Responses, the bare `output` array or one
/// of its items will also do.
///
/// # Errors
///
/// When `body` is not a model's turn in `format`, or holds a call that could not be answered. Bad arguments
/// are the model's mistake, not the client's, so they are reported in [`Call::input`] instead.
pub fn read_turn(format: Format, mut body: Value) -> Result<Turn, TurnError> {
    recognise::check_body(format, &body)?;
    let body = Located::root(&mut body);
    let mut calls = Calls::default();
    let halt = match format {
        Format::Anthropic => anthropic::read(body, &mut calls),
        Format::OpenAiChat => chat::read(body, &mut calls),
        Format::OpenAiResponses => responses::read(body, &mut calls),
    }?;
    Ok(Turn { calls: calls.in_order, halt })
}

#[derive(Default)]
struct Calls {
    in_order: Vec<Call>,
    ids: HashSet<String>,
}

impl Calls {
    /// Reads a call's id from `key`, making sure that an answer can name it without ambiguity.
    fn claim_id(&mut self, call: &Located<'_>, key: &str) -> Result<String, TurnError> {
        let id = call.text(key).ok_or_else(|| TurnError::MissingId { path: call.path_to(key) })?;
        if !self.ids.insert(id.to_owned()) {
            return Err(TurnError::DuplicateId { path: call.path_to(key), id: excerpt(id) });
        }
        Ok(id.to_owned())
    }
}
