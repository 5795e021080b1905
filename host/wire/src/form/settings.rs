//! A request apart from its history, as any API can say it.

use std::collections::BTreeSet;

use super::ToolKind;
use crate::json::Node;
use crate::text::is_word_character;

/// More names than this would not fit in a response's headers.
const MAX_DROPPED: usize = 40;

#[derive(Default)]
pub(crate) struct Settings<'a> {
    pub(crate) is_streamed: bool,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) temperature: Option<Node<'a>>,
    pub(crate) top_p: Option<Node<'a>>,
    /// The name of the field, and its sequences.
    pub(crate) stops: (&'static str, Vec<Node<'a>>),
    pub(crate) reasoning: Reasoning<'a>,
    pub(crate) output: Option<OutputFormat<'a>>,
    pub(crate) choice: Choice<'a>,
    /// Whether the model is to make one call at a time.
    pub(crate) is_serial: bool,
    /// The end user, hashed.
    pub(crate) user: Option<String>,
    pub(crate) cache_key: Option<&'a str>,
}

#[derive(Default)]
pub(crate) struct Reasoning<'a> {
    /// `none` turns it off. The APIs add levels, so any word passes.
    pub(crate) effort: Option<&'a str>,
    /// Whether the client wants to read it.
    pub(crate) is_shown: bool,
    /// The field that asked for it.
    pub(crate) field: &'static str,
}

pub(crate) struct OutputFormat<'a> {
    pub(crate) name: &'a str,
    /// None if any JSON object will do.
    pub(crate) schema: Option<Node<'a>>,
    pub(crate) is_strict: bool,
}

/// A request's `tool_choice`.
#[derive(Clone, Default)]
pub(crate) enum Choice<'a> {
    #[default]
    Unset,
    Auto,
    None,
    Any,
    /// A tool's namespace, which may be empty, and its name.
    Named(&'a str, &'a str),
    /// A tool that the vendor defines, by its type.
    Hosted(&'a str),
    /// One of these must be called, if the flag is set, or else may be.
    Among(bool, Vec<Self>),
}

/// One of a request's tools.
pub(crate) enum ToolSpec<'a> {
    Function(Function<'a>),
    /// A tool that the vendor defines, by its type.
    Hosted(&'a str),
}

#[derive(Clone, Default)]
pub(crate) struct Function<'a> {
    pub(crate) name: &'a str,
    /// The name and the description of its namespace.
    pub(crate) namespace: (&'a str, &'a str),
    pub(crate) kind: ToolKind,
    pub(crate) description: &'a str,
    /// A JSON Schema, or a freeform tool's grammar: an object with `syntax` and `definition`.
    pub(crate) schema: Node<'a>,
    pub(crate) is_strict: bool,
    /// The whole definition.
    pub(crate) json: Node<'a>,
}

/// The names of the hints that a translation left out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dropped(pub(crate) BTreeSet<String>);

impl Dropped {
    /// `name` may be a client's text, so it is made fit for a header.
    pub(crate) fn add(&mut self, name: &str) {
        if self.0.len() < MAX_DROPPED && !self.0.contains(name) {
            let plain = |it: char| if is_word_character(it) || it == '.' { it } else { '_' };
            self.0.insert(name.chars().take(48).map(plain).collect());
        }
    }

    /// Adds each field of `object` that is set and is not among `read`.
    pub(crate) fn add_unread(&mut self, prefix: &str, object: Node<'_>, read: &[&str]) {
        for (key, _) in object.fields().filter(|(key, value)| !value.is_null() && !read.contains(key)) {
            self.add(&[prefix, key].concat());
        }
    }
}
