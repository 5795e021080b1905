//! The ways in which a body fails to be a model's turn.

use crate::Format;

/// Why a body cannot be answered. Each message gives the JSON path, the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TurnError {
    /// The body belongs to another API.
    #[error("{path}: this is in the {found} format, not {expected}; use format={found}")]
    WrongFormat {
        /// Where the other format showed.
        path: String,
        /// The format that was asked for.
        expected: Format,
        /// The format that the body has.
        found: Format,
    },
    /// The body is the API's report of a failed request.
    #[error("$.error: this is an error from the model's API ({message:?}); send a successful response")]
    VendorError {
        /// The start of the API's message.
        message: String,
    },
    /// The body is a request, or a conversation's history.
    #[error(
        "{path}: this is part of a request to a model; send only the model's latest response, or its assistant message"
    )]
    Request {
        /// The part that only a request has.
        path: String,
    },
    /// The message is not the model's.
    #[error("{path}: the role is {role:?}; send only the model's latest response, or its assistant message")]
    NotAssistant {
        /// Where the role is.
        path: String,
        /// The role that the message has.
        role: String,
    },
    /// A Chat response offers alternatives, of which only one can be continued.
    #[error("$.choices: there are {count} choices; pick one and send its message")]
    SeveralChoices {
        /// How many there are.
        count: usize,
    },
    /// A Chat message uses `function_call`, which has no id.
    #[error(
        "{path}: a legacy function call has no id to answer; give the model `tools` in place of `functions`"
    )]
    LegacyFunctionCall {
        /// Where the call is.
        path: String,
    },
    /// A call has no id.
    #[error(
        "{path}: the call has no id, so no result could name it; give each call a unique string as its id"
    )]
    MissingId {
        /// Where the id should be.
        path: String,
    },
    /// Two calls share an id.
    #[error("{path}: an earlier call also has the id {id:?}; give each call a unique id")]
    DuplicateId {
        /// Where the second use is.
        path: String,
        /// The start of the id.
        id: String,
    },
    /// A value is missing or of the wrong kind.
    #[error(
        "{path}: expected {expected}, found {found}; send the model's response, or its assistant message, unchanged"
    )]
    Malformed {
        /// Where the value is, or should be.
        path: String,
        /// What belongs there.
        expected: &'static str,
        /// What is there.
        found: &'static str,
    },
}
