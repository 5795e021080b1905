//! The result of a call that succeeded.

mod content;
mod into_output;
mod json;

use std::collections::BTreeMap;

use serde_json::Value;

pub use self::content::Content;
pub use self::into_output::IntoOutput;
pub use self::json::{Counted, Json};
use crate::bindings::types;
use crate::usage::Usage;

/// A result with several parts, or with counters.
///
/// ```
/// use toolcell_sdk::{Content, Output};
///
/// let output = Output::new()
///     .with(Content::search_result("https://example.com", "Example", ["A passage."]))
///     .count("search_requests", 1);
/// assert_eq!(output.usage()["search_requests"], 1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Output {
    content: Vec<Content>,
    /// The structured result as JSON text, the form in which it crosses to the host.
    structured: Option<String>,
    usage: Usage,
}

impl Output {
    /// A result with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// A result that starts with this text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new().with(Content::text(text))
    }

    /// Appends a part.
    pub fn with(mut self, content: Content) -> Self {
        self.content.push(content);
        self
    }

    /// Adds to a usage counter. Its name is lower-case letters, digits and `_`.
    pub fn count(mut self, name: impl Into<String>, amount: u32) -> Self {
        self.usage.add(name.into(), amount);
        self
    }

    /// The parts, in order.
    pub fn content(&self) -> &[Content] {
        &self.content
    }

    /// The value of a [`Json`] result.
    pub fn structured(&self) -> Option<Value> {
        serde_json::from_str(self.structured.as_ref()?).ok()
    }

    /// The counters, by name.
    pub fn usage(&self) -> &BTreeMap<String, u32> {
        self.usage.totals()
    }

    /// The text parts, joined by newlines; or, if there are no parts at all, the structured JSON.
    pub fn to_text(&self) -> String {
        if self.content.is_empty() {
            return self.structured.clone().unwrap_or_default();
        }
        let texts = self.content.iter().filter_map(|content| match content {
            Content::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Sets the structured result of a [found tool](crate::discovery), as JSON text.
    pub fn with_structured(mut self, json: impl Into<String>) -> Self {
        self.structured = Some(json.into());
        self
    }

    pub(crate) fn from_json(json: String, usage: Usage) -> Self {
        Self { content: Vec::new(), structured: Some(json), usage }
    }

    pub(crate) fn into_wit(self) -> types::Output {
        types::Output {
            content: self.content.into_iter().map(Content::into_wit).collect(),
            structured: self.structured,
            usage: self.usage.into_wit(),
            extensions: Vec::new(),
        }
    }
}
