//! What an entry of a history holds.

use crate::json::{Node, Text};

/// Who an entry is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A system or developer message.
    System,
    /// The user. In Messages, tools' results have this role too.
    User,
    /// The model, or a tool of its vendor's.
    Assistant,
    /// A tool, or anything else that a client writes.
    Tool,
}

/// One piece of an entry.
#[derive(Clone, Debug)]
pub enum Part<'a> {
    /// Words.
    Text(Text<'a>),
    /// The model's words in declining to answer.
    Refusal(Text<'a>),
    /// An image, a document or audio.
    Media(Media<'a>),
    /// The model's reasoning.
    Thinking(Thinking<'a>),
    /// A call for the client or the host to answer.
    Call(ToolCall<'a>),
    /// The answer to one.
    Result(ToolResult<'a>),
    /// Passages from one source, as text. The flag says whether the model is to cite them.
    Source(Text<'a>, bool),
    /// An array of tool definitions that join the request's.
    Tools(Node<'a>),
    /// What a tool of the vendor's did or found, by its type.
    Hosted(&'a str),
    /// A type that only its own API knows.
    Other(&'a str),
}

/// A file in a message or a result.
#[derive(Clone, Debug)]
pub struct Media<'a> {
    /// What it is.
    pub kind: MediaKind,
    /// Where its content is.
    pub source: MediaSource<'a>,
    /// Its title or file name. It may be empty.
    pub name: &'a str,
}

impl Media<'_> {
    /// A name for a PDF. OpenAI picks its parser by the ending.
    pub(crate) fn file_name(&self) -> String {
        format!("{}.pdf", if self.name.is_empty() { "document" } else { self.name.trim_end_matches(".pdf") })
    }
}

/// What a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "each name says it")]
pub enum MediaKind {
    Image,
    Document,
    Audio,
}

/// Where a file's content is.
#[derive(Clone, Debug)]
pub enum MediaSource<'a> {
    /// In the request: its media type, and Base64.
    Inline(&'a str, &'a str),
    /// At a URL, which only the upstream fetches.
    Url(&'a str),
    /// It is this text.
    Text(Text<'a>),
    /// With the vendor, under an id.
    Stored,
}

impl<'a> MediaSource<'a> {
    /// Reads a `data:` URL, or any other.
    pub(crate) fn from_url(url: &'a str) -> Self {
        let inline = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        inline
            .map_or(Self::Url(url), |(kind, data)| Self::Inline(kind.split(';').next().unwrap_or(kind), data))
    }

    /// Reads OpenAI's `file_data`. A file without it is stored.
    pub(crate) fn from_file_data(data: Node<'a>) -> Self {
        match data.as_str().map(Self::from_url) {
            Some(Self::Url(bare)) => Self::Inline("application/pdf", bare),
            other => other.unwrap_or(Self::Stored),
        }
    }

    /// As a `data:` URL, or the URL that it is.
    pub(crate) fn to_url(&self) -> Text<'a> {
        match *self {
            Self::Inline(kind, data) => format!("data:{kind};base64,{data}").into(),
            Self::Url(url) => url.into(),
            Self::Text(_) | Self::Stored => "".into(),
        }
    }
}

/// A stretch of reasoning.
#[derive(Clone, Debug)]
pub struct Thinking<'a> {
    /// What can be read of it.
    pub text: Text<'a>,
    /// Its signature or encrypted content. It may be empty.
    pub opaque: &'a str,
    /// The block or item, if it is one. Those are valid only where they were made, unlike Chat's field.
    pub signed: Option<Node<'a>>,
}

/// How a tool takes its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ToolKind {
    /// A JSON object, as every tool of the host does.
    #[default]
    Function,
    /// Free text.
    Freeform,
    /// It is Responses' `tool_search`, run by the client.
    Search,
    /// In some way that the vendor defines, as a shell does.
    Builtin,
    /// It is the vendor's request that the client approve something.
    Approval,
}

/// A call in a history.
#[derive(Clone, Debug)]
pub struct ToolCall<'a> {
    /// The id that its result repeats.
    pub id: &'a str,
    /// The tool.
    pub name: &'a str,
    /// The tool's namespace or toolset. It is empty for most.
    pub namespace: &'a str,
    /// How the tool takes its input.
    pub kind: ToolKind,
    /// An object, a string of JSON, or free text.
    pub input: Node<'a>,
}

impl<'a> ToolCall<'a> {
    /// The input as JSON text, or as the free text that it is.
    pub fn input_text(&self) -> &'a str {
        self.input.as_str().or(self.input.non_null().map(Node::raw)).unwrap_or_default()
    }
}

/// The answer to a call.
#[derive(Clone, Debug)]
pub struct ToolResult<'a> {
    /// The call's id.
    pub call_id: &'a str,
    /// The kind of the call, where the API repeats that.
    pub kind: ToolKind,
    /// Whether the API's flag says that the call failed.
    pub is_error: bool,
    /// Text, media, sources or tools.
    pub content: Vec<Part<'a>>,
}
