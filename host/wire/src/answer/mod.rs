//! Writes results in the shape that each API takes back.

mod encode;
mod gif;
mod layout;
mod room;

use serde_json::{Value, json};

pub use self::layout::search_result_text;
use self::layout::{Layout, Part};
pub use self::room::Room;
use crate::turn::CallKind;
use crate::{Block, Call, Fence, Format};

const NO_OUTPUT: &str = "The tool finished and returned no output.";
const NO_REASON: &str = "The tool failed and gave no reason.";

/// The outcome of one call.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    /// The call that this answers.
    pub call: &'a Call,
    /// What the guest gave.
    pub blocks: &'a [Block],
    /// Whether the call failed.
    pub is_error: bool,
    /// The markers to put around `blocks`; `None` for a trusted plugin.
    pub fence: Option<&'a Fence>,
    /// The host's own words, which follow the fence.
    pub notes: &'a [String],
}

/// What the client appends unchanged: one user message of `tool_result` blocks, an array of `role: "tool"`
/// messages, or an array of `function_call_output` items.
///
/// The answers share one message's limits on text, images and pages, in order. What does not fit becomes a note.
pub fn write_answers(format: Format, answers: &[Answer<'_>]) -> Value {
    write_answers_within(format, answers, &mut Room::default())
}

/// Like [`write_answers`], for a conversation whose earlier answers have taken from `room`.
pub fn write_answers_within(format: Format, answers: &[Answer<'_>], room: &mut Room) -> Value {
    let results = answers.iter().map(|answer| {
        let parts = parts_of(format, answer, room);
        match format {
            Format::Anthropic => tool_result(answer, parts),
            Format::OpenAiChat => tool_message(answer, parts),
            Format::OpenAiResponses => output_item(answer, parts),
        }
    });
    let results = Value::Array(results.collect());
    match format {
        Format::Anthropic => with(json!({"role": "user"}), "content", results),
        Format::OpenAiChat | Format::OpenAiResponses => results,
    }
}

/// One result's content as an array of that format's parts, unfenced; notes follow as text. May be empty.
pub fn write_content(format: Format, blocks: &[Block], notes: &[String]) -> Vec<Value> {
    let layout = Layout { format, text_only: format == Format::OpenAiChat, heading: None, fence: None };
    encode::parts(format, layout.arrange(blocks, notes, &mut Room::default()))
}

fn parts_of<'a>(format: Format, answer: &Answer<'a>, room: &mut Room) -> Vec<Part<'a>> {
    let text_only = match format {
        Format::Anthropic => answer.is_error,
        Format::OpenAiChat => true,
        Format::OpenAiResponses => answer.call.kind == CallKind::ApplyPatch,
    };
    // Only Anthropic's results have an error flag.
    let heading = (answer.is_error && format != Format::Anthropic).then_some("Error:");
    let layout = Layout { format, text_only, heading, fence: answer.fence };
    let parts = layout.arrange(answer.blocks, answer.notes, room);
    if parts.is_empty() {
        return layout.arrange(&[], &[if answer.is_error { NO_REASON } else { NO_OUTPUT }.to_owned()], room);
    }
    parts
}

fn tool_result(answer: &Answer<'_>, parts: Vec<Part<'_>>) -> Value {
    let mut result = json!({"type": "tool_result", "tool_use_id": answer.call.id});
    if let Some(toolset) = &answer.call.toolset {
        result["toolset_name"] = toolset.as_str().into();
    }
    if answer.is_error {
        result["is_error"] = true.into();
    }
    with(result, "content", encode::parts(Format::Anthropic, parts).into())
}

fn tool_message(answer: &Answer<'_>, parts: Vec<Part<'_>>) -> Value {
    let message = json!({"role": "tool", "tool_call_id": answer.call.id});
    with(message, "content", encode::string_or_parts(Format::OpenAiChat, parts))
}

fn output_item(answer: &Answer<'_>, parts: Vec<Part<'_>>) -> Value {
    let Call { id, kind, caller, .. } = answer.call;
    let mut item = match kind {
        CallKind::Function => json!({"type": "function_call_output", "call_id": id}),
        CallKind::Custom => json!({"type": "custom_tool_call_output", "call_id": id}),
        CallKind::ApplyPatch => {
            let status = if answer.is_error { "failed" } else { "completed" };
            json!({"type": "apply_patch_call_output", "call_id": id, "status": status})
        }
    };
    if let Some(caller) = caller {
        item["caller"] = caller.clone();
    }
    with(item, "output", encode::string_or_parts(Format::OpenAiResponses, parts))
}

/// Moves `value` into `object`. `json!` would copy it, and content can run to megabytes.
fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}
