//! Reads and writes the JSON of each model API. `anthropic`, `chat` and `responses` each implement the
//! traits in `api`. The other files hold what the three have in common.

mod answers;
pub(crate) mod anthropic;
mod api;
mod arguments;
mod chat;
mod common;
mod content;
mod generation;
mod located;
mod recognise;
pub(crate) mod responses;
mod tool_list;

use std::collections::HashSet;

use serde_json::{Map, Value, json};

pub use self::answers::Answers;
use self::answers::ArrangedAnswer;
pub(crate) use self::api::{Ending, StreamReader, StreamWriter, codec};
use self::api::{HistoryCodec, ReplyCodec, RequestCodec};
pub(crate) use self::common::read_tokens;
pub use self::content::{Base64, Content};
pub use self::generation::Generation;
use self::located::{Located, Path};
pub use self::recognise::count_calls;
pub use self::tool_list::{make_strict, strict_names, tool_entry, tool_list};
use crate::json::{Tree, with_turn};
use crate::text::excerpt;
use crate::{Answer, Block, Call, Format, JsonError, OutputBudget, Turn, TurnError};

pub(crate) const PDF: &str = "application/pdf";

/// Reads a model's whole response, or its assistant message. For Responses, the bare `output` array or one
/// of its items will also do.
///
/// # Errors
///
/// When `body` is not a model's turn in `format`, or holds a call that could not be answered. Bad arguments
/// are the model's mistake, not the client's, so they are reported in [`Call::input`] instead.
pub fn read_turn(format: Format, body: Value) -> Result<Turn, TurnError> {
    read_tree(format, body.into())
}

/// The same as [`parse_turn`](crate::parse_turn) and then [`read_turn`], and faster.
pub fn read_turn_text(format: Format, text: &[u8]) -> Result<Result<Turn, TurnError>, JsonError> {
    with_turn(text, |body| read_tree(format, body))
}

fn read_tree(format: Format, mut body: Tree<'_>) -> Result<Turn, TurnError> {
    recognise::check_body(format, &body)?;
    let body = Located { value: &mut body, path: Path::default() };
    let mut calls = TurnCalls::default();
    let halt = match format {
        Format::Anthropic => anthropic::turn::read(body, &mut calls),
        Format::OpenAiChat => chat::turn::read(body, &mut calls),
        Format::OpenAiResponses => responses::turn::read(body, &mut calls),
    }?;
    Ok(Turn { calls: calls.in_order, halt })
}

/// [`Answers`] as a value.
pub fn write_answers(format: Format, answers: &[Answer<'_>], room: &mut OutputBudget) -> Value {
    json!(Answers::new(format, answers.iter().copied(), room))
}

/// The parts of a [`Content`] as values.
pub fn write_content(format: Format, blocks: &[Block], notes: &[String]) -> Vec<Value> {
    match json!(Content::new(format, blocks, notes)) {
        Value::Array(parts) => parts,
        _ => unreachable!("content is an array"),
    }
}

/// An object of the `fields` that are not null. `json!` would copy each value.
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
    fn claim_id(&mut self, call: &mut Located<'_, '_>, key: &str) -> Result<String, TurnError> {
        let id = call.take_text(key).map_err(|_| TurnError::MissingId { path: call.path_to(key) })?;
        // An id is remembered only when another call follows it, so a turn with one call needs no set.
        self.earlier_ids.extend(self.in_order.last().map(|call| call.id.clone()));
        if self.earlier_ids.contains(&id) {
            return Err(TurnError::DuplicateId { path: call.path_to(key), id: excerpt(&id) });
        }
        Ok(id)
    }
}
