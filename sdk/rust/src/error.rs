//! The result of a call that failed.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::{fmt, iter};

use crate::bindings::types;
use crate::usage::Usage;

/// What a tool that can fail returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. The model reads the message, so say what went wrong and what to do next.
///
/// `?` turns any standard error or string into one of kind [`ErrorKind::Failed`]. For that to be
/// possible, this type does not itself implement [`std::error::Error`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Error {
    kind: ErrorKind,
    message: String,
    usage: Usage,
}

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The tool could not do its job.
    Failed,
    /// The input satisfies the schema and is still wrong.
    InvalidInput,
    /// The job needs access that the plugin does not have.
    Denied,
}

impl Error {
    /// The tool could not do its job.
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failed, message: message.into(), usage: Usage::default() }
    }

    /// The input satisfies the schema and is still wrong.
    pub fn invalid_input(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidInput, ..Self::new(message) }
    }

    /// The job needs access that the plugin does not have.
    pub fn denied(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Denied, ..Self::new(message) }
    }

    /// Adds to a usage counter, for what the call used up before it failed.
    pub fn count(mut self, name: impl Into<String>, amount: u32) -> Self {
        self.usage.add(name.into(), amount);
        self
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the model reads.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The counters, by name.
    pub fn usage(&self) -> &BTreeMap<String, u32> {
        self.usage.totals()
    }

    fn from_chain(error: &dyn StdError) -> Self {
        let mut message = error.to_string();
        for source in iter::successors(error.source(), |&source| source.source()) {
            // Many errors already quote their source.
            let source = source.to_string();
            if !message.contains(&source) {
                message = format!("{message}: {source}");
            }
        }
        Self::new(message)
    }

    pub(crate) fn into_wit(self) -> types::Failure {
        let kind = match self.kind {
            ErrorKind::Failed => types::FailureKind::Failed,
            ErrorKind::InvalidInput => types::FailureKind::InvalidInput,
            ErrorKind::Denied => types::FailureKind::Denied,
        };
        types::Failure { kind, message: self.message, usage: self.usage.into_wit(), extensions: Vec::new() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

// This bound, unlike `E: StdError`, also admits strings and boxed errors.
impl<E: Into<Box<dyn StdError>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::from_chain(&*error.into())
    }
}
