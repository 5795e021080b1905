//! Reads and writes the JSON of each model API. `anthropic`, `chat` and `responses` each read a turn and write
//! its answers. The other files hold what the three have in common.

mod anthropic;
mod arguments;
mod chat;
mod generation;
mod located;
mod recognise;
mod responses;
mod tool_list;

use std::collections::HashSet;

use serde_json::{Map, Value};

pub use self::generation::{Generation, token_counts};
use self::located::{Located, Path};
pub use self::recognise::count_calls;
pub use self::tool_list::{make_strict, strict_names, tool_entry, tool_list};
use crate::answer::{ResultLayout, ResultPart};
use crate::text::excerpt;
use crate::{Answer, Block, Call, Format, OutputBudget, Turn, TurnError};

const PDF: &str = "application/pdf";

/// Reads a model's whole response, or its assistant message. For Responses, the bare `output` array or one
/// of its items will also do.
///
/// # Errors
///
/// When `body` is not a model's turn in `format`, or holds a call that could not be answered. Bad arguments
/// are the model's mistake, not the client's, so they are reported in [`Call::input`] instead.
pub fn read_turn(format: Format, mut body: Value) -> Result<Turn, TurnError> {
    recognise::check_body(format, &body)?;
    let body = Located { value: &mut body, path: Path::default() };
    let mut calls = TurnCalls::default();
    let halt = match format {
        Format::Anthropic => anthropic::read(body, &mut calls),
        Format::OpenAiChat => chat::read(body, &mut calls),
        Format::OpenAiResponses => responses::read(body, &mut calls),
    }?;
    Ok(Turn { calls: calls.in_order, halt })
}

/// What the client appends unchanged: one user message of `tool_result` blocks, an array of `role: "tool"`
/// messages, or an array of `function_call_output` items.
///
/// The answers take their text, images and pages from `room`, in order. What does not fit becomes a note.
pub fn write_answers(format: Format, answers: &[Answer<'_>], room: &mut OutputBudget) -> Value {
    let answers = answers.iter();
    match format {
        Format::Anthropic => {
            let results = answers.map(|answer| anthropic::answer(answer, room));
            object([("role", "user".into()), ("content", results.collect())])
        }
        Format::OpenAiChat => answers.map(|answer| chat::answer(answer, room)).collect(),
        Format::OpenAiResponses => answers.map(|answer| responses::answer(answer, room)).collect(),
    }
}

/// One result's content as an array of that format's parts, unfenced; notes follow as text. May be empty.
pub fn write_content(format: Format, blocks: &[Block], notes: &[String]) -> Vec<Value> {
    let layout = ResultLayout { format, text_only: format == Format::OpenAiChat, heading: None, fence: None };
    // Chat takes only text, and writes it as Anthropic does.
    let write = if format == Format::OpenAiResponses { responses::part } else { anthropic::part };
    layout.arrange(blocks, notes, &mut OutputBudget::default()).into_iter().map(write).collect()
}

/// Writes a lone text as a string, which every compatible server understands, and anything else with `write`.
fn string_or_parts(mut parts: Vec<ResultPart<'_>>, write: fn(ResultPart<'_>) -> Value) -> Value {
    match parts.as_mut_slice() {
        [ResultPart::Text(text)] => std::mem::take(text).into(),
        _ => parts.into_iter().map(write).collect(),
    }
}

/// An object of the `fields` that are not null. `json!` would copy each value, and content can run to megabytes.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let mut object = Map::with_capacity(N);
    for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        object.insert(key.to_owned(), value);
    }
    object.into()
}

/// The calls of the turn that is being read.
#[derive(Default)]
struct TurnCalls {
    in_order: Vec<Call>,
    earlier_ids: HashSet<String>,
}

impl TurnCalls {
    /// Takes the next call's id from `key`, making sure that an answer can name it without ambiguity.
    fn claim_id(&mut self, call: &mut Located<'_>, key: &str) -> Result<String, TurnError> {
        let id = call.take_text(key).map_err(|_| TurnError::MissingId { path: call.path_to(key) })?;
        // An id is remembered only when another call follows it, so a turn with one call needs no set.
        self.earlier_ids.extend(self.in_order.last().map(|call| call.id.clone()));
        if self.earlier_ids.contains(&id) {
            return Err(TurnError::DuplicateId { path: call.path_to(key), id: excerpt(&id) });
        }
        Ok(id)
    }
}
