//! How a call to another tool ends.

use std::fmt;

use serde::de::DeserializeOwned;

use crate::{Content, Error, Result};

/// What another tool returned.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// Its text parts, with a line break between them. Without any, this is `structured`.
    pub text: String,
    /// JSON text that satisfies the tool's output schema, if it has one.
    pub structured: Option<String>,
    /// Its images and documents, which a tool can return as they are.
    pub media: Vec<Content>,
    /// The host's remarks, such as why an image was left out.
    pub notes: Vec<String>,
}

impl Output {
    /// An output with only this text, for a stand-in to return.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Reads `structured`, or else `text`, as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.structured.as_ref().unwrap_or(&self.text))
            .map_err(|error| Error::new(format!("Another tool's result is not the expected JSON: {error}")))
    }
}

/// Why a call to another tool failed. Whatever the code, `?` turns it into an [`Error`] of kind
/// [`Failed`](crate::ErrorKind::Failed) that reads `code: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallError {
    code: String,
    message: String,
}

impl CallError {
    /// A failure, for a stand-in to return.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    /// One of the host's error codes, such as `invalid_input`, `denied` or `timeout`.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// The cause, and what to do next.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for CallError {}
