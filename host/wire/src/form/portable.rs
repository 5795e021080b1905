//! A history as one upstream is to get it.

use super::{Media, Role, Seal, ToolKind};
use crate::json::{Draft, Text};

/// The text of a message that an API needs, and that the client has not written.
pub(crate) const EMPTY: &str = "(empty)";

pub(crate) enum Message<'a> {
    /// An entry that is in the upstream's own format. The flag says that it or the one before is the host's.
    Native(Draft<'a>, bool),
    Translated(Role, Vec<Portable<'a>>),
}

/// A part that the upstream's API can hold, with names and ids that it accepts. No text is blank.
pub(crate) enum Portable<'a> {
    Text(Text<'a>),
    /// An image or a document, inline or at a URL.
    Media(Media<'a>),
    /// Reasoning that this upstream issued.
    Thinking(Text<'a>, Seal),
    Call(PortableCall),
    Result(PortableResult<'a>),
}

pub(crate) struct PortableCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) kind: ToolKind,
    /// The text of a JSON object, or a freeform tool's text.
    pub(crate) input: String,
}

pub(crate) struct PortableResult<'a> {
    pub(crate) call_id: String,
    pub(crate) is_error: bool,
    /// Only text and media.
    pub(crate) content: Vec<Portable<'a>>,
}

impl<'a> PortableResult<'a> {
    /// The content for an API that has no flag for an error.
    pub(crate) fn into_flagless(mut self) -> Vec<Portable<'a>> {
        match self.content.first_mut() {
            _ if !self.is_error => {}
            Some(Portable::Text(text)) => *text = format!("Error: {}", text.as_str()).into(),
            _ => self.content.insert(0, Portable::Text("Error: the tool failed.".into())),
        }
        self.content
    }
}
