//! Why a request cannot be sent, or a reply cannot be used.

use serde_json::Value;

/// The most blocks, items or calls in one reply. It is far more than a model can write.
const MAX_PARTS: usize = 4096;

/// A client's request cannot be carried out. The message names the field, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RequestError {
    /// The error's code, for the client's program.
    pub code: &'static str,
    /// The same for a person.
    pub message: String,
}

impl RequestError {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { code: "invalid_request", message: message.into() }
    }

    /// `what` would change the answer, and the model's API has nothing like it.
    pub(crate) fn untranslatable(what: impl std::fmt::Display) -> Self {
        let message = format!(
            "{what} cannot be carried into this model's API. Leave it out, or choose a model that is served in this one."
        );
        Self { code: "untranslatable", message }
    }
}

/// What is wrong with an upstream's reply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReplyError {
    /// It is not of its API's shape.
    #[error("{0}")]
    Malformed(&'static str),
    /// It is over the limit on blocks, items or calls.
    #[error("{MAX_PARTS} parts")]
    TooManyParts,
    /// Its stream did not bring it whole. Another try may.
    #[error("{0}")]
    Broken(&'static str),
    /// It is the upstream's own report of an error, as an object with an `error`.
    #[error("{0}")]
    Reported(Value),
}

/// Bounds a reply's parts, and with that the search for each event's part.
pub(crate) fn check_parts(parts: usize) -> Result<(), ReplyError> {
    if parts <= MAX_PARTS { Ok(()) } else { Err(ReplyError::TooManyParts) }
}
