//! The answers to a turn's calls, ready to be serialized in one API's shape.

use serde::{Serialize, Serializer};

use super::{Content, anthropic, chat, responses};
use crate::turn::CallKind;
use crate::{Answer, Call, Format, OutputBudget, json_text};

/// Enough for the JSON around one answer's id and content.
const WRAPPER_BYTES: usize = 128;

/// Serializes as what the client appends unchanged: one user message of `tool_result` blocks, an array of
/// `role: "tool"` messages, or an array of `function_call_output` items.
pub struct Answers<'a> {
    format: Format,
    answers: Vec<ArrangedAnswer<'a>>,
}

pub(super) struct ArrangedAnswer<'a> {
    pub(super) call: &'a Call,
    pub(super) is_error: bool,
    pub(super) content: Content<'a>,
}

impl<'a> Answers<'a> {
    /// The answers take their text, images and pages from `room`, in order. What does not fit becomes a note.
    pub fn new(format: Format, answers: impl Iterator<Item = Answer<'a>>, room: &mut OutputBudget) -> Self {
        let arrange = |answer: Answer<'a>| {
            let Answer { call, is_error, .. } = answer;
            if call.is_by_program() {
                let (parts, is_error) = answer.bare(format, room);
                return ArrangedAnswer { call, is_error, content: Content { format, parts } };
            }
            let text_only = match format {
                Format::Anthropic => is_error,
                Format::OpenAiChat => true,
                Format::OpenAiResponses => call.kind == CallKind::ApplyPatch,
            };
            let content = Content { format, parts: answer.parts(format, text_only, room) };
            ArrangedAnswer { call, is_error, content }
        };
        Self { format, answers: answers.map(arrange).collect() }
    }

    /// The answers as JSON text.
    pub fn to_json(&self) -> String {
        let bytes = |it: &ArrangedAnswer<'_>| WRAPPER_BYTES + it.call.id.len() + it.content.json_bytes();
        json_text(self, self.answers.iter().map(bytes).sum())
    }
}

impl Serialize for Answers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.format {
            Format::Anthropic => anthropic::turn::message(&self.answers).serialize(serializer),
            Format::OpenAiChat => serializer.collect_seq(self.answers.iter().map(chat::turn::answer)),
            Format::OpenAiResponses => {
                serializer.collect_seq(self.answers.iter().map(responses::turn::answer))
            }
        }
    }
}
