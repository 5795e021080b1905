//! What a reply is made of, and the events in which its stream brings that.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ToolKind;
use crate::json::Loose;
use crate::text::mint_id;
use crate::{Block, Format};

/// In the id of everything that shows the host's own work.
pub(crate) const WORK_MARK: &str = "_toolcell_";

pub(crate) fn work_id(prefix: &str) -> String {
    mint_id(&format!("{prefix}_toolcell"))
}

/// One block, item or stretch of a Chat message.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub(crate) kind: PieceKind,
    /// Its words, or a call's input. A piece that has only just opened has none.
    pub(crate) text: String,
    /// It as its API wrote it. For Chat, that is a call, or an object with some fields of a message.
    pub(crate) native: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PieceKind {
    Text,
    Thinking(Seal),
    Call(CallName),
    /// Something that only its own API has.
    Other,
    /// Something that shows the host's own work.
    Work,
}

/// What the issuer of some thinking needs beside its text, to take it back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Seal {
    /// Nothing will do without the journal.
    #[default]
    None,
    Signature(String),
    Redacted(String),
    /// Chat's field is `reasoning_content`.
    Content,
    /// Chat's field is `reasoning`.
    Reasoning,
}

/// What a model calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallName {
    /// The id that the result repeats.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The tool's namespace or toolset. It is empty for most.
    pub namespace: String,
    /// How the tool takes its input.
    pub kind: ToolKind,
}

/// More of a piece.
#[derive(Clone, Debug, Default)]
pub(crate) struct Delta {
    pub(crate) text: String,
    /// The event that brought it. Null if there was none, or if that is not to be sent on.
    pub(crate) native: Value,
}

/// What is known of a reply when it begins.
#[derive(Clone, Debug, Default)]
pub(crate) struct Head {
    pub(crate) id: String,
    pub(crate) model: String,
    /// The event that began it, or null.
    pub(crate) native: Value,
}

/// One step of a reply. Pieces are numbered from 0 as they open, and each closes before the reply ends.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    Begin(Head),
    Open(Piece),
    Add(usize, Delta),
    Close(usize, Piece),
    /// An event that belongs to no piece, and means something only in its own API.
    Other(Value),
    /// The upstream has begun the reply again, so the pieces so far are void.
    Restart,
}

/// One piece of a client's stream.
#[derive(Clone, Debug, PartialEq)]
pub enum Signal {
    /// An event in the client's format.
    Event(Value),
    /// Chat's closing `[DONE]`.
    Done,
    /// Nothing has happened for a while.
    KeepAlive,
}

impl Signal {
    /// Appends it to the text of a stream of server-sent events in `format`.
    pub fn encode(&self, format: Format, text: &mut Vec<u8>) {
        match self {
            Self::Event(event) => {
                if format != Format::OpenAiChat {
                    text.extend_from_slice(b"event: ");
                    text.extend(event["type"].text().bytes().filter(|byte| !matches!(byte, b'\r' | b'\n')));
                    text.push(b'\n');
                }
                text.extend_from_slice(b"data: ");
                // Writing a value to a vector cannot fail.
                _ = serde_json::to_writer(&mut *text, event);
            }
            Self::Done => text.extend_from_slice(b"data: [DONE]"),
            Self::KeepAlive if format == Format::Anthropic => {
                text.extend_from_slice(b"event: ping\ndata: {\"type\":\"ping\"}")
            }
            Self::KeepAlive => text.extend_from_slice(b": keep-alive"),
        }
        text.extend_from_slice(b"\n\n");
    }
}

/// Why a model stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It had said all that it wanted to, which may include calls.
    Finished,
    /// The vendor's own tools are to go on in another round.
    Paused,
    /// It reached the limit on output.
    Length,
    /// Its context is full.
    ContextFull,
    /// It or its vendor declined.
    Refused,
    /// For a reason that the host does not know, and so does not take for a success.
    Unknown(String),
}

/// A round's token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    /// All input, cached or not.
    pub input: u64,
    /// The input that was read from a cache.
    pub cache_read: u64,
    /// The input that was written to one.
    pub cache_write: u64,
    /// All output.
    pub output: u64,
    /// The output that was reasoning.
    pub reasoning: u64,
}

/// Something that the host did, for a client that asked to see it.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Work<'a> {
    /// It answered a call with `blocks`, or with an error.
    Call { name: &'a str, input: &'a Value, blocks: &'a [Block], error: Option<&'a str> },
    /// A call of `tool` waits for the approval `id`.
    Approval { id: &'a str, tool: &'a str },
}
