//! A model's turn and its calls, in the form that all three APIs share.

use serde_json::Value;

use crate::Format;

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
    /// Who made the call, if the API says. Responses routes an answer back to a program by it.
    pub(crate) caller: Option<Value>,
}

impl Call {
    /// A call that came by itself, outside any model's turn, and so has no id.
    pub fn new(name: &str, input: Value) -> Self {
        let (id, toolset, caller) = Default::default();
        Self { id, name: name.to_owned(), toolset, input: Ok(input), kind: CallKind::Function, caller }
    }

    /// Whether a program in the vendor's own sandbox made the call, so that code reads its result.
    pub fn is_by_program(&self) -> bool {
        let kind = self.caller.as_ref().and_then(|caller| caller["type"].as_str());
        kind.is_some_and(|kind| kind == "program" || kind.starts_with("code_execution_"))
    }
}

/// The kind of a call, which the Responses API needs because each kind has its own answer item.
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

/// Why a body cannot be answered. Each message gives the JSON path, the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum TurnError {
    #[error("{path}: this is in the {found} format, not {expected}; use format={found}")]
    WrongFormat { path: String, expected: Format, found: Format },
    #[error("$.error: this is an error from the model's API ({message:?}); send a successful response")]
    VendorError { message: String },
    #[error(
        "{path}: this is part of a request to a model; send only the model's latest response, or its assistant message"
    )]
    Request { path: String },
    #[error("{path}: the role is {role:?}; send only the model's latest response, or its assistant message")]
    NotAssistant { path: String, role: String },
    #[error("$.choices: there are {count} choices; pick one and send its message")]
    SeveralChoices { count: usize },
    #[error(
        "{path}: a legacy function call has no id to answer; give the model `tools` in place of `functions`"
    )]
    LegacyFunctionCall { path: String },
    #[error(
        "{path}: the call has no id, so no result could name it; give each call a unique string as its id"
    )]
    MissingId { path: String },
    #[error("{path}: an earlier call also has the id {id:?}; give each call a unique id")]
    DuplicateId { path: String, id: String },
    #[error(
        "{path}: expected {expected}, found {found}; send the model's response, or its assistant message, unchanged"
    )]
    Malformed { path: String, expected: &'static str, found: &'static str },
}
